"""Loads and runs the model behind `LocalEmbedder`."""

import threading
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from tokenizers import CompiledTokenizer, Tokenizer, Truncation

from ctxmw.runtime.search.embedding import Embed, Vector

MAX_TOKENS = 256
"""The default model's input length. The rest of a longer text is not embedded."""

_loading = threading.Lock()


def load(model: str) -> Embed:
    with _loading:
        tokenizer, session = _load(model)
    # One text a run: padding costs a CPU what batching saves, and a vector never depends on its batch.
    return lambda texts: [_mean_pooled(session, tokenizer.encode(text).ids) for text in texts]


@cache
def _load(model: str) -> tuple[CompiledTokenizer, onnxruntime.InferenceSession]:
    folder = Path(model)
    if folder.is_dir():
        vocabulary = str(folder / "tokenizer.json")
        weights = str(folder / ("model.onnx" if (folder / "model.onnx").exists() else "onnx/model.onnx"))
        if missing := [path for path in (vocabulary, weights) if not Path(path).is_file()]:
            raise FileNotFoundError(f"The embedder's folder lacks {' and '.join(missing)}.")
    else:
        vocabulary, weights = (_fetched(model, name) for name in ("tokenizer.json", "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(vocabulary)
    tokenizer.padding = None
    tokenizer.truncation = Truncation(max_length=MAX_TOKENS)
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # idle threads must not burn the CPU
    return tokenizer.compile(), onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])


def _fetched(model: str, name: str) -> str:
    """The hub is asked only once: a start must not depend on it, nor take up new weights unasked."""
    cached = try_to_load_from_cache(model, name)
    return cached if isinstance(cached, str) else hf_hub_download(model, name)


def _mean_pooled(session: onnxruntime.InferenceSession, tokens: list[int]) -> Vector:
    ids = np.array([tokens], np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    states = session.run(None, {wanted.name: inputs[wanted.name] for wanted in session.get_inputs()})[0]
    mean: Vector = states[0].mean(axis=0)
    return mean
