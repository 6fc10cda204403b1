"""Finds the sentences of a user's message that bind later work, by code or from a summariser's quote."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from ctxmw.engine.words.binding import BINDS, MAY_BIND, Change, judge, topics
from ctxmw.engine.words.injected import Range
from ctxmw.engine.words.sentences import QUOTATION, Sentence, sentences

_TYPED_LIMIT = 20_000
"""Nobody types more: of a longer message, only this many characters at each end are judged."""
_FEWEST_IN_A_LIST = 2
"""Where this many sentences bind, and a third of all, the message is a list of rules and the doubtful ones bind too."""
_LONG_SENTENCE = 300
_LONGEST_SENTENCE = 1_500
_POINTS_ELSEWHERE = re.compile(
    r"\b(?:that|this|it|them|those|these|there|so|eso|esto|ça|cela|das|es|isso|isto|questo|это|этого|так|"
    r"never ?mind)\b|それ|これ|そう|[这這那][样樣个個么]|그[거것렇]",
    re.IGNORECASE,
)
_QUOTE_MARKS = "\"'`‘’‚“”„«»‹›「」『』"
_IGNORED = re.compile(rf"[\s{_QUOTE_MARKS}]+")
_SIGNIFICANT = re.compile(rf"[^\s{_QUOTE_MARKS}]")


class Span(Struct, frozen=True, gc=False):
    """One sentence of a message, as offsets into its text."""

    start: int
    end: int
    score: float
    change: Change = Change.NONE
    context: Range | None = None
    """The heading or neighbouring sentence that it means nothing without."""


def notable_spans(text: str) -> list[Span]:
    """The sentences that may bind, and those that matter only if they change a rule ("tabs are fine")."""
    written = [
        sentence
        for sentence in sentences(text)
        if sentence.end - sentence.start <= _LONGEST_SENTENCE
        and (sentence.start < _TYPED_LIMIT or sentence.end > len(text) - _TYPED_LIMIT)
    ]
    verdicts = {(s.start, s.end): judge(text[s.start : s.end]) for s in written}
    binding = sum(score >= BINDS for score, _ in verdicts.values())
    lists_rules = binding >= max(_FEWEST_IN_A_LIST, len(written) / 3)
    headings = {sentence.heading for sentence in written}
    spans = []
    for index, sentence in enumerate(written):
        start, end = sentence.start, sentence.end
        score, change = verdicts[start, end]
        if sentence.heading and sentence.heading in verdicts and verdicts[sentence.heading][0] >= BINDS:
            score = max(score, verdicts[sentence.heading][0])
        if lists_rules and score >= MAY_BIND:
            score = max(score, BINDS)
        score -= 0.5 if end - start > _LONG_SENTENCE else 0.0
        if (score >= MAY_BIND or change) and (start, end) not in headings:
            spans.append(Span(start, end, score, change, _context(text, written, index)))
    return spans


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
            context = _context(text, written, first) or (starts[first], ends[last])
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


def _context(text: str, written: list[Sentence], index: int) -> Range | None:
    sentence = written[index]
    if sentence.heading:
        return sentence.heading
    words = text[sentence.start : sentence.end]
    about = len(topics(words))
    if about > 2 or (about and not _POINTS_ELSEWHERE.search(words)):
        return None
    neighbours = written[max(0, index - 1) : index] or written[index + 1 : index + 2]
    return next(((s.start, s.end) for s in neighbours if s.end - s.start <= _LONGEST_SENTENCE), None)
