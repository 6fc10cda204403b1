"""Plain text: where it may be cut, and making it fit to send."""

import re
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar

_T = TypeVar("_T")

BOUNDARIES = ("\n", "\\n", ". ", "。", "\\u3002", " ", "\t", ",", ";", '"', "、", "，", ">", "&")
"""Best first. A secret that is cut in two slips past a redactor, so a run without any of these is cut last of all."""

MOST_CHARS_A_TOKEN = 20
"""To tell whether a text has more than n tokens, it is enough to measure this many times n characters."""

_BOUNDARY_SEARCH = 800
"""Characters that a head or tail may give up to end at a boundary."""
_ESCAPE = re.compile(r"\\++u[dD][89abAB]\w\w\\++u\w{4}|\\++(?:u\w{4}|.)")
_LONGEST_ESCAPE = 16
"""A surrogate pair, escaped twice."""
_CACHED_TEXTS = 32_768
"""Entries in each cache: more than a very long conversation has messages from the user."""


def cached_by_text(function: Callable[[str], _T]) -> Callable[[str], _T]:
    """`lru_cache` keyed by a text's hash and length, so that it does not keep megabytes of pasted text alive."""

    @lru_cache(maxsize=_CACHED_TEXTS)
    def slot(text_hash: int, length: int) -> list[_T]:
        return []

    @wraps(function)
    def cached(text: str) -> _T:
        if not (result := slot(hash(text), len(text))):
            result.append(function(text))
        return result[0]

    return cached


def encodable(text: str) -> str:
    """The SDKs can't send half of a surrogate pair, so one in the history would fail every later call."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def cut_before(text: str, start: int, limit: int) -> int:
    """Where a piece that begins at `start` should end, at or before `limit`."""
    if limit >= len(text):
        return len(text)
    for earliest in ((start + limit) // 2, start):
        for boundary in BOUNDARIES:
            if (at := text.rfind(boundary, earliest, limit)) >= 0:
                return at + len(boundary)
    before, _ = _escape_around(text, limit)
    return before if before > start else limit


def cut_after(text: str, start: int, limit: int) -> int | None:
    """The first of the best places between `start` and `limit` for a piece to begin, if there is any."""
    return next((at + len(mark) for mark in BOUNDARIES if (at := text.find(mark, start, limit)) >= 0), None)


def outside_escape(text: str, at: int) -> int:
    """`at`, or the end of the JSON escape that it would split."""
    return _escape_around(text, at)[1]


def head_of(text: str, size: int) -> str:
    """At most `size` characters from the start, less the line break or space at which they are cut."""
    if len(text) <= size:
        return text
    head = text[: cut_before(text, max(size // 4, size - _BOUNDARY_SEARCH), size)]
    return head[:-1] if head[-1:].isspace() else head


def tail_of(text: str, size: int) -> str:
    """At most `size` characters from the end."""
    start = len(text) - size
    if start <= 0:
        return text
    limits = (start + min(size // 2, _BOUNDARY_SEARCH // 2), start + min(size - 1, _BOUNDARY_SEARCH))
    found = (cut_after(text, start, limit) for limit in limits)
    return text[next(filter(None, found), outside_escape(text, start)) :]


def _escape_around(text: str, at: int) -> tuple[int, int]:
    escapes = _ESCAPE.finditer(text, max(at - _LONGEST_ESCAPE, 0), at + _LONGEST_ESCAPE)
    return next((escape.span() for escape in escapes if escape.start() < at < escape.end()), (at, at))
