"""The one ranked search: BM25 over SQLite FTS5, blended with cosine similarity where there are vectors."""

import heapq
import math
import sqlite3
import weakref
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from msgspec import json

from ctxmw.runtime.search.terms import keywords, spaced, words

if TYPE_CHECKING:
    from ctxmw.runtime.search.embedding import Matrix, Vector
    from ctxmw.runtime.search.vectors import Vectors

MAX_QUERY_CHARS = 4_000
"""The rest of a longer query, such as a pasted document, is ignored."""
MEANING_WEIGHT = 0.65
"""The embedding's share of a score, against BM25's. `python -m benchmarks recall` measures a change."""

_MAX_TERMS, _MAX_POSTINGS = 32, 4_000
"""A query's words, and their occurrences. Past either the commonest are left out: they cost most and say least."""
_BATCH = 1_000
"""Texts in one insert, which bounds the size of its JSON."""
_FEEDBACK_HITS = 3
"""The best hits that the query's vector moves towards, as in pseudo-relevance feedback."""
_FTS5_LEAST_WEIGHT = 1e-6
"""The inverse document frequency that FTS5 uses where its formula gives none above zero."""
_TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* M*'"

# Rows travel as one JSON value: sqlite3 gives up the GIL for each row, and beside a busy thread waits to get it back.
_INSERT = "insert into texts(rowid, text) select cast(key as integer), value from json_each(?)"
_COUNTS = """select json_group_object(value, (select count(*) from (select 1 from texts(value) limit ?)))
    from json_each(?)"""
_SCORES = """select json_group_object(cast(rowid as text), score)
    from (select rowid, -bm25(texts) as score from texts(?) limit -1)"""


Term = dict[int, float]
"""One word of a query: its BM25 score in each text that holds it."""


class Hit(NamedTuple):
    """A text that a search found."""

    key: int
    score: float
    """From 0 to 1, and comparable only within one search."""
    cosine: float | None


class Index:
    """Texts, and optionally their vectors, under integer keys. The caller serialises access."""

    def __init__(self) -> None:
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.execute("pragma temp_store = memory")
        self._db.execute(f"""create virtual table texts using fts5(text, content='', tokenize="{_TOKENIZER}")""")
        self._vectors: Vectors | None = None
        self.size = 0

    def add(self, texts: Iterable[tuple[int, str]]) -> None:
        waiting = iter(texts)
        with self._db:
            while batch := {key: spaced(text) for key, text in islice(waiting, _BATCH)}:
                self._db.execute(_INSERT, [json.encode(batch).decode()])
                self.size += len(batch)

    def add_vectors(self, keys: Sequence[int], vectors: "Matrix") -> None:
        from ctxmw.runtime.search.vectors import Vectors

        self._vectors = self._vectors or Vectors(vectors.shape[1])
        self._vectors.add(keys, vectors)

    def remove(self, key: int, text: str) -> None:
        """The index keeps no copy of a text, so it must be told what was added."""
        with self._db:
            self._db.execute("insert into texts(texts, rowid, text) values ('delete', ?, ?)", [key, spaced(text)])
        self.size -= 1
        if self._vectors:
            self._vectors.remove(key)

    def terms(self, query: str) -> list[Term]:
        """Where the query's words occur, rarest first. Any text is a valid query."""
        query = query[:MAX_QUERY_CHARS]
        # Quoted, a word is never an operator, and `words` lets no quote through.
        phrases = [f'"{word}"' for word in keywords(query) or dict.fromkeys(words(query))]
        enough = _MAX_POSTINGS + 1 if len(phrases) <= _MAX_TERMS else _MAX_POSTINGS // _MAX_TERMS
        counts = json.decode(self._value(_COUNTS, enough, json.encode(phrases).decode()), type=dict[str, int])
        terms: list[Term] = []
        postings = 0
        for phrase in sorted(filter(counts.get, phrases), key=counts.__getitem__)[:_MAX_TERMS]:
            if terms and postings + counts[phrase] > _MAX_POSTINGS:
                break
            terms.append(self._term(phrase))
            postings += len(terms[-1])
        return terms

    def search(self, terms: Sequence[Term], vector: "Vector | None" = None, *, limit: int) -> list[Hit]:
        """The best matches first; among equals, the highest key."""
        totals: defaultdict[int, float] = defaultdict(float)
        for term in terms:
            for key, score in term.items():
                totals[key] += score
        scores = scaled(totals)
        if vector is None or not self._vectors:
            return [Hit(key, scores[key], None) for key in best(scores, limit)]
        candidates = best(scores, limit)
        cosines, typical = self._vectors.nearest(vector, limit, also=candidates)
        # The best hits show how the subject is really worded, so the query moves towards them and asks again.
        seeds = best(_blended(scores, scaled(cosines, typical), candidates), _FEEDBACK_HITS)
        nearer, typical = self._vectors.nearest(self._vectors.towards(vector, seeds), limit, also=candidates)
        scores = _blended(scores, scaled(nearer, typical), candidates)
        return [Hit(key, scores[key], self._vectors.cosine(key, vector)) for key in best(scores, limit)]

    def _term(self, phrase: str) -> Term:
        rows = json.decode(self._value(_SCORES, phrase), type=dict[int, float])
        # FTS5 gives no weight to a word that half the texts hold, which among two notes is every word.
        odds = (self.size - len(rows) + 0.5) / (len(rows) + 0.5)
        correction = math.log1p(odds) / (math.log(odds) if odds > 1 else _FTS5_LEAST_WEIGHT)
        return {key: score * correction for key, score in rows.items()}

    def _value(self, select: str, *parameters: object) -> str:
        return str(self._db.execute(select, parameters).fetchone()[0])


def best(scores: Mapping[int, float], limit: int) -> list[int]:
    """The keys with the highest scores above zero, best first."""
    return [key for score, key in heapq.nlargest(limit, zip(scores.values(), scores, strict=True)) if score > 0]


def scaled(scores: Mapping[int, float], floor: float = 0.0) -> dict[int, float]:
    """The scores from 0 at `floor` to 1 at the best."""
    span = max(scores.values(), default=floor) - floor
    return {key: (score - floor) / span if score > floor else 0.0 for key, score in scores.items()}


def _blended(by_words: Mapping[int, float], by_meaning: Mapping[int, float], also: list[int]) -> dict[int, float]:
    """A text without a vector is judged by its words alone."""
    both = {key: (1 - MEANING_WEIGHT) * by_words.get(key, 0.0) + MEANING_WEIGHT * by_meaning[key] for key in by_meaning}
    return {key: by_words[key] for key in also} | both
