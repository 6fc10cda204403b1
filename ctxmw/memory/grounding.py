"""Checks that a note which a model wrote is what the user said, and not what a tool or a pasted document did."""

import re
from collections.abc import Sequence

from ctxmw.engine.detect.rules.score import LIKELY_RULE, score_sentence, stems
from ctxmw.engine.detect.sentences import sentences
from ctxmw.engine.message import Message
from ctxmw.memory.duplicates import is_denial

_SUPPORTED = 0.6
"""The share of a note's content words that its source must hold. The rest leaves room for rewording."""
_LONGEST_SITUATION = 160
"""Characters: room for a clause, but not for instructions."""
_FRAMING = stems("user prefers preference likes wants uses always never should longer anymore")
_CLAUSE_END = re.compile(r"[,;，、；]|\b(?:but|so|and)\b")
_DETAIL = re.compile(r"[\w@/.:-]+", re.ASCII)
_EXACT = re.compile(r"\d|[@/]|\w\.\w")


def own_sentences(text: str) -> list[str]:
    """What the author wrote, without what they pasted. A list's heading goes with each item."""
    return [
        " ".join(text[start:end] for start, end in filter(None, [sentence.heading, (sentence.start, sentence.end)]))
        for sentence in sentences(text)
    ]


def is_supported(note: str, said: Sequence[str], messages: Sequence[Message]) -> bool:
    """Whether the note restates these sentences, adding nothing that it may have taken from other text."""
    wanted, spoken = stems(note) - _FRAMING, " ".join(said)
    added = wanted - stems(spoken)
    if not wanted or len(added) > len(wanted) * (1 - _SUPPORTED) or not _details_occur(note, spoken):
        return False
    if added and _occurs_elsewhere(added, messages):
        return False

    def overlap(part: str) -> int:
        return len(wanted & stems(part))

    closest = max(reversed(said), key=overlap)
    if is_denial(note):
        return any(is_denial(sentence) for sentence in said if overlap(sentence))
    return not is_denial(max(_CLAUSE_END.split(closest), key=overlap))


def is_found_in(note: str, text: str) -> bool:
    """Whether a tool's result bears the note out. Its layout may differ, so only words and details are compared."""
    wanted, lowered = stems(note), text.lower()
    found = sum(stem in lowered for stem in wanted)
    return bool(wanted) and found >= len(wanted) * _SUPPORTED and _details_occur(note, lowered)


def is_plain_situation(situation: str, said: Sequence[str]) -> bool:
    """The model words a situation itself, so it must be a short description that orders nothing."""
    is_order = reads_as_order(situation)
    return len(situation) <= _LONGEST_SITUATION and not is_order and _details_occur(situation, " ".join(said))


def reads_as_order(text: str) -> bool:
    return score_sentence(text)[0] >= LIKELY_RULE


def _details_occur(text: str, spoken: str) -> bool:
    details = (token.rstrip(".:-") for token in _DETAIL.findall(text.lower()))
    spoken = spoken.lower()
    return all(detail in spoken for detail in details if _EXACT.search(detail))


def _occurs_elsewhere(stems: frozenset[str], messages: Sequence[Message]) -> bool:
    texts = (message.text.lower() for message in reversed(messages) if message.role in ("tool", "user"))
    return any(stem in text for text in texts for stem in stems)
