"""Spellings of a message that no adapter speaks, converted to the neutral form. They are read, and never written."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from ctxmw.cli.errors import BadInput
from ctxmw.cli.readers.fields import Json, find
from ctxmw.engine.message import Call, Message
from ctxmw.formats.blocks import parse_arguments, read_content
from ctxmw.formats.openai_chat import ROLES

Part = Call | Message | Json | str | None
"""A call, a result, a block that `read_content` knows, or None where one step of an answer ends."""

_CONVERSE_AS_THEY_ARE = ("text", "image", "document", "video", "guardContent", "cachePoint")
_CONVERSE_KEYS = ("text", "toolUse", "toolResult")
_NEVER_SENT = ("source", "data-")
"""How the types of the Vercel AI SDK's parts begin that only its user interface sees."""


class Dialect(NamedTuple):
    kind: str
    parts_of: Callable[[Json], Iterable[Part]]

    def read(self, record: Json) -> Iterator[Message]:
        """A record can hold several results, and in some dialects several steps."""
        role = ROLES.get(record.get("role", ""), "user")
        blocks, calls, results = list[Any](), list[Call](), list[Message]()
        parts = list(self.parts_of(record))
        for position, part in enumerate([*parts, None]):
            if part is None or (role == "assistant" and results and not isinstance(part, Call | Message)):
                is_said = blocks or calls or not parts
                said = [read_content(role, blocks, calls=tuple(calls))] if is_said else []
                yield from said + results if role == "assistant" else results + said
                blocks, calls, results = [], [], []
            if isinstance(part, Call):
                if role != "assistant":
                    raise BadInput(f"its part {position + 1} is a call, but its role is not the model's")
                calls.append(replace(part, slot=len(calls)))
            elif isinstance(part, Message):
                results.append(part)
            elif part is not None:
                blocks.append(part)


def dialect_of(records: list[Json]) -> Dialect | None:
    """None if nothing sets the records apart from those of OpenAI and Anthropic."""
    said = [record for record in records if "role" in record or "parts" in record]
    parts = [part for record in said for part in _list(record.get("parts"))]
    blocks = [block for record in said if record.get("role") != "tool" for block in _objects(record.get("content"))]
    calls = [call for record in said for call in _objects(record.get("tool_calls"))]
    results = [record for record in said if record.get("role") == "tool"]
    kinds = {str(block.get("type")) for record in said for block in _objects(record.get("content"))}
    if parts:
        typed = [part for part in _objects(parts) if "type" in part]
        return _GEMINI if not typed else _OPENTELEMETRY if any(map(_is_opentelemetry, typed)) else _VERCEL
    if kinds & {"tool-call", "tool-result"}:
        return _VERCEL
    if any(
        "type" not in block and (len(block) == 1 or not block.keys().isdisjoint(_CONVERSE_KEYS)) for block in blocks
    ):
        return _CONVERSE
    if any("tool_call_ids" in result for result in results):
        return _SWE_AGENT
    names = {name for call in calls if isinstance(name := find(call, "function.name"), str)}.difference(ROLES, ["user"])
    if (
        any("args" in call for call in calls)
        or any(find(record, "additionalKwargs.toolCalls") and not record.get("tool_calls") for record in said)
        or any(str(record.get("role")) in names for record in said)
    ):
        return _LANGFUSE
    lacks_ids = any("id" not in call for call in calls) or any("tool_call_id" not in result for result in results)
    if (lacks_ids and any(isinstance(find(call, "function.arguments"), dict) for call in calls)) or any(
        _list(record.get("images")) and isinstance(record["images"][0], str) for record in said
    ):
        return _OLLAMA
    return None


def with_ids(messages: list[Message]) -> list[Message]:
    """Pair the calls and results that have no ids, as their providers do: by the tool's name, and then in order."""
    paired, waiting = list[Message](), list[Call]()
    for ref, message in enumerate(messages):
        if message.calls:
            waiting = [replace(call, id=call.id or f"call_{ref}_{call.slot}") for call in message.calls]
            message = replace(message, calls=tuple(waiting))
        elif message.role == "tool":
            name, given = message.speaker, message.call_id
            answered = (call for call in waiting if (call.id == given if given else name in ("", call.name)))
            if call := next(answered, None):
                waiting.remove(call)
            message = replace(message, speaker="", call_id=call.id if call else given)
        paired.append(message)
    return paired


def _gemini(record: Json) -> Iterator[Part]:
    for part in _content(record, "parts"):
        if isinstance(part, str):
            yield part
        elif call := find(part, "functionCall"):
            yield _call(call.get("id"), call["name"], call.get("args"))
        elif result := find(part, "functionResponse"):
            yield _result(result.get("id"), result["name"], _unwrapped(result.get("response")))
        elif part.get("text") is not None:
            yield {"type": "thinking", "thinking": part["text"]} if part.get("thought") else part["text"]
        elif file := find(part, "inlineData", "fileData"):
            yield _media(find(file, "mimeType"), file.get("data"))
        elif code := find(part, "executableCode", "codeExecutionResult"):
            yield {**code, "type": "code_execution"}
        elif not find(part, "thoughtSignature"):
            raise _unknown(part)


def _converse(record: Json) -> Iterator[Part]:
    for block in _content(record, "content"):
        if isinstance(block, str) or any(key in block for key in _CONVERSE_AS_THEY_ARE):
            yield block
        elif call := block.get("toolUse"):
            yield _call(call["toolUseId"], call["name"], call.get("input"))
        elif result := block.get("toolResult"):
            content = [_unwrapped(item["json"]) if "json" in item else item for item in result.get("content") or ()]
            yield _result(result["toolUseId"], "", content, failed=result.get("status") == "error")
        elif thought := block.get("reasoningContent"):
            text, signature = find(thought, "reasoningText.text"), find(thought, "reasoningText.signature")
            yield {"type": "thinking", "thinking": text, "signature": signature or thought.get("redactedContent")}
        elif cited := block.get("citationsContent"):
            yield from cited["content"]
        else:
            raise _unknown(block)


def _vercel(record: Json) -> Iterator[Part]:
    """The messages that the SDK sends, and those that its user interface stores, where a call holds its result."""
    for part in _content(record, "parts" if record.get("parts") else "content"):
        kind = "text" if isinstance(part, str) else part.get("type", "")
        if kind == "text":
            yield part
        elif kind == "reasoning":
            yield {"type": "thinking", "thinking": find(part, "text", "reasoning")}
        elif kind in ("image", "file"):
            yield _media(find(part, "mediaType", "mimeType") or kind, find(part, "image", "data", "url"))
        elif kind == "step-start":
            yield None
        elif kind == "tool-result":
            output = find(part, "output.value", "output", "result")
            is_blocks = find(part, "output.type") == "content"
            failed = bool(part.get("isError")) or str(find(part, "output.type")).startswith("error")
            yield _result(part["toolCallId"], "", output if is_blocks else _as_text(output), failed=failed)
        elif "toolCallId" in (use := part.get("toolInvocation", part)) and not kind.startswith("tool-approval"):
            yield _call(
                use["toolCallId"], use.get("toolName") or kind.removeprefix("tool-"), find(use, "input", "args")
            )
            if (output := find(use, "output", "result", "errorText")) is not None:
                yield _result(use["toolCallId"], "", _as_text(output), failed=bool(use.get("errorText")))
        elif not kind.startswith(_NEVER_SENT):
            raise _unknown(part)


def _opentelemetry(record: Json) -> Iterator[Part]:
    """The GenAI conventions, in which Pydantic AI and Microsoft's agents are traced. They allow parts of any type."""
    for part in _content(record, "parts"):
        kind = part["type"]
        if kind == "tool_call":
            yield _call(_as_text(part.get("id")), part["name"], part.get("arguments"))
        elif kind == "tool_call_response":
            yield _result(_as_text(part.get("id")), "", _as_text(find(part, "response", "result")))
        elif kind in ("blob", "uri"):
            yield _media(find(part, "mimeType", "modality"), part.get("content"))
        else:
            yield part["content"] if kind == "text" else part


def _loose_chat(record: Json) -> Iterator[Part]:
    """Chat Completions, with the calls or their ids in other places."""
    content, role = record.get("content"), record["role"]
    blocks = [*(_list(content) or [_as_text(content)]), *(_media("image", data) for data in record.get("images") or ())]
    # Langfuse's JavaScript handler gives the tool's name as the role.
    if role == "tool" or role not in (*ROLES, "user"):
        ids = record.get("tool_call_ids") or [record.get("tool_call_id")]
        name = find(record, "toolName", "name") if role == "tool" else role
        yield _result(ids[0], name, blocks)
        yield from (_result(other, name, "") for other in ids[1:])
        return
    if thinking := record.get("thinking"):
        yield {"type": "thinking", "thinking": thinking}
    yield from filter(None, blocks)
    for call in record.get("tool_calls") or find(record, "additionalKwargs.toolCalls") or ():
        yield _call(call.get("id"), find(call, "function.name", "name"), find(call, "function.arguments", "args"))


_GEMINI = Dialect("Gemini contents", _gemini)
_CONVERSE = Dialect("Bedrock Converse messages", _converse)
_VERCEL = Dialect("Vercel AI SDK messages", _vercel)
_OPENTELEMETRY = Dialect("OpenTelemetry messages", _opentelemetry)
_OLLAMA = Dialect("Ollama messages", _loose_chat)
_SWE_AGENT = Dialect("SWE-agent messages", _loose_chat)
_LANGFUSE = Dialect("Langfuse messages", _loose_chat)


def _is_opentelemetry(part: Json) -> bool:
    return "content" in part or part["type"] in ("tool_call", "tool_call_response")


def _content(record: Json, key: str) -> list[Any]:
    if key not in record:
        raise BadInput(f'it has no "{key}", as the other messages have')
    return record[key] if isinstance(record[key], list) else [record[key]]


def _call(call_id: str | None, name: str, arguments: object) -> Call:
    return Call(call_id or "", name, parse_arguments(arguments))


def _result(call_id: str | None, name: str | None, content: object, *, failed: bool = False) -> Message:
    """The tool's name stands in `speaker` until `with_ids` has used it."""
    return read_content("tool", content, call_id=call_id or "", speaker=name or "", failed=failed)


def _media(mime_type: str | None, data: object) -> Json:
    return {"type": "media", "mime_type": mime_type or "image", "data": data}


def _unwrapped(value: object) -> str:
    """These APIs take only an object, so a tool's text is put in one under some key."""
    only = next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else None
    return only if isinstance(only, str) else _as_text(value)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _objects(value: object) -> list[Json]:
    return [item for item in _list(value) if isinstance(item, dict)]


def _unknown(part: Json) -> BadInput:
    kind = part.get("type") or ", ".join(key for key, value in part.items() if value is not None)
    return BadInput(f"it has a part of a kind that ctxmw does not read: {kind!r:.60}")
