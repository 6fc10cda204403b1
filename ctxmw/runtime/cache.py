"""The process-wide caches. All are bounded. Beside any storage, they save time and money only."""

import threading
import time
from collections import OrderedDict
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from cachetools import TTLCache
from msgspec import Struct, field

from ctxmw.engine.cache_stats import CacheStats
from ctxmw.engine.places import Place
from ctxmw.engine.plan import EMPTY, Plan
from ctxmw.runtime.background import Job
from ctxmw.runtime.reader import Reader

K = TypeVar("K")
V = TypeVar("V")

MOST_PLANS = 4_096
MOST_BOTS = 1_024
READINGS_BYTES = 256 * 2**20
IDLE_SECONDS = 600
_LIGHTEST = READINGS_BYTES // 1_024


class Latest(OrderedDict[K, V]):
    """Keeps what was `put` last. Every call uses several, and those of cachetools would take a tenth of its time."""

    def __init__(self, most: int) -> None:
        self._most = most

    def put(self, key: K, value: V) -> None:
        self[key] = value
        self.move_to_end(key)
        if len(self) > self._most:
            self.popitem(last=False)


class NewPins(NamedTuple):
    """Set through a handle. They stay here until a call has put them in storage."""

    pins: tuple[str, ...]
    changes: int
    started: float
    """The time of the conversation's first call, which tells it from any other."""
    before_any_message: bool


class Branch(Struct):
    """What this process knows of one line of a conversation, beyond what is stored."""

    plan: Plan = EMPTY
    ancestors: list[object] = field(default_factory=list)
    """The stored plans that `plan` is the same as, or newer than."""
    job: Job | None = None
    loses_jobs: bool = False
    """A summary was cancelled with its event loop, as the next one would be."""
    turns_here: int = 0
    """How many turns in a row began in the process where the one before had ended."""
    row: str = ""
    """Its name among the branches of its id."""
    is_in_store: bool = False
    first_reply: Place | None = None
    """Its place. No edit moves that, but a critic that reads the conversation with the roles swapped has another."""


class _PoolEntry(Struct):
    reader: Reader[Any] | None
    weight: int
    renew_at: float


lock = threading.Lock()
stats = Latest[object, CacheStats](MOST_BOTS)
"""Not in a manager, since many applications build their bot anew for each request."""
branches = Latest[str, list[Branch]](MOST_PLANS)
"""Those of an id, the latest first, or the one that is filed under a prefix hash."""
pins = Latest[str, NewPins](MOST_PLANS)
traces = Latest[tuple[str, str], Plan](MOST_PLANS)
bills = Latest[object, list[Any]](MOST_BOTS)
"""By session, the usage of ctxmw's own calls that a host has yet to count."""
_pool: TTLCache[object, _PoolEntry] = TTLCache(READINGS_BYTES, IDLE_SECONDS, getsizeof=attrgetter("weight"))


def take_reader(key: object) -> Reader[Any] | None:
    """A reader is taken out of the pool while in use, so that two runs at once never share one."""
    with lock:
        try:
            pool_entry = _pool[key]
        except KeyError:
            return None
        reader, pool_entry.reader = pool_entry.reader, None
    if reader:
        reader.pool_entry = pool_entry
    return reader


def return_reader(key: object, reader: Reader[Any]) -> None:
    pool_entry, weight, now = reader.pool_entry, reader.weight, time.monotonic()
    reader.pool_entry = None
    # After most calls the pool's accounts are still right.
    if pool_entry and weight <= pool_entry.weight and now < pool_entry.renew_at:
        pool_entry.reader = reader
        return
    with lock:
        _pool[key] = _PoolEntry(reader, min(max(weight * 9 // 8, _LIGHTEST), READINGS_BYTES), now + IDLE_SECONDS / 10)


def clear() -> None:
    """Forget everything, as a restart would."""
    with lock:
        for each in branches, pins, traces, stats, bills, _pool:
            each.clear()
