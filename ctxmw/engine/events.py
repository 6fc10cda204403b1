"""What ctxmw tells the application about its work."""

from typing import Any, Literal

from msgspec import Struct, to_builtins

EventKind = Literal[
    "cap",
    "prune",
    "notes",
    "compaction_start",
    "compaction_end",
    "compaction_failed",
    "checkpoint",
    "recovery",
    "fallback",
    "recall",
    "defer",
    "usage",
    "warning",
]


class Event(Struct, frozen=True):
    """One thing that ctxmw did, and why. It never holds message text."""

    kind: EventKind
    reason: str
    tokens_before: int = 0
    tokens_after: int = 0
    """The request's size. At a `compaction_end`, the sizes of what was summarised and of the summary."""
    refs: tuple[int, ...] = ()
    """The messages that it hid or shortened, by their position in the history."""
    conversation: str = ""
    compaction: int = 0
    """A number shared by a `compaction_start` and the one `compaction_end` or `compaction_failed` that follows it."""
    seconds: float = 0.0
    """How long the compaction took."""
    user: str = ""
    model: str = ""
    """The model that was paid, or else the agent's."""
    input_tokens: int = 0
    """Of the model calls that it reports, cached or not. No call is in two events, so these figures can be summed."""
    cached_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = 0.0
    """What those calls cost, or None if the model's price is not known."""

    def __str__(self) -> str:
        changed = self.tokens_before != self.tokens_after
        sizes = f" ({self.tokens_before:,} to {self.tokens_after:,} tokens)" if changed else ""
        return self.reason if self.kind == "warning" else f"{self.kind}: {self.reason}{sizes}"

    def as_dict(self) -> dict[str, Any]:
        """The event as values that `json.dumps` takes."""
        fields: dict[str, Any] = to_builtins(self)
        return fields
