"""Plain text: where it may be cut, and making it fit to send."""

import re

_LAST_SPACE = re.compile(r".*\s", re.DOTALL)
_FIRST_SPACE = re.compile(r"\s")
_BOUNDARY_SEARCH = 400


def encodable(text: str) -> str:
    """The SDKs can't send half of a surrogate pair, so one in the history would fail every later call."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def head_of(text: str, size: int) -> str:
    """Cuts fall between lines, or at least between words: half a secret would slip past a redactor."""
    head = text[:size]
    if len(text) <= size:
        return head
    start = max(size // 2, size - _BOUNDARY_SEARCH)
    if (newline := head.rfind("\n", start)) >= 0:
        return head[:newline]
    space = _LAST_SPACE.match(head, max(0, size - _BOUNDARY_SEARCH))
    return head[: space.end() - 1] if space and space.end() > size // 4 else head


def tail_of(text: str, size: int) -> str:
    tail = text[len(text) - size :]
    if (newline := tail.find("\n", 0, min(size // 2, _BOUNDARY_SEARCH))) >= 0:
        return tail[newline + 1 :]
    space = _FIRST_SPACE.search(tail, 0, _BOUNDARY_SEARCH)
    return tail[space.end() :] if space else tail
