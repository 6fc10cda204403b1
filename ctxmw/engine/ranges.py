"""Ranges of characters in a text."""

from collections.abc import Iterable, Sequence

Range = tuple[int, int]
"""Start and end, as in a slice."""

READ_AT_EACH_END = 100_000
"""Characters of a user's message that are parsed. In a longer one, what was typed stands before or after a paste."""
_PIECE = 1_024
"""Characters that are trimmed at a time, so that a range of megabytes is never copied."""


def near_ends(text: str, start: int, end: int) -> list[Range]:
    """The range without the middle of a huge text, so that the time to parse a message has a bound."""
    head, tail = READ_AT_EACH_END, len(text) - READ_AT_EACH_END
    if tail <= head:
        return [(start, end)]
    return [(first, last) for first, last in ((start, min(end, head)), (max(start, tail), end)) if first < last]


def trimmed(text: str, start: int, end: int) -> Range:
    """The range without the whitespace at its ends."""
    while start < end and text[start].isspace():
        piece = text[start : min(end, start + _PIECE)]
        start += len(piece) - len(piece.lstrip())
    return min(start, end), trimmed_end(text, start, end)


def trimmed_end(text: str, start: int, end: int) -> int:
    """Where the range ends without its trailing whitespace."""
    while start < end and text[end - 1].isspace():
        piece = text[max(start, end - _PIECE) : end]
        end -= len(piece) - len(piece.rstrip())
    return end


def inside(text: str, ranges: Iterable[Range], bounds: Sequence[Range]) -> list[Range]:
    """The parts of `ranges` that lie within one of `bounds`."""
    shared = (trimmed(text, max(start, first), min(end, last)) for start, end in ranges for first, last in bounds)
    return [(start, end) for start, end in shared if start < end]


def outside(text: str, ranges: Iterable[Range], holes: Sequence[Range]) -> list[Range]:
    """The parts of `ranges` that lie in none of `holes`, which are in order. With no holes, `ranges` as they are."""
    if not holes:
        return list(ranges)
    between = list(zip([0, *(end for _, end in holes)], [*(start for start, _ in holes), len(text)], strict=True))
    return inside(text, ranges, between)
