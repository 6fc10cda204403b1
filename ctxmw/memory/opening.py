"""Chooses the notes that open a conversation, when there are more durable ones than fit."""

import re
from collections import Counter
from collections.abc import Sequence

from ctxmw.memory.note import Note

# The first word after the subject, or the first characters where there are no spaces: "prefer", "never", "live".
_LEAD = re.compile(r"\W*(?:(?:i|i'm|my|the|user|user's|please) )*([\u0e00-\ud7af]{1,3}|\w*)")
_MOST_NOTES = 200
"""More than the largest block can hold."""


def by_priority(newest_first: Sequence[Note]) -> list[Note]:
    """Important notes first. The rest take turns by how they begin, so many of one kind can't push out another."""
    seen: Counter[str] = Counter()
    ranks = []
    for position, note in enumerate(newest_first):
        lead = found[1] if (found := _LEAD.match(note.text.lower())) else ""
        ranks.append((not note.is_vital, seen[lead], position))
        seen[lead] += 1
    return [newest_first[position] for *_, position in sorted(ranks)[:_MOST_NOTES]]
