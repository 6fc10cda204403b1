"""One call of a chat model."""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.runnables import RunnableConfig, ensure_config

from ctxmw.engine.effects import Reply, Request
from ctxmw.formats.blocks import add_breakpoints, cache_setting
from ctxmw.integrations._langchain_messages import FORMAT, mark_for_cache, read_reply
from ctxmw.integrations._langchain_models import ModelReading, unchained
from ctxmw.runtime import recall_tool
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.host import PLAN_KEY, Host, Scope
from ctxmw.runtime.streams import Opened

Method = Literal["_generate", "_agenerate", "_stream", "_astream"]

_ANSWER_KEYS = ("tool_choice", "response_format", "output_format", "format", "response_schema", "response_json_schema")
_NOT_FOR_AN_ASIDE = (*_ANSWER_KEYS, "response_mime_type", "function_call", "stop", "stream", "run_manager")
_TOOL_KEYS = ("tools", "functions", "parallel_tool_calls", "strict", "toolConfig", "tool_config")
_FORMAT_HOLDERS = ("output_config", "text")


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
        self._model, self._method, self._keywords, self._summary_model = (
            unchained(model),
            method,
            keywords,
            summary_model,
        )
        self.plan: dict[str, Any] | None = None
        self._reading = reading = ModelReading(model, keywords)
        self._prompts = list(takewhile(lambda message: isinstance(message, SystemMessage), messages))
        self.messages = messages[len(self._prompts) :]
        self.system = "\n".join([prompt.text for prompt in self._prompts])
        schemas = keywords.get("tools") or ()
        self.tools, self.recall_tool = recall_tool.among(schemas, keywords.get("tool_choice"))
        self.scope = _scope(ensure_config(config), reading.credentials)
        # The host is not called persistent, since only the application knows whether it stores our replies whole.
        stamped = (m.response_metadata for m in reversed(messages) if PLAN_KEY in m.response_metadata)
        self.carrier = next(stamped, None)
        self.stored = self.carrier[PLAN_KEY] if self.carrier else None
        self.target, self.server_edits = reading.target, reading.server_edits
        self.summary_target = ModelReading(summary_model, {}).target if summary_model else None
        self.opt_in_cache = reading.is_anthropic
        if reading.is_anthropic:
            contents = [message.content for message in (*self._prompts, *self.messages[:2], *self.messages[-4:])]
            self.arranged_cache = bool(reading.caching or cache_setting(contents, schemas))

    def send(self, request: Request, messages: list[BaseMessage]) -> Steps[Reply]:
        keywords = self._keywords | (self._reading.with_allowance(request.max_output) if request.max_output else {})
        prompts = [] if request.bare else self._prompts[:]
        if request.breakpoints and not cache_setting([message.content for message in messages]):
            add_breakpoints(messages, [*request.breakpoints, len(messages)], mark_for_cache)
            add_breakpoints(prompts, [len(prompts)], mark_for_cache)
        if request.aside:
            return (yield from self._send_aside([*prompts, *messages], keywords, request.bare))
        answer = getattr(self._model, self._method)([*prompts, *messages], **keywords)
        if self._method.endswith("stream"):
            return (yield from Opened(answer, _Tap()).open())
        result = yield answer
        reply = Reply(result)
        for generation in result.generations[:1]:
            _read(reply, generation)
        return reply

    def keep(self, plan: dict[str, Any]) -> None:
        self.plan = plan

    def _send_aside(self, messages: list[BaseMessage], keywords: Mapping[str, Any], bare: bool) -> Steps[Reply]:
        dropped = (*_NOT_FOR_AN_ASIDE, *(_TOOL_KEYS if bare else ()))
        settings = {key: value for key, value in keywords.items() if key not in dropped}
        for holder in _FORMAT_HOLDERS:
            if rest := {key: value for key, value in (settings.pop(holder, None) or {}).items() if key != "format"}:
                settings[holder] = rest
        model = self._model.model_copy(update={"callbacks": None})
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
        message = chunk.message
        return bool(
            message.content or getattr(message, "tool_call_chunks", None) or any(message.additional_kwargs.values())
        )


def _read(reply: Reply, generation: Any) -> None:
    """Until LangChain has merged them, the stop reason is beside the message rather than in it."""
    read_reply(reply, generation.message)
    if generation.generation_info:
        read_reply(reply, AIMessage("", response_metadata=generation.generation_info))


def _scope(config: RunnableConfig, credentials: str) -> Scope:
    known = config["configurable"]
    conversation, user = known.get("thread_id") or known.get("session_id") or "", known.get("user_id")
    nested = "|" in known.get("checkpoint_ns", "")  # several subgraphs can run at once in one thread
    return Scope(str(conversation), "" if user is None else str(user), "", credentials, nested)
