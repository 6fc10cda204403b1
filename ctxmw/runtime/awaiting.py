"""Calls whose reply is waiting for its tools, so that a tool can find the call that it came from.

They are filed under the reply object itself. Ids can repeat from one conversation to another; an object can't.
"""

import threading
import time
from collections.abc import Mapping
from typing import Any

from ctxmw.runtime.cache import IDLE_SECONDS
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.recall_tool import DEFERRED

_MOST = 1_024

_calls: dict[int, tuple[object, ManagedCall[Any], float]] = {}
_lock = threading.Lock()


def file(reply: object, call: ManagedCall[Any]) -> None:
    now = time.monotonic()
    with _lock:
        _calls[id(reply)] = reply, call, now + IDLE_SECONDS
        while len(_calls) > _MOST or _calls[next(iter(_calls))][2] < now:  # runs that were paused or abandoned
            del _calls[next(iter(_calls))]


def find(reply: object) -> ManagedCall[Any] | None:
    entry = _calls.get(id(reply))
    return entry[1] if entry else None


def release(reply: object) -> None:
    with _lock:
        _calls.pop(id(reply), None)


def recall(reply: object, arguments: Mapping[str, Any]) -> str:
    """Recall's answer, or its placeholder if the run was paused and has been loaded anew."""
    call = find(reply)
    return call.recall(arguments) if call else DEFERRED
