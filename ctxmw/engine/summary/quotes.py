"""Converts the position of a quoted rule to and from its stored form.

Stored offsets count only the user's own characters, since the text that a framework injects may differ between calls.
"""

from ctxmw.engine.detect.injected import own_ranges
from ctxmw.engine.history import History
from ctxmw.engine.places import Place
from ctxmw.engine.plan import Summary
from ctxmw.engine.ranges import Range, trimmed

Quote = tuple[int, int, int]
"""A ref, then a start and an end in that message's text."""
StoredQuote = tuple[Place, int, int]


def to_store(history: History, ref: int, span: Range) -> StoredQuote:
    ranges = _ranges(history.messages[ref].text)
    start, end = (sum(max(0, min(offset, last) - first) for first, last in ranges) for offset in span)
    return history.places[ref], start, end


def located(history: History, summary: Summary | None, before: int) -> list[Quote]:
    """A summary's quotes from the messages before a ref."""
    found = []
    for place, start, end in summary.quotes if summary else ():
        if (ref := history.ref(place)) < before:
            for first, last in _ranges(history.messages[ref].text):
                if 0 <= start < last - first:
                    found.append((ref, first + start, min(first + end, last)))
                start, end = start - (last - first), end - (last - first)
    return found


def _ranges(text: str) -> list[Range]:
    return [trimmed(text, start, end) for start, end in own_ranges(text)]
