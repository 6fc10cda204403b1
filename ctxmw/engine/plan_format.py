"""A plan as JSON values, and back. What comes back is checked, since storage and clients can damage it."""

import re
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from ctxmw.engine.edit_kinds import places_named
from ctxmw.engine.places import START
from ctxmw.engine.plan import Guess, Plan

_QUOTED = re.compile(r'"(?:[^"\\\n]|\\.)*+"')
_LARGEST = 2**62
"""Sums of a few such numbers still fit the 64 bits that stores allow."""
_MOST_SCALE = 10
"""No tokenizer is further than this factor from our estimate."""
_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder(dict[str, Any]).decode


def dump(plan: Plan) -> dict[str, Any]:
    """The plan as plain JSON values."""
    if (edits := plan.edits).memory_notes or edits.hints:
        hints = tuple((place, without_note_text(text)) for place, text in edits.hints)
        edits = replace(edits, memory_notes=without_note_text(edits.memory_notes), hints=hints)
        plan = replace(plan, edits=edits)
    return _decode(_encode(plan))


def without_note_text(block: str) -> str:
    """Memory quotes a note's words as JSON strings. Its id and figures are left, so erasing it leaves no copy."""
    return _QUOTED.sub('""', block)


def lacks_note_text(block: str) -> bool:
    return ' ""' in block


def load(stored: object) -> Plan:
    """Read a stored plan. Raises ValueError if it is damaged or of an unknown version."""
    plan = msgspec.convert(stored, Plan)
    # The round trip rejects what could not be stored again: infinities, and text that is not Unicode.
    if msgspec.json.decode(msgspec.json.encode(plan), type=Plan) != plan or not _is_sane(plan):
        raise ValueError("its numbers are out of range")
    return plan


def _is_sane(plan: Plan) -> bool:
    edits, checkpoint = plan.edits, plan.edits.checkpoint
    places = [*places_named(edits), edits.cleared, edits.small_cleared, edits.noted, *edits.without_thinking]
    places += [checkpoint.cut] if checkpoint else []
    sizes: list[float] = [size for _, size in edits.truncations]
    checkpoints = [each for each in (checkpoint, edits.earlier and edits.earlier[1]) if each]
    sizes += [size for each in checkpoints for size in (each.token_budget, each.verbatim, each.attachments)]
    sizes += [int(each.cut) for each in checkpoints]
    sizes += [edits.limit, plan.sent.size, plan.side_since]
    sizes += [size for part in (plan.backoff, plan.notes_backoff, plan.totals) for size in astuple(part)]
    for calibration in plan.calibrations.values():
        sizes += [calibration.estimated, calibration.reported, calibration.weight, calibration.most_messages]
        sizes += [(calibration.limit or 1) - 1, calibration.scale - 1 / _MOST_SCALE, _MOST_SCALE - calibration.scale]
        sizes += astuple(calibration.guess or Guess())
    return all(START <= place <= edits.prefix.end for place in places) and all(0 <= size < _LARGEST for size in sizes)
