"""Checks that a note which a model wrote is what the user said, and not what a tool or a pasted document did."""

import re
from collections.abc import Sequence
from itertools import chain

from msgspec.structs import replace

from ctxmw.engine.detect.rules.score import LIKELY_RULE, score_sentence, stems
from ctxmw.engine.detect.sentences import sentences
from ctxmw.engine.message import Message
from ctxmw.memory.duplicates import is_denial
from ctxmw.memory.note import Note, checked, is_lasting

_SUPPORTED = 0.6
"""The share of a note's content words that its source must hold. The rest leaves room for rewording."""
_LONGEST_SITUATION = 160
"""Characters: room for a clause, but not for instructions."""
_EARLIER_MESSAGES = 3
"""How far back "she" or "I meant" may refer."""
_LONGEST_QUESTION = 200
_CHANCE_WORDS = 2
"""So many of a question's words may occur in other text by chance. More may have been copied from it."""
_QUESTION = re.compile(r"[?？؟]\W*$")
_FRAMING = stems("user user's prefers preference likes wants uses always never should longer anymore")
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
    # "See" in the user's own "seeing" is not from elsewhere.
    if _occurs_elsewhere(frozenset(stem for stem in added if stem not in spoken.lower()), messages):
        return False

    sentence = _closest(note, said[::-1])
    is_asked = _QUESTION.search(_closest(note, re.split("[,;，；]", sentence))) and not is_lasting(sentence)
    if is_asked and any(is_found_in(note, message.text) for message in messages if message.role == "tool"):
        return False  # the user only asked, and a tool answered
    if is_denial(note):
        return any(is_denial(sentence) for sentence in said if wanted & stems(sentence))
    return not _is_denied(note, said)


def is_continued(note: str, said: Sequence[str], messages: Sequence[Message], ref: int, old: Note | None) -> bool:
    """Whether it restates message `ref` with what that refers to: their last messages, or the note that it corrects."""
    requests = [message for message in messages[:ref] if message.is_request][-_EARLIER_MESSAGES:]
    parts = [own_sentences(message.text) for message in requests]
    earlier = [*([old.text] if old and old.verified else []), *chain.from_iterable(parts)]
    if not is_supported(note, [*earlier, *said], messages) or any(is_supported(note, each, messages) for each in parts):
        return False  # an earlier statement must not be dated as this one
    if stems(note) & stems(" ".join(said)):
        return not _is_denied(note, said)
    return not is_supported(note, earlier, messages)


def with_question(note: str, answer: Sequence[str], messages: Sequence[Message], ref: int) -> str:
    """Message `ref`'s answer and the question before it, if the note needs both: "Peanuts." means little alone.

    Both are kept word for word, since words alone can't tell whether the answer agrees, or whom it is about.
    """
    reply = messages[ref - 1].text if ref and messages[ref - 1].role == "assistant" else ""
    questions = [text for text in own_sentences(reply) if _QUESTION.search(text) and len(text) <= _LONGEST_QUESTION]
    question, said = _closest(note, questions or [""]), _closest(note, answer)
    if not (stems(note) & stems(question)) - stems(said):
        return ""
    copied = sum(_occurs_elsewhere(frozenset([stem]), messages[:ref]) for stem in stems(question))
    return f"Asked “{question}”, they said: {said}" if copied <= _CHANCE_WORDS else ""


def with_standing(note: Note, said: Sequence[str], replaces: str) -> Note:
    """A model's note of the user's words, durable if it should be whatever form the model gave it."""
    if note.situation and note.is_vital:  # as a prediction it would fade, and be shown only to a message that matches
        return checked(replace(note, text=f"{note.text} ({note.situation})", situation="", durable=True))
    if note.situation or note.durable or replaces:  # a correction takes the standing of the old note
        return note
    return replace(note, durable=is_lasting(_closest(note.text, said[::-1])))  # "I live in", not "User lives in"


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


def _is_denied(note: str, said: Sequence[str]) -> bool:
    return not is_denial(note) and is_denial(_closest(note, _CLAUSE_END.split(_closest(note, said[::-1]))))


def _closest(note: str, parts: Sequence[str]) -> str:
    wanted = stems(note) - _FRAMING
    return max(parts, key=lambda part: len(wanted & stems(part)))


def _details_occur(text: str, spoken: str) -> bool:
    details = (token.rstrip(".:-") for token in _DETAIL.findall(text.lower()))
    spoken = spoken.lower()
    return all(detail in spoken for detail in details if _EXACT.search(detail))


def _occurs_elsewhere(stems: frozenset[str], messages: Sequence[Message]) -> bool:
    texts = (message.text.lower() for message in reversed(messages) if message.role in ("tool", "user"))
    return bool(stems) and any(stem in text for text in texts for stem in stems)
