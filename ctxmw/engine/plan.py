"""The plan: all that ctxmw remembers of a conversation. With the history it determines the view.

Invariants:
- Messages are named by *place* (see `places`), which a framework's transient messages don't shift.
- Whatever is derived from messages has a prefix hash, and is used only while the history still matches it.
- The only conversation text in a plan is in its summaries and notes, and its index of names.
- A field that has been renamed keeps its stored name, so that plans of version 1 open unchanged.
- Memory's notes have their words only while a plan is in use. `plan_format.dump` leaves their ids.
"""

from typing import Annotated, Literal

import msgspec
from msgspec import Struct, field

from ctxmw.engine.places import START, Place


class _Part(Struct, frozen=True, omit_defaults=True):
    """Defaults are left out of what is stored, since some hosts store a plan with every reply."""


class PrefixHash(Struct, frozen=True, array_like=True):
    """A fingerprint of every message before a place."""

    end: Place = START
    digest: str = ""


class Summary(_Part, frozen=True):
    """What the model wrote about the messages that its prefix hash covers."""

    prefix: PrefixHash = field(name="anchor")
    text: str
    quotes: tuple[tuple[Place, int, int], ...] = ()
    """Standing rules that the model pointed out, in the form that `quotes.to_store` gives."""


class Notes(_Part, frozen=True):
    """What the model wrote on results that are still in view, so that they may be cleared."""

    prefix: PrefixHash = field(name="anchor")
    text: str
    """Empty once it stands in the view, as earlier notes or as the summary."""
    places: tuple[Place, ...]


class Checkpoint(_Part, frozen=True):
    """Where the checkpoint ends. Its sizes are fixed here so that it reads the same on every call."""

    cut: Place
    token_budget: int = field(name="space")
    verbatim: int
    """Tokens of the user's messages that it keeps whole."""
    names: str = ""
    """The index of the identifiers and paths that it hides."""
    attachments: int = 0
    """Tokens of the user's images and documents that stay in view, since recall can't bring them back."""
    dropped_before: Place = START
    """Attachments before this place don't, since the provider could not take them."""
    changed: str = ""
    """Files of which an older text stays in view."""
    unshown: str = ""
    """Standing text that was past its budget, each piece named with its ref."""


class Deferral(_Part, frozen=True):
    """Tool definitions are sent only once they are needed. Which those are follows from the history."""

    token_budget: int = field(default=0, name="space")
    """Tokens that the system prompt and the other tools leave. It is fixed here so that the budgets hold still."""
    most_tools: int = 0
    by_reference: bool = False
    """The provider loads what `find_tools` finds."""
    flags_all: bool = False
    """It is given every definition to load from, since it binds reasoning to the list of tools."""


class Edits(_Part, frozen=True):
    """How the view differs from the history."""

    prefix: PrefixHash = field(default=PrefixHash(), name="anchor")
    summary: Summary | None = None
    checkpoint: Checkpoint | None = field(default=None, name="fold")
    earlier: tuple[Summary, Checkpoint] | None = None
    """The checkpoint before this one, while this one covers the current request, which may yet be edited."""
    cleared: Place = START
    """Results, long arguments and framework text before this place are stubs, except `kept`."""
    kept: tuple[Place, ...] = ()
    small_cleared: Place = START
    """Before this place the small ones are stubs too. Otherwise they stay until a checkpoint."""
    superseded: tuple[tuple[Place, Place], ...] = ()
    """Results that a later one shows again, each with that one."""
    step_notes: tuple[tuple[Place, str], ...] = ()
    """The model's notes on cleared results, each opening one of its own messages."""
    noted: Place = START
    """The model had seen the history up to this place when it wrote those."""
    raw_layout: bool = field(default=False, name="raw_json")
    """Results are shown as they are, not in a shorter layout."""
    without_tables: bool = False
    """The model has copied a table of that layout into a call, so it is shown no more of them."""
    whole_arguments: bool = False
    """The model has copied the mark of a shortened argument, so it is shown no more of them."""
    names: tuple[tuple[Place, str], ...] = ()
    """The index of hidden names, each part carried by one stub."""
    truncations: tuple[tuple[Place, int], ...] = field(default=(), name="caps")
    """Messages shown only up to a number of characters."""
    truncates_system: bool = field(default=False, name="caps_system")
    """Truncations apply to system messages too. One may share its place with a framework's note that was meant."""
    warned: tuple[Place, ...] = ()
    """Messages to which the model's first answer was discarded, since it held one of our marks."""
    without_media: tuple[Place, ...] = ()
    without_thinking: tuple[Place, Place] = (START, START)
    """The range of messages whose reasoning is left out."""
    hints: tuple[tuple[Place, str], ...] = field(default=(), name="asides")
    """Notes from memory that bear on a user's message, shown with it."""
    memory_notes: str = field(default="", name="notes")
    """Durable notes from memory, shown ahead of the first user message."""
    pins: tuple[str, ...] = ()
    alternate: bool = False
    """Roles must strictly alternate."""
    deferral: Deferral | None = None
    limit: int = 0
    """The smallest limit for which any of these edits was made, to find room."""
    needs_recall: bool = field(default=False, name="thrifty")
    """Some were made while money was being saved, and so count on recall."""


class Guess(_Part, frozen=True):
    """The range in which a limit that nobody stated must lie, in the provider's tokens."""

    accepted: int = 0
    rejected: int = 0
    """The smallest request that was rejected, or 0."""
    rejected_calls: int = 0
    """How many model calls have met a rejection."""
    rejected_at: int = 0
    """The number of the last of them."""


class Calibration(_Part, frozen=True):
    """What one model's replies and rejections have shown."""

    estimated: int = 0
    reported: int = 0
    """The provider's count of the last request, which we had put at `estimated`."""
    scale: float = 1.0
    weight: int = 0
    """How many tokens `scale` rests on."""
    limit: int | None = None
    stated: bool = False
    """The provider named `limit`; otherwise it is a guess, or was measured."""
    guess: Guess | None = None
    learned_at: float = 0.0
    output_counts: bool = False
    """It rejects a request whose input and output allowance together pass `limit`."""
    most_messages: int = 0
    """A number of messages that is safe, if the provider has rejected a request for having too many."""
    count_is_constant: bool = False
    """A gateway reports one figure whatever it is sent."""
    partial_counts: int = 0
    """Counts in a row that were of the new messages alone, as a gateway's that leaves out what was cached."""
    binds_thinking: bool = False
    """It has rejected thinking after an edit, whatever is published of it."""
    rejects_tools: bool = field(default=False, name="refuses_tools")
    rejects_breakpoints: bool = field(default=False, name="refuses_breakpoints")
    """Only the first release set these two. They still count, beside `Plan.withheld`."""


Extra = Literal["cache", "economy", "tools", "omission", "replay"]
"""An optional change to a request: our cache fields, edits that the limit doesn't demand, our tools, reasoning that
was left out, and reasoning that was left in after an edit."""


class Withheld(_Part, frozen=True):
    """The extras that one model goes without, since a rejected request passed without them."""

    calls: dict[Extra, int] = {}
    """For how many more calls."""
    unproven: Extra | None = None
    """The one that is blamed only as the last of several suspects."""
    beside_tools: bool = False
    """The rejected request had other tools than recall."""


class Sent(_Part, frozen=True):
    """The last request, which is what the provider's cache holds."""

    prefix: PrefixHash = field(default=PrefixHash(), name="anchor")
    opening: PrefixHash = PrefixHash()
    """Of its first message alone."""
    at: float = 0.0
    model: str = ""
    preamble: str = field(default="", name="frame")
    size: int = 0
    breakpoint: int = 0
    """How many messages stood before its last cache breakpoint."""
    preamble_changes: int = field(default=0, name="frame_changes")
    rewrites: int = 0
    """How often the history has not begun with the last request's."""
    offered_recall: bool = False
    extras: tuple[Extra, ...] = ()
    deferred_tools: int = 0
    deferred_tokens: int = 0
    """How much smaller it was for that."""
    edited_since: bool = False
    """The view has changed since, perhaps for a call that then failed."""
    parallel_calls: int = 0
    """How many calls its reply made, if several."""


_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
_Weight = Annotated[float, msgspec.Meta(ge=0, le=1e6)]


class Reuse(Struct, frozen=True, array_like=True):
    """Fading counts of requests, and of those that a later one could have read from the cache."""

    sent: _Weight = 0
    reused: _Weight = 0

    def and_sent(self, memory: float) -> "Reuse":
        return Reuse(round(self.sent * memory + 1, 2), round(self.reused * memory, 2))

    def and_reused(self) -> "Reuse":
        return Reuse(self.sent, round(self.reused + 1, 2))

    def chance(self, prior: float) -> float:
        """The prior weighs as much as one request."""
        return (self.reused + prior) / (self.sent + 1)


class CacheState(_Part, frozen=True):
    """What we have asked of the prompt cache. All but `key` is kept only where we set the breakpoints."""

    key: str = ""
    messages: _Count = 0
    tokens: _Count = 0
    """How much of the view is written."""
    is_first_turn: bool = False
    step: _Count = 0
    """Where the last request stood."""
    reuse: tuple[Reuse, ...] = ()
    """By a request's step in its turn."""
    misses: _Count = 0
    """Calls in a row that came too late to read the one before, or with another prefix."""


class Backoff(_Part, frozen=True):
    """No summary is attempted before model call number `until`."""

    until: int = 0
    failures: int = 0
    losses: int = 0
    """Summaries in a row that were dropped because the history under them changed."""
    unclaimed: int = 0
    """Background summaries in a row that were started and not yet seen again."""


class Totals(_Part, frozen=True):
    """Running sums for the status. They never stand in for the context's size."""

    started: float = 0.0
    calls: int = 0
    compactions: int = 0
    input: int = 0
    cached: int = 0
    output: int = 0
    bill: float = 0.0
    unmanaged_bill: float = 0.0
    usd: float = 0.0
    history: int = 0
    pauses: int = 0
    """Turns that began on a cold cache, the first apart."""
    cold_steps: float = 0.0
    """The share of recent calls within a turn that found the cache cold."""


class MemoryState(_Part, frozen=True):
    """Whose conversation memory takes this for, and how fresh the notes in the view are."""

    user: str = ""
    several: bool = False
    """More than one user has taken part, so private notes stay out for good."""
    epoch: str = ""
    erased: float = 0.0
    """The time of the last erasure for which this conversation's summary was dropped."""
    compactions: int = 0


class Plan(_Part, frozen=True):
    version: Literal[1]
    edits: Edits = Edits()
    calibrations: dict[str, Calibration] = field(default={}, name="lessons")
    withheld: dict[str, Withheld] = {}
    sent: Sent = Sent()
    cache: CacheState = CacheState()
    searched_at: int = field(default=0, name="surveyed")
    """The history's size when it was last searched for stale text."""
    backoff: Backoff = Backoff()
    ready_notes: Notes | None = None
    notes_backoff: Backoff = Backoff()
    rereads: tuple[Place, ...] = ()
    """The latest results that brought back text which had been hidden."""
    totals: Totals = Totals()
    memory: MemoryState = field(default=MemoryState(), name="remembered")
    digest: Summary | None = None
    pins: tuple[str, ...] = ()
    """What the application pinned to this conversation."""
    pin_changes: int = 0
    side_since: int = 0
    """Where an id has several branches: how many of the user's messages this one had when it took over."""


EMPTY = Plan(version=1)
