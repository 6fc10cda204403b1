"""A prompt as a flat list of parts, so that each rule is written once for all the APIs."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, Literal, Self

from ctxmw.testing.script import Json, ToolCall

Role = Literal["system", "user", "assistant", "tool"]
Kind = Literal["definition", "text", "media", "call", "result", "thinking", "compaction", "other"]

_MEDIA = {"image", "image_url", "input_image", "document", "file", "input_file", "input_audio"}
_TEXT = {"text", "input_text", "output_text"}
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


@dataclass(slots=True)
class Part:
    """A tool definition, content block or item."""

    role: Role
    kind: Kind
    turn: int
    """Shared by the parts of one message; `HEAD` for the tools and a top-level system prompt."""
    path: str
    """Where the part is in the request, for error messages."""
    value: Any
    """What must stay the same for the prefix to hold."""
    text: str = ""
    media: int = 0
    call: ToolCall | None = None
    call_id: str | None = None
    signature: str = ""
    needs: str = ""
    """The id of the reasoning item that this part was made with."""
    marked: bool = False
    """Carries a cache breakpoint."""
    for_an_hour: bool = False
    """The breakpoint asks for the one-hour cache."""
    block: Json | None = None
    """On Messages, the content block as it was sent."""
    tokens: int = 0

    @property
    def is_deferred(self) -> bool:
        """Such a definition is no part of the prompt, or of its cache, until a result refers to it."""
        return self.kind == "definition" and bool(self.value.get("defer_loading"))

    def mark(self, holder: Json) -> Self:
        """Take the breakpoint of a block, message or request, unless the part has one."""
        if not self.marked and (control := holder.get("cache_control")):
            self.marked, self.for_an_hour = True, control.get("ttl") == "1h"
        return self


HEAD = -1


def digest(value: Any, after: bytes = b"") -> bytes:
    return blake2b(after + _canonical(value).encode(), digest_size=12).digest()


def prefixes(parts: Iterable[Part]) -> Iterator[bytes]:
    """For each part, a digest of it and everything before it."""
    prefix = b""
    for part in parts:
        prefix = prefix if part.is_deferred else digest((part.role, part.value), prefix)
        yield prefix


def since_compaction(parts: Sequence[Part]) -> list[Part]:
    """Providers ignore the conversation that precedes their own last compaction."""
    start = max((index for index, part in enumerate(parts) if part.kind == "compaction"), default=0)
    return [part for index, part in enumerate(parts) if index >= start or part.turn == HEAD]


def unmarked(block: Json) -> Json:
    return {key: value for key, value in block.items() if key != "cache_control" and value is not None}


def as_blocks(content: str | list[Json] | None) -> list[Json]:
    """A string is shorthand for one text block."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content or ())


def definition_parts(body: Json) -> Iterator[Part]:
    for index, tool in enumerate(body.get("tools") or ()):
        value = unmarked(tool)
        yield Part("system", "definition", HEAD, f"tools.{index}", value, _canonical(value)).mark(tool)


def content_part(role: Role, turn: int, path: str, block: Json) -> Part:
    """Read text or media. A block of any other type costs what its JSON does."""
    part = Part(role, "other", turn, path, unmarked(block)).mark(block)
    source = block.get("source")
    if block["type"] in _TEXT:
        part.kind, part.text = "text", block["text"]
        part.value = part.text
    elif isinstance(source, dict) and source.get("type") == "text":
        part.kind, part.text = "text", source["data"]
    elif block["type"] in _MEDIA:
        part.kind, part.media = "media", 1
    else:
        part.text = json.dumps(part.value, ensure_ascii=False)
    return part


def content_parts(role: Role, turn: int, path: str, content: str | list[Json] | None) -> list[Part]:
    return [content_part(role, turn, f"{path}.{index}", block) for index, block in enumerate(as_blocks(content))]


def call_part(turn: int, path: str, call_id: str, name: str, arguments: str, signature: str = "") -> Part:
    try:
        parsed = json.loads(arguments)
    except ValueError:
        parsed = None
    call = ToolCall(name, parsed if isinstance(parsed, dict) else arguments, call_id)
    value = (call_id, name, arguments)
    return Part("assistant", "call", turn, path, value, f"{name} {arguments}", call=call, signature=signature)


def result_part(turn: int, path: str, call_id: str, content: str | list[Json] | None, failed: bool = False) -> Part:
    inner = content_parts("tool", turn, path, content)
    return Part(
        "tool",
        "result",
        turn,
        path,
        (call_id, failed, [part.value for part in inner]),
        "\n".join(part.text for part in inner if part.text),
        media=sum(part.media for part in inner),
        call_id=call_id,
        marked=any(part.marked for part in inner),
        for_an_hour=any(part.for_an_hour for part in inner),
    )
