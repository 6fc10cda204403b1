"""Streams. One is read up to its first content before the caller gets any, so that an early failure can be retried."""

from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from ctxmw.engine.effects import Reply
from ctxmw.engine.provider_errors.failure import ProviderFailure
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
        self._source: Any = aiter(source) if isinstance(source, AsyncIterable) else iter(source)
        self._next: Any = partial(anext if isinstance(source, AsyncIterable) else next, self._source, _END)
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
        """Read to the end and keep only the reply, for one of ctxmw's own calls."""
        try:
            while (chunk := (yield self._next())) is not _END:
                self.tap.see(chunk)
        except BaseException:
            yield from self._close()
            raise
        return self.tap.reply

    def rest(self) -> Steps[list[C]]:
        """Read to the end, and return every chunk that `relay` would have given."""
        try:
            while (chunk := self._seen((yield self._next()))) is not _END:
                self.held.append(chunk)
        finally:
            yield from self._close()
        return list(self.held)

    # These two pass the chunks to the caller. They are written twice because a driver would slow down every chunk.

    def relay(self, finish: Callable[[Reply], Steps[None]]) -> Iterator[C]:
        try:
            while True:
                chunk = self.held.popleft() if self.held else self._seen(self._next())
                if self._completes(chunk):
                    run(finish(self.tap.reply))
                if chunk is _END:
                    return
                yield chunk
        finally:
            run(self._close())

    async def arelay(self, finish: Callable[[Reply], Steps[None]]) -> AsyncIterator[C]:
        try:
            while True:
                chunk = self.held.popleft() if self.held else self._seen(await self._next())
                if self._completes(chunk):
                    await arun(finish(self.tap.reply))
                if chunk is _END:
                    return
                yield chunk
        finally:
            await arun(self._close())

    def _seen(self, chunk: C) -> C:
        try:
            if chunk is not _END:
                self.tap.see(chunk)
        except ProviderFailure:
            pass  # too late to retry: the caller gets the chunk, as it would without us
        return chunk

    def _completes(self, chunk: C) -> bool:
        """Whether the reply ends with this chunk. It is true only once, so that the call is finished only once."""
        if self._finished:
            return False
        self._finished = chunk is _END or self._ended()
        return self._finished

    def _close(self) -> Steps[None]:
        if close := getattr(self._source, "aclose", None) or getattr(self._source, "close", None):
            yield close()
