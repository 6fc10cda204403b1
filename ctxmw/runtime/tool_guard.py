"""Stop a call that holds a placeholder, in a host that runs the tools.

It needs only what the host has stored, so it also works for a run that was paused and is resumed in another process.
"""

from collections.abc import Sequence
from contextlib import suppress

import msgspec

from ctxmw.engine import placeholders, plan_format
from ctxmw.engine.detect.marks import marks_in
from ctxmw.engine.history import History
from ctxmw.runtime import pointers
from ctxmw.runtime.host import Format, M


def refusal(arguments: object, format: Format[M], messages: Sequence[M], stored: object, system: str = "") -> str:
    """The error result to give in place of running a call, or "" if it may run. `stored` is the plan."""
    if (marks := marks_in(arguments)) and _hides_nothing(stored):
        marks = [mark for mark in marks if mark.is_table]  # a table's marks appear even in an unedited view
    if not marks:
        return ""
    history = History(map(format.read, messages))  # slow, but only a call that looks suspect gets this far
    copied = placeholders.copied(marks, history, system)
    return placeholders.refusal(copied, history) if copied else ""


def _hides_nothing(stored: object) -> bool:
    """Any edit of a message sets `edits.prefix`. A plan that is damaged, or only a pointer, may hide anything."""
    if pointers.place_of(stored):
        return False
    with suppress(ValueError, msgspec.DecodeError):
        edits = plan_format.load(stored).edits
        return not (edits.prefix.end or edits.whole_arguments)
    return False
