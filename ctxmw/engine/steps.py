"""What can be told from the shape of the agent's steps, whatever its tools are called."""

import re

from ctxmw.engine.history import History
from ctxmw.engine.message import Call, Message, strings_in
from ctxmw.engine.view import View

_BODY = 200
_FILE = re.compile(r"(?<![\w.-])[\w.-]{1,80}\.[A-Za-z]\w{0,7}\b")
_SCANNED = 2_000
_LONGEST_LOOK_BACK = 500


def unread_from(view: View) -> int:
    """The position after the assistant's last message: what follows, the model has not answered yet."""
    position = len(view.messages)
    while position and view.messages[position - 1].role != "assistant":
        position -= 1
    return position


def has_body(call: Call) -> bool:
    """Whether the call carries a body of text, as a write does."""
    return any((len(text) >= _BODY and "\n" in text) or len(text) >= 2 * _BODY for text in strings_in(call.arguments))


def only_gathers(history: History) -> bool:
    """Whether the current turn has only looked things up, so that its results are the evidence for its answer."""
    start = history.requests[-1] if history.requests else 0
    return not any(history.feature(_writes, ref) for ref in range(len(history) - 1, start, -1))


def subjects(call: Call) -> frozenset[str]:
    """The files that a call is about."""
    return frozenset(name for text in strings_in(call.arguments) for name in _FILE.findall(text[:300]))


def mentions(message: Message) -> frozenset[str]:
    return frozenset(_FILE.findall(message.text[:_SCANNED])).union(*map(subjects, message.calls))


def _writes(message: Message) -> bool:
    return any(map(has_body, message.calls))
