"""OpenAI Responses."""

from collections.abc import Iterator

from ctxmw.testing.apis.base import Usage, arguments_json, new_id, openai_error, pieces
from ctxmw.testing.apis.chat import ROLES
from ctxmw.testing.parts import (
    HEAD,
    Part,
    call_part,
    content_part,
    content_parts,
    definition_parts,
    result_part,
    since_compaction,
)
from ctxmw.testing.request import ApiName, Request
from ctxmw.testing.script import Failure, Json, Refusal, Reply
from ctxmw.testing.thinking import sign

_AFTER = "_after_"  # joins an item's id to its reasoning's, so that the link needs no storage
_STOPS = {"length": "max_output_tokens", "window": "max_output_tokens", "refusal": "content_filter"}


class Responses:
    name: ApiName = "responses"
    error = staticmethod(openai_error)

    def __init__(self, held: dict[str, list[Json]]) -> None:
        self._held = held
        self._made_with: dict[str, str] = {}
        """The reasoning that each scripted item came with. Their ids are the script's, so they can't carry the link."""

    def read(self, body: Json) -> Iterator[Part]:
        yield from definition_parts(body)
        yield from content_parts("system", HEAD, "instructions", body.get("instructions") or None)
        previous, items = None, self._items(body)
        for index, item in enumerate(items):
            parts = _read_item(index, f"input.{index}", item)
            turn = previous.turn if previous and _same_answer(previous, parts[0]) else index
            item_id = item.get("id") or ""
            for part in parts:
                part.turn, part.needs = turn, item_id.partition(_AFTER)[2] or self._made_with.get(item_id, "")
            if index == len(items) - 1:
                parts[-1].mark(body)
            yield from parts
            previous = parts[-1]

    def write(self, request: Request, reply: Reply, usage: Usage | None) -> Json:
        return {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": 0,
            "model": request.model,
            "status": "incomplete" if reply.stop else "completed",
            "incomplete_details": reply.stop and {"reason": _STOPS.get(reply.stop, reply.stop)},
            "error": None,
            "output": list(_write_items(request, reply)),
            "parallel_tool_calls": True,
            "tool_choice": request.body.get("tool_choice", "auto"),
            "tools": [],
            "previous_response_id": request.body.get("previous_response_id"),
            "input_transformations": request.dropped_thinking or None,
            "usage": usage and _write_usage(request, usage, 1 + reply.searches),
        }

    def hold(self, request: Request, response: Json) -> None:
        reasoning = ""
        for item in response["output"]:
            if item["type"] == "reasoning":
                reasoning = item.get("id") or ""
            elif reasoning and "id" in item:
                self._made_with[item["id"]] = reasoning
        history = [*self._items(request.body), *response["output"]]
        if request.body.get("store") is not False:
            self._held[response["id"]] = history
            self._held.update((item["id"], [item]) for item in response["output"] if "id" in item)
        if conversation := _conversation_id(request.body):
            self._held[conversation] = history

    def events(self, request: Request, response: Json, failure: Failure | None) -> Iterator[Json]:
        for number, event in enumerate(_events(response, failure)):
            yield {**event, "sequence_number": number}

    def _items(self, body: Json) -> list[Json]:
        previous, conversation = body.get("previous_response_id"), _conversation_id(body)
        if previous and conversation:
            raise Refusal("parameter", "Give 'previous_response_id' or 'conversation', not both.")
        items = list(self._stored(previous) if previous else self._held.get(conversation, ()))
        sent = body.get("input", [])
        for item in [{"role": "user", "content": sent}] if isinstance(sent, str) else sent:
            is_reference = item.get("type") == "item_reference" or item.keys() == {"id"}
            items += self._stored(item["id"]) if is_reference else [item]
        return items

    def _stored(self, key: str) -> list[Json]:
        if key not in self._held:
            raise Refusal("not_found", f"Previous response '{key}' not found.", code="previous_response_not_found")
        return self._held[key]


def _conversation_id(body: Json) -> str:
    conversation = body.get("conversation") or ""
    return str(conversation["id"] if isinstance(conversation, dict) else conversation)


def _same_answer(previous: Part, part: Part) -> bool:
    """The reasoning, text and calls of one answer are separate items, and are read as one turn."""
    return previous.role == part.role == "assistant" and not previous.kind == part.kind == "text"


def _read_item(turn: int, path: str, item: Json) -> list[Part]:
    match item.get("type", "message"):
        case "message":
            return content_parts(ROLES[item["role"]], turn, f"{path}.content", item["content"] or "")
        case "function_call":
            return [call_part(turn, path, item["call_id"], item["name"], item["arguments"])]
        case "custom_tool_call":
            return [call_part(turn, path, item["call_id"], item["name"], item["input"])]
        case "function_call_output" | "custom_tool_call_output":
            return [result_part(turn, path, item["call_id"], item["output"])]
        case "reasoning":
            text = "\n".join(summary["text"] for summary in item["summary"])
            signature = item.get("id") or item["encrypted_content"]
            return [Part("assistant", "thinking", turn, path, signature, text, signature=signature)]
        case "compaction":
            content = item["encrypted_content"]
            return [Part("assistant", "compaction", turn, path, content, content)]
        case other:
            return [content_part("user" if other.endswith(("_output", "_response")) else "assistant", turn, path, item)]


def _write_items(request: Request, reply: Reply) -> Iterator[Json]:
    compactions = [item for item in reply.blocks if item["type"] == "compaction"]
    yield from compactions
    link = ""
    if reply.thinking:
        before = [*request.parts, *(part for item in compactions for part in _read_item(0, "", item))]
        signature = sign(request, since_compaction(before), reply.thinking)
        link = _AFTER + signature
        summary = [{"type": "summary_text", "text": reply.thinking}]
        yield {"type": "reasoning", "id": signature, "summary": summary, "encrypted_content": signature}
    yield from (item for item in reply.blocks if item not in compactions)
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        yield {
            "type": "message",
            "id": new_id("msg_") + link,
            "role": "assistant",
            "status": "completed",
            "content": content,
        }
    for call in reply.calls:
        yield {
            "type": "function_call",
            "id": new_id("fc_") + link,
            "call_id": call.id or new_id("call_"),
            "name": call.name,
            "arguments": arguments_json(call),
            "status": "completed",
        }


def _write_usage(request: Request, usage: Usage, passes: int) -> Json:
    read, written = request.cached_tokens * passes, request.cache_write_tokens
    return {
        "input_tokens": usage.prompt * passes,
        "input_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.prompt * passes + usage.output,
    }


def _events(response: Json, failure: Failure | None) -> Iterator[Json]:
    started: Json = {**response, "status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    yield {"type": "response.created", "response": started}
    yield {"type": "response.in_progress", "response": started}
    for index, item in enumerate(response["output"]):
        for event in _item_events(item):
            if not (failure and event["type"].endswith(".done")):
                yield {**event, "output_index": index}
    if failure:
        error = {"code": failure.code or "server_error", "message": failure.message}
        yield {"type": "response.failed", "response": {**started, "status": "failed", "error": error}}
    else:
        yield {"type": f"response.{response['status']}", "response": response}


def _item_events(item: Json) -> Iterator[Json]:
    blanks: dict[str, Json] = {
        "message": {"content": [], "status": "in_progress"},
        "function_call": {"arguments": "", "status": "in_progress"},
        "reasoning": {"summary": []},
    }
    yield {"type": "response.output_item.added", "item": {**item, **blanks.get(item["type"], {})}}
    if item["type"] == "function_call":
        yield from _text_events("function_call_arguments", "arguments", item["arguments"], {"item_id": item["id"]})
    elif item["type"] == "message":
        yield from _part_events(item, "content", "content_part", "output_text")
    elif item["type"] == "reasoning":
        yield from _part_events(item, "summary", "reasoning_summary_part", "reasoning_summary_text")
    yield {"type": "response.output_item.done", "item": item}


def _part_events(item: Json, field: str, part_event: str, text_event: str) -> Iterator[Json]:
    for index, part in enumerate(item[field]):
        place = {"item_id": item["id"], f"{field}_index": index}
        yield {"type": f"response.{part_event}.added", **place, "part": {**part, "text": ""}}
        yield from _text_events(text_event, "text", part["text"], {**place, "logprobs": []})
        yield {"type": f"response.{part_event}.done", **place, "part": part}


def _text_events(event: str, field: str, text: str, place: Json) -> Iterator[Json]:
    yield from ({"type": f"response.{event}.delta", **place, "delta": piece} for piece in pieces(text))
    yield {"type": f"response.{event}.done", **place, field: text}
