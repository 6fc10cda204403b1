"""A step is blind if its recorded reply draws on earlier text that the request doesn't show.

What a reply draws on is known by its clues: names, figures and quotations, which nobody could have guessed.
"""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from ctxmw.engine.message import Message

_SHORTEST_NAME = 6
_SHORTEST_QUOTE = 30
_FEWEST_DIGITS = 4
"""Significant ones. A shorter figure, like a year, recurs by chance."""

_WORD = re.compile(rf"\w{{{_SHORTEST_NAME},}}", re.ASCII)
_HUMP = re.compile("[a-z][A-Z]")
_NUMBER = re.compile(r"\b(?<!\.)[0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?\b")
_YEARS = frozenset(map(str, range(1900, 2100)))
_MARGIN = re.compile(r"(?:[\s+-]|\d+(?: *[\t:|→]|  ))*")
"""What a viewer or a diff puts before a line, and a quotation leaves out."""
_ESCAPES = re.compile(r'\\+(u[0-9a-fA-F]{4}|[nrt"/])?')
"""Each level of JSON within JSON doubles the backslashes, so their number says nothing."""


def borrowed(messages: Iterable[Message]) -> dict[int, frozenset[str]]:
    """By the position of each reply, the clues that it repeats. It can write its own sentences again unaided."""
    available: set[str] = set()
    taken = {}
    for position, message in enumerate(messages):
        found = clues_of(message)
        if message.role == "assistant":
            taken[position] = found & available
            found = frozenset().union(*(_names_and_figures(unescaped(text)) for text in texts_of(message)))
        available |= found
    return taken


def missing(needed: frozenset[str], shown: Iterable[str]) -> frozenset[str]:
    for text in shown:
        if not needed:
            break
        needed -= clues(text)
    return needed


def clues_of(message: Message) -> frozenset[str]:
    return frozenset().union(*map(clues, texts_of(message)))


def texts_of(message: Message) -> list[str]:
    return [message.text, *values_in([call.arguments for call in message.calls])]


@lru_cache(maxsize=2**15)
def clues(text: str) -> frozenset[str]:
    text = unescaped(text)
    return frozenset(_names_and_figures(text)).union(_quotations(text))


def unescaped(text: str) -> str:
    """The same for a text and for any JSON encoding of it."""
    text = _ESCAPES.sub(lambda found: json.loads(f'"\\{found[1]}"') if found[1] else "\\", text)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins the halves of an escaped emoji


def values_in(arguments: object) -> Iterator[str]:
    """Numbers too, since an id or an amount is often passed as one."""
    if isinstance(arguments, dict):
        arguments = list(arguments.values())
    if isinstance(arguments, list | tuple):
        for item in arguments:
            yield from values_in(item)
    else:
        yield str(arguments)


def _names_and_figures(text: str) -> set[str]:
    words = (word for word in set(_WORD.findall(text)) if not word.isdigit())
    names = {word for word in words if not word.isalpha() or _HUMP.search(word)}
    numbers = {number.replace(",", "") for number in _NUMBER.findall(text)} - _YEARS
    return names | {number for number in numbers if len(number.replace(".", "").strip("0")) >= _FEWEST_DIGITS}


def _quotations(text: str) -> Iterator[str]:
    """Whole lines, and what stands between double quotes in one, as JSON's values do."""
    for line in text.splitlines():
        for piece in (line, *line.split('"')[1:-1]):
            if len(quotation := _MARGIN.sub("", piece, 1).rstrip()) >= _SHORTEST_QUOTE:
                yield quotation
