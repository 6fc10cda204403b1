"""Anthropic Messages, beta included."""

import json
from collections.abc import Iterator

from ctxmw.testing.apis.base import Usage, arguments_json, new_id, pieces
from ctxmw.testing.parts import (
    HEAD,
    Part,
    Role,
    as_blocks,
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

_ROLES: dict[str, Role] = {"system": "system", "user": "user", "assistant": "assistant"}
_STOPS = {"length": "max_tokens", "window": "model_context_window_exceeded"}
_ERRORS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Messages:
    name: ApiName = "messages"

    def __init__(self, held: dict[str, list[Json]]) -> None:
        self._held = held

    def read(self, body: Json) -> Iterator[Part]:
        history, frame = self._history(body), self._frame(body)
        yield from definition_parts(frame)
        yield from content_parts("system", HEAD, "system", frame.get("system") or None)
        parts = [
            _read_block(_ROLES[message["role"]], turn, f"messages.{turn}.content.{index}", block)
            for turn, message in enumerate(history)
            for index, block in enumerate(as_blocks(message["content"] or ""))
        ]
        for part in parts:  # a thread does not keep earlier requests' breakpoints
            part.marked &= part.turn >= len(history) - len(body["messages"])
        if parts:
            parts[-1].mark(body)
        yield from parts

    def write(self, request: Request, reply: Reply, usage: Usage | None) -> Json:
        stop = reply.stop or ("tool_use" if reply.calls else "end_turn")
        return {
            "id": new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": list(_write_blocks(request, reply)),
            "stop_reason": _STOPS.get(stop, stop),
            "stop_sequence": None,
            "usage": _write_usage(request, reply, usage) if usage else {"input_tokens": 0, "output_tokens": 0},
            **({"input_transformations": request.dropped_thinking} if request.dropped_thinking else {}),
        }

    def hold(self, request: Request, response: Json) -> None:
        if request.body.get("thread"):
            answer = {"role": "assistant", "content": response["content"]}
            self._held[response["id"]] = [*self._history(request.body), answer]
            self._held[f"{response['id']}/frame"] = [self._frame(request.body)]

    def events(self, request: Request, response: Json, failure: Failure | None) -> Iterator[Json]:
        started: Json = {"content": [], "stop_reason": None, "usage": {**response["usage"], "output_tokens": 0}}
        if not failure or failure.after_text:
            yield {"type": "message_start", "message": {**response, **started}}
        for index, block in enumerate(response["content"]):
            blank, deltas = _split(block)
            yield {"type": "content_block_start", "index": index, "content_block": {**block, **blank}}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            if not failure:
                yield {"type": "content_block_stop", "index": index}
        if failure:
            yield self.error(failure)
            return
        delta = {"stop_reason": response["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, "usage": response["usage"]}
        yield {"type": "message_stop"}

    def error(self, failure: Failure) -> Json:
        kind = _ERRORS.get(failure.status, "api_error" if failure.status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": failure.message}}

    def _history(self, body: Json) -> list[Json]:
        previous = _previous(body)
        if previous and previous not in self._held:
            raise Refusal("not_found", f"thread_not_found: no thread ends in {previous}.", status=404)
        return [*(self._held[previous] if previous else ()), *body["messages"]]

    def _frame(self, body: Json) -> Json:
        """A thread keeps the system prompt and tools that it was created with."""
        given: Json = {key: body[key] for key in ("system", "tools") if key in body}
        if not (previous := _previous(body)):
            return given
        if given:
            raise Refusal("parameter", f"{' and '.join(given)} can be set only when a thread is created.")
        return self._held[f"{previous}/frame"][0]


def _previous(body: Json) -> str | None:
    return (body.get("thread") or {}).get("previous_message_id")


def _read_block(role: Role, turn: int, path: str, block: Json) -> Part:
    match block["type"], role:
        case "tool_use", "assistant" if isinstance(block["input"], dict):
            arguments = json.dumps(block["input"], ensure_ascii=False, sort_keys=True)
            part = call_part(turn, path, block["id"], block["name"], arguments)
        case "tool_result", "user":
            part = result_part(turn, path, block["tool_use_id"], block.get("content"), bool(block.get("is_error")))
        case "thinking", "assistant" if not block.get("cache_control"):
            signature = block["signature"]
            part = Part(role, "thinking", turn, path, signature, block["thinking"], signature=signature)
        case "tool_use" | "tool_result" | "thinking", _:
            raise Refusal("malformed", f"{path}: this {block['type']} block is not valid in a turn of the {role}.")
        case "compaction", _ if block.get("content"):
            part = Part(role, "compaction", turn, path, block["content"], block["content"])
        case _:
            part = content_part(role, turn, path, block)
    part.block = block
    return part.mark(block)


def _write_blocks(request: Request, reply: Reply) -> Iterator[Json]:
    leading = [block for block in reply.blocks if block["type"] in ("compaction", "redacted_thinking")]
    yield from leading
    if reply.thinking:
        before = [*request.parts, *(_read_block("assistant", 0, "", block) for block in leading)]
        signature = sign(request, since_compaction(before), reply.thinking)
        yield {"type": "thinking", "thinking": reply.thinking, "signature": signature}
    yield from (block for block in reply.blocks if block not in leading)
    if reply.text:
        yield {"type": "text", "text": reply.text}
    for call in reply.calls:
        arguments = json.loads(arguments_json(call))
        yield {"type": "tool_use", "id": call.id or new_id("toolu_"), "name": call.name, "input": arguments}


def _write_usage(request: Request, reply: Reply, usage: Usage) -> Json:
    """The totals sum the model's passes but for a compaction's (anthropic/types/beta/beta_usage.py)."""
    prompt, read, written = usage.prompt, request.cached_tokens, request.cache_write_tokens
    compactions = []
    if usage.compaction is not None:
        compactions.append(_pass(prompt, read, written) | {"type": "compaction", "output_tokens": usage.compaction})
        prompt, read, written = usage.compaction + sum(part.tokens for part in request.parts if part.turn == HEAD), 0, 0
    passes = [_pass(prompt, read, written), *(_pass(prompt, read + written, 0) for _ in range(reply.searches))]
    passes[-1]["output_tokens"] = usage.output
    totals: Json = {name: sum(each[name] for each in passes) for name in passes[0]}
    if reply.searches:
        totals["server_tool_use"] = {"web_search_requests": reply.searches, "web_fetch_requests": 0}
    if usage.itemized:
        totals["iterations"] = [*compactions, *({"type": "message", "model": request.model, **each} for each in passes)]
    return totals


def _pass(prompt: int, read: int, written: int) -> Json:
    return {
        "input_tokens": prompt - read - written,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": 0,
    }


def _split(block: Json) -> tuple[Json, list[Json]]:
    """The fields that a streamed block starts without, and the deltas that fill them in."""
    match block["type"]:
        case "text":
            return {"text": ""}, _deltas("text_delta", "text", block["text"])
        case "thinking":
            signature = {"type": "signature_delta", "signature": block["signature"]}
            deltas = _deltas("thinking_delta", "thinking", block["thinking"])
            return {"thinking": "", "signature": ""}, [*deltas, signature]
        case "tool_use" | "server_tool_use":
            return {"input": {}}, _deltas("input_json_delta", "partial_json", json.dumps(block["input"]))
        case "compaction":
            fields = {name: block.get(name) for name in ("content", "encrypted_content")}
            return dict.fromkeys(fields), [{"type": "compaction_delta", **fields}]
        case _:
            return {}, []


def _deltas(kind: str, field: str, text: str) -> list[Json]:
    return [{"type": kind, field: piece} for piece in pieces(text)]
