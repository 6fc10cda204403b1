"""Embedders: one interface over LangChain's, Agno's, a plain function and a local ONNX model."""

import inspect
import logging
import time
from collections.abc import Callable, Sequence
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, TypeAlias

from ctxmw.engine.text import encodable
from ctxmw.runtime.extras import needs

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Vector: TypeAlias = "NDArray[np.float32]"
Matrix: TypeAlias = "NDArray[np.float32]"
Embed = Callable[[list[str]], Any]

logger = logging.getLogger("ctxmw")

# After a slow failure the embedder is not called for a while. A service that is down costs its client's retries and
# timeouts each time, and one turn asks several times.
_SLOW_SECONDS = 0.5
_REST_SECONDS = 30


class _BadVectors(ValueError):
    """The embedder answered, but not with usable vectors. The message quotes no text, so it may be logged."""


class Embedder:
    """Turns texts into unit vectors. A failure is logged and gives None, so that the search falls back to words.

    `embed` takes a list of texts and returns one vector for each; `embed_query` is for models that treat
    questions differently.
    """

    def __init__(self, embed: Embed, *, name: str, embed_query: Embed | None = None) -> None:
        self.name = name
        self._embed = embed
        self._embed_query = embed_query or embed
        self._dimensions = 0
        self._resting_until = 0.0

    def documents(self, texts: Sequence[str]) -> "Matrix | None":
        return self._vectors(self._embed, texts)

    def query(self, text: str) -> "Vector | None":
        vectors = self._vectors(self._embed_query, [text])
        return None if vectors is None else vectors[0]

    def _vectors(self, embed: Embed, texts: Sequence[str]) -> "Matrix | None":
        if (started := time.monotonic()) < self._resting_until:
            return None
        try:
            return self._normalised(embed([encodable(text) for text in texts]), len(texts))
        except Exception as error:
            if time.monotonic() - started > _SLOW_SECONDS:
                self._resting_until = time.monotonic() + _REST_SECONDS
            cause = error if isinstance(error, _BadVectors) else type(error).__name__  # its message may quote the texts
            logger.warning("The embedder %s failed (%s), so this search uses words alone.", self.name, cause)
            return None

    def _normalised(self, reply: Any, count: int) -> Matrix:
        import numpy as np

        vectors = np.asarray(reply, np.float32)
        if vectors.ndim != 2 or len(vectors) != count or not vectors.size or not np.isfinite(vectors).all():
            raise _BadVectors(f"expected a finite vector for each of {count} texts, got shape {vectors.shape}")
        self._dimensions = self._dimensions or vectors.shape[1]
        if vectors.shape[1] != self._dimensions:
            raise _BadVectors(f"its vectors had {self._dimensions} dimensions and now have {vectors.shape[1]}")
        unit: Matrix = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
        return unit


class LocalEmbedder(Embedder):
    """A mean-pooled sentence model on the CPU, by Hugging Face name or from a folder. Needs `ctxmw[embed]`.

    The model is `tokenizer.json` plus `onnx/model.onnx` or `model.onnx`. It is loaded here, once a process.
    """

    def __init__(self, model: str | PathLike[str] = "Xenova/all-MiniLM-L6-v2") -> None:
        with needs("embed"):
            from ctxmw.runtime.search.onnx_model import load

        super().__init__(load(fspath(model)), name=fspath(model))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name,)  # the loaded model can't be pickled


def as_embedder(value: object) -> Embedder:
    """Accept an `Embedder`, LangChain's `Embeddings`, Agno's `Embedder`, or a function from texts to vectors."""
    if isinstance(value, Embedder):
        return value
    if not isinstance(value, type):
        if hasattr(value, "embed_documents") and hasattr(value, "embed_query"):
            return Embedder(value.embed_documents, name=_name_of(value), embed_query=_each(value.embed_query))
        if hasattr(value, "get_embedding"):
            return Embedder(_each(value.get_embedding), name=_name_of(value))
        if callable(value) and not inspect.iscoroutinefunction(value):
            return Embedder(value, name=_name_of(value))
    raise TypeError(
        f"embedder cannot be {value!r:.80}. Pass an instance of LocalEmbedder, LangChain's Embeddings or Agno's "
        "Embedder, or a synchronous function that takes a list of texts and returns a vector for each."
    )


def _each(embed_one: Callable[[str], Any]) -> Embed:
    return lambda texts: [embed_one(text) for text in texts]


def _name_of(value: object) -> str:
    settings = (getattr(value, field, None) for field in ("model", "model_name", "model_id", "id", "dimensions"))
    kind = getattr(value, "__qualname__", type(value).__qualname__)
    return ":".join([kind, *(str(setting) for setting in settings if isinstance(setting, str | int))])
