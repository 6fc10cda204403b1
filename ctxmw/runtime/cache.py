"""The process-wide caches. All are bounded. Beside any storage, they save time and money only."""

import threading
import time
from operator import attrgetter
from typing import Any, NamedTuple

from cachetools import LRUCache, TTLCache
from msgspec import Struct, field

from ctxmw.engine.cache_stats import CacheStats
from ctxmw.engine.plan import EMPTY, Plan
from ctxmw.runtime.background import Job
from ctxmw.runtime.reader import Reader

MOST_PLANS = 4_096
MOST_BOTS = 1_024
READINGS_BYTES = 256 * 2**20
IDLE_SECONDS = 600
_LIGHTEST = READINGS_BYTES // 1_024


class NewPins(NamedTuple):
    """Set through a handle, and not yet seen in a call's plan."""

    pins: tuple[str, ...]
    changes: int
    started: float
    """The time of the conversation's first call, which tells it from any other."""
    before_any_message: bool


class Memo(Struct):
    """What this process knows of a conversation beyond what its host has stored."""

    plan: Plan = EMPTY
    ancestors: list[object] = field(default_factory=list)
    """The stored plans that `plan` is the same as, or newer than."""
    job: Job | None = None
    loses_jobs: bool = False
    """A summary was cancelled with its event loop, as the next one would be."""
    new_pins: NewPins | None = None
    is_in_store: bool = False
    side: "Memo | None" = None
    """That of the last side call, unless the conversation has gone on since."""

    def forget(self) -> None:
        self.plan, self.ancestors, self.is_in_store = EMPTY, [], False
        self.job = self.new_pins = self.side = None


class _Shelf(Struct):
    reader: Reader[Any] | None
    weight: int
    renew_at: float


lock = threading.Lock()
memos: LRUCache[str, Memo] = LRUCache(MOST_PLANS)
stats: LRUCache[object, CacheStats] = LRUCache(MOST_BOTS)
"""Not in a manager, since many applications build their bot anew for each request."""
_shelves: TTLCache[object, _Shelf] = TTLCache(READINGS_BYTES, IDLE_SECONDS, getsizeof=attrgetter("weight"))


def take_reader(key: object) -> Reader[Any] | None:
    """A reader is taken off its shelf while in use, so that two runs at once never share one."""
    with lock:
        try:
            shelf = _shelves[key]
        except KeyError:
            return None
        reader, shelf.reader = shelf.reader, None
    if reader:
        reader.shelf = shelf
    return reader


def return_reader(key: object, reader: Reader[Any]) -> None:
    shelf, weight, now = reader.shelf, reader.weight, time.monotonic()
    reader.shelf = None
    if shelf and weight <= shelf.weight and now < shelf.renew_at:  # most calls: the cache's accounts are still right
        shelf.reader = reader
        return
    with lock:
        _shelves[key] = _Shelf(reader, min(max(weight * 9 // 8, _LIGHTEST), READINGS_BYTES), now + IDLE_SECONDS / 10)


def clear() -> None:
    """Forget everything, as a restart would."""
    with lock:
        memos.clear()
        stats.clear()
        _shelves.clear()
