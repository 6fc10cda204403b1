"""A cache for what is worked out from a text."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

_T = TypeVar("_T")

_REMEMBERED_TEXTS = 32_768


def remembered(read: Callable[[str], _T]) -> Callable[[str], _T]:
    """A bounded cache that, unlike `lru_cache`, does not keep megabytes of pasted text alive as its keys."""
    known: dict[tuple[int, int], _T] = {}

    @wraps(read)
    def cached(text: str) -> _T:
        key = (hash(text), len(text))
        found = known.get(key)
        if found is None:
            if len(known) >= _REMEMBERED_TEXTS:
                known.clear()
            found = known[key] = read(text)
        return found

    return cached
