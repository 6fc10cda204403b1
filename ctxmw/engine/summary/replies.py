"""Whether the model's reply to a request for a summary or for notes can be used."""

import re

from ctxmw.engine.effects import Reply
from ctxmw.engine.tokens import estimate

_LONGEST_DECLINE = 150
"""Tokens. A model that declines takes a few sentences, in any language; one that summarises in prose takes more."""
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# A Markdown heading, or the first of the headings that we ask for in another style, such as "**Goal:**".
_HEADING = re.compile(
    r"^ {0,3}(?:#{1,6}(?: +\S|[^\W\d])|[-*_\d. ]{0,6}(?i:goal|notes)[*_]* *(?:[:：]|$))", re.MULTILINE
)
_ENGLISH = re.compile(r"\b(?:the|have|been)\b", re.IGNORECASE)
_SPEAKS_OR_DENIES = re.compile(
    r"\b(?:i|me|my|your?|sorry|apolog\w+|please|no|not|none|nothing|never|cannot|only|un\w*ble|unfortunately|impossible"
    r"|outside|beyond|against|summar\w+|request\w*|assist\w*|declin\w+|refus\w+|den(?:y|ied)|blocked)\b|n['’]t|\?",
    re.IGNORECASE,
)


class Unusable(Exception):
    """The model answered, but not with what it was asked to write."""


def usable_text(reply: Reply, words: int = _LONGEST_DECLINE) -> str:
    """The reply's text, fit to store. Raises `Unusable` for a tool call, or a cut-off, empty or declining reply.

    `words` is the length that was asked for: where that is very small, a real summary is short too.
    """
    if reply.calls:
        raise Unusable("the model called a tool instead")
    if reply.cut_off or reply.window_full:
        raise Unusable("the summary was cut off")
    text = _without_thinking(_UNSTORABLE.sub("", reply.text)).strip()
    if not any(character.isalpha() for character in text):
        raise Unusable("the summary was empty")
    if estimate(text) < min(words, _LONGEST_DECLINE) and not (_HEADING.search(text) or _is_a_report(text)):
        raise Unusable("the model seems to have declined: its reply was short and had none of the headings")
    return text


def _is_a_report(text: str) -> bool:
    """Whether a short reply with no heading is a plain statement, and so not the model declining.

    It must address nobody and deny nothing. That can be told only in English, so other languages get a no.
    """
    return bool(_ENGLISH.search(text)) and not _SPEAKS_OR_DENIES.search(text)


def _without_thinking(answer: str) -> str:
    """The answer less a leading <think> block, which some local servers leave in, at times without its opening tag."""
    thought, closed, rest = answer.partition("</think>")
    opened = thought.lstrip().startswith("<think>")
    return rest if opened or (closed and thought.endswith("\n") and "<think>" not in thought) else answer
