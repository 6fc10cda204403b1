"""Chat Completions and Responses: their parameters, responses and streams."""

from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote

from ctxmw.engine.effects import Reply
from ctxmw.formats import openai_chat, openai_responses
from ctxmw.formats.blocks import Json, parse_arguments, read_content
from ctxmw.formats.caching import CACHE_CONTROL, add_breakpoints
from ctxmw.integrations._sdk.api import Api, Collector
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.stream_guard import Kind

_OPENING_EVENTS = ("response.created", "response.queued", "response.in_progress", "keepalive", None)
_CLOSING_EVENTS = ("response.completed", "response.incomplete")
_CALL_KEYS = ("tool_calls", "function_call")
_WITH_PICTURES = ["message.input_image.image_url", "computer_call_output.output.image_url"]


class _Chunks(Collector):
    def __init__(self) -> None:
        self._text: list[str] = []
        self._calls: list[tuple[list[str], list[str]]] = []
        """The pieces of each call's name, and of its arguments."""
        self._growing: dict[object, tuple[object, int]] = {}
        """By choice and index, a call's id and its position in `_calls`."""
        self._usage = self._reason = None

    @property
    def is_whole(self) -> bool:
        return self.ended or bool(self._reason)

    def add(self, event: Json) -> bool:
        self._usage = event.get("usage") or self._usage
        has_content = False
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or {}
            text = delta.get("content")
            has_content = has_content or bool(text) or any(value for key, value in delta.items() if key != "role")
            for call in _calls_in(delta):
                self._add_call((choice.get("index"), call.get("index")), call)
            if not choice.get("index"):
                if isinstance(text, str):
                    self._text.append(text)
                self._reason = choice.get("finish_reason") or self._reason
        return has_content

    def response(self) -> Json:
        calls = [{"function": {"name": "".join(name), "arguments": "".join(text)}} for name, text in self._calls]
        message = {"content": "".join(self._text), "tool_calls": calls}
        return {"choices": [{"message": message, "finish_reason": self._reason}], "usage": self._usage}

    def _add_call(self, key: object, call: Json) -> None:
        known = self._growing.get(key)
        if not known or (call.get("id") or known[0]) != known[0]:  # some servers give every call the same index
            known = self._growing[key] = call.get("id"), len(self._calls)
            self._calls.append(([], []))
        for pieces, piece in zip(self._calls[known[1]], _name_and_arguments(call), strict=True):
            pieces.append(str(piece or ""))


class Chat(Api):
    path = "/chat/completions"
    format = openai_chat.CHAT
    cache_style = "breakpoints"
    collector = _Chunks
    allowance_keys = ("max_completion_tokens", "max_tokens")

    def read(self, reply: Reply, response: Json) -> None:
        choice = (response.get("choices") or [{}])[0]
        message = choice.get("message") or {}
        reply.text = read_content("assistant", message.get("content")).text
        calls = [call for each in response.get("choices") or () for call in _calls_in(each.get("message") or {})]
        reply.calls = [{"name": name, "args": parse_arguments(text)} for name, text in map(_name_and_arguments, calls)]
        reply.usage = openai_chat.read_usage(response.get("usage"))
        openai_chat.note_stop(reply, choice.get("finish_reason"))

    def kind(self, event: Json) -> Kind:
        deltas = [choice.get("delta") or {} for choice in event.get("choices") or ()]
        if any(map(_calls_in, deltas)) or any(map(_signatures_in, deltas)):
            return "call"
        return "content" if any(value for d in deltas for key, value in d.items() if key != "role") else "other"

    def continuation(self, sent: list[Json], held: list[Json], again: list[Json]) -> list[Json]:
        has_calls = any(_calls_in(c.get("delta") or {}) for event in again for c in event.get("choices") or ())
        same: Json = {key: sent[-1][key] for key in ("id", "created") if key in sent[-1]}
        events = []
        for event in again:
            choices = [{**c, "delta": _continuing(c.get("delta") or {}, has_calls)} for c in event.get("choices") or ()]
            if event.get("usage") or any(choice["delta"] or choice.get("finish_reason") for choice in choices):
                events.append({**event, **same, "choices": choices})
        return events

    def with_breakpoints(self, body: Json, units: list[Any], counts: Sequence[int]) -> Json:
        add_breakpoints(units, counts, openai_chat.marked)
        return body


def _calls_in(message: Json) -> list[Json]:
    """Of a message or a delta."""
    older = message.get("function_call")
    return [*(message.get("tool_calls") or ()), *([{"function": older}] if older else ())]


def _signatures_in(delta: Json) -> list[Json]:
    """Gemini's, which OpenRouter sends beside the calls that they sign. They must stay or go with those calls."""
    details = delta.get("reasoning_details") or ()
    return [d for d in details if d.get("type") == "reasoning.encrypted" and "gemini" in (d.get("format") or "")]


def _continuing(delta: Json, has_calls: bool) -> Json:
    """What a second reply adds to one whose text has gone out: its calls, or its text if it has none."""
    kept = {key: delta[key] for key in (_CALL_KEYS if has_calls else ("content", "refusal")) if key in delta}
    return kept | {"reasoning_details": signed} if has_calls and (signed := _signatures_in(delta)) else kept


def _name_and_arguments(call: Json) -> tuple[Any, Any]:
    fields = call.get("function") or call.get("custom") or {}
    return fields.get("name"), fields.get("arguments", fields.get("input"))


class _Events(Collector):
    def __init__(self) -> None:
        self._items: list[Json] = []
        self._last: Json = {}

    def response(self) -> Json:
        return {**self._last, "output": self._last.get("output") or self._items}  # some servers don't repeat it

    def add(self, event: Json) -> bool:
        kind = event.get("type")
        if kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in _CLOSING_EVENTS:
            self._last, self.ended = {**event["response"]}, True
        return kind not in _OPENING_EVENTS and kind not in _CLOSING_EVENTS


class Responses(Api):
    path = "/responses"
    format = openai_responses.RESPONSES
    cache_style = "top_level"
    collector = _Events
    history_key = "input"
    system_key = "instructions"
    allowance_keys = ("max_output_tokens",)
    not_for_summaries = ("background", "background_options", "context_management")
    conversation_key = "conversation"
    split = staticmethod(openai_responses.split)
    join = staticmethod(openai_responses.join)

    def read(self, reply: Reply, response: Json) -> None:
        items = response.get("output") or []
        reply.text = self.format.read(items).text
        reply.calls = [
            {"name": item.get("name"), "args": parse_arguments(item["arguments"]) if "arguments" in item else item}
            for item in filter(_is_call, items)
        ]
        reply.usage = openai_responses.read_usage(response.get("usage"), items)
        openai_chat.note_stop(reply, (response.get("incomplete_details") or {}).get("reason"))

    def kind(self, event: Json) -> Kind:
        """Reasoning counts once it has words. Until then the reply can be replaced whole, ids and all."""
        if item := event.get("item"):
            return "call" if _is_call(item) else "other" if item.get("type") == "reasoning" else "content"
        if event.get("type") in _CLOSING_EVENTS:
            return "call" if any(map(_is_call, event["response"].get("output") or ())) else "other"
        return "other" if event.get("type") in _OPENING_EVENTS else "content"

    def continuation(self, sent: list[Json], held: list[Json], again: list[Json]) -> list[Json]:
        start = max((event["output_index"] + 1 for event in sent if "output_index" in event), default=0)
        items = {event["output_index"]: event["item"] for event in again if "item" in event}
        dropped = ("reasoning", "compaction", "message" if any(map(_is_call, items.values())) else "")
        kept = [index for index, item in items.items() if item["type"] not in dropped]
        discarded = [event["item"] for event in held if event.get("type") == "response.output_item.added"]
        events = [event for event in held if event.get("output_index", start) < start]
        for position, index in enumerate(kept):
            item_id = _continued_id(items[index], discarded[position : position + 1])
            events += [_moved(e, start + position, item_id) for e in again if e.get("output_index") == index]
        output = [event["item"] for event in (*sent, *events) if event.get("type") == "response.output_item.done"]
        same = next(({"id": event["response"]["id"]} for event in sent if "response" in event), {})
        for event in again:
            if event.get("type") in _CLOSING_EVENTS:
                events.append({**event, "response": {**event["response"], **same, "output": output}})
        first = sent[-1].get("sequence_number", len(sent) - 1) + 1
        return [{**event, "sequence_number": number} for number, event in enumerate(events, first)]

    def items(self, body: Json) -> list[Any]:
        given = body.get("input")
        return [{"role": "user", "content": given}] if isinstance(given, str) else super().items(body)

    def with_breakpoints(self, body: Json, units: list[Any], counts: Sequence[int]) -> Json:
        """A call's output can't be marked, so only the end can. To read the messages, it must be written too."""
        prompts = next((n for n, unit in enumerate(units) if self.format.read(unit).role != "system"), 0)
        return {**body, "cache_control": CACHE_CONTROL} if any(count > prompts for count in counts) else body

    def has_references(self, items: list[Json]) -> bool:
        return any("role" not in item and item.get("type") in ("item_reference", None) for item in items)

    def previous(self, body: Json) -> str:
        return body.get("previous_response_id") or ""

    def unchained(self, body: Json, *, aside: bool) -> Json:
        return {key: value for key, value in body.items() if key != "previous_response_id"}

    def held_output(self, body: Json, response: Json) -> list[Json] | None:
        is_held = body.get("store") is not False and response.get("status") in ("completed", "incomplete")
        return response.get("output") if is_held else None

    def fetch(self, get: Callable[[str, Json], Any], response_id: str) -> Steps[list[Json]]:
        """A response's listed input is the whole chain or only the last request, so go back until it repeats."""
        steps: list[list[Json]] = []
        seen: set[object] = set()
        while response_id and response_id not in seen:
            path = f"/responses/{quote(response_id, safe='')}"
            response = yield get(path, {})
            if any(item.get("id") in seen for item in response["output"]):
                break
            steps.append((yield from _input_of(get, path)) + response["output"])
            seen |= {response_id, *(item["id"] for item in steps[-1] if item.get("id"))}
            response_id = response.get("previous_response_id")
        return [{k: v for k, v in item.items() if v is not None} for step in reversed(steps) for item in step]

    def truncating(self, body: Json) -> Json | None:
        return None if body.get("truncation") else {**body, "truncation": "auto"}


def _is_call(item: Json) -> bool:
    """Whether the application is to run it, or to let the provider do so."""
    kind = str(item.get("type"))
    return kind == "mcp_approval_request" or (kind.endswith("_call") and "call_id" in item)


def _continued_id(item: Json, replaced: list[Json]) -> str | None:
    """An item's id ties it to the reasoning before it. So it takes that of the item that it replaces, or has none."""
    return next((old.get("id") for old in replaced if old["type"] == item["type"]), None)


def _moved(event: Json, index: int, item_id: str | None) -> Json:
    moved = {**event, "output_index": index}
    if "item" in event:
        moved["item"] = {key: value for key, value in event["item"].items() if key != "id"}
    if item_id:
        moved |= {"item": {**moved["item"], "id": item_id}} if "item" in event else {"item_id": item_id}
    return moved


def _input_of(get: Callable[[str, Json], Any], path: str) -> Steps[list[Json]]:
    items: list[Json] = []
    query: Json = {"order": "asc", "limit": 100, "include": _WITH_PICTURES}
    while True:
        page = yield get(f"{path}/input_items", query)
        items += page["data"]
        if not page.get("has_more") or query.get("after") == items[-1]["id"]:
            return items
        query = {**query, "after": items[-1]["id"]}
