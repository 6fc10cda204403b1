"""An embedder, known by what it does rather than by its name, and calibrated so that one threshold suits any model."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctxmw.memory.store import Store
from ctxmw.runtime.search.embedding import Embedder, Matrix

_SAME_MODEL = 0.99  # a hosted model's answers vary a little from call to call
_UNRELATED = (
    "The ferry leaves the harbour at dawn.",
    "Compile the driver with debugging symbols.",
    "Her dog is afraid of thunder.",
    "Interest rates rose again in March.",
    "Simmer the lentils until they are soft.",
    "Who painted this ceiling?",
)
_STORED = np.dtype("<f4")


class Model(NamedTuple):
    embedder: Embedder
    key: str
    """What its vectors are stored under."""
    baseline: float
    """The cosine of unrelated texts: near 0 for some models and 0.8 for others."""

    def closeness(self, cosine: float) -> float:
        return (cosine - self.baseline) / max(1 - self.baseline, 0.01)

    @staticmethod
    def pack(vectors: Matrix) -> bytes:
        return vectors.astype(_STORED).tobytes()

    @staticmethod
    def unpack(rows: Sequence[bytes]) -> Matrix:
        return np.frombuffer(b"".join(rows), _STORED).reshape(len(rows), -1)


def identify(embedder: Embedder, store: Store) -> Model | None:
    """None if the embedder is failing."""
    vectors = embedder.documents(_UNRELATED)
    if vectors is None:
        return None
    baseline = float(np.median((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]))
    for key, stored in store.models().items():
        probe = np.frombuffer(stored, _STORED)
        if probe.size == vectors.size and probe @ vectors.ravel() >= _SAME_MODEL * float(np.square(vectors).sum()):
            return Model(embedder, key, baseline)
    store.add_model(key := secrets.token_hex(4), Model.pack(vectors))
    return Model(embedder, key, baseline)
