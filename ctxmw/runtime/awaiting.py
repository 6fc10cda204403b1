"""Calls whose reply is waiting for its tools, so that a tool can find the call that it came from.

Each adapter chooses a key that no other conversation can have, and that survives a copy of the reply.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from ctxmw.runtime.cache import IDLE_SECONDS
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.host import Format, M
from ctxmw.runtime.own_tools import DEFERRED
from ctxmw.runtime.reader import Reader

_MOST = 1_024
"""Runs that were paused or abandoned never release theirs."""

_calls: OrderedDict[Hashable, tuple[float, ManagedCall[Any] | None]] = OrderedDict()
"""Oldest first, each with the time at which it expires."""
_lock = threading.Lock()


def file(key: Hashable, call: ManagedCall[Any]) -> None:
    """If two bots or tenants have one key after all, neither is found by it."""
    now = time.monotonic()
    with _lock:
        while len(_calls) >= _MOST or (_calls and next(iter(_calls.values()))[0] < now):
            _calls.popitem(last=False)
        _, other = _calls.pop(key, (now, call))
        _calls[key] = now + IDLE_SECONDS, call if other and other.plans.bot == call.plans.bot else None


def find(key: Hashable) -> ManagedCall[Any] | None:
    expires, call = _calls.get(key, (0.0, None))
    return call if time.monotonic() < expires else None


def release(key: Hashable) -> ManagedCall[Any] | None:
    """As `find`, for the last time."""
    with _lock:
        if call := find(key):
            del _calls[key]
    return call


def clear() -> None:
    """Forget them all, as a restart would."""
    with _lock:
        _calls.clear()


def recall(key: Hashable, arguments: Mapping[str, Any]) -> str:
    """Recall's answer, or its placeholder if the call is not known here."""
    call = find(key)
    return call.recall(arguments) if call else DEFERRED


def find_tools(key: Hashable, arguments: Mapping[str, Any]) -> str:
    call = find(key)
    return call.find_tools(arguments) if call else DEFERRED


def recall_after_pause(
    format: Format[M], handed: Sequence[M], arguments: Mapping[str, Any], budget: int, tool: str
) -> str:
    """For a call that another process made, if the host can tell which messages it was handed."""
    reader = Reader(format, None)
    reader.sync(handed, budget, None)
    return reader.recall.answer(reader.history.messages, arguments, budget=budget, tool=tool)
