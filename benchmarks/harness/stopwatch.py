"""Time spent inside one function but outside another."""

import functools
import threading
import time
from collections.abc import Callable
from typing import Any


class Stopwatch(threading.local):
    """It reads the CPU time of the thread that made it, so neither other processes nor background work count."""

    def __init__(self) -> None:
        self.milliseconds: list[float] = []
        self._excluded = 0.0

    def including(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def timed(*args: Any, **keywords: Any) -> Any:
            self._excluded, start = 0.0, time.thread_time()
            result = function(*args, **keywords)
            self.milliseconds.append((time.thread_time() - start - self._excluded) * 1000)
            return result

        return timed

    def excluding(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def untimed(*args: Any, **keywords: Any) -> Any:
            start = time.thread_time()
            try:
                return function(*args, **keywords)
            finally:
                self._excluded += time.thread_time() - start

        return untimed
