"""What a scripted model can answer."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call that the model makes, or made earlier in a request's history."""

    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)
    """A string stands for arguments that are not a JSON object."""
    id: str = field(default="", compare=False)
    """Left empty, the provider makes up a unique one."""


@dataclass(frozen=True, slots=True)
class Reply:
    """A successful answer."""

    text: str = ""
    calls: Sequence[ToolCall] = ()
    _: KW_ONLY
    thinking: str = ""
    stop: str | None = None
    """`"length"`, `"window"` and `"refusal"` are put in each API's words; any other reason is sent as given."""
    delay: float = 0
    """Seconds to wait before answering."""
    blocks: Sequence[Json] = ()
    """Raw Anthropic blocks or Responses items to send ahead of the text, such as server tools or a compaction."""
    usage: Json | None = None
    """Raw fields to put over the response's usage, such as Anthropic's `iterations`."""
    searches: int = 0
    """Web searches run on the server. The model reads the prompt again after each, and usage sums all passes."""

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not isinstance(self.calls, Sequence):
            raise TypeError("A Reply takes a string and a list of calls, as in Reply(calls=[ToolCall(...)]).")


@dataclass(frozen=True, slots=True)
class Failure:
    """An error, sent in the envelope of whichever API was called."""

    status: int = 500
    message: str = "The server had an error."
    _: KW_ONLY
    code: str | None = None
    in_stream: bool = False
    """Answer a streamed request with 200, then fail inside the stream."""
    after_text: str = ""
    """Text to stream before failing. Implies `in_stream`."""
    delay: float = 0
    body: Json | list[Json] | str | None = None
    """Sent in place of the API's envelope, to imitate a gateway."""


class Refusal(Exception):
    """Raised by a check that the request fails."""

    def __init__(self, kind: str, message: str, *, status: int = 400, code: str | None = None) -> None:
        super().__init__(f"{kind}: {message}")
        self.failure = Failure(status, message, code=code)
