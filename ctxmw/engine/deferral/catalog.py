"""The tools of a request that could be deferred, and the list of their names that the model sees instead."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence

from ctxmw.engine.tokens import estimate

_GROUP = re.compile(r".+?(?:__|[./:])|.+?[_-]")
"""MCP clients put the server's name first, with one of the former. Otherwise a name's first word has to do."""
_LISTINGS_KEPT = 16


class ToolCatalog(ABC):
    """It is made once for a list of definitions, and shared by every conversation that has that list."""

    sizes: Mapping[str, int]
    """The tokens of each definition that may be deferred, by name."""
    deferrable_tokens: int
    kept: Sequence[int]
    """The positions in the request of the tools that are always sent."""
    kept_tokens: int
    has_other_search: bool
    """The application defers tools itself, through its framework or its provider."""

    def __init__(self) -> None:
        self._listings: dict[int, tuple[str, int]] = {}

    @abstractmethod
    def clearly_needed(self, request: str) -> Sequence[str]:
        """The tools to load with a first request. It does no I/O, and gives the same answer in every process."""

    def listing(self, budget: int) -> tuple[str, int]:
        """The fullest list of names that fits, and its tokens. It names loaded tools too, so that it never changes."""
        if not (found := self._listings.get(budget)):
            for text in _listings(list(self.sizes)):
                if (found := (text, estimate(text)))[1] <= budget:
                    break
            assert found
            if len(self._listings) >= _LISTINGS_KEPT:
                self._listings.clear()
            self._listings[budget] = found
        return found


def _listings(names: list[str]) -> Iterator[str]:
    """Ever shorter."""
    yield f"The tools: {', '.join(names)}"
    groups: dict[str, list[str]] = {}
    for name in names:
        prefix = match[0] if (match := _GROUP.match(name)) else name
        groups.setdefault(prefix, []).append(name)
    factored = (
        f"{prefix}{{{', '.join(name.removeprefix(prefix) for name in group)}}}" if group[1:] else group[0]
        for prefix, group in groups.items()
    )
    yield f"The tools, where a_{{b, c}} stands for a_b and a_c: {', '.join(factored)}"
    largest_first = sorted(groups.items(), key=lambda item: -len(item[1]))
    counted = [f"{prefix}* ({len(group)})" if group[1:] else group[0] for prefix, group in largest_first]
    shown = len(counted)
    while shown:
        rest = sum(len(group) for _, group in largest_first[shown:])
        more = f" and {rest} more" if rest else ""
        yield f"The tools, in groups (give a group's pattern to see its names): {', '.join(counted[:shown])}{more}"
        shown = shown * 3 // 4
    yield f"There are {len(names)} tools."
