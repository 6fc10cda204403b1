"""A step is blind if its recorded reply draws on earlier text that the request doesn't show."""

import re
from collections.abc import Iterable
from functools import lru_cache

from benchmarks.harness.transcripts import Transcript, arguments_of, calls_of
from ctxmw.engine.message import strings_in

_SHORTEST_NAME = 6
_SHORTEST_QUOTE = 30
_GUTTER = re.compile(r"\d+(?: *[\t:|→]|  )")


@lru_cache(maxsize=4)
def borrowed(transcript: Transcript) -> dict[int, frozenset[str]]:
    """By the position of each reply: the names that it repeats from anyone, and the lines from a tool or the user."""
    available: set[str] = set()
    taken = {}
    for position, message in enumerate(transcript.messages):
        texts = [message["content"], *strings_in([arguments_of(call) for call in calls_of(message)])]
        found = frozenset().union(*map(_clues, texts))
        if message["role"] == "assistant":
            taken[position] = found & available
            found = frozenset().union(*map(_names, texts))
        available |= found
    return taken


def is_blind(needed: frozenset[str], shown: Iterable[str]) -> bool:
    for text in shown:
        if not needed:
            break
        needed -= _clues(text)
    return bool(needed)


@lru_cache(maxsize=2**14)
def _clues(text: str) -> frozenset[str]:
    lines = (_without_number(line.strip()) for line in text.splitlines())
    return frozenset(line for line in lines if len(line) >= _SHORTEST_QUOTE).union(_names(text))


def _names(text: str) -> set[str]:
    """Words that can't be guessed: they have an underscore, a digit or a hump."""
    words = set(re.findall(rf"\w{{{_SHORTEST_NAME},}}", text, re.ASCII))
    return {word for word in words if not word.isalpha() or re.search("[a-z][A-Z]", word)}


def _without_number(line: str) -> str:
    return line[gutter.end() :].lstrip() if (gutter := _GUTTER.match(line)) else line
