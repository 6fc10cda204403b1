"""Each kind of edit, in one table: how it is shown, what it survives, and whether it holds the conversation's text.

A kind is a field of `plan.Edits`. To add one, add the field and its row here. If it leaves a placeholder, word that in
`stubs`, in a form that `detect.marks` recognises, so that a model that copies it into a call is stopped.
"""

from collections.abc import Callable, Container, Iterator
from typing import Any, Literal, NamedTuple

from msgspec.structs import fields, replace

from ctxmw.engine import stubs
from ctxmw.engine.history import History
from ctxmw.engine.message import Message
from ctxmw.engine.places import Place
from ctxmw.engine.plan import Edits
from ctxmw.engine.truncation import truncated


class Shown(NamedTuple):
    """One message on its way into the view."""

    message: Message
    ref: int
    history: History
    edits: Edits
    tool: str


class Kind(NamedTuple):
    field: str
    needs: Literal["messages", "summary", "nothing"] = "messages"
    """What must be unchanged in the history for it to stay: all that the edits name, or just what the summary read."""
    lifted: bool = False
    """It hides text to make room or save money, and so is taken back when everything can be shown again."""
    quotes: bool = False
    """It holds the conversation's text, so it is stripped from old copies of the plan."""
    points_to_recall: bool = False
    """It leaves a placeholder in one message that tells the model to use recall."""
    per_message: Literal["", "until compacted", "while shown"] = ""
    """The field lists messages, as places or as (place, value). An entry ends when a checkpoint covers its message,
    or with "while shown" only if the checkpoint does not keep that message in view."""
    render: Callable[[Shown, list[Any]], Message | None] | None = None
    """Given a listed message and its values, the changed message or None. `View` itself renders the other kinds.

    It starts from the stored text: a listed result is not also given the shorter `layout`.
    """


def _superseded(shown: Shown, later: list[Place]) -> Message | None:
    message, history = shown.message, shown.history
    if message.role != "tool" and not message.media:
        return None
    return stubs.superseded(message, history.messages[history.ref(later[-1])], shown.ref, shown.tool)


def _truncated(shown: Shown, sizes: list[int]) -> Message | None:
    if shown.message.role == "system" and not shown.edits.truncates_system:
        return None
    return truncated(shown.history, shown.ref, shown.message, sizes[-1], shown.tool)


def _without_media(shown: Shown, _: list[None]) -> Message | None:
    return stubs.without_media(shown.message) if shown.message.media else None


def _with_notes(shown: Shown, notes: list[str]) -> Message:
    return stubs.with_notes(shown.message, "\n".join(notes))


def _with_hint(shown: Shown, hints: list[str]) -> Message | None:
    return replace(shown.message, text=f"{shown.message.text}\n\n{hints[-1]}") if hints[-1] else None


def _with_warning(shown: Shown, _: list[None]) -> Message:
    return stubs.with_warning_of_discard(shown.message, shown.tool)


KINDS = (
    # Compaction.
    Kind("summary", needs="summary", quotes=True),
    Kind("checkpoint", needs="summary", lifted=True, quotes=True),
    Kind("earlier", needs="summary", lifted=True, quotes=True),
    # Pruning.
    Kind("cleared", lifted=True),
    Kind("small_cleared", lifted=True),
    Kind("kept", lifted=True),
    Kind("noted", lifted=True),
    Kind("names", lifted=True, quotes=True, per_message="until compacted"),
    # Changes to one message, in the order in which they are made. A truncation gives recall's offsets into the stored
    # text, so a kind that changes part of that text must come after it.
    Kind("superseded", lifted=True, points_to_recall=True, per_message="while shown", render=_superseded),
    Kind("truncations", lifted=True, points_to_recall=True, per_message="while shown", render=_truncated),
    Kind("without_media", lifted=True, per_message="while shown", render=_without_media),
    Kind("step_notes", lifted=True, quotes=True, per_message="until compacted", render=_with_notes),
    Kind("hints", quotes=True, per_message="while shown", render=_with_hint),
    Kind("warned", per_message="until compacted", render=_with_warning),
    Kind("truncates_system"),
    Kind("without_thinking"),
    # What opens the view, and its form.
    Kind("memory_notes", quotes=True),
    Kind("pins", needs="nothing"),
    Kind("raw_layout", needs="nothing"),
    Kind("without_tables", needs="nothing"),
    Kind("whole_arguments", needs="nothing"),
    Kind("alternate", needs="nothing"),
    # Which tools are sent.
    Kind("deferral", needs="nothing"),
    # What `state.apply` records of the others.
    Kind("prefix"),
    Kind("limit", needs="summary", lifted=True),
    Kind("needs_recall", needs="summary", lifted=True),
)

_NONE = Edits()
_PER_MESSAGE = [kind for kind in KINDS if kind.per_message]
_STORED_AS = {field.name: field.encode_name for field in fields(Edits)}
QUOTING_KEYS = frozenset(_STORED_AS[kind.field] for kind in KINDS if kind.quotes)
"""The keys of stored edits that hold the conversation's text."""


def by_place(edits: Edits) -> dict[Place, dict[Kind, list[Any]]]:
    """For each message that is changed on its own: the kinds that change it, in order, with their values."""
    changes: dict[Place, dict[Kind, list[Any]]] = {}
    for kind in _PER_MESSAGE:
        for entry in getattr(edits, kind.field) if kind.render else ():
            value = None if isinstance(entry, int) else entry[1]
            changes.setdefault(_place(entry), {}).setdefault(kind, []).append(value)
    return changes


def places_named(edits: Edits) -> Iterator[Place]:
    """Of every message that an edit names on its own."""
    yield from edits.kept
    yield from (later for _, later in edits.superseded)
    for kind in _PER_MESSAGE:
        yield from map(_place, getattr(edits, kind.field))


def hiding_nothing(edits: Edits) -> Edits:
    return replace(edits, **{kind.field: getattr(_NONE, kind.field) for kind in KINDS if kind.lifted})


def needing_only(edits: Edits, *unchanged: str) -> Edits:
    """The edits that are still right after a change to the history, given which `Kind.needs` are still met."""
    return Edits(**{kind.field: getattr(edits, kind.field) for kind in KINDS if kind.needs in ("nothing", *unchanged)})


def after_compaction(edits: Edits, cut: Place, still_shown: Container[Place]) -> Edits:
    """Without the entries for messages before the place `cut`, which the checkpoint has replaced."""

    def lasting(kind: Kind) -> Iterator[Any]:
        for entry in getattr(edits, kind.field):
            if _place(entry) >= cut or (kind.per_message == "while shown" and _place(entry) in still_shown):
                yield entry

    return replace(edits, **{kind.field: tuple(lasting(kind)) for kind in _PER_MESSAGE})


def without_placeholders(edits: Edits, places: Container[Place]) -> Edits:
    """Without the truncations and the like of the messages at these places."""
    kinds = (kind.field for kind in _PER_MESSAGE if kind.points_to_recall)
    return replace(edits, **{name: tuple(e for e in getattr(edits, name) if _place(e) not in places) for name in kinds})


def _place(entry: Place | tuple[Place, Any]) -> Place:
    return entry[0] if isinstance(entry, tuple) else entry
