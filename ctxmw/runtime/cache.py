"""The process-wide caches. They save time and money only, and both are bounded."""

import threading
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache, TTLCache

from ctxmw.engine.plan import EMPTY, Plan
from ctxmw.runtime.background import Job
from ctxmw.runtime.reader import Reader

MOST_PLANS = 4_096
READINGS_BYTES = 256 * 2**20
IDLE_SECONDS = 600
_LIGHTEST = READINGS_BYTES // 1_024


@dataclass
class Memo:
    """What this process knows of a conversation beyond what its host has stored."""

    plan: Plan = EMPTY
    ancestors: list[object] = field(default_factory=list)
    """The stored plans that `plan` is the same as, or newer than."""
    job: Job | None = None
    loses_jobs: bool = False
    """A summary was cancelled with its event loop, as the next one would be."""
    pin_changes: list[tuple[str, bool]] = field(default_factory=list)


lock = threading.Lock()
memos: LRUCache[str, Memo] = LRUCache(MOST_PLANS)
_readers: TTLCache[object, Reader[Any]] = TTLCache(
    READINGS_BYTES, IDLE_SECONDS, getsizeof=lambda reader: min(max(reader.weight, _LIGHTEST), READINGS_BYTES)
)


def take_reader(key: object) -> Reader[Any] | None:
    """A reader is taken out while in use, so that two runs at once never share one."""
    with lock:
        return _readers.pop(key, None)


def return_reader(key: object, reader: Reader[Any]) -> None:
    with lock:
        _readers[key] = reader


def clear() -> None:
    """Forget everything, as a restart would."""
    with lock:
        memos.clear()
        _readers.clear()
