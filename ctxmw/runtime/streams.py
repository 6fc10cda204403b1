"""Streams. One is read up to its first content before the caller gets any, so that an early failure can be retried."""

from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, Generic, Protocol, TypeVar

from ctxmw.engine.effects import Reply
from ctxmw.engine.failure import ProviderFailure
from ctxmw.runtime.drivers import Steps, arun, run

C = TypeVar("C")
_END: Any = object()


class Tap(Protocol):
    """Reads a reply off a stream's chunks as they pass."""

    reply: Reply

    def see(self, chunk: Any, /) -> bool:
        """True if the chunk has content. It may raise `ProviderFailure` for a failure that came as a chunk."""


class Opened(Generic[C]):
    """A stream of which the first chunks have been read. It is the `result` of a streamed reply."""

    def __init__(self, source: Iterable[C] | AsyncIterable[C], tap: Tap, ended: Callable[[], bool] = bool) -> None:
        """`ended` says that the reply is complete, for callers who stop at its last chunk and never meet the end."""
        self.source: Any = aiter(source) if isinstance(source, AsyncIterable) else iter(source)
        self.tap = tap
        self.held: deque[C] = deque()
        self._ended, self._finished = ended, False

    def open(self) -> Steps[Reply]:
        """Read up to the first content. If the stream ends before any, nothing is delivered and it can be retried."""
        reply = self.tap.reply
        try:
            while not reply.delivered and (chunk := (yield self._next())) is not _END:
                self.held.append(chunk)
                reply.delivered = self.tap.see(chunk)
        except BaseException:
            yield from self._close()
            raise
        reply.result = self
        return reply

    def drain(self) -> Steps[Reply]:
        """Read it all, for a call of our own."""
        while (chunk := (yield self._next())) is not _END:
            self.tap.see(chunk)
        return self.tap.reply

    def relay(self, finish: Callable[[Reply], Steps[None]]) -> Iterator[C]:
        try:
            while (chunk := run(self._pass_on(finish))) is not _END:
                yield chunk
        finally:
            run(self._close())

    async def arelay(self, finish: Callable[[Reply], Steps[None]]) -> AsyncIterator[C]:
        try:
            while (chunk := await arun(self._pass_on(finish))) is not _END:
                yield chunk
        finally:
            await arun(self._close())

    def _pass_on(self, finish: Callable[[Reply], Steps[None]]) -> Steps[C]:
        chunk: C
        if self.held:
            chunk = self.held.popleft()
        elif (chunk := (yield self._next())) is not _END:
            with suppress(ProviderFailure):  # too late to retry: the caller gets the chunk, as it would without us
                self.tap.see(chunk)
        if not self._finished and (chunk is _END or self._ended()):
            self._finished = True
            yield from finish(self.tap.reply)
        return chunk

    def _next(self) -> Any:
        return anext(self.source, _END) if isinstance(self.source, AsyncIterator) else next(self.source, _END)

    def _close(self) -> Steps[None]:
        if close := getattr(self.source, "aclose", None) or getattr(self.source, "close", None):
            yield close()
