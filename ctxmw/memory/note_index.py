"""One scope's notes in this process, indexed for search and kept in step with the database."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from cachetools import TTLCache

from ctxmw.memory.note import Note
from ctxmw.memory.store import Store, Version
from ctxmw.runtime.search.embedding import Vector
from ctxmw.runtime.search.index import MAX_QUERY_CHARS, Index, Term
from ctxmw.runtime.search.terms import keywords

if TYPE_CHECKING:
    from ctxmw.memory.embedding_model import Model

CACHED_NOTES = 400_000
IDLE_SECONDS = 3_600
"""These two bound what a process keeps indexed. An index that was dropped is built again at its next search."""
EMBEDDING_BATCH = 64
"""Missing vectors that one search makes, so that a change of embedder holds up no turn for long."""

_EMPTY_WEIGHT = 200  # what an index itself weighs, in notes
_TYPICAL_SIZE = 250  # the number of notes for which the thresholds hold as given
_HANDFUL = 20  # among fewer notes, no word or subject has shown itself to be common
_MOST_CROWDED = 1.1  # the most that many notes raise the threshold of meaning
_QUERY_WEIGHT = 0.75  # in the overlap, the query's length counts three times as much as the note's
_LONGEST_COUNTED = 12  # words: a long message may touch on a note in one sentence


class Match(NamedTuple):
    note: Note
    score: float
    words: float
    """From 0 to about 1: how much of their wording the query and the note share."""
    meaning: float
    """From 0 for unrelated to 1 for the same; 0 without an embedder."""
    crowding: float
    """From 0.55 among few notes to 1.1 among many, where the nearest is more often near by chance."""


class NoteIndex:
    """Notes are keyed by slot, their row in the database. Get one from `opened`."""

    def __init__(self, store: Store, scope: str, model: "Model | None") -> None:
        self.store, self._scope, self.model = store, scope, model
        self.lock = threading.Lock()
        self._clear()

    def _clear(self) -> None:
        self.version = Version()
        self.notes: dict[int, Note] = {}
        self._indexes = {False: Index(), True: Index()}  # by whether they hold predictions
        # Slots that wait for their words to be indexed, their stored vector to be loaded, and one to be made.
        self._unindexed: dict[int, None] = {}
        self._unloaded: dict[int, None] = {}
        self._unembedded: dict[int, None] = {}

    def sync(self) -> None:
        version, changed, in_use = self.store.changes(self._scope, self.version)
        if not version.follows(self.version):
            self._clear()
        replaced = {slot for slot in changed.keys() & self.notes.keys() if changed[slot].id != self.notes[slot].id}
        for slot in replaced if in_use is None else replaced | (self.notes.keys() - in_use):
            self._remove(slot)
        added = dict.fromkeys(slot for slot in changed if slot not in self.notes)
        self._unindexed |= added
        self._unloaded |= added if self.model else {}
        self.notes |= changed
        self.version = version

    def search(self, query: str, vector: "Vector | None", limit: int, predictions: bool) -> list[Match]:
        self._index_words()
        if vector is not None:
            self.embed()
        index = self._indexes[predictions]
        terms, length = index.terms(query), len(keywords(query[:MAX_QUERY_CHARS]))
        matches, crowding = [], min(math.log(index.size + _HANDFUL, _TYPICAL_SIZE), _MOST_CROWDED)
        for slot, score, cosine in index.search(terms, vector, limit=limit):
            meaning = self.model.closeness(cosine) if self.model and cosine is not None else 0.0
            matches.append(Match(self.notes[slot], score, self._overlap(slot, terms, length), meaning, crowding))
        return matches

    def embed(self) -> int:
        """Load the stored vectors, and make one batch of those that are missing. Returns how many it made."""
        if not (model := self.model):
            return 0
        self._index_words()
        if self._unloaded:
            stored = self.store.vectors(self._scope, model.key, [self.notes[slot].id for slot in self._unloaded])
            found = {slot: stored[id] for slot in self._unloaded if (id := self.notes[slot].id) in stored}
            self._add_vectors(model, found)
            self._unembedded |= {slot: None for slot in self._unloaded if slot not in found}
            self._unloaded = {}
        slots = list(islice(reversed(self._unembedded), EMBEDDING_BATCH))
        vectors = model.embedder.documents([self.notes[slot].subject for slot in slots]) if slots else None
        if vectors is None:
            return 0
        made = dict(zip(slots, map(model.pack, vectors), strict=True))
        self._add_vectors(model, made)
        for slot in slots:
            del self._unembedded[slot]
        with self.store.writing(self._scope) as writer:
            writer.keep_vectors(model.key, {self.notes[slot].id: vector for slot, vector in made.items()})
        return len(made)

    def _remove(self, slot: int) -> None:
        note = self.notes.pop(slot)
        if slot not in self._unindexed:
            self._indexes[bool(note.situation)].remove(slot, note.wording)
        for waiting in (self._unindexed, self._unloaded, self._unembedded):
            waiting.pop(slot, None)

    def _index_words(self) -> None:
        if self._unindexed:
            for predictions, index in self._indexes.items():
                slots = sorted(slot for slot in self._unindexed if bool(self.notes[slot].situation) == predictions)
                index.add((slot, self.notes[slot].wording) for slot in slots)
            self._unindexed = {}

    def _add_vectors(self, model: "Model", vectors: dict[int, bytes]) -> None:
        for predictions, index in self._indexes.items():
            if slots := [slot for slot in vectors if bool(self.notes[slot].situation) == predictions]:
                index.add_vectors(slots, model.unpack([vectors[slot] for slot in slots]))

    def _overlap(self, slot: int, terms: list[Term], query_length: int) -> float:
        """Mostly the share of the query's words that the note holds, a common word counting about half."""
        size = len(self.notes) + _HANDFUL
        shared = sum(1 - math.log(len(term), size) / 2 for term in terms if slot in term)
        lengths = query_length, len(keywords(self.notes[slot].subject))
        query, note = (min(max(length, 1), _LONGEST_COUNTED) for length in lengths)
        # The more notes there are, the likelier it is that one shares some words by chance.
        return float(
            shared / (query**_QUERY_WEIGHT * note ** (1 - _QUERY_WEIGHT)) / math.sqrt(math.log(size, _TYPICAL_SIZE))
        )


# Process-wide, since bots are often built anew for each request.
_cached: TTLCache[tuple[object, str, str], NoteIndex] = TTLCache(
    CACHED_NOTES, IDLE_SECONDS, getsizeof=lambda index: min(len(index.notes) + _EMPTY_WEIGHT, CACHED_NOTES)
)
_lock = threading.Lock()


@contextmanager
def opened(store: Store, scope: str, model: "Model | None") -> Iterator[NoteIndex]:
    """The scope's index, up to date and for this thread alone."""
    key = store.database.engine, scope, model.key if model else ""
    with _lock:
        index = _cached.get(key) or _cached.setdefault(key, NoteIndex(store, scope, model))
    with index.lock:
        index.store, index.model = store, model  # the caller's own, which may have newer credentials
        index.sync()
        with _lock:
            if _cached.get(key) is index:
                _cached[key] = index  # weighs it again
        yield index


def discard(store: Store, scope: str) -> None:
    with _lock:
        for key in [key for key in _cached if key[:2] == (store.database.engine, scope)]:
            _cached.pop(key, None)
