"""Keep a `History` in step with a host's messages, reading only what is new or changed, and write views back."""

from collections.abc import Callable, Sequence
from operator import getitem, is_
from typing import Any, Generic

from msgspec.structs import replace

from ctxmw.engine.effects import Request
from ctxmw.engine.history import History
from ctxmw.engine.injected import own_words
from ctxmw.engine.message import Message
from ctxmw.engine.view import OURS, View
from ctxmw.runtime.embedding import Embedder
from ctxmw.runtime.host import Format, M
from ctxmw.runtime.recall import Recall
from ctxmw.runtime.recall_tool import DEFERRED, NAMES

_BYTES_A_TOKEN = 8
_BYTES_A_MESSAGE = 2_500


class Writer(Generic[M]):
    """Turns a request's messages into the host's. An untouched one is the host's own object."""

    def __init__(self, format: Format[M], sources: list[M], readings: list[Message]) -> None:
        self.format, self.sources, self.readings = format, sources, readings
        self._written: dict[int, tuple[Message, M]] = {}

    def write(self, request: Request) -> list[M]:
        sources, readings, known, written = self.sources, self.readings, self._written, {}
        messages = []
        for ref, message in zip(request.refs, request.messages, strict=True):
            if ref != OURS and message is readings[ref]:
                messages.append(sources[ref])
                continue
            if (entry := known.get(id(message))) is None:
                if ref == OURS:
                    entry = message, self.format.create(message)
                else:
                    entry = message, self.format.rewrite(sources[ref], readings[ref], message)
            written[id(message)] = entry  # it holds the message, so that its id can't be reused
            messages.append(entry[1])
        self._written = written
        return messages

    def snapshot(self) -> "Writer[M]":
        copy = Writer(self.format, self.sources[:], self.readings[:])
        copy._written = self._written
        return copy


class Reader(Generic[M]):
    """One conversation's readings. It is only a cache: any reader gives the same history for the same messages."""

    def __init__(self, format: Format[M], embedder: Embedder | None) -> None:
        self.format = format
        self.history = History()
        self.view: View | None = None
        self.recall = Recall(embedder)
        self.writer = Writer(format, [], [])
        self._is_injected: Callable[[Any], bool] | None = None
        # What to look at on each call, as three lists in step: owner[key] must still equal the frozen value.
        self._owners: list[Any] = []
        self._keys: list[Any] = []
        self._frozen: list[Any] = []

    @property
    def weight(self) -> int:
        """Roughly the bytes that it keeps alive."""
        return self.history.total * _BYTES_A_TOKEN + len(self.history) * _BYTES_A_MESSAGE

    def sync(self, messages: Sequence[M], recall_budget: int, is_injected: Callable[[Any], bool] | None) -> None:
        self._is_injected = is_injected
        if not self._is_unchanged(messages):
            self._start_again(messages)
        sources, readings = self.writer.sources, self.writer.readings
        added = messages[len(sources) :]
        read = list(map(self._read, added))
        self._watch(added)
        sources += added
        readings += read
        start = 0
        for position, message in enumerate(read):
            if message.text == DEFERRED and message.role == "tool":
                self.history.extend(read[start : position + 1])
                self._supply_answer(recall_budget)
                start = position + 1
        self.history.extend(read[start:])

    def _is_unchanged(self, messages: Sequence[M]) -> bool:
        sources = self.writer.sources
        if len(messages) < len(sources):
            return False
        if not self.format.watched:
            sources[:] = messages[: len(sources)]
            return sources == self._frozen
        return all(map(is_, sources, messages)) and list(map(getitem, self._owners, self._keys)) == self._frozen

    def _start_again(self, messages: Sequence[M]) -> None:
        """Keep as much of the history as the messages still begin with, though they may be new objects."""
        readings, same = self.writer.readings, 0
        for reading, message in zip(readings, messages, strict=False):
            if self._read(message) != reading:
                break
            same += 1
        if same < len(readings):
            self.history.truncate(same)
            self.view = None
        self.writer = Writer(self.format, list(messages[:same]), readings[:same])
        self._owners, self._keys, self._frozen = [], [], []
        self._watch(self.writer.sources)

    def _read(self, source: M) -> Message:
        message = self.format.read(source)
        if message.role == "user" and not message.injected:
            wrapped = message.text and not own_words(message.text) and not message.text.isspace()
            if wrapped or (self._is_injected and self._is_injected(source)):
                return replace(message, injected=True)
        return message

    def _watch(self, messages: Sequence[M]) -> None:
        if not self.format.watched:
            self._frozen += map(freeze, messages)
            return
        content, *others = self.format.watched
        owners = list(map(vars, messages))
        self._owners += owners
        self._keys += [content] * len(owners)
        self._frozen += [value if type(value := owner[content]) is str else freeze(value) for owner in owners]
        for key in others:
            filled = [owner for owner in owners if owner.get(key)]
            self._owners += filled
            self._keys += [key] * len(filled)
            self._frozen += [freeze(owner[key]) for owner in filled]

    def _supply_answer(self, budget: int) -> None:
        """The last message is recall's placeholder: answer from the messages before it, as they were handed to us."""
        history, ref = self.history, len(self.history) - 1
        if ref in history.pairs.callers and (call := history.call_of(ref)).name in NAMES:
            placeholder, earlier = history.messages[ref], history.messages[: history.pairs.callers[ref][0]]
            text = self.recall.answer(earlier, call.arguments, budget=budget, tool=call.name)
            history.truncate(ref)
            history.extend([replace(placeholder, text=text, supplied=True)])


def freeze(value: Any) -> Any:
    """A copy that a later edit in place won't reach. Strings are shared, so that comparing them is instant."""
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) is str else freeze(item) for key, item in value.items()}
    if kind is list:
        return [freeze(item) for item in value]
    return value
