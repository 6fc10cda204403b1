"""Chat Completions and Responses: their parameters, responses and streams."""

from collections.abc import Iterable
from typing import Any

from ctxmw.engine.effects import Reply
from ctxmw.formats import openai_chat, openai_responses
from ctxmw.formats.blocks import Json, plain, read_content
from ctxmw.integrations._sdk.api import Api, Collector

_OPENING_EVENTS = ("response.created", "response.queued", "response.in_progress", "keepalive", None)
_CLOSING_EVENTS = ("response.completed", "response.incomplete")


class _Chunks(Collector):
    def __init__(self) -> None:
        self._text: list[str] = []
        self._choice: Json = {"message": {"content": self._text}}
        self.response = {"choices": [self._choice]}

    @property
    def is_whole(self) -> bool:
        return self.ended or bool(self._choice.get("finish_reason"))

    def add(self, event: Json) -> bool:
        if event.get("usage"):
            self.response["usage"] = event["usage"]
        has_content = False
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or {}
            has_content |= any(value for key, value in delta.items() if key != "role")
            if not choice.get("index"):
                self._text += [delta["content"]] if isinstance(delta.get("content"), str) else []
                self._choice["message"] |= {"tool_calls": True} if delta.get("tool_calls") else {}
                self._choice["finish_reason"] = choice.get("finish_reason") or self._choice.get("finish_reason")
        return has_content


class Chat(Api):
    path = "/chat/completions"
    format = openai_chat.CHAT
    collector = _Chunks
    allowance_keys = ("max_completion_tokens", "max_tokens")
    answer_keys = ("response_format", "function_call", "stop", "n", "prediction", "audio", "modalities", "logit_bias")

    @staticmethod
    def split(messages: Iterable[Any]) -> list[Any]:
        return [message if type(message) is dict else plain(message) for message in messages]

    join = split

    def read(self, reply: Reply, response: Json) -> None:
        choice = (response.get("choices") or [{}])[0]
        message = choice.get("message") or {}
        content = message.get("content")
        is_pieces = isinstance(content, list) and all(isinstance(piece, str) for piece in content)
        reply.text = "".join(content) if is_pieces else read_content("assistant", content).text  # type: ignore[arg-type]
        reply.calls = [calls for key in ("tool_calls", "function_call") if (calls := message.get(key))]
        reply.usage = openai_chat.read_usage(response.get("usage"))
        openai_chat.note_stop(reply, choice.get("finish_reason"))


class _Events(Collector):
    def __init__(self) -> None:
        self._items: list[Json] = []
        self.response = {"output": self._items}

    def add(self, event: Json) -> bool:
        kind = event.get("type")
        if kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in _CLOSING_EVENTS:  # some servers don't repeat the output here
            self.response = {**event["response"], "output": event["response"].get("output") or self._items}
            self.ended = True
        return kind not in _OPENING_EVENTS and kind not in _CLOSING_EVENTS


class Responses(Api):
    path = "/responses"
    format = openai_responses.RESPONSES
    split = staticmethod(openai_responses.split)
    join = staticmethod(openai_responses.join)
    collector = _Events
    history_key = "input"
    system_key = "instructions"
    allowance_keys = ("max_output_tokens",)
    answer_keys = ("background", "context_management")
    format_holder = "text"

    def read(self, reply: Reply, response: Json) -> None:
        answer = self.format.read(response.get("output") or [])
        reply.text, reply.calls = answer.text, [call.arguments for call in answer.calls]
        reply.usage = openai_responses.read_usage(response.get("usage"))
        openai_chat.note_stop(reply, (response.get("incomplete_details") or {}).get("reason"))

    def is_manageable(self, body: Json) -> bool:
        items = body["input"] if isinstance(body["input"], list) else ()
        return not (body.get("conversation") or any(map(_is_reference, items)))

    def previous(self, body: Json) -> str:
        return body.get("previous_response_id") or ""

    def unchained(self, body: Json, *, aside: bool) -> Json:
        return {key: value for key, value in body.items() if key != "previous_response_id"}

    def is_held(self, body: Json) -> bool:
        return body.get("store") is not False

    def output(self, response: Json) -> list[Json] | None:
        return response.get("output") if response.get("status") in ("completed", "incomplete") else None


def _is_reference(item: object) -> bool:
    return isinstance(item, dict) and "role" not in item and item.get("type") in ("item_reference", None)
