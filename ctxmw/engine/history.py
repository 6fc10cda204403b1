"""A conversation as read so far, with the sizes, pairs and fingerprints that the stages share."""

import hashlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import msgspec

from ctxmw.engine.detect.injected import own_words
from ctxmw.engine.message import Call, Message
from ctxmw.engine.plan import PrefixHash
from ctxmw.engine.stages.repair import Pairs
from ctxmw.engine.tokens import estimate, estimate_json

T = TypeVar("T")

MESSAGE_FRAMING = 4
CALL_FRAMING = 10
_BLOCK = 128
_SMALLEST_BLOCK = 8
_MARKS_KEPT = 32
_FEATURES_KEPT = 2_000
_encode_sorted = msgspec.json.Encoder(order="sorted", enc_hook=str).encode


def call_tokens(call: Call) -> int:
    return CALL_FRAMING + estimate_json(call.arguments)


def tokens_of(message: Message) -> int:
    tokens = MESSAGE_FRAMING + estimate(message.text) + message.thinking + message.opaque
    for call in message.calls:
        tokens += call_tokens(call)
    for item in message.media:
        tokens += item.tokens
    return tokens


class History:
    """Messages by `ref`, their position. It grows by `extend`, so a call pays only for what is new."""

    AFTER_FIRST = 2
    """The place after the first lasting message."""

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self.messages: list[Message] = []
        self.tokens: list[int] = []
        self.total = 0
        self.places: list[int] = []
        """Odd for a lasting message; even, and shared with its neighbours, for one that may vanish next turn."""
        self.requests: list[int] = []
        """The refs of what the user really said."""
        self.replies: list[int] = []
        """The refs of the assistant's messages."""
        self.pairs = Pairs()
        self._marks = {0: hashlib.sha256()}
        self._anchors: dict[int, PrefixHash] = {}
        self._notes: defaultdict[object, dict[int, Any]] = defaultdict(dict)
        self.extend(messages)

    def __len__(self) -> int:
        return len(self.messages)

    @property
    def end(self) -> int:
        """The place after the last message."""
        return self.places[-1] + 1 if self.places else 0

    def extend(self, messages: Iterable[Message]) -> None:
        start, gap = len(self.messages), self.end & ~1
        self.messages += messages
        added = self.messages[start:]
        sizes = list(map(tokens_of, added))
        self.tokens += sizes
        self.total += sum(sizes)
        for ref, message in enumerate(added, start):
            if message.injected or message.role == "system":
                self.places.append(gap)
                continue
            self.places.append(gap + 1)
            gap += 2
            if message.role == "user":
                self.requests.append(ref)
            elif message.role == "assistant":
                self.replies.append(ref)
        self.pairs.extend(added, start)

    def truncate(self, length: int) -> None:
        self.pairs.truncate(self.messages, length)
        self.total -= sum(self.tokens[length:])
        self.messages = self.messages[:length]  # a new list: whoever holds the old one sees it only ever grow
        del self.tokens[length:], self.places[length:]
        del self.requests[bisect_left(self.requests, length) :], self.replies[bisect_left(self.replies, length) :]
        self._anchors = {}
        self._marks = {count: mark for count, mark in self._marks.items() if count <= length}
        for known in self._notes.values():
            for ref in [ref for ref in known if ref >= length]:
                del known[ref]

    def ref(self, place: int) -> int:
        """The first message at or after a place."""
        return bisect_left(self.places, place)

    def refs_at(self, place: int) -> range:
        """The message at a place, or the framework's notes that share it."""
        return range(self.ref(place), self.ref(place + 1))

    def place(self, ref: int) -> int:
        return self.places[ref] if ref < len(self.places) else self.end

    def boundary(self, ref: int) -> int:
        """The place just before a message, and before any of the framework's notes that came with it."""
        return self.place(ref) & ~1

    def call_of(self, result: int) -> Call:
        caller, slot = self.pairs.callers[result]
        return self.messages[caller].calls[slot]

    def tokens_of_call(self, result: int) -> int:
        known = self._notes[call_tokens]
        if result not in known:
            known[result] = call_tokens(self.call_of(result))
        tokens: int = known[result]
        return tokens

    def request_before(self, ref: int) -> int | None:
        position = bisect_left(self.requests, ref)
        return self.requests[position - 1] if position else None

    def replies_since(self, ref: int) -> int:
        return len(self.replies) - bisect_left(self.replies, ref)

    def notes(self, topic: object) -> dict[int, Any]:
        """Somewhere to keep, by ref, what was worked out from that message and earlier ones. It goes when they do."""
        return self._notes[topic]

    def feature(self, find: Callable[[Message], T], ref: int) -> T:
        """`find(message)`, worked out once."""
        known = self._notes[find]
        if ref not in known:
            if len(known) >= _FEATURES_KEPT:
                known.clear()  # only recent messages are asked about again, and those are soon worked out anew
            known[ref] = find(self.messages[ref])
        found: T = known[ref]
        return found

    def prefix_hash(self, end: int) -> PrefixHash:
        """Fingerprint the lasting messages before a place."""
        if known := self._anchors.get(end):
            return known
        count, marks = self.ref(end), self._marks
        mark = marks.pop(count, None) or self._hash_up_to(count)
        marks[count] = mark  # at the end, as the most recently used
        if len(marks) > 2 * _MARKS_KEPT:
            self._marks, self._anchors = {0: marks[0], **dict([*marks.items()][-_MARKS_KEPT:])}, {}
        prefix = PrefixHash(end, mark.hexdigest()[:24])
        if end <= self.end:
            self._anchors[end] = prefix
        return prefix

    def starts_with(self, prefix: PrefixHash) -> bool:
        """Whether the history still begins with what the prefix hash covers."""
        end = prefix.end
        return not end or (self._anchors.get(end) or (end <= self.end + 1 and self.prefix_hash(end))) == prefix

    def beginning(self, length: int) -> "History":
        """A copy of the first messages that another thread can size and fingerprint. It knows no pairs."""
        copy = History()
        copy.messages, copy.tokens, copy.places = self.messages[:length], self.tokens[:length], self.places[:length]
        copy.total, copy.requests = sum(copy.tokens), self.requests[: bisect_left(self.requests, length)]
        copy.replies = self.replies[: bisect_left(self.replies, length)]
        copy._marks = {count: mark for count, mark in self._marks.items() if count <= length}
        return copy

    def _hash_up_to(self, count: int) -> "hashlib._Hash":
        """Go on from the nearest mark. New ones are left ever closer to `count`: the next question is often there."""
        marks = self._marks
        if (done := max(marks)) > count:
            done = max(known for known in marks if known < count)
        mark = marks[done].copy()
        while True:
            block = self.messages[done : min(count, done + max(_SMALLEST_BLOCK, min((count - done) // 2, _BLOCK)))]
            mark.update("".join(map(_identity, block)).encode("utf-8", "surrogatepass"))
            if (done := done + len(block)) == count:
                return mark
            if count - done <= 2 * _BLOCK:
                marks[done] = mark.copy()


def _identity(message: Message) -> str:
    """What makes a message this one. Ids and thinking are left out: hosts change both in storage."""
    role, text = message.role, message.text
    if role == "user":
        if message.injected:
            return ""
        text = f"{message.speaker}:{own_words(text).strip()}"
    elif role == "system":
        return ""
    elif message.supplied:
        text = ""
    for call in message.calls:
        try:
            text += f"\0{call.name}{_encode_sorted(call.arguments).decode()}"
        except (TypeError, ValueError, RecursionError):
            text += f"\0{call.name}{call.arguments!a}"
    return f"{role}{len(text)}:{text}{message.attached}"
