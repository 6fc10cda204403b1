"""Finds a sentence that a model has quoted among the user's own words."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache

from ctxmw.engine.detect.rules.find import context_of
from ctxmw.engine.detect.sentences import QUOTATION, Sentence, sentences
from ctxmw.engine.ranges import Range

_QUOTE_MARKS = "\"'`‘’‚“”„«»‹›「」『』"
_IGNORED = re.compile(rf"[\s{_QUOTE_MARKS}]+")
_SIGNIFICANT = re.compile(rf"[^\s{_QUOTE_MARKS}]")


def locate_quote(quote: str, text: str) -> Range | None:
    """The whole sentences of the user's own writing in which `quote` occurs, give or take spaces and quote marks."""
    wanted, landmark = _searchable(quote)
    if not wanted or landmark not in text or wanted not in (squeezed := _IGNORED.sub("", text)):
        return None
    written = list(sentences(text))
    starts, ends = [s.start for s in written], [s.end for s in written]
    for start, end in _occurrences(wanted, squeezed, text):
        first, last = bisect_right(ends, start), bisect_left(starts, end) - 1
        if first <= last and _is_own(text, written[first : last + 1], start, end):
            context = context_of(text, written, first) or (starts[first], ends[last])
            return min(starts[first], context[0]), max(ends[last], context[1])
    return None


@lru_cache(maxsize=8)
def _searchable(quote: str) -> tuple[str, str]:
    """The quote less what may differ, and a piece of it that rules out most of a history's messages at a glance."""
    if not any(map(str.isalnum, quote)):
        return "", ""
    longest: str = max(re.findall(r"[A-Za-zÀ-я]+", quote), key=len, default="")
    return _IGNORED.sub("", quote), longest[:-2]  # its end may have lost an apostrophe


def _occurrences(wanted: str, squeezed: str, text: str, limit: int = 50) -> Iterator[Range]:
    offsets = [character.start() for character in _SIGNIFICANT.finditer(text)]
    found = -1
    for _ in range(limit):
        if (found := squeezed.find(wanted, found + 1)) < 0:
            return
        yield offsets[found], offsets[found + len(wanted) - 1] + 1


def _is_own(text: str, touched: list[Sentence], start: int, end: int) -> bool:
    """Whether nothing but list marks lies outside the sentences, and the words are not someone else's, quoted."""
    outside = zip([start, *(s.end for s in touched)], [*(s.start for s in touched), end], strict=True)
    if any(sum(map(str.isalpha, text[a:b])) > 1 for a, b in outside):
        return False
    quotations = QUOTATION.finditer(text, touched[0].start, touched[-1].end)
    return not any(quoted.start() <= start and end <= quoted.end() for quoted in quotations)
