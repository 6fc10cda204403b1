"""Lays passages out under headings that the quoted text cannot imitate, within a budget of characters."""

import json
import re
import zlib
from base64 import b32encode
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count

from ctxmw.engine.text import counted, cut_before
from ctxmw.runtime.search.archive import Archive
from ctxmw.runtime.search.passages import Passage

MARK_CHARS = 4
"""The usual length of the tag that starts each heading, such as "#k3p"."""
_NAME_CHARS = 160
"""Of the speaker or the call that a heading names."""
_SMALLEST_PASSAGE = 40
"""Characters. With less of the budget left, the answer is full."""
_RANGE_CHARS = 20
"""What a heading grows by, apart from the digits, when it has to give the offsets of a part."""


def heading(archive: Archive, span: Passage, length: int, *, shows_media: bool = False) -> str:
    """Who said it, and which part of the message this is. The engine reads this line when it has to shorten a page."""
    message = archive.messages[span.ref]
    role = "framework" if message.injected else "tool error" if message.failed else message.role
    name = archive.origins.get(span.ref, message.speaker)[:_NAME_CHARS]
    who = f"{role} {json.dumps(' '.join(name.split()), ensure_ascii=False)}" if name else role
    part = "" if span.size == length else f", offset {span.start}-{span.end} of {length}"
    kinds = Counter(item.kind for item in message.media)
    media = " and ".join(counted(number, kind) for kind, number in kinds.items())
    how = "now in view" if shows_media else "to view, pass only this ref"
    return f"ref {span.ref} {who}{part}{media and f', with {media} ({how})'}"


def mark_for(texts: Sequence[str]) -> str:
    """A tag that occurs in none of the texts, so that a tool's output cannot forge a user's heading."""
    joined = "\n".join(texts)
    first = zlib.crc32(joined.encode(errors="replace"))
    for letters in count(MARK_CHARS - 1):  # only a very long page can hold every tag of the usual length
        taken = set(re.findall(f"#[a-z2-7]{{{letters}}}", joined))
        if len(taken) < 32**letters:
            break
    # Base 32 takes five bytes at a time, and each letter holds five bits, so the number goes in the top bits.
    numbers = (number % 32**letters << 40 - 5 * letters for number in count(first))
    tags = ("#" + b32encode(number.to_bytes(5)).decode()[:letters].lower() for number in numbers)
    return next(tag for tag in tags if tag not in taken)


class Excerpts:
    """Takes passages best first. Those that touch are joined, and text already shown is not repeated."""

    def __init__(self, archive: Archive, title: str) -> None:
        self._lead = title + " Only lines starting {} are headings."
        self._archive = archive
        self._spans: dict[int, list[Passage]] = {}  # by ref, best message first
        self._seen: set[tuple[str, str]] = set()
        self._size = len(self._lead.format("#" * MARK_CHARS))

    def __bool__(self) -> bool:
        return bool(self._spans)

    def fill(self, spans: Iterable[Passage], budget: int) -> None:
        """Add passages until the answer has `budget` characters. If not even the first fits, its start is shown."""
        for span in spans:
            if budget - self._size < _SMALLEST_PASSAGE and self:
                return
            if not self._add(span, budget) and not self:
                text = self._archive.texts[span.ref]
                frame = self._cost([span]) - len(self._archive.readable(span)) + 2 * len(str(len(text))) + _RANGE_CHARS
                end = span.start + budget - self._size - frame
                if end > span.start:
                    self._add(span._replace(end=cut_before(text, span.start, end)), budget)

    def render(self) -> str:
        spans = [span for ref in self._reading_order() for span in self._spans[ref]]
        blocks = [self._block(span) for span in spans]
        mark = mark_for(blocks)
        return "\n".join([self._lead.format(mark), *(f"{mark} {block}" for block in blocks)])

    def _add(self, span: Passage, budget: int) -> bool:
        content = (self._archive.messages[span.ref].role, self._archive.texts[span.ref][span.start : span.end])
        if len(content[1]) > 2 * _SMALLEST_PASSAGE and content in self._seen:
            return False
        before = self._spans.get(span.ref, [])
        touching = [span, *(other for other in before if other.start <= span.end and span.start <= other.end)]
        joined = Passage(span.ref, min(one.start for one in touching), max(one.end for one in touching))
        size = self._size + self._cost([joined]) - self._cost(touching[1:])
        if size > budget:
            return False
        self._spans[span.ref] = sorted([joined, *(other for other in before if other not in touching)])
        self._seen.add(content)
        self._size = size
        return True

    def _cost(self, spans: list[Passage]) -> int:
        return sum(len(self._block(span)) + MARK_CHARS + 2 for span in spans)

    def _block(self, span: Passage) -> str:
        text = self._archive.readable(span)
        note = ", unescaped" if len(text) < span.size else ""
        return f"{heading(self._archive, span, len(self._archive.texts[span.ref]))}{note}\n{text}"

    def _reading_order(self) -> list[int]:
        """Each run of consecutive messages as it was said, the run with the best match first."""
        order: dict[int, None] = {}
        for ref in self._spans:
            while ref - 1 in self._spans:
                ref -= 1
            while ref in self._spans:
                order[ref] = None
                ref += 1
        return list(order)
