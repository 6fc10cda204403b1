"""The answers of `find_tools`. They are the only record of what it loaded, so they are also read back here."""

import re
from collections.abc import Sequence

_MARK = "[Tool search]"
_LOADED = re.compile(rf"{re.escape(_MARK)} Loaded, and ready to call: ([^;]*);")

USAGE = f"{_MARK} Pass query: the names of tools, or what you need in words."
NO_MATCH = f"{_MARK} No tool matches. Try other words, or a name from this tool's list."
WITHDRAWN = f"{_MARK} What this search loaded is not available now."


def answer(loaded: Sequence[str], others: Sequence[str]) -> str:
    """The definitions themselves arrive as tools, so names are enough."""
    if not (loaded or others):
        return NO_MATCH
    first = f"Loaded, and ready to call: {', '.join(loaded)}; search again if none fits." if loaded else ""
    second = f"To load any of these, ask by name: {', '.join(others)}" if others else ""
    return " ".join(filter(None, (_MARK, first, second)))


def is_answer(text: str) -> bool:
    """False if something else answered the call, such as a middleware that allows only certain tools."""
    return _MARK in text


def loaded_by(text: str) -> list[str]:
    return match[1].split(", ") if (match := _LOADED.search(text)) else []
