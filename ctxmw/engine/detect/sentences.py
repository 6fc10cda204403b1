"""Splits what a user wrote into sentences, each with the heading it can't be read without."""

import re
from collections.abc import Iterator

from msgspec import Struct

from ctxmw.engine.detect.labels import COLONS
from ctxmw.engine.detect.pasted import written_lines
from ctxmw.engine.ranges import Range, near_ends, trimmed, trimmed_end

# Each alternative of these patterns starts with one plain character, so that a search skips all other text at once.
_SINGLY_QUOTED = r"(?<!\w.)(?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,600}+['’](?!\w)"
QUOTATION = re.compile(
    r"""`[^`\n]++`|"[^"\n]++"|“[^“”\n]++”|„[^„“”\n]++[“”]|«[^«»\n]++»|「[^「」\n]++」|『[^『』\n]++』"""
    rf"""|'{_SINGLY_QUOTED}|‘{_SINGLY_QUOTED}"""
)
_STOPS = (
    *(rf"{re.escape(mark)}(?<![.!?…].)[.!?…]*+[)*_]*+(?=\s)()" for mark in ".!?…"),
    *(rf"{mark}[。！？]*+()" for mark in "。！？।؟۔"),
)
_STOP_OR_QUOTATION = re.compile("|".join([QUOTATION.pattern, *_STOPS]))
_ABBREVIATED = re.compile(
    r"\b(?:(?i:e\.g|i\.e|vs|mrs?|ms|dr|approx|incl|max|min|z|z\. ?b|d\.h|bzw|ca|p|p\. ?ej|sra?|т\.е)"
    r"|(?:am|zum|vom|dem|den|ab|bis) \d\d?)\.\Z"  # German dates, as in "bis zum 3. Mai"
)
_ITEM = re.compile(r"(?:[-*•–+]|\d{1,3}[.)]|[a-z]\))\s+|・|\d{1,3}、")
_LINE_BREAK = re.compile(r"[ \r]*+\n[ \r]*+")
_ENDINGS = tuple(".!?…。！？।؟۔:：")
_WRAP_WIDTH = 50
"""Characters. A longer line that ends without a stop was probably wrapped, and a shorter one ended on purpose."""
_LONGEST_ABBREVIATION = 8
"""Characters before a full stop that `_ABBREVIATED` needs to see."""


class Sentence(Struct, frozen=True, gc=False):
    """One sentence, as offsets into its message."""

    start: int
    end: int
    heading: Range | None = None
    """The line that introduces its list: "push to main" means little without "Never:"."""


def sentences(text: str) -> Iterator[Sentence]:
    """The sentences of the user's own writing, in order."""
    heading: Range | None = None
    previous_end = 0
    for start, end in _unwrapped_lines(text):
        item = _ITEM.match(text, start, end)
        follows_paste = trimmed_end(text, previous_end, start) > previous_end
        if not item and (follows_paste or text.count("\n", previous_end, start) > 1):
            heading = None
        parts = [part for read in near_ends(text, item.end() if item else start, end) for part in _split(text, *read)]
        yield from (Sentence(*part, heading) for part in parts)
        if parts and (text[start:end].rstrip("*").endswith(COLONS) or text.startswith("#", start)):
            heading = parts[-1]
        previous_end = end


def _unwrapped_lines(text: str) -> Iterator[Range]:
    """Joins lines that were broken in mid-sentence, where a cut could part a negation from its verb."""
    first = last = end = -1
    for start, stop in written_lines(text):
        unfinished = end >= 0 and _LINE_BREAK.fullmatch(text, end, start) and not text.endswith(_ENDINGS, 0, end)
        continues = text[start].islower() or (end - last > _WRAP_WIDTH and not text[start].isupper())
        if not (unfinished and continues and text[last] != "#" and not _ITEM.match(text, start, stop)):
            if end >= 0:
                yield first, end
            first = start
        last, end = start, stop
    if end >= 0:
        yield first, end


def _split(text: str, start: int, end: int) -> Iterator[Range]:
    """The sentences of one line. A stop inside a quotation or after an abbreviation ends none."""
    ends = (found.end() for found in _STOP_OR_QUOTATION.finditer(text, start, end) if found.lastindex)
    stops = [stop for stop in ends if not _ABBREVIATED.search(text, max(0, stop - _LONGEST_ABBREVIATION), stop)]
    for stop in (*stops, end):
        first, last = trimmed(text, start, stop)
        if first < last:
            yield first, last
        start = stop
