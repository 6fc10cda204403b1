"""Calls whose reply is waiting for its tools, so that a tool can find the call that it came from.

They are filed under the reply object itself. Ids can repeat from one conversation to another; an object can't.
"""

import threading
from collections.abc import Mapping
from typing import Any

from cachetools import TTLCache

from ctxmw.runtime.cache import IDLE_SECONDS
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.recall_tool import DEFERRED

_MOST = 1_024

_calls: TTLCache[int, tuple[object, ManagedCall[Any]]] = TTLCache(_MOST, IDLE_SECONDS)
_lock = threading.Lock()


def file(reply: object, call: ManagedCall[Any]) -> None:
    with _lock:
        _calls[id(reply)] = reply, call


def find(reply: object) -> ManagedCall[Any] | None:
    with _lock:
        return _calls.get(id(reply), (None, None))[1]


def release(reply: object) -> None:
    with _lock:
        _calls.pop(id(reply), None)


def recall(reply: object, arguments: Mapping[str, Any]) -> str:
    """Recall's answer, or its placeholder if the run was paused and has been loaded anew."""
    call = find(reply)
    return call.recall(arguments) if call else DEFERRED
