"""What memory knows besides its notes: when each message was said, tombstones, and which pairs were reviewed.

A tombstone records that a note was replaced or forgotten, so that an older conversation or export can't bring it back.
An entry is the hash of a key, and a time. It holds no text, so it can outlast the note that it is about.
"""

import json
import time
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import sqlalchemy as sa

from ctxmw.engine.detect.rules.score import stems
from ctxmw.memory.duplicates import claim
from ctxmw.memory.note import Note
from ctxmw.memory.schema import BATCH, JOURNAL, journal_row, replaced_key
from ctxmw.runtime.database import upsert
from ctxmw.runtime.host import digest

_BY_MARK = sa.select(JOURNAL.c.mark, JOURNAL.c.at, JOURNAL.c.detail).where(
    JOURNAL.c.mark.in_(sa.bindparam("marks", expanding=True))
)
_ERASED, _REPLACED = "erased", "replaced notes"
_MOST_REPLACED = 200
"""The latest replaced notes, which are known by their words in any order too."""
_WORD_DIGITS = 3
"""So short a hash fits a great many words, and so gives none away. Several seldom match by chance."""


class _Entry(NamedTuple):
    at: float
    detail: str = ""


class Journal:
    """One scope's entries, within one transaction."""

    def __init__(self, connection: sa.Connection, scope: str) -> None:
        self._connection, self._scope = connection, scope

    def record_times(self, messages: Iterable[str]) -> None:
        """Record that the messages with these fingerprints were said now."""
        now = time.time()
        upsert(
            self._connection, JOURNAL, *(journal_row(self._scope, each, now, lasting=True) for each in set(messages))
        )

    def times(self, keys: Sequence[str]) -> dict[str, float]:
        return {key: entry.at for key, entry in self._find(keys).items()}

    def add_tombstone(self, note: Note, origin: str, successor: Note | None) -> None:
        """Keep what was said up to now from bringing back a note that is replaced or, with no successor, forgotten."""
        if successor:
            at = max(successor.updated, note.updated)
            self.outdate(note.text, note.situation, at)
            self._put(f"successor {note.id}", at, successor.id)
            replaced = [*self._replaced(), (note.id, at, sorted(self._blurred(note.text)))]
            self._put(_REPLACED, at, json.dumps(replaced[-_MOST_REPLACED:]))
        else:
            self._put(_forgotten_key(note), time.time())
            self.outdate_subject(note)
        if origin:
            # Its message may be read again and the note worded another way, while the message's other facts stand.
            key = f"words {origin}"
            earlier = [json.loads(entry.detail) for entry in self._find([key]).values()]
            self._put(key, note.updated, json.dumps([*next(iter(earlier), []), sorted(_salted(note.text, origin))]))

    def outdate(self, text: str, situation: str, at: float) -> None:
        self._put(replaced_key(text, situation), at)

    def outdate_subject(self, note: Note) -> None:
        """Whatever was said for or against this note, up to its own time, is out of date."""
        self._put(_subject_key(note), note.updated)

    def successor(self, id: str) -> str:
        return next((entry.detail for entry in self._find([f"successor {id}"]).values()), "")

    def have_tombstones(self, notes: Sequence[Note]) -> list[bool]:
        """For each note, whether it was replaced or forgotten after it was said."""
        keys = [(replaced_key(note.text, note.situation), _forgotten_key(note), _subject_key(note)) for note in notes]
        times = self.times(list(chain.from_iterable(keys)))
        return [any(times.get(key, -1) >= n.updated for key in each) for n, each in zip(notes, keys, strict=True)]

    def erased_at(self) -> float:
        """When the scope was last erased, or -1."""
        return self.times([_ERASED]).get(_ERASED, -1)

    def is_erased(self, note: Note) -> bool:
        """Whether the scope was erased after the note was said."""
        return self.erased_at() >= note.updated

    def is_withdrawn(self, note: Note) -> bool:
        """Whether it was replaced, forgotten or erased after it was said."""
        return self.is_erased(note) or self.have_tombstones([note])[0]

    def restates_withdrawn(self, text: str, origin: str, said: str) -> bool:
        """Whether `text` rewords a deleted note that came from the same message, whose own text is `said`.

        Only words of that message count. It is a rewording if either note's words include the other's.
        """
        spoken = _salted(said, origin)
        mine = _salted(text, origin) & spoken
        lists = (words for entry in self._find([f"words {origin}"]).values() for words in json.loads(entry.detail))
        return any(gone and (gone <= mine or mine <= gone) for gone in map(spoken.intersection, lists))

    def replaced_since(self, note: Note, named: str) -> list[str]:
        """The ids of the notes that were replaced after this one was said, and that it names or may reword."""
        mine = self._blurred(note.text)
        return [
            id
            for id, at, words in self._replaced()
            if at > note.updated
            and (id == named or (words and mine.issuperset(words)) or (len(mine) > 1 and mine.issubset(words)))
        ]

    def _replaced(self) -> list[tuple[str, float, list[str]]]:
        return [each for entry in self._find([_REPLACED]).values() for each in json.loads(entry.detail)]

    def _blurred(self, text: str) -> set[str]:
        return {word[:_WORD_DIGITS] for word in _salted(text, self._scope)}

    def check(self, pairs: Iterable[tuple[str, str]]) -> None:
        now = time.time()
        upsert(self._connection, JOURNAL, *(journal_row(self._scope, key, now) for key in set(map(_pair_key, pairs))))

    def unchecked(self, pairs: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
        found = self._find([*map(_pair_key, pairs)])
        return [pair for pair in pairs if _pair_key(pair) not in found]

    def erase(self) -> None:
        self._connection.execute(JOURNAL.delete().filter_by(scope=self._scope))
        upsert(self._connection, JOURNAL, journal_row(self._scope, _ERASED, time.time(), lasting=True))

    def _put(self, key: str, at: float, detail: str = "") -> None:
        at = max([at, *(entry.at for entry in self._find([key]).values())])
        upsert(self._connection, JOURNAL, journal_row(self._scope, key, at, detail))

    def _find(self, keys: Sequence[str]) -> dict[str, _Entry]:
        found = {}
        for start in range(0, len(keys), BATCH):
            marks = {digest(self._scope, key): key for key in keys[start : start + BATCH]}
            for mark, at, detail in self._connection.execute(_BY_MARK, {"marks": list(marks)}):
                found[marks[mark]] = _Entry(at, detail)
        return found


def _forgotten_key(note: Note) -> str:
    return f"forgotten {replaced_key(note.text, note.situation)}"


def _subject_key(note: Note) -> str:
    return f"either way {claim(note.text, note.situation).gist}"


def _pair_key(ids: tuple[str, str]) -> str:
    return f"checked {min(ids)} {max(ids)}"


def _salted(text: str, origin: str) -> set[str]:
    """Digests of its words, which a dictionary can't undo without the fingerprint of the message."""
    return {digest(origin, stem)[:8] for stem in stems(text)}
