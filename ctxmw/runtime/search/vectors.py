"""A growing table of unit vectors, searched exhaustively. Imported only when there is an embedder."""

from collections.abc import Iterable, Sequence

import numpy as np

from ctxmw.runtime.search.embedding import Matrix, Vector

_ENOUGH_FOR_A_MEAN = 20
"""With fewer vectors, the relevant ones weigh too much in the mean cosine for it to stand for unrelated text."""


class Vectors:
    """Vectors by key, as the rows of one matrix that grows by half when it is full."""

    def __init__(self, dimensions: int) -> None:
        self._table: Matrix = np.empty((0, dimensions), np.float32)
        self._keys: list[int] = []
        self._rows: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self._keys)

    def add(self, keys: Sequence[int], vectors: Matrix) -> None:
        start, end = len(self._keys), len(self._keys) + len(keys)
        if end > len(self._table):
            grown = np.empty((end + start // 2, self._table.shape[1]), np.float32)
            grown[:start] = self._table[:start]
            self._table = grown
        self._table[start:end] = vectors
        self._keys.extend(keys)
        self._rows.update(zip(keys, range(start, end), strict=True))

    def remove(self, key: int) -> None:
        if key not in self._rows:
            return
        row, last = self._rows[key], len(self._keys) - 1
        self._table[row], self._keys[row] = self._table[last], self._keys[last]
        self._rows[self._keys.pop()] = row
        self._table[last] = 0
        del self._rows[key]

    def cosine(self, key: int, vector: Vector) -> float | None:
        return float(self._table[self._rows[key]] @ vector) if key in self._rows else None

    def towards(self, vector: Vector, keys: Iterable[int]) -> Vector:
        """The vector, moved a third of the way to the centre of these keys."""
        rows = [self._rows[key] for key in keys if key in self._rows]
        return (2 * vector + self._table[rows].mean(axis=0)) / 3 if rows else vector

    def nearest(self, vector: Vector, limit: int, also: Iterable[int]) -> tuple[dict[int, float], float]:
        """The cosines of the nearest keys and of `also`, and the cosine that is typical of an unrelated text."""
        # Not `@`: waking BLAS's threads costs more than this product on a busy machine.
        cosines = np.einsum("ij,j->i", self._table[: len(self._keys)], vector)
        best = np.argpartition(-cosines, min(limit, len(cosines) - 1))[:limit].tolist()
        rows = best + [self._rows[key] for key in also if key in self._rows]
        typical = float(cosines.mean()) if len(cosines) >= _ENOUGH_FOR_A_MEAN else 0.0
        return {self._keys[row]: float(cosines[row]) for row in rows}, typical
