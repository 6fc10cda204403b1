"""The tools of a request that could be deferred, and the list of their names that the model sees instead."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache

from ctxmw.engine.tokens import estimate

_SERVER = re.compile(r".+?(?:__|[./:])")
"""How MCP clients put a server's name before that of its tool."""
_FIRST_WORD = re.compile(r".+?[_-]")
_LISTINGS_KEPT = 16


class ToolCatalog(ABC):
    """The sizes and names of a request's tools. Every conversation with the same definitions shares one catalog."""

    sizes: Mapping[str, int]
    """The tokens of each definition that may be deferred, by name."""
    deferrable_tokens: int
    kept: Sequence[int]
    """The positions in the request of the tools that are always sent."""
    kept_tokens: int
    has_other_search: bool
    """The application defers tools itself, through its framework or its provider."""

    def __init__(self) -> None:
        self.listing = lru_cache(_LISTINGS_KEPT)(self._listing)

    @abstractmethod
    def clearly_needed(self, request: str) -> Sequence[str]:
        """The tools to load with a first request. It does no I/O, and gives the same answer in every process."""

    def tokens_of(self, names: Iterable[str]) -> int:
        return sum(map(self.sizes.__getitem__, names))

    def siblings(self, name: str) -> list[str]:
        """All the tools of this one's server."""
        return self._by_server[server_of(name)]

    @cached_property
    def _by_server(self) -> dict[str, list[str]]:
        return _grouped(self.sizes, server_of)

    def _listing(self, budget: int) -> tuple[str, int]:
        """The fullest list of names that fits, and its tokens. It names loaded tools too, so that it never changes."""
        for text in _listings(list(self.sizes)):
            if (tokens := estimate(text)) <= budget:
                break
        return text, tokens


def server_of(name: str) -> str:
    """The MCP server's prefix in a tool's name. A name without one is its own server."""
    return match[0] if (match := _SERVER.match(name)) else name


def _prefix_of(name: str) -> str:
    return match[0] if (match := _SERVER.match(name) or _FIRST_WORD.match(name)) else name


def _grouped(names: Iterable[str], prefix_of: Callable[[str], str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(prefix_of(name), []).append(name)
    return groups


def _listings(names: list[str]) -> Iterator[str]:
    """Ways to list the names, from the fullest to the shortest."""
    yield f"The tools: {' '.join(names)}"  # a comma is one token in eight
    groups = _grouped(names, _prefix_of)
    factored = (
        f"{prefix}{{{' '.join(name.removeprefix(prefix) for name in group)}}}" if group[1:] else group[0]
        for prefix, group in groups.items()
    )
    yield f"The tools, where a_{{b c}} stands for a_b and a_c: {' '.join(factored)}"
    largest_first = sorted(groups.items(), key=lambda item: -len(item[1]))
    counted = [f"{prefix}* ({len(group)})" if group[1:] else group[0] for prefix, group in largest_first]
    shown = len(counted)
    while shown:
        rest = sum(len(group) for _, group in largest_first[shown:])
        more = f" and {rest} more" if rest else ""
        yield f"The tools, in groups (give a group's pattern to see its names): {', '.join(counted[:shown])}{more}"
        shown = shown * 3 // 4
    yield f"There are {len(names)} tools."
