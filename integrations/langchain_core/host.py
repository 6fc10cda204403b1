"""One call of a chat model."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.runnables import RunnableConfig, ensure_config

from ctxmw.engine.effects import Reply, Request
from ctxmw.integrations._langchain_caching import ModelCaching
from ctxmw.integrations._langchain_messages import FORMAT, read_reply, read_stop, split_prompt, text_of
from ctxmw.integrations._langchain_models import ModelReading, unchained
from ctxmw.integrations._plans import last_anchor
from ctxmw.integrations._summary_request import for_summary
from ctxmw.integrations._tools import bound_tools
from ctxmw.integrations.langchain_core.guard import calls_of, has_content
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.host import PLAN_KEY, Host, Scope
from ctxmw.runtime.streams import Opened

Method = Literal["_generate", "_agenerate", "_stream", "_astream"]


class ModelHost(Host[BaseMessage]):
    format = FORMAT

    def __init__(
        self,
        model: Any,
        method: Method,
        messages: list[BaseMessage],
        keywords: dict[str, Any],
        summary_model: Any,
        config: RunnableConfig | None,
    ) -> None:
        """`model` is an unmanaged copy, so that its methods can call each other without coming back to us."""
        self._model, self._method, self._keywords = unchained(model), method, keywords
        self._summary_model = summary_model
        self.reading = reading = ModelReading(model, keywords)
        self.target, self.server_edits = reading.target, reading.server_edits
        self.summary_target = ModelReading(summary_model, {}).target if summary_model else None
        self.scope, self.run_options = scope_of(config, reading.credentials), run_options_of(config)
        self._prompts, self.messages = split_prompt(messages)
        self.system = "\n".join(map(text_of, self._prompts))
        schemas = keywords.get("tools") or ()
        self.tools, self.recall_tool = bound_tools(schemas, keywords.get("tool_choice"))
        self._caching = ModelCaching(reading)
        self._caching.describe(self, self._prompts, schemas)
        # The host is not called persistent, since only the application knows whether it stores our replies whole.
        self.carrier = next(carriers(self.messages), None)
        self.stored = self.carrier[PLAN_KEY] if self.carrier else None
        self.plan: dict[str, Any] | None = None

    def send(self, request: Request, messages: list[BaseMessage]) -> Steps[Reply]:
        keywords = self._keywords | (self.reading.with_allowance(request.max_output) if request.max_output else {})
        prompts = [] if request.bare else self._prompts[:]
        keywords |= self._caching.mark(request, prompts, messages) | self._caching.key_settings(request.cache_key)
        model = self._caching.keeping_marks(self._model) if request.breakpoints else self._model
        if request.aside:
            return (yield from self._send_aside(model, [*prompts, *messages], keywords, request.bare))
        answer = getattr(model, self._method)([*prompts, *messages], **keywords)
        if self._method.endswith("stream"):
            return (yield from Opened(answer, _Tap()).open())
        result = yield answer
        reply = Reply(result)
        for generation in result.generations[:1]:
            _read(reply, generation, result.llm_output)
        reply.calls = [call for generation in result.generations for call in calls_of(generation.message)]
        return reply

    def takes_cache_key(self, name: str, is_header: bool) -> bool:
        return self._caching.takes_key(name, is_header)

    def keep(self, plan: dict[str, Any]) -> None:
        self.plan = plan

    def _send_aside(
        self, model: Any, messages: list[BaseMessage], keywords: Mapping[str, Any], bare: bool
    ) -> Steps[Reply]:
        settings = for_summary(keywords, bare=bare, without=("stream", "run_manager"))
        model = model.model_copy(update={"callbacks": None})
        if bare and self._summary_model:
            model, settings = self._summary_model, {}
        invoke = model.ainvoke if self._method.startswith("_a") else model.invoke
        message = yield invoke(messages, {"callbacks": []}, **settings)  # so that nothing reaches a stream
        return read_reply(Reply(message), message)


class _Tap:
    def __init__(self) -> None:
        self.reply = Reply()

    def see(self, chunk: ChatGenerationChunk) -> bool:
        _read(self.reply, chunk)
        return has_content(chunk.message)


def _read(reply: Reply, generation: Any, llm_output: Mapping[str, Any] | None = None) -> None:
    """Until LangChain has merged them, the stop reason is beside the message rather than in it."""
    read_reply(reply, generation.message, llm_output)
    if generation.generation_info:
        read_stop(reply, generation.generation_info)


def carriers(messages: Sequence[BaseMessage]) -> Iterator[dict[str, Any]]:
    """The metadata of the replies that have a plan for this history, newest first.

    A graph may add a reply to some other prompt, such as an answer written from retrieved text alone. Its plan was
    made for far fewer messages than stand before it.
    """
    for position in reversed(range(len(messages))):
        metadata = messages[position].response_metadata
        if PLAN_KEY in metadata:
            anchor = last_anchor(metadata[PLAN_KEY])
            if not (anchor and 0 < anchor.end // 2 < position / 3):  # a message takes two places
                yield metadata


def run_options_of(config: RunnableConfig | None) -> object:
    return ensure_config(config)["configurable"].get(PLAN_KEY)


def scope_of(config: RunnableConfig | None, credentials: str) -> Scope:
    known = ensure_config(config)["configurable"]
    conversation, user = known.get("thread_id") or known.get("session_id") or "", known.get("user_id")
    nested = "|" in known.get("checkpoint_ns", "")  # several subgraphs can run at once in one thread
    return Scope(str(conversation), "" if user is None else str(user), "", credentials, nested)
