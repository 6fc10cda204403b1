"""The stream guard on a response's bytes. It holds back whole events, so the SDK reads what is sound unchanged."""

from collections.abc import Sequence
from typing import Any

from ctxmw.engine.effects import Reply
from ctxmw.engine.provider_errors.failure import ProviderFailure
from ctxmw.formats.blocks import Json
from ctxmw.integrations._sdk import chains, events
from ctxmw.integrations._sdk.exchange import UNEXPECTED, Exchange, failure_in
from ctxmw.integrations._sdk.host import SdkHost
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.stream_guard import Kind, StreamGuard
from ctxmw.runtime.streams import Opened


class EventGuard(StreamGuard[bytes]):
    def __init__(self, call: ManagedCall[Any], host: SdkHost, reply: Reply) -> None:
        super().__init__(call, reply, self._record)
        self._host, self._api = host, host.api
        self._first: Exchange = reply.result
        self._buffer = bytearray()
        self._continued: Json | None = None
        """The response as the caller has it, if it was put together from two."""
        # One choice may have ended before another makes its call, and then nothing could continue it.
        self._holds_all = host.body.get("n") not in (None, 1) and bool(host.tools)

    def source(self, reply: Reply) -> Opened[bytes]:
        stream: Opened[bytes] = reply.result.stream
        return stream

    def split(self, chunk: bytes) -> list[bytes]:
        buffer = self._buffer
        buffer += chunk
        return events.take_frames(buffer) if self._first.is_framed else events.take_events(buffer, len(chunk))

    def remainder(self) -> list[bytes]:
        rest, self._buffer = bytes(self._buffer), bytearray()
        return [rest] if rest else []

    def kind(self, chunk: bytes) -> Kind:
        try:
            return "call" if self._holds_all else self._api.kind(self._read(chunk))
        except UNEXPECTED:
            return "content"

    def complete(self, reply: Reply, chunks: Sequence[bytes]) -> None:
        reply.result.end()

    def continuation(self, sent: Sequence[bytes], held: Sequence[bytes], again: Sequence[bytes]) -> list[bytes]:
        if failures := [chunk for chunk in again if failure_in(self._read(chunk))]:
            return failures
        before, discarded, new = (list(filter(None, map(self._read, chunks))) for chunks in (sent, held, again))
        added, collector = self._api.continuation(before, discarded, new), self._api.collector()
        for event in (*before, *added):
            collector.add(event)
        self._continued = collector.response()
        if self._first.is_framed:
            return [events.write_frame(event, like=sent[0]) for event in added]
        return [*map(events.write_event, added), *(end for end in again if events.DONE in events.data_lines(end))]

    def _end(self) -> Steps[list[bytes]]:
        try:
            return (yield from super()._end())
        except ProviderFailure:  # it came as an event of the second stream, and the SDK has its own error for that
            failed = self._host.exchange and self._host.exchange.stream
            parts = self.split(b"".join(failed.held)) if failed else []
            if failures := [part for part in parts if failure_in(self._read(part))]:
                return failures
            raise

    def _record(self, reply: Reply) -> Steps[None]:
        host, continued = self._host, self._continued
        host.remember_chain(continued or reply.result.end(), self._call.reader)
        past = continued and chains.find(f"{host.scope.credentials}{continued.get('id')}")
        if past and past.on_server is not None:
            # Under this id the server has the discarded call. No view has that, so the next request starts a new chain.
            past.on_server.append(self._first.end())
        return self._call.finish(reply)

    def _read(self, chunk: bytes) -> Json:
        data = events.frame_data(chunk) if self._first.is_framed else b"\n".join(events.data_lines(chunk))
        return events.parsed(data)
