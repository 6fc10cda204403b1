"""Embedders for tests: a tiny one with known synonyms, and the real local model if it can be downloaded."""

import functools

import pytest

from ctxmw.runtime.search.embedding import LocalEmbedder

TOPICS = [{"dog", "puppy", "pet"}, {"car", "vehicle", "truck"}, {"deploy", "release", "ship"}]


def by_topic(texts):
    vectors = [[float(any(word in text.lower() for word in topic)) for topic in TOPICS] for text in texts]
    return [[*vector, float(not any(vector))] for vector in vectors]


@functools.cache
def _download():
    try:
        return LocalEmbedder()
    except (ImportError, OSError) as error:
        return error


def local_embedder():
    if isinstance(embedder := _download(), Exception):
        pytest.skip(f"the local embedding model can't be had: {embedder}")
    return embedder
