"""What the user said, in pieces that each have a lasting fingerprint."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ctxmw.engine.message import Message
from ctxmw.engine.text import cut_before
from ctxmw.engine.words.injected import own_words
from ctxmw.memory.grounding import own_sentences
from ctxmw.runtime.host import digest

PIECE_CHARS = 1_200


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
    spoken = [(ref, own_words(m.text)) for ref, m in enumerate(messages) if m.role == "user" and not m.injected]
    name = conversation or digest(*(text for _, text in spoken[:1]))
    repeats: Counter[str] = Counter()
    found = []
    for position, (ref, text) in enumerate(spoken):
        repeats[text] += 1  # said again, it may undo what was said in between
        if not last or position >= len(spoken) - last:
            stem = digest(name, text, repeats[text])
            found += [Utterance(ref, piece, digest(stem, n)) for n, piece in enumerate(_pieces(messages[ref].text))]
    return found


def source_of(utterance: Utterance, conversation: str, how: str) -> str:
    return f"{how}: message {utterance.ref}" + (f" of conversation {conversation!a:.200}" if conversation else "")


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
