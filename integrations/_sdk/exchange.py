"""Read a reply off an HTTP response, and leave the response for the SDK to read as if we hadn't.

Bytes are the one thing that every way of consuming it has in common: parsed, raw, streamed, or through a helper.
"""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from ctxmw.engine.effects import Reply
from ctxmw.engine.provider_errors.failure import ProviderFailure
from ctxmw.formats.blocks import Json
from ctxmw.integrations._sdk import events
from ctxmw.integrations._sdk.api import Api
from ctxmw.integrations._sdk.outgoing import Outgoing
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.streams import Opened

UNEXPECTED = (LookupError, TypeError, AttributeError)
"""From reading a compatible server's own idea of the format. The caller may well be able to use it."""


def _nothing(reply: Reply) -> Steps[None]:
    yield from ()


class Exchange:
    """One request and its response. It is the `result` of a reply, and the tap on its stream."""

    wrapper: Any
    """The response, in the SDK's raw wrapper."""

    def __init__(self, api: Api, outgoing: Outgoing, *, is_the_callers: bool) -> None:
        self._api, self._outgoing, self._is_the_callers = api, outgoing, is_the_callers
        self._is_async = outgoing.is_async
        self.reply = Reply()
        self.error: Exception | None = None
        """What went wrong after the status line. Without us, the caller would meet it only on reading."""
        self._response: Json = {}
        self.stream: Opened[bytes] | None = None
        self.is_framed = self._has_content = False

    def send(self, body: Json, headers: Mapping[str, str]) -> Steps[Reply]:
        self.wrapper = yield self._outgoing.send_raw(body, headers, is_the_callers=self._is_the_callers)
        self._http = self.wrapper.http_response
        if body.get("stream"):
            yield from self._open()
        else:
            self._take(events.parsed((yield self._http.aread() if self._is_async else self._http.read())))
        self.reply.result = self if self._is_the_callers else None  # a summary's reply may be kept for long
        return self.reply

    def see(self, chunk: bytes) -> bool:
        for data in self._data_in(chunk):
            event = events.parsed(data)
            if failure := failure_in(event):
                self.reply.cut_off = True
                if not self._has_content:
                    raise failure
                break
            try:
                self._has_content |= self._collector.add(event)
            except UNEXPECTED:
                self._has_content = True
            if data == events.DONE:
                self._collector.ended = True
        return self._has_content

    def end(self) -> Json:
        """The whole response, or as much of it as the stream brought."""
        if self.stream and not self._response:
            self._take(self._collector.response())
            self.reply.cut_off |= not self._collector.is_whole
        return self._response

    def deliver(self, finish: Callable[[Reply], Steps[None]] = _nothing) -> Steps["Exchange"]:
        """Have the SDK read the response through us, and `finish` when it has all passed."""
        if self.stream:
            self.feed(self.stream.arelay(finish) if self._is_async else self.stream.relay(finish))
        else:
            yield from finish(self.reply)
        return self

    def replay(self) -> None:
        """Have the SDK meet the failure in its own way and at its own time."""
        if self.stream:
            chunks = _ending_in(self.stream.held, None if isinstance(self.error, ProviderFailure) else self.error)
            self.feed(_as_async(chunks) if self._is_async else chunks)

    def feed(self, chunks: object) -> None:
        """Have the SDK read these in place of the response's own bytes."""
        setattr(self._http, "aiter_bytes" if self._is_async else "iter_bytes", lambda chunk_size=None: chunks)

    def _open(self) -> Steps[None]:
        """Read the caller's stream up to its first content, and ours to its end."""
        http, self._collector, self._buffer = self._http, self._api.collector(), bytearray()
        self.is_framed = "amazon.eventstream" in http.headers.get("content-type", "")
        source = http.aiter_bytes() if self._is_async else http.iter_bytes()
        self.stream = stream = Opened(source, self, lambda: self._collector.ended)
        try:
            yield from stream.open() if self._is_the_callers else stream.drain()
        except BaseException as error:
            self.error = error if isinstance(error, Exception) else None
            yield http.aclose() if self._is_async else http.close()
            raise
        if not self.reply.delivered:
            self.end()

    def _data_in(self, chunk: bytes) -> Iterable[bytes]:
        self._buffer += chunk
        if self.is_framed:
            return map(events.frame_data, events.take_frames(self._buffer))
        return events.take_data_lines(self._buffer, len(chunk))

    def _take(self, response: Json) -> None:
        if failure := failure_in(response):
            self.error = failure
            raise failure
        self._response = response
        with suppress(*UNEXPECTED):
            self._api.read(self.reply, response)


def failure_in(data: Json) -> ProviderFailure | None:
    response = data.get("response")
    error = data.get("error") or (response.get("error") if isinstance(response, dict) else None)
    return ProviderFailure(None, error or data) if error or data.get("type") in ("error", "response.failed") else None


def _ending_in(chunks: Iterable[bytes], error: Exception | None) -> Iterator[bytes]:
    yield from chunks
    if error:
        raise error


async def _as_async(chunks: Iterable[bytes]) -> AsyncIterator[bytes]:
    for chunk in chunks:
        yield chunk
