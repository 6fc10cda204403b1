"""Reads and writes the scopes that one caller may use: their own, the project's, or both."""

import time
from collections.abc import Callable, Sequence
from itertools import chain, combinations
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from msgspec.structs import replace

from ctxmw.memory import note_index
from ctxmw.memory.note import FLOOR, SOFT_SIGNAL, Note
from ctxmw.memory.note_index import Match, NoteIndex
from ctxmw.memory.review import Review, is_stale, likely_duplicates
from ctxmw.memory.store import Store
from ctxmw.runtime.search.embedding import Embedder, Vector
from ctxmw.runtime.search.index import MAX_QUERY_CHARS

if TYPE_CHECKING:
    from ctxmw.memory.embedding_model import Model

T = TypeVar("T")

_MOST_CHECKED = 100
"""At once, since every pair among them is recorded."""
_PREDICTION_LENIENCY = 0.8
"""A situation is described more loosely than a fact is stated, so it needs fewer words in common."""
_CANDIDATES_PER_PREDICTION = 10
"""The best matches may have faded, so more are fetched than are wanted."""
_LEAST_SIMILARITY = 0.01
"""Keeps a product of scores from being 0, which would lose their order."""


class Thresholds(NamedTuple):
    """How close a note must be to a message, by either measure, to be hinted."""

    words: float
    meaning: float

    def passes(self, match: Match, leniency: float = 1.0) -> bool:
        return match.words >= self.words * leniency or match.meaning >= self.meaning * match.crowding


class Backend:
    """The store, the embedder and the thresholds, which all of a memory's users share."""

    def __init__(self, url: str, embedder: Embedder | None, thresholds: Thresholds) -> None:
        self.store, self.thresholds = Store(url), thresholds
        self._embedder = embedder
        self._model: Model | None = None

    @property
    def model(self) -> "Model | None":
        if self._embedder and not self._model:
            from ctxmw.memory.embedding_model import identify  # it imports NumPy

            self._model = identify(self._embedder, self.store)
        return self._model


class Notebook:
    """`own` and `project` name scopes. Either is empty if this caller may not use it."""

    def __init__(self, backend: Backend, own: str, project: str) -> None:
        self.backend, self.own, self.project = backend, own, project
        self.store = backend.store
        self.scopes = [scope for scope in (own, project) if scope]
        self._query: tuple[str, Vector | None] = ("", None)

    def save(self, note: Note, replaces: str = "", origin: str = "", *, inherits: bool = True) -> Note:
        """`origin` is the hash of the message that the note came from. That may be older than what memory knows."""
        with self.store.writing(self.project if note.shared else self.own) as writer:
            if replaces and not origin and not writer.get(replaces):  # the user's words are not lost over an id
                raise LookupError(f"There is no note {replaces!r:.40} to replace.")
            if origin and (writer.journal.is_withdrawn(note) or writer.revives(note, replaces)):
                raise ValueError("Not saved: it was corrected or forgotten after the user said it.")
            return writer.save(note, replaces, origin, inherits=inherits)

    def merge(self, keep: str, others: Sequence[str]) -> Note:
        with self.store.writing(self._scope_of(keep)) as writer:
            return writer.merge(keep, others)

    def mark_checked(self, ids: Sequence[str]) -> None:
        if not 0 < len(ids) <= _MOST_CHECKED:
            raise ValueError(f"Give from 1 to {_MOST_CHECKED} ids, not {len(ids)}.")
        with self.store.writing(self._scope_of(ids[0])) as writer:
            for id in ids:
                if not (note := writer.get(id)):
                    raise LookupError(f"There is no note {id!r:.40}.")
                writer.update(replace(note, checked=time.time()))
            writer.journal.check(combinations(ids, 2))

    def review(self) -> Review:
        """Each scope is compared with itself alone, since a private note can't be merged with a shared one."""
        model, now, duplicates = self.backend.model, time.time(), []
        for scope in self.scopes:
            notes = {note.id: note for note in Notebook(self.backend, scope, "").notes()}
            vectors = self.store.vectors(scope, model.key, list(notes)) if model else {}
            pairs = likely_duplicates(list(notes.values()), model, vectors)
            with self.store.journal(scope) as journal:
                duplicates += [(notes[newer], notes[older]) for newer, older in journal.unchecked(pairs)]
        return Review(duplicates, self.notes(lambda note: is_stale(note, now))[::-1])

    def _scope_of(self, id: str) -> str:
        for scope in self.scopes:
            if self.store.get(scope, id):
                return scope
        raise LookupError(f"There is no note {id!r:.40}.")

    def forget(self, id: str) -> bool:
        for scope in self.scopes:
            with self.store.writing(scope) as writer:
                if writer.forget(id):
                    return True
        return False

    def signal(self, id: str, confirmed: bool, soft: bool) -> Note:
        weight = SOFT_SIGNAL if soft else 1.0
        for scope in self.scopes:
            with self.store.writing(scope) as writer:
                if (note := writer.get(id)) and note.situation:
                    field = "confirmations" if confirmed else "disconfirmations"
                    # Only a confirmation makes it fresh: being wrong must not revive a faded prediction.
                    updated = time.time() if confirmed else note.updated
                    writer.update(note := replace(note, updated=updated, **{field: getattr(note, field) + weight}))
                    return note
        raise LookupError(f"There is no prediction {id!r:.40}.")

    def get(self, id: str) -> Note | None:
        return next(filter(None, (self.store.get(scope, id) for scope in self.scopes)), None)

    def notes(self, wanted: Callable[[Note], bool] | None = None) -> list[Note]:
        """Newest first."""
        found = chain(*self.each_index(lambda each: list(filter(wanted, each.notes.values()))))
        return sorted(found, key=lambda note: note.updated, reverse=True)

    def search(self, query: str, limit: int, predictions: bool = False) -> list[Match]:
        model = self.backend.model
        if model and self._query[0] != query:  # notes and predictions are searched with one embedding
            self._query = query, model.embedder.query(query[:MAX_QUERY_CHARS])
        lists = self.each_index(lambda each: each.search(query, self._query[1], limit, predictions))
        return _interleaved(lists, limit)

    def find(self, query: str, limit: int) -> list[Note]:
        """Notes and predictions, faded ones too, for someone who is looking for them."""
        lists = [self.search(query, limit, predictions) for predictions in (False, True)]
        ranked = [[match._replace(score=1 / rank) for rank, match in enumerate(found, 1)] for found in lists]
        return [match.note for match in _interleaved(ranked, limit)]

    def related(self, message: str, limit: int) -> list[Note]:
        """The notes that are close enough to bring up unasked."""
        return [match.note for match in self.search(message, limit) if self.backend.thresholds.passes(match)]

    def predict(self, situation: str, limit: int) -> list[Note]:
        now, thresholds = time.time(), self.backend.thresholds
        matches = self.search(situation, _CANDIDATES_PER_PREDICTION * limit, predictions=True)
        close = [match for match in matches if thresholds.passes(match, _PREDICTION_LENIENCY)]
        live = [match for match in close if match.note.strength(now) >= FLOOR]
        live.sort(key=lambda match: _similarity(match) * match.note.strength(now), reverse=True)
        return [match.note for match in live[:limit]]

    def each_index(self, read: Callable[[NoteIndex], T]) -> list[T]:
        results = []
        for scope in self.scopes:
            with note_index.opened(self.store, scope, self.backend.model) as each:
                results.append(read(each))
        return results


def _interleaved(lists: Sequence[Sequence[Match]], limit: int) -> list[Match]:
    # Each list's scores are relative to its own best, so that is where the lists are made comparable.
    weighted = [(match.score * _similarity(found[0]), match) for found in lists for match in found]
    return [match for _, match in sorted(weighted, key=lambda pair: -pair[0])[:limit]]


def _similarity(match: Match) -> float:
    return max(match.words, match.meaning, _LEAST_SIMILARITY)
