"""A conversation as read so far, with the sizes, pairs and fingerprints that the stages share."""

import hashlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import msgspec

from ctxmw.engine.detect.injected import own_words
from ctxmw.engine.message import Call, Message
from ctxmw.engine.places import START, Place, after, gap_before
from ctxmw.engine.plan import PrefixHash
from ctxmw.engine.repair import Pairs
from ctxmw.engine.tokens import estimate, estimate_json

T = TypeVar("T")

MESSAGE_FRAMING = 4
CALL_FRAMING = 10
"""Tokens that a chat template puts around each message, and around each tool call."""
_BLOCK = 128
_SMALLEST_BLOCK = 8
"""The most and the fewest messages that are hashed in one update."""
_STATES_KEPT = 32
"""Hashing goes on from saved states of the hash function, one for each prefix that was asked about lately."""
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

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self.messages: list[Message] = []
        self.tokens: list[int] = []
        self.total = 0
        self.places: list[Place] = []
        """The stable name of each message: see `places`."""
        self.end = START
        """The place after the last message."""
        self.requests: list[int] = []
        """The refs of what the user really said."""
        self.replies: list[int] = []
        """The refs of the assistant's messages."""
        self.pairs = Pairs()
        self._states = {0: hashlib.sha256()}
        self._hashes: dict[Place, PrefixHash] = {}
        self._caches: defaultdict[object, dict[int, Any]] = defaultdict(dict)
        self.extend(messages)

    def __len__(self) -> int:
        return len(self.messages)

    def extend(self, messages: Iterable[Message]) -> None:
        start, places, gap = len(self.messages), cast("list[int]", self.places), int(gap_before(self.end))
        self.messages += messages
        added = self.messages[start:]
        sizes = list(map(tokens_of, added))
        self.tokens += sizes
        self.total += sum(sizes)
        for ref, message in enumerate(added, start):
            role = message.role
            if message.injected or role == "system":
                places.append(gap)
                continue
            places.append(gap + 1)
            gap += 2
            if role == "user":
                self.requests.append(ref)
            elif role == "assistant":
                self.replies.append(ref)
        self.end = _end_of(self.places)
        self.pairs.extend(added, start)

    def truncate(self, length: int) -> None:
        self.pairs.truncate(self.messages, length)
        self.total -= sum(self.tokens[length:])
        self.messages = self.messages[:length]  # a new list: whoever holds the old one sees it only ever grow
        del self.tokens[length:], self.places[length:]
        self.end = _end_of(self.places)
        del self.requests[bisect_left(self.requests, length) :], self.replies[bisect_left(self.replies, length) :]
        self._hashes = {}
        self._states = {count: state for count, state in self._states.items() if count <= length}
        for known in self._caches.values():
            for ref in [ref for ref in known if ref >= length]:
                del known[ref]

    def ref(self, place: Place) -> int:
        """The first message at or after a place."""
        return bisect_left(self.places, place)

    def refs_at(self, place: Place) -> range:
        """The message at a place, or the transient messages that share it."""
        return range(self.ref(place), self.ref(after(place)))

    def place(self, ref: int) -> Place:
        return self.places[ref] if ref < len(self.places) else self.end

    def boundary(self, ref: int) -> Place:
        """The place just before a message, and before any transient messages that came with it."""
        return gap_before(self.place(ref))

    def call_of(self, result: int) -> Call:
        caller, slot = self.pairs.callers[result]
        return self.messages[caller].calls[slot]

    def tool_of(self, ref: int) -> str | None:
        """The name of the tool whose result this is. None for any other message."""
        return self.call_of(ref).name if ref in self.pairs.callers else None

    def tokens_of_call(self, result: int) -> int:
        known = self._caches[call_tokens]
        if result not in known:
            known[result] = call_tokens(self.call_of(result))
        tokens: int = known[result]
        return tokens

    def request_before(self, ref: int) -> int | None:
        position = bisect_left(self.requests, ref)
        return self.requests[position - 1] if position else None

    def replies_since(self, ref: int) -> int:
        return len(self.replies) - bisect_left(self.replies, ref)

    def cache(self, topic: object) -> dict[int, Any]:
        """Somewhere to keep, by ref, what was worked out from that message and earlier ones. It goes when they do."""
        return self._caches[topic]

    def feature(self, find: Callable[[Message], T], ref: int) -> T:
        """`find(message)`, worked out once."""
        known = self._caches[find]
        if ref not in known:
            if len(known) >= _FEATURES_KEPT:
                known.clear()  # only recent messages are asked about again, and those are soon worked out anew
            known[ref] = find(self.messages[ref])
        found: T = known[ref]
        return found

    def prefix_hash(self, end: Place) -> PrefixHash:
        """Fingerprint the lasting messages before a place."""
        if known := self._hashes.get(end):
            return known
        count, states = self.ref(end), self._states
        state = states.pop(count, None) or self._hash_up_to(count)
        states[count] = state  # at the end, as the most recently used
        if len(states) > 2 * _STATES_KEPT:
            self._states, self._hashes = {0: states[0], **dict([*states.items()][-_STATES_KEPT:])}, {}
        prefix = PrefixHash(end, state.hexdigest()[:24])
        if end <= self.end:
            self._hashes[end] = prefix
        return prefix

    def starts_with(self, prefix: PrefixHash) -> bool:
        """Whether the history still begins with what the prefix hash covers."""
        end = prefix.end
        return not end or (self._hashes.get(end) or (end <= after(self.end) and self.prefix_hash(end))) == prefix

    def beginning(self, length: int) -> "History":
        """A copy of the first messages that another thread can size and fingerprint. It knows no pairs."""
        copy = History()
        copy.messages, copy.tokens, copy.places = self.messages[:length], self.tokens[:length], self.places[:length]
        copy.total, copy.requests = sum(copy.tokens), self.requests[: bisect_left(self.requests, length)]
        copy.replies = self.replies[: bisect_left(self.replies, length)]
        copy.end = _end_of(copy.places)
        copy._states = {count: state for count, state in self._states.items() if count <= length}
        return copy

    def _hash_up_to(self, count: int) -> "hashlib._Hash":
        """Go on from the nearest saved state. More are saved close to `count`, where the next question often is."""
        states = self._states
        if (done := max(states)) > count:
            done = max(known for known in states if known < count)
        state = states[done].copy()
        while True:
            block = self.messages[done : min(count, done + max(_SMALLEST_BLOCK, min((count - done) // 2, _BLOCK)))]
            state.update("".join(map(_identity, block)).encode("utf-8", "surrogatepass"))
            if (done := done + len(block)) == count:
                return state
            if count - done <= 2 * _BLOCK:
                states[done] = state.copy()


def _end_of(places: list[Place]) -> Place:
    return after(places[-1]) if places else START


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
