"""Keep a `History` in step with a host's messages, reading only what is new or changed, and write views back."""

from collections.abc import Callable, Sequence
from operator import is_
from typing import Any, Generic

from msgspec.structs import replace

from ctxmw.engine.advice import was_pruned
from ctxmw.engine.deferral import answers
from ctxmw.engine.detect.injected import own_words
from ctxmw.engine.effects import Request
from ctxmw.engine.history import History
from ctxmw.engine.message import OURS, Message
from ctxmw.engine.view import View
from ctxmw.formats.caching import own_breakpoints
from ctxmw.runtime.drivers import Blocking, Steps, run
from ctxmw.runtime.host import Format, M
from ctxmw.runtime.own_tools import DEFERRED, FIND_TOOLS, RECALL
from ctxmw.runtime.search.embedding import Embedder
from ctxmw.runtime.search.recall import Recall
from ctxmw.runtime.search.tools import SearchableCatalog
from ctxmw.runtime.snapshot import snapshot_for

_BYTES_A_TOKEN = 8
_BYTES_A_MESSAGE = 2_500
_WRAPPED_PLACEHOLDER = 2 * len(DEFERRED) + 80
"""Characters. A hand-written loop may have wrapped our tools' placeholder in JSON."""


class Writer(Generic[M]):
    """Turns a request's messages into the host's. An untouched one is the host's own object."""

    def __init__(self, format: Format[M], sources: list[M], readings: list[Message]) -> None:
        self.format, self.sources, self.readings = format, sources, readings
        self._rewritten: dict[int, tuple[Message, M]] = {}
        """By id. Each entry holds its message, so that the id can't be reused."""
        self._request: Sequence[Message] = ()
        self._written: list[M] = []
        self._unmarked = 0
        """How many of those are known to have no cache breakpoint of the application's."""

    def prepare(self, request: Request) -> tuple[Request, list[M]]:
        """The arguments of `Host.send`."""
        messages = self.write(request)
        if request.breakpoints:
            new: list[Any] = messages[self._unmarked :]
            if own_breakpoints([vars(message).get("content") for message in new] if self.format.watched else new):
                return replace(request, has_own_breakpoints=True), messages
            self._unmarked = len(messages)
        return request, messages

    def write(self, request: Request) -> list[M]:
        """Between edits a view only grows, so just its new messages are written."""
        sources, readings, known = self.sources, self.readings, self._rewritten
        if request.messages is not self._request:
            self._request, self._written, self._rewritten, self._unmarked = request.messages, [], {}, 0
        done = len(self._written)
        self._written += [
            sources[ref] if ref != OURS and message is readings[ref] else self._changed(ref, message, known)
            for ref, message in zip(request.refs[done:], request.messages[done:], strict=True)
        ]
        return self._with_references(request, self._written[:]) if request.toolset else self._written[:]

    def _changed(self, ref: int, message: Message, known: dict[int, tuple[Message, M]]) -> M:
        if (entry := known.get(id(message))) is None:
            if ref == OURS:
                entry = message, self.format.create(message)
            else:
                source = ref if message.media_of is None else message.media_of
                entry = message, self.format.rewrite(self.sources[source], self.readings[source], message)
        self._rewritten[id(message)] = entry
        return entry[1]

    def _with_references(self, request: Request, written: list[M]) -> list[M]:
        """Where the provider loads tools itself, the answers of `find_tools` are sent as references to them."""
        for ref, names in request.toolset.references.items() if request.toolset else ():
            if ref in request.refs[: len(written)]:  # our own calls may repeat only the start of the view
                was, position = self.readings[ref], request.refs.index(ref)
                wanted = replace(was, text="", loads=names, call_id=request.messages[position].call_id)
                written[position] = self.format.rewrite(self.sources[ref], was, wanted)
        return written

    def start_over(self) -> None:
        self._request = ()

    def snapshot(self) -> "Writer[M]":
        copy = Writer(self.format, self.sources[:], self.readings[:])
        copy._rewritten = self._rewritten
        return copy


class Reader(Generic[M]):
    """One conversation's readings. It is only a cache: any reader gives the same history for the same messages."""

    def __init__(self, format: Format[M], embedder: Embedder | None) -> None:
        self.format = format
        self.history = History()
        self.view: View | None = None
        self.pool_entry: Any = None
        """Its place in the cache, while it is taken out."""
        self.source: object = None
        """What an adapter wants kept alive for as long as these readings."""
        self.recall, self._embedder = Recall(embedder), embedder
        self.catalog: SearchableCatalog | None = None
        """The tools of the call that is being read."""
        self.writer = Writer(format, [], [])
        self._is_injected: Callable[[Any], bool] | None = None
        self._snapshot = snapshot_for(format.watched)
        self._media_bytes = 0
        self.prunings = 0
        """How often something else has removed old text from this history."""

    @property
    def weight(self) -> int:
        """Roughly the bytes that it keeps alive."""
        return self.history.total * _BYTES_A_TOKEN + len(self.history) * _BYTES_A_MESSAGE + self._media_bytes

    def sync(self, messages: Sequence[M], recall_budget: int, is_injected: Callable[[Any], bool] | None) -> int:
        return run(self.read(messages, recall_budget, is_injected))

    def read(self, messages: Sequence[M], recall_budget: int, is_injected: Callable[[Any], bool] | None) -> Steps[int]:
        """Returns how many of the messages had been read before."""
        self._is_injected = is_injected
        known, before = len(self.writer.sources), self.writer.readings
        if self.format.watched == () and not all(map(is_, self.writer.sources, messages)):
            self.writer.start_over()  # plain data is matched by value, and what is sent must be these objects
        if len(messages) < known or not self._snapshot.matches(self.writer.sources, messages):
            known = self._start_again(messages)
        added = messages[known:]
        read = list(map(self._read, added))
        self._snapshot.extend(added)
        self.writer.readings += read
        self._media_bytes += _encoded_size(read)
        start = 0
        for position, message in enumerate(read):
            if message.role == "tool" and len(message.text) < _WRAPPED_PLACEHOLDER and DEFERRED in message.text:
                self.history.extend(read[start : position + 1])
                yield Blocking(lambda: self._supply_answer(recall_budget))
                start = position + 1
        self.history.extend(read[start:])
        if before is not self.writer.readings and known < len(before):
            self.prunings += was_pruned(before[known:], read)
        return known

    def _start_again(self, messages: Sequence[M]) -> int:
        """Keep as much of the history as the messages still begin with, though they may be new objects."""
        readings = self.writer.readings
        known = messages[: len(readings)]
        # A caller that moves its cache breakpoint changes a message or two on every call.
        suspects = self._snapshot.suspects(known)
        same = next((at for at in suspects if self._read(known[at]) != readings[at]), len(known))
        if same < len(readings):
            self._media_bytes -= _encoded_size(readings[same:])
            self.history.truncate(same)
            self.view = None
        self.writer = Writer(self.format, list(messages), readings[:same])
        self._snapshot.retake(known[:same], suspects)
        return same

    def _read(self, source: M) -> Message:
        message = self.format.read(source)
        if message.role == "user" and not message.injected:
            wrapped = message.text and not own_words(message.text) and not message.text.isspace()
            if wrapped or (self._is_injected and self._is_injected(source)):
                return replace(message, injected=True)
        return message

    def _supply_answer(self, budget: int) -> None:
        """The last message is our tools' placeholder. Recall answers from those before it, as they were handed over."""
        history, ref = self.history, len(self.history) - 1
        if ref not in history.pairs.callers:
            return
        call, placeholder = history.call_of(ref), history.messages[ref]
        if call.name in RECALL.names:
            earlier = history.messages[: history.pairs.callers[ref][0]]
            text = self.recall.answer(earlier, call.arguments, budget=budget, tool=call.name)
        elif call.name in FIND_TOOLS.names:
            text = self.catalog.answer(call.arguments, self._embedder) if self.catalog else answers.NO_MATCH
        else:
            return
        history.truncate(ref)
        history.extend([replace(placeholder, text=text, supplied=True)])


def _encoded_size(messages: Sequence[Message]) -> int:
    """Of their media, as base64."""
    return sum([item.bytes * 4 // 3 for message in messages for item in message.media])
