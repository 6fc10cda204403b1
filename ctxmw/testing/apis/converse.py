"""Bedrock Converse, without streaming. The shapes are those of botocore's bedrock-runtime model."""

import json
from collections.abc import Iterator

from ctxmw.testing.apis.base import Usage, arguments_json, new_id
from ctxmw.testing.parts import HEAD, Part, Role, call_part, content_part, definition_parts, result_part
from ctxmw.testing.request import ApiName, Request
from ctxmw.testing.script import Failure, Json, Refusal, Reply
from ctxmw.testing.thinking import sign

_ROLES: dict[str, Role] = {"system": "system", "user": "user", "assistant": "assistant"}
_STOPS = {"length": "max_tokens", "window": "model_context_window_exceeded", "refusal": "content_filtered"}
_ERRORS = {403: "AccessDeniedException", 404: "ResourceNotFoundException", 429: "ThrottlingException"}


class Converse:
    name: ApiName = "converse"

    def read(self, body: Json) -> Iterator[Part]:
        yield from _read_blocks("system", HEAD, "toolConfig.tools", (body.get("toolConfig") or {}).get("tools", ()))
        yield from _read_blocks("system", HEAD, "system", body.get("system", ()))
        for turn, message in enumerate(body["messages"]):
            content = message["content"] or [{"text": ""}]
            yield from _read_blocks(_ROLES[message["role"]], turn, f"messages.{turn}.content", content)

    def write(self, request: Request, reply: Reply, usage: Usage | None) -> Json:
        stop = reply.stop or ("tool_use" if reply.calls else "end_turn")
        return {
            "output": {"message": {"role": "assistant", "content": list(_write_blocks(request, reply))}},
            "stopReason": _STOPS.get(stop, stop),
            "usage": _write_usage(request, usage) if usage else {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0},
            "metrics": {"latencyMs": 0},
        }

    def hold(self, request: Request, response: Json) -> None:
        """Converse keeps no history."""

    def events(self, request: Request, response: Json, failure: Failure | None) -> Iterator[Json]:
        raise NotImplementedError("ConverseStream is not served.")

    def error(self, failure: Failure) -> Json:
        usual = "InternalServerException" if failure.status >= 500 else "ValidationException"
        return {"__type": _ERRORS.get(failure.status, usual), "message": failure.message}


def _read_blocks(role: Role, turn: int, path: str, blocks: list[Json]) -> list[Part]:
    """A `cachePoint` is a block of its own, and marks the one before it."""
    parts: list[Part] = []
    for index, block in enumerate(blocks):
        if "cachePoint" not in block:
            parts.append(_read_block(role, turn, f"{path}.{index}", block))
        elif parts:
            parts[-1].mark({"cache_control": block["cachePoint"]})
        else:
            raise Refusal("parameter", f"{path}.{index}: a cachePoint needs something before it to cache.")
    return parts


def _read_block(role: Role, turn: int, path: str, block: Json) -> Part:
    match block:
        case {"toolSpec": tool}:
            return next(definition_parts({"tools": [tool]}))
        case {"systemTool": tool}:
            return next(definition_parts({"tools": [{"type": "system", **tool}]}))
        case {"toolUse": call}:
            arguments = json.dumps(call["input"], ensure_ascii=False, sort_keys=True)
            return call_part(turn, path, call["toolUseId"], call["name"], arguments)
        case {"toolResult": result}:
            content = [_typed(inner) for inner in result["content"]]
            return result_part(turn, path, result["toolUseId"], content, result.get("status") == "error")
        case {"reasoningContent": {"reasoningText": thought}}:
            signature = thought["signature"]
            return Part(role, "thinking", turn, path, signature, thought["text"], signature=signature)
        case _:
            return content_part(role, turn, path, _typed(block))


def _typed(block: Json) -> Json:
    """A block's one key is its type. JSON that only wraps a string, as Agno's results do, is read as that string."""
    (kind,) = block
    match list(block[kind].values()) if kind == "json" and isinstance(block[kind], dict) else None:
        case [str(text)]:
            return {"type": "text", "text": text}
    return {"type": kind, **block}


def _write_blocks(request: Request, reply: Reply) -> Iterator[Json]:
    if reply.thinking:
        thought = {"text": reply.thinking, "signature": sign(request, request.parts, reply.thinking)}
        yield {"reasoningContent": {"reasoningText": thought}}
    yield from reply.blocks
    if reply.text:
        yield {"text": reply.text}
    for call in reply.calls:
        arguments = json.loads(arguments_json(call))
        yield {"toolUse": {"toolUseId": call.id or new_id("tooluse_"), "name": call.name, "input": arguments}}


def _write_usage(request: Request, usage: Usage) -> Json:
    return {
        "inputTokens": usage.prompt - request.cached_tokens - request.cache_write_tokens,
        "cacheReadInputTokens": request.cached_tokens,
        "cacheWriteInputTokens": request.cache_write_tokens,
        "outputTokens": usage.output,
        "totalTokens": usage.prompt + usage.output,
    }
