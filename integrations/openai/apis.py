"""Chat Completions and Responses: their parameters, responses and streams."""

from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote

from ctxmw.engine.effects import Reply
from ctxmw.formats import openai_chat, openai_responses
from ctxmw.formats.blocks import Json, read_content
from ctxmw.integrations._sdk.api import Api, Collector
from ctxmw.runtime.drivers import Steps

_OPENING_EVENTS = ("response.created", "response.queued", "response.in_progress", "keepalive", None)
_CLOSING_EVENTS = ("response.completed", "response.incomplete")
_WITH_PICTURES = ["message.input_image.image_url", "computer_call_output.output.image_url"]


class _Chunks(Collector):
    def __init__(self) -> None:
        self._text: list[str] = []
        self._calls: list[object] = []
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
            if not choice.get("index"):
                if isinstance(text, str):
                    self._text.append(text)
                self._calls += delta.get("tool_calls") or ()
                self._reason = choice.get("finish_reason") or self._reason
        return has_content

    def response(self) -> Json:
        message = {"content": "".join(self._text), "tool_calls": self._calls}
        return {"choices": [{"message": message, "finish_reason": self._reason}], "usage": self._usage}


class Chat(Api):
    path = "/chat/completions"
    format = openai_chat.CHAT
    collector = _Chunks
    allowance_keys = ("max_completion_tokens", "max_tokens")
    answer_keys = ("response_format", "function_call", "stop", "n", "prediction", "audio", "modalities", "logit_bias")

    def read(self, reply: Reply, response: Json) -> None:
        choice = (response.get("choices") or [{}])[0]
        message = choice.get("message") or {}
        reply.text = read_content("assistant", message.get("content")).text
        reply.calls = [calls for key in ("tool_calls", "function_call") if (calls := message.get(key))]
        reply.usage = openai_chat.read_usage(response.get("usage"))
        openai_chat.note_stop(reply, choice.get("finish_reason"))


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
    collector = _Events
    history_key = "input"
    system_key = "instructions"
    allowance_keys = ("max_output_tokens",)
    answer_keys = ("background", "background_options", "context_management")

    def read(self, reply: Reply, response: Json) -> None:
        answer = self.format.read(response.get("output") or [])
        reply.text, reply.calls = answer.text, [call.arguments for call in answer.calls]
        reply.usage = openai_responses.read_usage(response.get("usage"))
        openai_chat.note_stop(reply, (response.get("incomplete_details") or {}).get("reason"))

    def items(self, body: Json) -> list[Json]:
        given = body.get("input")
        return [{"role": "user", "content": given}] if isinstance(given, str) else super().items(body)

    def split(self, items: list[Json], tools: Iterable[Json] = ()) -> list[Any]:
        return openai_responses.split(items)

    def join(self, units: list[Any]) -> list[Json]:
        return openai_responses.join(units)

    def is_manageable(self, body: Json, items: list[Json]) -> bool:
        references = [item for item in items if "role" not in item and item.get("type") in ("item_reference", None)]
        return not (body.get("conversation") or references)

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


def _input_of(get: Callable[[str, Json], Any], path: str) -> Steps[list[Json]]:
    items: list[Json] = []
    query: Json = {"order": "asc", "limit": 100, "include": _WITH_PICTURES}
    while True:
        page = yield get(f"{path}/input_items", query)
        items += page["data"]
        if not page.get("has_more") or query.get("after") == items[-1]["id"]:
            return items
        query = {**query, "after": items[-1]["id"]}
