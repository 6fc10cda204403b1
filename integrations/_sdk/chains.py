"""Histories that the server holds. A caller who chains sends only the new turn, so the rest is remembered here.

While the view extends what the server has, the chain goes on. Once it doesn't, the view starts a new one.
"""

import threading
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import LRUCache

from ctxmw.formats.blocks import Json
from ctxmw.runtime.snapshot import freeze

CHAINS_BYTES = 256 * 2**20
HEADS_BYTES = 32 * 2**20


@dataclass(eq=False)
class _Chain:
    inherited: Json
    history: list[Json] = field(default_factory=list)
    size: int = 0
    ends: dict[str, int] = field(default_factory=dict)
    """How long the history was at each response, the newest last."""
    on_server: list[Json] = field(default_factory=list)
    """What the server holds for the newest response."""


class Past(NamedTuple):
    """A chain as it stood at one response."""

    key: str
    history: list[Json]
    inherited: Json
    on_server: list[Json] | None

    def shared_with(self, items: list[Json]) -> int | None:
        """How many of these items the server has already. None if it has others, so that the chain can't go on."""
        held = self.on_server
        if held is None or len(items) < len(held):
            return None
        return len(held) if items[: len(held)] == held or all(map(_is_held_as, items, held)) else None


def _is_held_as(item: Json, held: Json) -> bool:
    """A view leaves out an id that might be refused. The server has taken this one, and the model never sees it."""
    return item == held or {**item, "id": held.get("id")} == held


def _bounded(most: int) -> LRUCache[_Chain, _Chain]:
    return LRUCache(most, getsizeof=lambda chain: min(chain.size, most))


_lock = threading.Lock()
_by_response: WeakValueDictionary[str, _Chain] = WeakValueDictionary()
# Any stored response may turn out to be the head of a chain. Most never do, and must not push the real ones out.
_heads, _chains = _bounded(HEADS_BYTES), _bounded(CHAINS_BYTES)


def find(key: str) -> Past | None:
    with _lock:
        if not (chain := _by_response.get(key)):
            return None
        on_server = chain.on_server if key == next(reversed(chain.ends)) else None
        return Past(key, chain.history[: chain.ends[key]], chain.inherited, on_server)


def record(key: str, past: Past | None, inherited: Json, history: list[Json], on_server: list[Json], size: int) -> None:
    """Remember a response, with which both lists end. `history` goes on from the past, and is so many bytes."""
    with _lock:
        chain = _by_response.get(past.key) if past else None
        if not (past and chain and past.key == next(reversed(chain.ends))):  # a head, or a fork
            chain = _Chain(past.inherited if past else freeze(inherited))
        _heads.pop(chain, None)
        chain.history, chain.on_server, chain.size = history, on_server, size
        chain.ends[key] = len(history)
        _by_response[key] = (_chains if past else _heads)[chain] = chain


def clear() -> None:
    """Forget everything, as a restart would."""
    with _lock:
        for known in (_by_response, _heads, _chains):
            known.clear()
