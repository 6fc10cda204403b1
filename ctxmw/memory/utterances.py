"""What the user said, in pieces that each have a lasting fingerprint, and when they said it."""

import time
from collections import Counter
from collections.abc import Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from ctxmw.engine.detect.injected import own_words
from ctxmw.engine.message import Message
from ctxmw.engine.text import cut_before
from ctxmw.memory.grounding import own_sentences
from ctxmw.memory.notebook import Notebook
from ctxmw.runtime.host import digest

PIECE_CHARS = 1_200
"""A long message is read in pieces, so that each fits in a request. Their fingerprints are stored: don't change it."""

_TICK = 1e-6
"""Seconds between two messages of which only the order is known."""


class Utterance(NamedTuple):
    ref: int
    sentences: list[str]
    origin: str
    """The same for these words in this conversation, wherever a rewind or a sliding window has moved them."""

    @property
    def text(self) -> str:
        return " ".join(self.sentences)


def utterances(messages: Sequence[Message], conversation: str, last: int = 0) -> list[Utterance]:
    """Oldest first; with `last`, only those of that many of the user's messages."""
    spoken = [(ref, own_words(m.text)) for ref, m in enumerate(messages) if m.is_request]
    name = name_of(messages, conversation)
    repeats: Counter[str] = Counter()
    found = []
    for position, (ref, text) in enumerate(spoken):
        repeats[text] += 1  # said again, it may undo what was said in between
        if not last or position >= len(spoken) - last:
            stem = digest(name, text, repeats[text])
            found += [Utterance(ref, piece, digest(stem, n)) for n, piece in enumerate(_pieces(messages[ref].text))]
    return found


def name_of(messages: Sequence[Message], conversation: str) -> str:
    return conversation or digest(*(own_words(m.text) for m in islice((m for m in messages if m.is_request), 1)))


def record_times(notebook: Notebook, messages: Sequence[Message], conversation: str) -> None:
    """Record the time of the messages that are not yet answered. Hosts give none, and a note may be saved weeks on."""
    name = name_of(messages, conversation)
    if new := [_key(name, messages[ref]) for ref in _unanswered(messages)]:
        with notebook.store.journal(notebook.own, write=True) as journal:
            journal.record_times(new)


def times_said(notebook: Notebook, messages: Sequence[Message], conversation: str, started: float) -> dict[int, float]:
    """By ref, and rising. `started` is the time of the conversation's first call, or 0.

    A message with no record is dated as early as it can be, so that in doubt it undoes no other statement.
    """
    name, now = name_of(messages, conversation), time.time()
    keys = {ref: _key(name, message) for ref, message in enumerate(messages) if message.is_request}
    with notebook.store.journal(notebook.own) as journal:
        heard = journal.times(list(keys.values()))
    # Only the last time of the same words is recorded.
    recorded = {ref: heard[key] for key, ref in {key: ref for ref, key in keys.items()}.items() if key in heard}
    times, at = dict[int, float](), started or now
    for ref in keys:
        times[ref] = at = recorded.get(ref, at + _TICK)
    at = now
    for ref in reversed(keys):
        times[ref] = min(times[ref], at)
        at = times[ref] - _TICK
    return times


def source_of(ref: int, conversation: str, how: str) -> str:
    return f"{how}: message {ref}" + (f" of conversation {conversation!a:.200}" if conversation else "")


def _unanswered(messages: Sequence[Message]) -> list[int]:
    newest_first = takewhile(lambda ref: messages[ref].role != "assistant", reversed(range(len(messages))))
    return [ref for ref in newest_first if messages[ref].is_request]


def _key(name: str, message: Message) -> str:
    return digest("heard", name, own_words(message.text).strip())


def _pieces(text: str) -> list[list[str]]:
    pieces: list[list[str]] = []
    room = 0
    for sentence in own_sentences(text):
        start = 0
        while start < len(sentence):
            end = cut_before(sentence, start, start + PIECE_CHARS)
            if end - start > room:
                pieces.append([])
                room = PIECE_CHARS
            pieces[-1].append(sentence[start:end])
            room, start = room - (end - start), end
    return pieces
