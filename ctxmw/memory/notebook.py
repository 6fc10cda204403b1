"""The notes within one caller's reach: their own, the project's, or both."""

import time
from collections.abc import Callable
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from msgspec.structs import replace

from ctxmw.memory import shelf
from ctxmw.memory.note import FLOOR, SOFT_SIGNAL, Note
from ctxmw.memory.shelf import Match, Shelf
from ctxmw.memory.store import Store
from ctxmw.runtime.search.embedding import Embedder, Vector
from ctxmw.runtime.search.index import MAX_QUERY_CHARS

if TYPE_CHECKING:
    from ctxmw.memory.embedding_model import Model

T = TypeVar("T")


class Thresholds(NamedTuple):
    """How close a note must be to a message, by either measure, to be hinted."""

    words: float
    meaning: float

    def passes(self, match: Match, leniency: float = 1.0) -> bool:
        return match.words >= self.words * leniency or match.meaning >= self.meaning * match.crowding


class Library:
    """What all of a memory's users share."""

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
    """An empty `own` or `project` is a scope that is out of reach."""

    def __init__(self, library: Library, own: str, project: str) -> None:
        self.library, self.own, self.project = library, own, project
        self.store = library.store
        self.scopes = [scope for scope in (own, project) if scope]
        self._query: tuple[str, Vector | None] = ("", None)

    def save(self, note: Note, replaces: str = "", origin: str = "") -> Note:
        with self.store.writing(self.project if note.shared else self.own) as writer:
            if replaces and not writer.get(replaces):
                raise LookupError(f"There is no note {replaces!r:.40} to replace.")
            return writer.save(note, replaces, origin)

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
        found = chain(*self.each_shelf(lambda each: list(filter(wanted, each.notes.values()))))
        return sorted(found, key=lambda note: note.updated, reverse=True)

    def search(self, query: str, limit: int, predictions: bool = False) -> list[Match]:
        model = self.library.model
        if model and self._query[0] != query:  # notes and predictions are searched with one embedding
            self._query = query, model.embedder.query(query[:MAX_QUERY_CHARS])
        lists = self.each_shelf(lambda each: each.search(query, self._query[1], limit, predictions))
        # Each list's scores are relative to its own best, so that is where the lists are made comparable.
        weighted = [(match.score * _similarity(found[0]), match) for found in lists for match in found]
        return [match for _, match in sorted(weighted, key=lambda pair: -pair[0])[:limit]]

    def related(self, message: str, limit: int) -> list[Note]:
        """The notes that are close enough to bring up unasked."""
        return [match.note for match in self.search(message, limit) if self.library.thresholds.passes(match)]

    def predict(self, situation: str, limit: int) -> list[Note]:
        now, thresholds = time.time(), self.library.thresholds
        matches = self.search(situation, 10 * limit, predictions=True)
        # A situation is described more loosely than a fact is stated.
        live = [match for match in matches if thresholds.passes(match, 0.8) and match.note.strength(now) >= FLOOR]
        live.sort(key=lambda match: _similarity(match) * match.note.strength(now), reverse=True)
        return [match.note for match in live[:limit]]

    def each_shelf(self, read: Callable[[Shelf], T]) -> list[T]:
        results = []
        for scope in self.scopes:
            with shelf.opened(self.store, scope, self.library.model) as each:
                results.append(read(each))
        return results


def _similarity(match: Match) -> float:
    return max(match.words, match.meaning, 0.01)
