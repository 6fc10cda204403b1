"""A message as `recall` shows it, and the passages that its text is split into."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ctxmw.engine.message import Call, Message
from ctxmw.engine.text import BOUNDARIES, cut_after, cut_before, outside_escape

PASSAGE_CHARS = 700
"""About a paragraph: enough to make sense alone, and small enough for an answer to hold ten."""
_MAX_DEPTH = 8
"""Arguments that are nested deeper are shown as JSON on one line."""


class Passage(NamedTuple):
    """A range of the text of the message at `ref`."""

    ref: int
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start


def body(message: Message, calls: Iterable[Call]) -> str:
    """The text, then the calls with their strings unescaped, so that a line of a written file is found as it is."""
    lines = [message.text] if message.text else []
    for call in calls:
        lines += [f"(call {call.name})", *argument_lines(call.arguments)]
    # A search can find only a message that has some text.
    return "\n".join(lines) or " ".join(dict.fromkeys(f"({item.kind})" for item in message.media))


def argument_lines(value: object, path: str = "", depth: int = 0) -> Iterator[str]:
    """One line for each value, after its path, as in "edits[0].text: hello"."""
    if isinstance(value, Mapping | list | tuple) and depth == _MAX_DEPTH:
        yield f"{path}: {json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)}"
    elif isinstance(value, Mapping) and (value or not path):
        for key, item in value.items():
            yield from argument_lines(item, f"{path}.{key}" if path else str(key), depth + 1)
    elif isinstance(value, list | tuple) and value:
        for position, item in enumerate(value):
            yield from argument_lines(item, f"{path}[{position}]", depth + 1)
    else:
        yield f"{path}: {value if isinstance(value, str) else json.dumps(value, default=str)}"


def split(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Consecutive passages from `start` until `end` is passed."""
    while start < end:
        stop = cut_before(text, start, start + PASSAGE_CHARS)
        yield start, stop
        start = stop


def widened(text: str, start: int, end: int, margin: int) -> tuple[int, int]:
    """The range grown to whole words, with up to `margin` characters of context on each side."""
    while start and not text.endswith(BOUNDARIES, 0, start) and end - start < PASSAGE_CHARS:
        start -= 1
    while end < len(text) and not text.startswith(BOUNDARIES, end) and end - start < PASSAGE_CHARS:
        end += 1
    if start <= margin:
        return 0, cut_before(text, end, end + margin)
    return cut_after(text, start - margin, start) or outside_escape(text, start), cut_before(text, end, end + margin)
