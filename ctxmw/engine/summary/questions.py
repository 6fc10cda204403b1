"""Finds what a short message answered: "yes" or "Option B." means nothing without its question."""

from collections.abc import Sequence

from ctxmw.engine.detect.injected import own_words
from ctxmw.engine.detect.labels import has_question, is_question
from ctxmw.engine.message import Message
from ctxmw.engine.text import tail_of
from ctxmw.engine.tokens import estimate

BARE = 10
"""Tokens. After a question, a message this short can't be shown without it."""
_TERSE = 5
"""One this short may be an answer even if what it follows has no question mark."""
_LONGEST_ANSWER = 60
_QUESTION_CHARACTERS = 160, 600
"""The least holds a question, and the most a list of options too. Between them it goes by the budget."""


def words_before(messages: Sequence[Message], ref: int, budget: int) -> str:
    """The end of the assistant's message that a short one of the user's followed. `budget` is for the user's words."""
    if _size(messages[ref]) > _LONGEST_ANSWER:
        return ""
    earlier = (messages[at] for at in range(ref - 1, -1, -1))
    before = next((message for message in earlier if not message.injected and message.role != "system"), None)
    if not before or before.role != "assistant":
        return ""
    least, most = _QUESTION_CHARACTERS
    text, length = before.text.strip(), max(least, min(budget // 2, most))
    return text if len(text) <= length else f"[…] {tail_of(text, length)}"


def question_before(messages: Sequence[Message], ref: int, budget: int, *, sure: bool = False) -> str:
    """Those words, if the user's message reads as an answer to them. With `sure`, only if they ask something."""
    if is_question(own_words(messages[ref].text)):
        return ""
    words = words_before(messages, ref, budget)
    return words if has_question(words) or (not sure and _size(messages[ref]) <= _TERSE) else ""


def _size(message: Message) -> int:
    return estimate(own_words(message.text)[: 20 * _LONGEST_ANSWER])
