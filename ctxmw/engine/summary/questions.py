"""Finds what a short message answered: "yes" or "Option B." means nothing without the words before it.

An offer needs no question mark, so a reply is also known by how little it says. A short new request is no reply.
"""

import re
from collections.abc import Sequence

from ctxmw.engine.detect.declarations import AGENT
from ctxmw.engine.detect.injected import own_words
from ctxmw.engine.detect.labels import has_question, is_question
from ctxmw.engine.detect.rules.find import points_elsewhere, statements_in
from ctxmw.engine.detect.rules.score import LIKELY_RULE, has_known_words, stems
from ctxmw.engine.message import Message, strings_in
from ctxmw.engine.ranges import Range, trimmed
from ctxmw.engine.text import MOST_CHARS_A_TOKEN, cached_by_text, head_of, tail_of
from ctxmw.engine.tokens import estimate

_BARE_TOKENS, _BARE_WORDS = 10, 6
"""A message within either limit says too little to stand alone. Words count too, as some scripts take many tokens."""
_BARE_STEMS = 3
"""So does one with no more content words than this, however many other words it has."""
_TERSE_ANSWER = 5
"""Tokens. A message this short may be an answer, whatever it says."""
_LONGEST_ANSWER = 60
"""Tokens. A longer message makes sense without the words before it."""
_QUESTION_CHARACTERS = 160, 800
"""The least and the most that is kept of a question, by the budget. The most holds a list of options too."""
_LONGEST_SEARCHED = 20_000
"""Characters at the end of the assistant's message in which options are looked for."""
_LAST_PIECES = 8
"""Sentences at the end that fill any room that is left."""
_GAP = " […] "
_PIECE = re.compile(r"(?:[^\n.!?。！？।؟]|[.!?](?=\S)|(?<=\b\w)\.)+[.!?。！？।؟]*")
"""A sentence or a line. The stop after an item's number ends none."""
_OPTION = re.compile(r"^[\s#*>-]*(?:\w+ )?[(\[（]?(?:\w|\d\d)\**[.):\]）：、]|[(（]\w[)）]|\s[A-Z\d]\)|^\s*[-*•①-⑳]")
_WORD = re.compile(r"[A-Za-z\d]+")


def is_bare(text: str) -> bool:
    """Whether a message of the user's says too little to be shown without the words before it."""
    words = own_words(text)
    if _size(text) > _LONGEST_ANSWER or is_question(words):
        return False
    about = len(stems(words))
    # "Never book Mondays" stands on its own, but "Yes, always do that" does not.
    if about > 1 and any(statement.score >= LIKELY_RULE for statement in statements_in(text)):
        return False
    return _size(text) <= _BARE_TOKENS or about <= _BARE_STEMS or 1 < len(words.split()) <= _BARE_WORDS


def words_before(messages: Sequence[Message], ref: int, budget: int) -> str:
    """The assistant's message before a short one of the user's. `budget` is that of the user's words."""
    if _size(messages[ref].text) > _LONGEST_ANSWER:
        return ""
    earlier = (messages[at] for at in range(ref - 1, -1, -1))
    before = next((message for message in earlier if not message.injected and message.role != "system"), None)
    if not before or not (before.role == "assistant" or (before.role == "tool" and before.speaker == AGENT)):
        return ""
    text = before.text
    if before.role == "tool":  # the result may be a mere receipt for words that are in the call
        calls = next((message.calls for message in earlier if message.calls), ())
        said = "\n".join(strings_in([call.arguments for call in calls if before.call_id in (call.id, call.alias)]))
        text = f"{said}\n{text}" if _size(text) <= _BARE_TOKENS else text
    least, most = _QUESTION_CHARACTERS
    return _abridged(text.strip(), own_words(messages[ref].text), max(least, min(budget // 2, most)))


def question_before(messages: Sequence[Message], ref: int, budget: int, *, sure: bool = False) -> str:
    """`words_before`, if the user's message reads as an answer to them. With `sure`, being terse is not enough."""
    text = messages[ref].text
    if is_question(own_words(text)):
        return ""
    words = words_before(messages, ref, budget)
    is_answer = has_question(words) or (not sure and _size(text) <= _TERSE_ANSWER) or _leans_on_earlier_words(text)
    return words if is_answer else ""


def _leans_on_earlier_words(text: str) -> bool:
    """Whether it refers back, as "Yes, do that" does. In a language without cues, any bare message is taken to."""
    words = own_words(text)
    return is_bare(text) and (len(stems(words)) <= 1 or points_elsewhere(words) or not has_known_words(words))


@cached_by_text
def _abridged(text: str, reply: str, length: int) -> str:
    """At most about `length` characters of a text: what the reply names, the end, the options, and then the start."""
    if len(text) <= length:
        return text
    read = _PIECE.finditer(text, max(0, len(text) - _LONGEST_SEARCHED))
    pieces = [trimmed(text, *piece.span()) for piece in read if not piece[0].isspace()] or [(0, len(text))]
    marks, about = {word for word in _WORD.findall(reply.upper()) if len(word) <= 2}, stems(reply)
    options = {piece: found for piece in pieces if (found := _OPTION.findall(text[piece[0] : piece[1]]))}
    chosen = [piece for piece, found in options.items() if not marks.isdisjoint(_WORD.findall(" ".join(found).upper()))]
    shared = {piece: len(about & stems(text[piece[0] : piece[1]])) for piece in pieces}
    named = [max(reversed(pieces), key=shared.__getitem__)] if any(shared.values()) else []
    asking = [piece for piece in pieces if is_question(text[piece[0] : piece[1]])]
    kept: dict[Range, str] = {}
    left = length
    wanted = [*chosen[-2:], pieces[-1], *named, *asking[-1:], *options, pieces[0], *pieces[:-_LAST_PIECES:-1]]
    for start, end in dict.fromkeys(wanted):
        is_last = end == len(text)
        size = length // (4 if (start, end) in options and (start, end) not in chosen else 2)
        part = (tail_of if is_last else head_of)(text[start:end], size)
        if len(part) + len(_GAP) <= left:
            kept[(end - len(part), end) if is_last else (start, start + len(part))] = part
            left -= len(part) + len(_GAP)
    shown, position = "", 0
    for (start, end), part in sorted(kept.items()):
        shown += (_GAP if text[position:start].strip() else text[position:start][-2:]) + part
        position = end
    return (shown + _GAP * (position < len(text))).strip()


def _size(text: str) -> int:
    return estimate(own_words(text)[: MOST_CHARS_A_TOKEN * _LONGEST_ANSWER])
