"""What ctxmw tells the application about its work."""

from typing import Literal

from msgspec import Struct

EventKind = Literal["cap", "prune", "compaction_start", "compaction_end", "recovery", "fallback", "recall", "warning"]


class Event(Struct, frozen=True):
    """One thing that ctxmw did, and why. It never holds message text."""

    kind: EventKind
    reason: str
    tokens_before: int = 0
    tokens_after: int = 0
    refs: tuple[int, ...] = ()
    """The messages that it hid or shortened, by their position in the history."""
    conversation: str = ""
