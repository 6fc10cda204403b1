"""LangChain's callbacks: what they show of a call that other middleware makes for us."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult

from ctxmw.formats.caching import MOST_BREAKPOINTS, lifetime, own_breakpoints

_SHORTEST_JUDGED = 3
"""A shorter request hides nothing, and may be a tool selector's own."""


class InnerCaching:
    """What the middleware listed after ours has been seen to ask of the prompt cache."""

    spare_breakpoints = 0
    """How many we may put on blocks. None until a call has shown that ours would not precede longer-lived ones."""
    long_lived: Sequence[Any] = ()
    """Its breakpoints, if any of them outlives ours."""

    def see(self, parameters: dict[str, Any], messages: list[BaseMessage]) -> None:
        contents = [message.content for message in (*messages[:1], *messages[max(1, len(messages) - 4) :])]
        on_blocks = own_breakpoints(parameters.get("tools"), *contents)
        marks = [*own_breakpoints(parameters), *on_blocks]
        if any(lifetime({}, [mark]).write_price for mark in marks):
            self.long_lived = marks
        # The end takes one. The stock middleware takes two more, and may begin only later in a conversation.
        # deepagents' memory takes the last.
        self.spare_breakpoints = int(len(on_blocks) + 1 < MOST_BREAKPOINTS)


class CallWatch(BaseCallbackHandler):
    """Sees one call from below the middleware that is listed after ours."""

    run_inline = True
    streamed = False
    """Part of the reply has reached the caller."""
    answered = False
    """The last call of a model ended well. A retry middleware that gives up returns its excuse as a reply."""
    error: BaseException | None = None
    """The model's first, which a retry or a fallback may have swallowed."""
    tools: object = None
    """Of the last call, in its model's spelling."""

    def __init__(
        self, check: Callable[[dict[str, Any]], None] | None = None, inner: InnerCaching | None = None
    ) -> None:
        self._check, self._inner = check, inner

    def added_to(self, callbacks: BaseCallbackManager) -> BaseCallbackManager:
        callbacks = callbacks.copy()
        # First, so that no tracer hears of a call that `check` stops.
        callbacks.inheritable_handlers = [self, *callbacks.inheritable_handlers]
        callbacks.handlers = [self, *callbacks.handlers]
        return callbacks

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **keywords: Any) -> None:
        parameters = keywords.get("invocation_params") or {}
        self.tools = parameters.get("tools") or (parameters.get("toolConfig") or {}).get("tools")
        if self._inner:
            self._inner.see(parameters, messages[0])
        if self._check and len(messages[0]) >= _SHORTEST_JUDGED:
            self._check(parameters)

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        self.streamed |= bool(token or getattr(getattr(chunk, "message", None), "tool_call_chunks", None))

    def on_llm_error(self, error: BaseException, **_: Any) -> None:
        self.error, self.answered = self.error or error, False

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        self.answered = True
