"""Finds a sentence that a model has quoted among the user's own words."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache

from ctxmw.engine.detect.rules.find import context_of
from ctxmw.engine.detect.sentences import QUOTATION, Sentence, sentences
from ctxmw.engine.ranges import Range, near_ends

_QUOTE_MARKS = "\"'`‘’‚“”„«»‹›「」『』"
_IGNORED = re.compile(rf"[\s{_QUOTE_MARKS}]+")
_SIGNIFICANT = re.compile(rf"[^\s{_QUOTE_MARKS}]")
_MOST_OCCURRENCES = 50
"""Places that are tried for one quote. A phrase that occurs more often is in a log or a table."""


def locate_quote(quote: str, text: str) -> Range | None:
    """The whole sentences of the user's own writing in which `quote` occurs, give or take spaces and quote marks."""
    wanted, keyword = _searchable(quote)
    if not wanted or keyword not in text:
        return None
    places = [place for part in near_ends(text, 0, len(text)) for place in _occurrences(wanted, text, *part)]
    written = list(sentences(text)) if places else []
    starts, ends = [s.start for s in written], [s.end for s in written]
    for start, end in places:
        first, last = bisect_right(ends, start), bisect_left(starts, end) - 1
        if first <= last and _is_own(text, written[first : last + 1], start, end):
            context = context_of(text, written, first) or (starts[first], ends[last])
            return min(starts[first], context[0]), max(ends[last], context[1])
    return None


@lru_cache(maxsize=8)
def _searchable(quote: str) -> tuple[str, str]:
    """The quote without spaces and quote marks, and its longest word, whose absence rules out a message quickly."""
    if not any(map(str.isalnum, quote)):
        return "", ""
    longest: str = max(re.findall(r"[A-Za-zÀ-я]+", quote), key=len, default="")
    return _IGNORED.sub("", quote), longest[:-2]  # its end may have lost an apostrophe


def _occurrences(wanted: str, text: str, start: int, end: int) -> Iterator[Range]:
    """Where the quote lies in a range of the text, whose spaces and quote marks are passed over."""
    if wanted not in (squeezed := _IGNORED.sub("", text[start:end])):
        return
    offsets = [character.start() for character in _SIGNIFICANT.finditer(text, start, end)]
    found = -1
    for _ in range(_MOST_OCCURRENCES):
        if (found := squeezed.find(wanted, found + 1)) < 0:
            return
        yield offsets[found], offsets[found + len(wanted) - 1] + 1


def _is_own(text: str, touched: list[Sentence], start: int, end: int) -> bool:
    """Whether the user typed the range: but for list marks it lies in the `touched` sentences, and in no quotation."""
    outside = zip([start, *(s.end for s in touched)], [*(s.start for s in touched), end], strict=True)
    if any(sum(map(str.isalpha, text[a:b])) > 1 for a, b in outside):
        return False
    quotations = QUOTATION.finditer(text, touched[0].start, touched[-1].end)
    return not any(quoted.start() <= start and end <= quoted.end() for quoted in quotations)
