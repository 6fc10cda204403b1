"""Keep a call that holds a placeholder out of a stream, where the application runs the tools.

Text passes at once. From the first call on, the stream is held back until it ends. If no call has one, it is then
released as it came. If not, the model is asked again, and the new reply takes the place of whatever was held.
"""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing, closing
from typing import Any, Generic, Literal, TypeVar

from msgspec.structs import replace

from ctxmw.engine import placeholders
from ctxmw.engine.effects import Reply
from ctxmw.engine.state import Edit
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.drivers import Steps, arun, run
from ctxmw.runtime.streams import Opened

C = TypeVar("C")
Kind = Literal["call", "content", "other"]
"""A chunk's kind. Opening chunks are "other", and are held until content comes, so the reply can still be replaced."""


class StreamGuard(ABC, Generic[C]):
    """One streamed reply on its way to the caller. Use it in place of `Opened.relay`."""

    def __init__(self, call: ManagedCall[Any], reply: Reply, finish: Callable[[Reply], Steps[None]]) -> None:
        self._call, self._reply, self._finish = call, reply, finish
        self._sent: list[C] = []
        self._held: list[C] = []
        self._has_call = self._has_passed = False

    @abstractmethod
    def source(self, reply: Reply) -> Opened[C]: ...

    @abstractmethod
    def kind(self, chunk: C) -> Kind: ...

    @abstractmethod
    def complete(self, reply: Reply, chunks: Sequence[C]) -> None:
        """Fill in the calls of a reply whose stream has ended. `chunks` are all from its first call on, or more."""

    @abstractmethod
    def continuation(self, sent: Sequence[C], held: Sequence[C], again: Sequence[C]) -> list[C]:
        """The chunks to follow those `sent`: the calls of the new reply `again`, or its text if it has no calls."""

    def split(self, chunk: C) -> list[C]:
        """A chunk as the smallest parts that can be held back."""
        return [chunk]

    def remainder(self) -> list[C]:
        """What `split` still has when a stream ends."""
        return []

    def relay(self) -> Iterator[C]:
        with closing(self.source(self._reply).relay(self._check_calls)) as chunks:  # type: ignore[type-var]
            for chunk in chunks:
                yield from self._admit(chunk)
        yield from run(self._end())

    async def arelay(self) -> AsyncIterator[C]:
        async with aclosing(self.source(self._reply).arelay(self._check_calls)) as chunks:  # type: ignore[type-var]
            async for chunk in chunks:
                for admitted in self._admit(chunk):
                    yield admitted
        for chunk in await arun(self._end()):
            yield chunk

    def _admit(self, chunk: C) -> list[C]:
        """What may go to the caller now."""
        start = len(self._sent)
        for part in self.split(chunk):
            self._held.append(part)
            if not self._has_call:
                kind = self.kind(part)
                self._has_call = kind == "call"
                if kind == "content" or (self._sent and not self._has_call):
                    self._release()
        if self._has_passed:
            self._release()
        return self._sent[start:]

    def _release(self) -> None:
        self._sent += self._held
        self._held.clear()

    def _check_calls(self, reply: Reply) -> Steps[None]:
        self.complete(reply, self._held)
        if not placeholders.copied_in(self._call.context, reply):
            self._has_passed = True
            yield from self._finish(reply)

    def _end(self) -> Steps[list[C]]:
        self._held += self.remainder()
        if self._has_passed:
            return self._held
        call, edits = self._call, self._call.context.plan.edits
        try:
            reply, again = yield from self._ask_again()
        except BaseException as error:
            call.abandon(error)
            raise
        if self._sent:
            context, again = call.context, self.continuation(self._sent, self._held, again)
            if context.binds_thinking and edits.summary == context.plan.edits.summary:
                # The caller keeps the first reply's thinking, which is valid only after the view that it was made for.
                call.state.apply(Edit(plan=replace(context.plan, edits=edits)))
                reply.delivered = False  # its token count is of the other view, so nothing may be learned from it
        yield from self._finish(reply)
        return again

    def _ask_again(self) -> Steps[tuple[Reply, list[C]]]:
        """Ask until a reply has no placeholder. Each is read to its end before the caller gets any of it."""
        call, reply, chunks = self._call, self._reply, list[C]()
        while placeholders.copied_in(call.context, reply):
            reply = yield from call.ask_again(reply)
            chunks = [part for chunk in (yield from self.source(reply).rest()) for part in self.split(chunk)]
            chunks += self.remainder()
            self.complete(reply, chunks)
        return reply, chunks
