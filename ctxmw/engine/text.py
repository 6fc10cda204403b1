"""Plain text: where it may be cut, and small helpers for wording, encoding and caching."""

import re
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar, TypeVarTuple

_T = TypeVar("_T")
_Texts = TypeVarTuple("_Texts")

BOUNDARIES = ("\n", "\\n", ". ", "。", "\\u3002", " ", "\t", ",", ";", '"', "、", "，", ">", "&")
"""Where a text may be cut, best first. A run without any of these is split only as a last resort: it may be a secret,
and half of one would slip past a redactor."""

MOST_CHARS_A_TOKEN = 20
"""To tell whether a text has more than n tokens, it is enough to measure this many times n characters."""

_BOUNDARY_SEARCH = 800
"""Characters that a head or tail may give up to end at a boundary."""
SENTENCE_END = re.compile(r"\n|[.!?]\s|[。！？।؟۔]")
_ESCAPE = re.compile(r"\\++u[dD][89abAB]\w\w\\++u\w{4}|\\++(?:u\w{4}|.)")
_LONGEST_ESCAPE = 16
"""Characters of a surrogate pair that has been escaped twice."""
_CACHED_TEXTS = 32_768
"""Entries in each cache: more than a very long conversation has messages from the user."""


def cached_by_text(function: Callable[[*_Texts], _T]) -> Callable[[*_Texts], _T]:
    """`lru_cache` keyed by the hashes of the arguments, so that it does not keep megabytes of pasted text alive."""

    @lru_cache(maxsize=_CACHED_TEXTS)
    def slot(*hashes: int) -> list[_T]:
        return []

    @wraps(function)
    def cached(*texts: *_Texts) -> _T:
        if not (result := slot(*map(hash, texts))):
            result.append(function(*texts))
        return result[0]

    return cached


def encodable(text: str) -> str:
    """The text with lone surrogates replaced. No SDK, tokenizer or database accepts one."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def counted(number: int, noun: str) -> str:
    """Such as "1 row" or "2,300 rows"."""
    return f"{number:,} {noun}{'s' * (number > 1)}"


def roughly(number: int) -> int:
    """Rounded to two significant digits, so that an estimate does not look exact."""
    return round(number, 2 - len(str(number)))


def cut_before(text: str, start: int, limit: int) -> int:
    """Where a piece that begins at `start` should end: at the best of `BOUNDARIES`, at or before `limit`."""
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
    """The range of the JSON escape that `at` lies inside, or else an empty range at `at`."""
    escapes = _ESCAPE.finditer(text, max(at - _LONGEST_ESCAPE, 0), at + _LONGEST_ESCAPE)
    return next((escape.span() for escape in escapes if escape.start() < at < escape.end()), (at, at))
