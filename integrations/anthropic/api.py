"""Messages: its parameters, responses and streams."""

from collections import defaultdict
from typing import Any

from ctxmw.engine.effects import Reply
from ctxmw.formats import anthropic_messages
from ctxmw.formats.blocks import CACHE_CONTROL, Json, add_breakpoints, parse_arguments, with_breakpoint
from ctxmw.formats.openai_chat import note_stop
from ctxmw.integrations._sdk.api import Api, Collector

_SMALLEST_THINKING_BUDGET = 1_024
_GROWING = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class _Events(Collector):
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self.response = {"usage": {}}

    def add(self, event: Json) -> bool:
        match event.get("type"):
            case "message_start":
                self.response = {**event["message"], "usage": dict(event["message"].get("usage") or {})}
                self._blocks = dict(enumerate(self.response.pop("content", None) or ()))
                return bool(self._blocks)
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                return bool(event["content_block"].get("text", True))
            case "content_block_delta":
                self._add_delta(event["index"], event["delta"])
                return True
            case "message_delta":  # its counts are totals so far, and may be null
                self.response |= event["delta"]
                self.response["usage"] |= {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
            case "message_stop":
                self._close()
        return False

    def _add_delta(self, index: int, delta: Json) -> None:
        block = self._blocks.setdefault(index, {})
        if field := _GROWING.get(delta["type"]):
            self._pieces[index, field].append(delta[field])
        elif delta["type"] == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        else:
            block |= {key: value for key, value in delta.items() if key != "type"}

    def _close(self) -> None:
        for (index, field), pieces in self._pieces.items():
            block, text = self._blocks[index], "".join(pieces)
            block |= (
                {"input": parse_arguments(text)} if field == "partial_json" else {field: block.get(field, "") + text}
            )
        self.response["content"], self.ended = list(self._blocks.values()), True


class Messages(Api):
    path = "/v1/messages"
    format = anthropic_messages.MESSAGES
    split = staticmethod(anthropic_messages.split)
    join = staticmethod(anthropic_messages.join)
    collector = _Events
    system_key = "system"
    answer_keys = ("output_format", "stop_sequences", "compaction", "resumption")
    format_holder = "output_config"
    inherited_keys = ("system", "tools")
    opt_in_cache = True

    def read(self, reply: Reply, response: Json) -> None:
        answer = self.format.read({"role": "assistant", "content": response.get("content")})
        reply.text, reply.calls = answer.text, [call.arguments for call in answer.calls]
        reply.usage = anthropic_messages.read_usage(response.get("usage"))
        note_stop(reply, response.get("stop_reason"))

    def previous(self, body: Json) -> str:
        return (body.get("thread") or {}).get("previous_message_id") or ""

    def unchained(self, body: Json, *, aside: bool) -> Json:
        alone = {key: value for key, value in body.items() if key != "thread"}
        return {**alone, "thread": {"type": "create"}} if body.get("thread") and not aside else alone

    def is_held(self, body: Json) -> bool:
        return bool(body.get("thread"))

    def output(self, response: Json) -> list[Json] | None:
        return [{"role": "assistant", "content": response["content"]}] if "content" in response else None

    def with_allowance(self, body: Json, tokens: int) -> Json:
        """A thinking budget must stay below the allowance."""
        body, thinking = super().with_allowance(body, tokens), body.get("thinking") or {}
        if thinking.get("budget_tokens", 0) < tokens:
            return body
        budget = max(tokens // 2, _SMALLEST_THINKING_BUDGET)
        return {**body, "thinking": {**thinking, "budget_tokens": budget} if budget < tokens else {"type": "disabled"}}

    def with_breakpoints(self, body: Json, units: list[Any], counts: tuple[int, ...]) -> Json:
        """They go on blocks, since Bedrock and Vertex don't take the top-level parameter."""
        blocks = (block for unit in units if type(content := unit.get("content")) is list for block in content)
        # With the application's own, there could be more than the four allowed.
        if any(type(block) is dict and "cache_control" in block for block in blocks):
            return body
        add_breakpoints(units, [*counts, len(units)], anthropic_messages.marked)
        if system := with_breakpoint(body.get("system")):
            return {**body, "system": system}
        tools = body.get("tools")
        if tools and not tools[-1].get("defer_loading"):
            return {**body, "tools": [*tools[:-1], {**tools[-1], "cache_control": CACHE_CONTROL}]}
        return body
