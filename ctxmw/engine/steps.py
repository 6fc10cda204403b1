"""What can be told from the shape of the agent's steps, whatever its tools are called."""

import re

from ctxmw.engine.detect.declarations import NOTHING_DECLARED
from ctxmw.engine.detect.side_effects import is_action
from ctxmw.engine.history import History
from ctxmw.engine.message import Call, Message, has_body, strings_in
from ctxmw.engine.stages.repair import ASSISTANT_FILLER
from ctxmw.engine.view import View

_PATH = re.compile(r"(?:[A-Za-z]:)?[\w./\\~@+\[\]()-]{0,300}[\w\])]\.[A-Za-z]\w{0,7}")
_FILE_NAME = re.compile(r"(?<![\w.-])[\w.-]{1,80}\.[A-Za-z]\w{0,7}\b(?![/.(]\w)")
_SCANNED = 600
_LINE_PREFIX = "0123456789→:|+- \t"
_DISTINCTIVE = 24
_LONGEST = 120_000


def unread_from(view: View) -> int:
    """The position after the assistant's last message: what follows, the model has not answered yet."""
    position = len(view.messages)
    while position and ((last := view.messages[position - 1]).role != "assistant" or last is ASSISTANT_FILLER):
        position -= 1
    return position


def only_gathers(history: History) -> bool:
    """Whether the current turn has only looked things up, so that its results are the evidence for its answer."""
    start = history.requests[-1] if history.requests else 0
    known = history.notes(only_gathers)  # the last answer, so that a long turn is walked only once
    checked, holds = max([(start, True), *known.items()])
    holds = holds and not any(map(_acts, reversed(history.messages[checked + 1 :])))
    known.clear()
    known[len(history) - 1] = holds
    return holds


def is_path(text: str) -> bool:
    return len(text) < 300 and _PATH.fullmatch(text) is not None


def target(call: Call) -> str:
    """The name of the file that is one of the call's arguments, or ""."""
    paths = (value for value in call.arguments.values() if isinstance(value, str) and is_path(value))
    return next(paths, "").replace("\\", "/").rpartition("/")[2]


def subjects(call: Call) -> frozenset[str]:
    """The names of the files that a call is about: its target, or else those that its command mentions."""
    if name := target(call):
        return frozenset([name])
    return frozenset(name for text in strings_in(call.arguments) for name in _FILE_NAME.findall(text[:_SCANNED]))


def mentions(message: Message) -> frozenset[str]:
    return frozenset(_FILE_NAME.findall(message.text[: 4 * _SCANNED])).union(*map(subjects, message.calls))


def written(message: Message) -> frozenset[str]:
    return frozenset().union(*(subjects(call) for call in message.calls if has_body(call)))


def lines_of(message: Message) -> frozenset[int]:
    """Hashes of its distinctive lines, less line numbers and diff marks, so that a quote matches its source."""
    texts = [message.text, *strings_in([call.arguments for call in message.calls])]
    lines = "\n".join([text[:_LONGEST] for text in texts if "\n" in text]).splitlines()
    return frozenset([hash(bare) for line in lines if len(bare := line.lstrip(_LINE_PREFIX).rstrip()) >= _DISTINCTIVE])


def _acts(message: Message) -> bool:
    return any(is_action(call, NOTHING_DECLARED) for call in message.calls)
