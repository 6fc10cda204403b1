"""One reading of a request, whichever API it came through."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Literal

from ctxmw.testing.parts import HEAD, Part, Role, prefixes
from ctxmw.testing.script import Failure, Json, Reply, ToolCall

ApiName = Literal["chat", "responses", "messages", "converse"]


@dataclass(frozen=True, slots=True)
class Message:
    """One turn. Each tool result is a message of its own, in every API."""

    role: Role
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    thinking: str = ""
    media: int = 0
    """How many images, documents and audio clips it holds."""


@dataclass(eq=False, repr=False)
class Request:
    """A request as the model sees it: with any history the server holds, less whatever the server dropped."""

    api: ApiName
    body: Json
    """The JSON as it was sent."""
    headers: Mapping[str, str]
    """Names are in lower case."""
    model: str = ""
    parts: Sequence[Part] = ()
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    truncated_tokens: int = 0
    """What the server cut without saying so."""
    dropped_thinking: list[Json] = field(default_factory=list)
    """The response's `input_transformations`."""
    refusal: str | None = None
    """Why the request broke the provider's rules, as `"kind: message"`. A scripted failure is not a refusal."""
    reply: Reply | Failure | None = None

    @property
    def stream(self) -> bool:
        return bool(self.body.get("stream"))

    @property
    def max_output(self) -> int | None:
        names = ("max_tokens", "max_completion_tokens", "max_output_tokens")
        nested = (self.body.get("inferenceConfig") or {}).get("maxTokens")
        return next((self.body[name] for name in names if self.body.get(name) is not None), nested)

    @property
    def tokens(self) -> int:
        """The size of the whole prompt, cached or not."""
        return sum(part.tokens for part in self.parts)

    @cached_property
    def tools(self) -> list[str]:
        return [_tool_name(part.value) for part in self.parts if part.kind == "definition"]

    @cached_property
    def system(self) -> str:
        """The text of every system and developer message."""
        return "\n".join(part.text for part in self.parts if part.role == "system" and part.kind == "text")

    @cached_property
    def messages(self) -> list[Message]:
        """The conversation, starting with the system prompt if there is one."""
        return [_message(turn) for turn in turns(self.parts)]

    @cached_property
    def text(self) -> str:
        """Everything the model can read but the tool definitions."""
        return "\n".join(part.text for part in self.parts if part.kind != "definition")

    def extends(self, other: "Request") -> bool:
        """Whether this prompt starts with all of the other, tools included. Cache breakpoints may move."""
        return set(other.prefixes) <= set(self.prefixes)

    @cached_property
    def prefixes(self) -> list[bytes]:
        return list(prefixes(self.parts))

    def __repr__(self) -> str:
        refused = f", refused for {self.refusal}" if self.refusal else ""
        return f"<Request to {self.model} by {self.api}: {len(self.messages)} messages, {self.tokens} tokens{refused}>"


def turns(parts: Sequence[Part]) -> list[list[Part]]:
    """Group parts into messages."""
    spoken = (part for part in parts if part.kind != "definition")
    grouped = groupby(spoken, lambda part: (part.turn, part.role, part.call_id and part.path))
    return [list(turn) for _, turn in grouped]


def conversation(parts: Sequence[Part]) -> list[list[Part]]:
    """The messages that follow the system prompt."""
    return turns([part for part in parts if part.turn != HEAD])


def _tool_name(tool: Json) -> str:
    """Chat Completions nests a definition under its type. A built-in tool may have nothing but its type."""
    definition = tool.get("function") or tool.get("custom") or tool
    return str(definition.get("name") or definition.get("server_label") or tool["type"])


def _message(parts: list[Part]) -> Message:
    return Message(
        role=parts[0].role,
        text="\n".join(part.text for part in parts if part.text and part.kind in ("text", "result", "compaction")),
        calls=tuple(part.call for part in parts if part.call),
        call_id=parts[0].call_id,
        thinking="\n".join(part.text for part in parts if part.kind == "thinking"),
        media=sum(part.media for part in parts),
    )
