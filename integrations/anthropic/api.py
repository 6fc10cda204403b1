"""Messages: its parameters, responses and streams."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ctxmw.engine.effects import Reply
from ctxmw.formats import anthropic_messages
from ctxmw.formats.blocks import Json, parse_arguments
from ctxmw.formats.caching import CACHE_CONTROL, add_breakpoints, with_breakpoint
from ctxmw.formats.openai_chat import note_stop
from ctxmw.integrations._sdk.api import Api, Collector, plain
from ctxmw.runtime.stream_guard import Kind

_SMALLEST_THINKING_BUDGET = 1_024
_NOT_CONTINUED = ("thinking", "redacted_thinking", "compaction")
_GROWING = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class _Events(Collector):
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self._response: Json = {"usage": {}}

    def response(self) -> Json:
        self._assemble()  # a caller may run the calls of a stream that broke off
        return self._response

    def add(self, event: Json) -> bool:
        match event.get("type"):
            case "message_start":
                self._response = {**event["message"], "usage": dict(event["message"].get("usage") or {})}
                self._blocks = dict(enumerate(self._response.pop("content", None) or ()))
                return bool(self._blocks)
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                return bool(event["content_block"].get("text", True))
            case "content_block_delta":
                self._add_delta(event["index"], event["delta"])
                return True
            case "message_delta":  # its counts are totals so far, and may be null
                self._response |= event["delta"]
                self._response["usage"] |= {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
            case "message_stop":
                self.ended = True
        return False

    def _add_delta(self, index: int, delta: Json) -> None:
        block = self._blocks.setdefault(index, {})
        if field := _GROWING.get(delta["type"]):
            self._pieces[index, field].append(delta[field])
        elif delta["type"] == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        else:
            block |= {key: value for key, value in delta.items() if key != "type"}

    def _assemble(self) -> None:
        for (index, field), pieces in self._pieces.items():
            block, text = self._blocks[index], "".join(pieces)
            block |= (
                {"input": parse_arguments(text)} if field == "partial_json" else {field: block.get(field, "") + text}
            )
        self._pieces.clear()
        self._response["content"] = list(self._blocks.values())


class Messages(Api):
    path = "/v1/messages"
    format = anthropic_messages.MESSAGES
    collector = _Events
    system_key = "system"
    not_for_summaries = ("compaction", "resumption", "fallback_credit_token")
    inherited_keys = ("system", "tools")
    opt_in_cache = True
    join = staticmethod(anthropic_messages.join)

    def read(self, reply: Reply, response: Json) -> None:
        blocks = response.get("content") or ()
        reply.text = "\n".join([block["text"] for block in blocks if block["type"] == "text"])
        reply.calls = [{"name": b.get("name"), "args": b.get("input")} for b in blocks if b["type"] == "tool_use"]
        reply.usage = anthropic_messages.read_usage(response.get("usage"), blocks)
        note_stop(reply, response.get("stop_reason"))

    def kind(self, event: Json) -> Kind:
        if "content_block" in event:
            block = event["content_block"]
            return "call" if block["type"] == "tool_use" else "content" if block.get("text", True) else "other"
        if event.get("type") == "message_start":  # a call that a server tool's code makes comes whole in this event
            return "call" if any(b["type"] == "tool_use" for b in event["message"].get("content") or ()) else "other"
        return "content" if event.get("type") == "content_block_delta" else "other"

    def continuation(self, sent: list[Json], held: list[Json], again: list[Json]) -> list[Json]:
        types = {event["index"]: event["content_block"]["type"] for event in again if "content_block" in event}
        dropped = (*_NOT_CONTINUED, "text") if "tool_use" in types.values() else _NOT_CONTINUED
        start = sum("content_block" in event for event in sent)
        kept = [index for index, kind in types.items() if kind not in dropped]
        return [
            *(event for event in held if event.get("index", start) < start),
            *({**event, "index": start + kept.index(event["index"])} for event in again if event.get("index") in kept),
            *(event for event in again if event.get("type") in ("message_delta", "message_stop")),
        ]

    def plain(self, item: Any) -> Any:
        """This SDK hands us the caller's own blocks, which are often the objects of an earlier response."""
        message = plain(item)
        content = message.get("content") if type(message) is dict else None
        if type(content) is list:
            if set(map(type, content)) <= {dict}:
                return message
        elif isinstance(content, str | dict) or not isinstance(content, Iterable):
            return message
        return {**message, "content": list(map(plain, content))}

    def split(self, items: list[Json], before: list[Any], running: dict[object, Json]) -> list[Any]:
        units = before + anthropic_messages.split(items)
        anthropic_messages.mark_late_results(units, len(before), running)
        return units

    def previous(self, body: Json) -> str:
        return (body.get("thread") or {}).get("previous_message_id") or ""

    def unchained(self, body: Json, *, aside: bool) -> Json:
        alone = {key: value for key, value in body.items() if key != "thread"}
        return {**alone, "thread": {"type": "create"}} if body.get("thread") and not aside else alone

    def held_output(self, body: Json, response: Json) -> list[Json] | None:
        is_held = body.get("thread") and response.get("stop_reason")
        return [{"role": "assistant", "content": response["content"]}] if is_held else None

    def with_allowance(self, body: Json, tokens: int) -> Json:
        """A thinking budget must stay below the allowance."""
        body, thinking = super().with_allowance(body, tokens), body.get("thinking") or {}
        if thinking.get("budget_tokens", 0) < tokens:
            return body
        budget = max(tokens // 2, _SMALLEST_THINKING_BUDGET)
        return {**body, "thinking": {**thinking, "budget_tokens": budget} if budget < tokens else {"type": "disabled"}}

    def with_breakpoints(self, body: Json, units: list[Any], counts: Sequence[int]) -> Json:
        """They go on blocks, since Bedrock and Vertex don't take the top-level parameter."""
        add_breakpoints(units, counts, anthropic_messages.marked)
        if system := with_breakpoint(body.get("system")):
            return {**body, "system": system}
        tools = body.get("tools")
        if tools and not tools[-1].get("defer_loading"):
            return {**body, "tools": [*tools[:-1], {**tools[-1], "cache_control": CACHE_CONTROL}]}
        return body
