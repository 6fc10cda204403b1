"""Where to cut a long text so that no row or record is split, and how many of them the cut hides.

The text is not parsed as a whole, so it may have any wrapper or preamble. A list is recognised as a long run of
neighbouring items, which reads the same in JSON, JSON lines and Python's reprs. Other text is cut between lines.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from ctxmw.engine.text import counted, cut_before, head_of, roughly, tail_of

_COUNTED_CHARS = 4_000_000
"""Records are counted this far into a cut, and estimated beyond, so that no result takes long to cut."""
_DEEPEST = 12
"""Levels of brackets within one record. A deeper one is cut as plain text."""
_MOST_DESCENTS = 64
"""Brackets to look inside before giving up. Each may cost a pass over the piece."""
_FEWEST_ENTRIES = 8
"""An object with fewer keys is one record, or a wrapper, and not a table of records by their ids."""

# In double quotes, in single quotes, and in double quotes that are themselves escaped, as in an MCP text block.
_STRING = r""""(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'|\\"(?:[^"\\\n]++|\\\\\\?.|\\[^"])*+\\\""""
_GAP = r"(?:\s|\\[nrt])*+"


def _brackets(depth: int) -> str:
    """A pattern for balanced brackets, nested up to `depth` deep. Python's `re` has no recursion."""
    inner = f"|{_brackets(depth - 1)}" if depth else ""
    return rf"""[\[{{(](?:[^\[\]{{}}()"'\\]++|{_STRING}|\\.|["']{inner})*+[\]}})]"""


_SEPARATOR = rf"{_GAP}(?:,(?:[ \r]*+\n|(?:\\r)?\\n| )?|(?=[\]}})]))"
_ITEM = re.compile(
    rf"{_GAP}(?P<key>(?:{_STRING}|\w++) ?: ?)?"
    rf"(?:[\w.]*+{_brackets(_DEEPEST)}(?:{_SEPARATOR}|\r?\n|\\n|\Z)|(?:{_STRING}|[\w.+-]++){_SEPARATOR})"
)
_OPENER = re.compile(r"[\[{(]")
_QUOTED_CELL = r'(?<![^,;\t\n])"(?:[^"]++|"")*+"(?![^,;\t\r\n])'
_ROW = re.compile(rf'(?=[\s\S])(?:{_QUOTED_CELL}|[^"\n]++|")*+(?:\n|\Z)')
"""A line, or several if a quoted cell holds line breaks."""


class Cut(NamedTuple):
    """What is left out of a text: all between `head_end` and `tail_start`."""

    head_end: int
    tail_start: int
    missing: str = ""
    """Such as "2,300 rows", or "" if the text has neither rows nor lines."""


def cut_middle(text: str, head_size: int, tail_size: int) -> Cut:
    """Keep at most that many characters at each end. A table's header stays, since the head is never empty."""
    earliest_tail = len(text) - tail_size
    if end := _last_item_end(text, 0, head_size):
        return _cut_run(_ITEM, text, end, earliest_tail)
    for separator in "\n", "\\n":
        if (at := text.rfind(separator, head_size // 2, head_size)) >= 0:
            return _cut_lines(text, separator, at + len(separator), earliest_tail)
    return Cut(len(head_of(text, head_size)), len(text) - len(tail_of(text, tail_size)))


def page_end(text: str, start: int, limit: int) -> int:
    """Where a page that begins at `start` should end, at or before `limit`."""
    if limit >= len(text):
        return len(text)
    return _last_item_end(text, start, limit) or _last_row_end(text, start, limit) or cut_before(text, start, limit)


def _ends(record: re.Pattern[str], text: str, start: int, stop: int) -> list[int]:
    """Where each of the records that follow one another from `start` ends."""
    ends = []
    while match := record.match(text, start, stop):
        ends.append(start := match.end())
    return ends


def _runs(text: str, start: int, limit: int, stop: int) -> Iterator[tuple[int, list[int]]]:
    """The start and the items' ends of each run that starts before `limit`, outermost first, followed up to `stop`."""
    descents = 0
    while descents < _MOST_DESCENTS and (opener := _OPENER.search(text, start, limit)):
        start = opener.start()
        ends = _ends(_ITEM, text, start, stop)
        if not ends or ends[0] > limit:
            start, descents = opener.end(), descents + 1
            ends = _ends(_ITEM, text, start, stop)
        yield start, ends
        start = max([start, *ends[: bisect_right(ends, limit)][-1:]])


def _last_item_end(text: str, start: int, limit: int) -> int | None:
    """The end of the last whole item before `limit`, in the outermost long list that goes on past it."""
    half = (limit - start) // 2
    for first, ends in _runs(text, start, limit, limit + 2 * half):
        whole = bisect_right(ends, limit)
        if 0 < whole < len(ends) and ends[whole - 1] >= limit - half and ends[-1] - first >= half:
            item = _ITEM.match(text, first)
            if len(ends) >= _FEWEST_ENTRIES or not (item and item["key"]):
                return ends[whole - 1]
    return None


def _last_row_end(text: str, start: int, limit: int) -> int | None:
    """The end of the last whole row before `limit`, if this is a table in which a row may span lines."""
    if text.find('"', start, start + _COUNTED_CHARS) < 0:
        return None
    ends = _ends(_ROW, text, start, 2 * limit - start)
    ends = [start, *ends[: bisect_right(ends, limit)]]
    if len(ends) < 3 or ends[-1] < (start + limit) // 2:
        return None
    return ends[-1] if _are_rows(text[ends[-3] : ends[-2]], text[ends[-2] : ends[-1]]) else None


def _are_rows(first: str, second: str) -> bool:
    """Whether two lines have as many cells as each other."""
    first, second = (re.sub(_QUOTED_CELL, "", line) for line in (first, second))
    return any(first.count(delimiter) == second.count(delimiter) > 0 for delimiter in ",;\t|")


def _cut_run(record: re.Pattern[str], text: str, head_end: int, earliest_tail: int) -> Cut:
    """The cut for a head that ends inside a run of records. The tail starts with a whole record if it can."""
    stop = head_end + _COUNTED_CHARS
    ends = _ends(record, text, head_end, stop)
    if (hidden := bisect_left(ends, earliest_tail)) < len(ends):
        return _cut(text, head_end, ends[hidden], hidden + 1, "row")
    runs = [run for _, run in _runs(text, earliest_tail, len(text), len(text)) if len(run) > 1 and record is _ITEM]
    longest = max(runs, key=lambda run: run[-1] - run[0], default=None)
    tail_start = longest[0] if longest else len(text) - len(tail_of(text, len(text) - earliest_tail))
    scanned = ends[-1] - head_end if ends else 0
    if stop < len(text) and scanned > _COUNTED_CHARS // 2:
        estimate = len(ends) * (tail_start - head_end) // scanned
        return _cut(text, head_end, tail_start, roughly(estimate), "row", "about ")
    return _cut(text, head_end, tail_start, len(ends), "row", "at least ")  # something else follows the list


def _cut_lines(text: str, separator: str, head_end: int, earliest_tail: int) -> Cut:
    """The cut for a head that ends at a line break, or at an escaped one in a JSON string."""
    if separator == "\n" and (row_end := _last_row_end(text, 0, head_end)):
        return _cut_run(_ROW, text, row_end, earliest_tail)
    at = text.find(separator, earliest_tail, (earliest_tail + len(text)) // 2)
    tail_start = at + len(separator) if at >= 0 else len(text) - len(tail_of(text, len(text) - earliest_tail))
    last_lines = text[:head_end].rsplit(separator, 3)[-3:-1]
    noun = "row" if len(last_lines) == 2 and _are_rows(*last_lines) else "line"
    return _cut(text, head_end, tail_start, text.count(separator, head_end, tail_start), noun)


def _cut(text: str, head_end: int, tail_start: int, count: int, noun: str, qualifier: str = "") -> Cut:
    missing = qualifier + counted(count, noun) if count else ""
    return Cut(head_end - text.endswith("\n", 0, head_end), tail_start, missing)  # the mark brings its own line break
