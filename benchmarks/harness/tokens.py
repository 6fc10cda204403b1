"""The o200k tokenizer, from a package that ships its vocabulary."""

import gzip
from functools import lru_cache
from importlib.resources import files

import bpe_openai

_LONGEST_ENCODE = 50_000  # it refuses very long texts
_encode = bpe_openai.get_encoding("o200k_base").encode_ordinary


def o200k(text: str) -> int:
    return sum(len(_encode(text[at : at + _LONGEST_ENCODE])) for at in range(0, len(text), _LONGEST_ENCODE))


cached_o200k = lru_cache(maxsize=2**15)(o200k)


def read_vocabulary(address: str) -> bytes:
    """Takes the place of tiktoken's download, which Agno's own compaction would start."""
    return gzip.decompress((files("bpe_openai") / "data" / f"{address.rpartition('/')[2]}.gz").read_bytes())
