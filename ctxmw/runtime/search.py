"""The one ranked search: BM25 over SQLite FTS5, blended with cosine similarity where there are vectors."""

import sqlite3
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ctxmw.runtime.terms import keywords, spaced, words

if TYPE_CHECKING:
    from ctxmw.runtime.embedding import Matrix, Vector
    from ctxmw.runtime.vectors import Vectors

MAX_QUERY_CHARS = 4_000
MAX_TERMS = 24
MEANING_WEIGHT = 0.5

_TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* M*'"


class Hit(NamedTuple):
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

    def add(self, texts: Iterable[tuple[int, str]]) -> None:
        with self._db:
            rows = ((key, spaced(text)) for key, text in texts)
            self._db.executemany("insert into texts(rowid, text) values (?, ?)", rows)

    def add_vectors(self, keys: Sequence[int], vectors: "Matrix") -> None:
        from ctxmw.runtime.vectors import Vectors

        self._vectors = self._vectors or Vectors(vectors.shape[1])
        self._vectors.add(keys, vectors)

    def search(self, query: str, vector: "Vector | None" = None, *, limit: int) -> list[Hit]:
        """The best matches first; among equals, the highest key."""
        scores = _scaled(self._by_words(query[:MAX_QUERY_CHARS], limit), floor=0.0)
        cosines: Mapping[int, float] = {}
        if vector is not None and self._vectors:
            cosines, typical = self._vectors.nearest(vector, limit, also=scores)
            meaning = _scaled(cosines, floor=typical)
            scores = {
                key: (1 - MEANING_WEIGHT) * scores.get(key, 0.0) + MEANING_WEIGHT * meaning.get(key, scores.get(key, 0))
                for key in scores.keys() | meaning.keys()
            }
        best = sorted(scores, key=lambda key: (scores[key], key), reverse=True)[:limit]
        return [Hit(key, scores[key], cosines.get(key)) for key in best if scores[key] > 0]

    def frequency(self, word: str) -> int:
        """How many texts hold this word, which must come from `terms.words`."""
        return int(self._db.execute("select count(*) from texts(?)", [f'"{word}"']).fetchone()[0])

    def _by_words(self, query: str, limit: int) -> dict[int, float]:
        terms = keywords(query) or list(dict.fromkeys(words(query)))
        if len(terms) > MAX_TERMS:
            counts = {term: self.frequency(term) for term in terms}
            terms = sorted(filter(counts.get, terms), key=counts.__getitem__)[:MAX_TERMS]
        if not terms:
            return {}
        # Quoted, a word is never an operator, and `words` lets no quote through.
        expression = " OR ".join(f'"{term}"' for term in terms)
        best = "select rowid, -bm25(texts) as score from texts(?) order by score desc, rowid desc limit ?"
        return dict(self._db.execute(best, [expression, limit]))


def _scaled(scores: Mapping[int, float], floor: float) -> dict[int, float]:
    span = max(scores.values(), default=floor) - floor
    return {key: max(score - floor, 0.0) / span if span > 0 else 0.0 for key, score in scores.items()}
