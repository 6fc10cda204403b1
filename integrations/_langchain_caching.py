"""How each of LangChain's chat models takes cache breakpoints and a routing key."""

import functools
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, Literal

from langchain_core.messages import BaseMessage, ToolMessage

from ctxmw.engine.effects import CacheKey, Request
from ctxmw.engine.model import Caching
from ctxmw.formats import caching
from ctxmw.formats.caching import CACHE_CONTROL, add_breakpoints, own_breakpoints, with_breakpoint, with_cache_point
from ctxmw.integrations._langchain_models import ModelReading, with_each_model
from ctxmw.integrations._subclass import overriding
from ctxmw.runtime.host import Host

_Wire = Literal["messages", "bedrock_messages", "converse", "responses", "blocks"]
_STYLES: dict[_Wire, Caching] = {"responses": "top_level", "blocks": "breakpoints"}
_RESPONSES_SETTINGS = ("use_responses_api", "use_previous_response_id", "reasoning", "include", "truncation")
"""With any of these, ChatOpenAI speaks the Responses API."""
_KEY_AS_KEYWORD = ("ChatOpenRouter", "ChatMistralAI")
"""Beside OpenAI's family, the classes that are known to put a keyword of the call into the body."""
_content_of = attrgetter("content")


class ModelCaching:
    """One call's view of it. Whether to cache, and where, is the engine's choice."""

    def __init__(self, reading: ModelReading) -> None:
        self._reading, self._fields = reading, reading.fields
        self._is_openai = "openai_api_base" in reading.fields
        self._wire = self._find_wire()
        self.has_middleware = self._wire in ("messages", "bedrock_messages", "converse")
        """Whether LangChain has a middleware that sets this model's breakpoints."""

    def describe(
        self, host: Host[BaseMessage], prompts: Sequence[BaseMessage], schemas: Sequence[Any], seen: Sequence[Any] = ()
    ) -> None:
        """State the host's facts. `seen` are breakpoints that the application sets further on."""
        host.opt_in_cache = self._reading.is_anthropic
        host.cache_style = None if self._reading.spans_providers else _STYLES.get(self._wire, "cache_point")
        # These are the usual places. The whole history is searched only when we are about to add ours.
        contents = list(map(_content_of, (*prompts, *host.messages[:2], *host.messages[-4:])))
        may_have_marks = schemas or list in map(type, contents)
        found = own_breakpoints(*contents, *schemas) if may_have_marks else ()
        marks = [*self._reading.own_breakpoints, *found, *seen]
        if marks:
            asked, host.arranged_cache = caching.lifetime(self._fields, marks), True
            host.target = host.target._replace(cache_seconds=asked.seconds, cache_write=asked.write_price)

    def mark(
        self, request: Request, prompts: list[BaseMessage], messages: list[BaseMessage], spare: int | None = None
    ) -> dict[str, Any]:
        """Set the breakpoints in the two lists, and return the call's settings: those for the end, and the key.

        `spare` limits those on blocks, where another middleware may add its own. Its setting for the end replaces ours.
        """
        settings = self._key_settings(request.cache_key)
        if not request.breakpoints or request.has_own_breakpoints:
            return settings
        if self._wire == "responses":  # only the end can be marked, and must be for the messages to be read
            return self._in_body(settings, "cache_control", CACHE_CONTROL) if any(request.all_breakpoints) else settings
        by_setting = not self._reading.spans_providers and (
            self._wire in ("messages", "bedrock_messages")
            or (spare is not None and hasattr(self._reading.model, "_apply_cache_points"))
        )
        counts = request.breakpoints if by_setting else request.all_breakpoints
        if spare is not None:
            # A write has its end marked anyway, and gains most by the first; a read needs the last.
            counts = (next(filter(None, counts if request.caches_end else reversed(counts)), 0),)[:spare]
        add_breakpoints(messages, counts, self._marked)
        if 0 in counts:
            add_breakpoints(prompts, [len(prompts)], self._marked)
        return {**settings, "cache_control": CACHE_CONTROL} if by_setting and request.caches_end else settings

    def keeping_marks(self, model: Any) -> Any:
        """ChatOpenAI strips a tool result's breakpoint, and in a tool loop the end is always a result."""
        return with_each_model(model, _keeping_marks) if self._is_openai and self._wire == "blocks" else model

    def takes_key(self, name: str, is_header: bool) -> bool:
        fields, target = self._fields, self._reading.target
        can_send = self._is_openai or (not is_header and target.provider in _KEY_AS_KEYWORD)
        others = map(fields.get, ("extra_body", "extra_headers", "default_headers"))
        return can_send and not (self._reading.spans_providers or caching.has_own_key(name, fields, *others))

    def _key_settings(self, key: CacheKey | None) -> dict[str, Any]:
        if not key:
            return {}
        if key.is_header:
            return {"extra_headers": {**(self._fields.get("extra_headers") or {}), key.name: key.value}}
        return self._in_body({}, key.name, key.value) if self._is_openai else {key.name: key.value}

    def _in_body(self, settings: dict[str, Any], name: str, value: object) -> dict[str, Any]:
        """By `extra_body`, since the SDK refuses a keyword that it doesn't know."""
        body = settings.get("extra_body") or self._fields.get("extra_body") or {}
        return {**settings, "extra_body": {**body, name: value}}

    def _find_wire(self) -> _Wire:
        fields = self._fields
        if self._reading.is_anthropic:
            return "messages"
        if "beta_use_converse_api" in fields:
            return "converse" if fields["beta_use_converse_api"] else "bedrock_messages"
        if "additional_model_request_fields" in fields:
            return "converse"
        is_chosen = self._is_openai and fields.get("use_responses_api") is not False
        return "responses" if is_chosen and any(map(fields.get, _RESPONSES_SETTINGS)) else "blocks"

    def _marked(self, message: BaseMessage) -> BaseMessage | None:
        if self._wire == "converse":
            has_calls = bool(getattr(message, "tool_calls", None))  # they are written after the content
            is_nova_result = isinstance(message, ToolMessage) and "nova" in self._reading.target.model
            content = None if has_calls or is_nova_result else with_cache_point(message.content)
        elif self._wire == "bedrock_messages" and isinstance(message, ToolMessage):
            content = None  # this class would leave it inside the result, where the API refuses it
        else:
            content = with_breakpoint(message.content)
        return None if content is None else message.model_copy(update={"content": content})


def _keeping_marks(model: Any) -> Any:
    if not hasattr(type(model), "_get_request_payload"):
        return model
    copied = model.model_copy()
    copied.__class__ = _class_keeping_marks(model.__class__)
    return copied


@functools.cache
def _class_keeping_marks(plain: type) -> type:
    return overriding(plain, {"_get_request_payload": _restoring_marks})


def _restoring_marks(get_payload: Any) -> Any:
    def with_marks(self: Any, messages: Any, *args: Any, **keywords: Any) -> Any:
        payload = get_payload(self, messages, *args, **keywords)
        for given, sent in zip(messages, payload.get("messages", ()), strict=False):
            blocks = given.content if isinstance(given, ToolMessage) and type(given.content) is list else ()
            if any(type(block) is dict and block.get("cache_control") is CACHE_CONTROL for block in blocks):
                sent["content"] = with_breakpoint(sent["content"]) or sent["content"]
        return payload

    return with_marks
