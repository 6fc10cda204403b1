"""Single flight: of the callers that want the same work at once, one does it and the others wait for its result."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from ctxmw.runtime.drivers import Steps

T = TypeVar("T")

_GIVE_UP_SECONDS = 600
"""A caller whose event loop was stopped under it never finishes, and must not hold up the others for good."""
_LINGER_SECONDS = 60
"""A result is kept this long for callers that began before it was ready and are still reading their storage."""


@dataclass
class _Flight(Generic[T]):
    result: Future[T | None] = field(default_factory=Future)
    """None if the work failed or was cancelled."""
    thread: int = field(default_factory=threading.get_ident)
    expires: float = field(default_factory=lambda: time.monotonic() + _GIVE_UP_SECONDS)
    ended: float = float("inf")


class SingleFlight(Generic[T]):
    """Works across threads and event loops."""

    def __init__(self) -> None:
        self._flights: dict[object, _Flight[T]] = {}
        self._lock = threading.Lock()

    def run(self, key: object, work: Callable[[T | None], Steps[T]], *, since: float, is_async: bool) -> Steps[T]:
        """Run `work` when no other is running under `key`. It is given the last result that came after `since`.

        `since` is the `time.monotonic()` at which the caller began to load its own state.
        """
        own, earlier, seen = _Flight[T](), None, None
        while (other := self._enter(key, own, since, seen, is_async)) is not None:
            yield from _wait(other, is_async)
            seen = other
            earlier = (other.result.result() if other.result.done() else None) or earlier
        result = None
        try:
            result = yield from work(earlier)
            return result
        finally:
            own.ended = time.monotonic()
            own.expires = own.ended + _LINGER_SECONDS
            own.result.set_result(result or earlier)

    def _enter(
        self, key: object, own: _Flight[T], since: float, seen: _Flight[T] | None, is_async: bool
    ) -> _Flight[T] | None:
        """The flight to wait for, or None once `own` has taken its place."""
        with self._lock:
            now = time.monotonic()
            self._flights = {name: flight for name, flight in self._flights.items() if flight.expires > now}
            other = self._flights.get(key)
            # Blocking the thread on which the other runs, such as its event loop's, would stop both.
            can_wait = other and (is_async or other.thread != own.thread or other.result.done())
            if other and can_wait and other is not seen and other.ended >= since:
                return other
            own.expires = now + _GIVE_UP_SECONDS
            own.result.set_running_or_notify_cancel()  # so that a waiter that is cancelled can't cancel it
            self._flights[key] = own
            return None


def _wait(flight: _Flight[Any], is_async: bool) -> Steps[None]:
    timeout = flight.expires - time.monotonic()
    if not is_async:
        wait([flight.result], timeout)
        return
    waiter = asyncio.wrap_future(flight.result)
    try:
        yield asyncio.wait([waiter], timeout=timeout)
    finally:
        waiter.cancel()
