"""Finds what a short message answered: "yes" or "Option B." means nothing without its question."""

from collections.abc import Sequence

from ctxmw.engine.detect.injected import own_words
from ctxmw.engine.detect.labels import has_question, is_question
from ctxmw.engine.message import Message
from ctxmw.engine.text import MOST_CHARS_A_TOKEN, tail_of
from ctxmw.engine.tokens import estimate

BARE_ANSWER = 10
"""Tokens. After a question, a message this short can't be shown without it."""
_TERSE_ANSWER = 5
"""One this short may be an answer even if what it follows has no question mark."""
_LONGEST_ANSWER = 60
"""Tokens. A longer message makes sense without the words before it."""
_QUESTION_CHARACTERS = 160, 600
"""The least and the most that is kept of a question, by the budget. The most holds a list of options too."""


def words_before(messages: Sequence[Message], ref: int, budget: int) -> str:
    """The end of the assistant's message before a short one of the user's. `budget` is that of the user's words."""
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
    """`words_before`, if the user's message reads as an answer to them. With `sure`, only if they hold a question."""
    if is_question(own_words(messages[ref].text)):
        return ""
    words = words_before(messages, ref, budget)
    return words if has_question(words) or (not sure and _size(messages[ref]) <= _TERSE_ANSWER) else ""


def _size(message: Message) -> int:
    return estimate(own_words(message.text)[: MOST_CHARS_A_TOKEN * _LONGEST_ANSWER])
