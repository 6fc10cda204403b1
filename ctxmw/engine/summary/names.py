"""The index of names that the view hides, so that the model still knows what exists and what to search for."""

import re
from collections.abc import Callable, Iterable, Sequence

from ctxmw.engine.history import History
from ctxmw.engine.message import Message, strings_in
from ctxmw.engine.paths import is_path
from ctxmw.engine.tokens import estimate

_WORD = re.compile(r"[A-Za-z0-9_]{6,60}")
_UNGUESSABLE = re.compile(r"_|\d|[a-z][A-Z]")
# A redactor that runs after us knows a secret by its shape or its label, which a name in the index would have lost.
_MAYBE_SECRET = re.compile(r"\d|^[A-Za-z]{32,}$")
_SECRET_PLACE = re.compile(r"@|(?:secret|passw(?:or)?d|token|key)\W{0,3}[=:]|bearer ")
_SECRET_HINTS = ("@", "secret", "passw", "token", "key", "bearer")
_SCANNED, _SCANNED_FOR_PATHS = 60_000, 20_000
"""Characters of a message that are read, so that a huge result takes no longer than a large one."""
_MOST_HIDDEN, _MOST_SHOWN = 600, 200
"""How many of the newest hidden and shown messages are read. By then `_DECAY` has left a name little weight."""
_PATHS_SHARE = 0.4
"""Of the budget. A path costs several names' worth of tokens, so paths must not take it all."""
_OWN_WEIGHT = 6
"""For a name outside tool results. One that the agent has used itself is the likeliest to be used again."""
_DECAY = 0.995
"""What a mention keeps of its weight for each later message."""


def index(history: History, hidden: Iterable[int], shown: Sequence[int], listed: str, budget: int) -> str:
    """Names on one line, then paths a line each, from `hidden` messages; less those `shown` or already `listed`."""
    newest = sorted(hidden, reverse=True)[:_MOST_HIDDEN]
    known, shown = listed.split(), shown[-_MOST_SHOWN:]
    paths = _best(history, _paths_in, newest, shown, known, int(budget * _PATHS_SHARE))
    lines = "".join(f"\n{path}" for path in paths)
    return " ".join(_best(history, _names_in, newest, shown, known, budget - estimate(lines))) + lines


def _best(
    history: History,
    find: Callable[[Message], tuple[str, ...]],
    hidden: Sequence[int],
    shown: Sequence[int],
    listed: Iterable[str],
    budget: int,
) -> list[str]:
    """What `find` finds most often and most recently in the hidden messages, within `budget` tokens."""
    scores: dict[str, float] = {}
    for ref in hidden:
        weight = _DECAY ** (hidden[0] - ref) * (1 if history.messages[ref].role == "tool" else _OWN_WEIGHT)
        for name in history.feature(find, ref):
            scores[name] = scores.get(name, 0) + weight
    known = set(listed).union(*(history.feature(find, ref) for ref in shown)) if scores else set()
    chosen = []
    for name in sorted(scores, key=scores.__getitem__, reverse=True):
        if name not in known:
            if (budget := budget - estimate(name)) < 0:
                break
            chosen.append(name)
    return chosen


def _names_in(message: Message) -> tuple[str, ...]:
    """Identifiers that the model could not guess: with an underscore, a digit or camelCase."""
    if message.role == "assistant":
        text = "\n".join([message.text, *strings_in([call.arguments for call in message.calls])])[:_SCANNED]
        return tuple(filter(_UNGUESSABLE.search, dict.fromkeys(_WORD.findall(text))))
    text = message.text[:_SCANNED]
    if any(map(text.lower().__contains__, _SECRET_HINTS)):
        text = "\n".join(line for line in text.splitlines() if not _SECRET_PLACE.search(line.lower()))
    words = filter(_UNGUESSABLE.search, dict.fromkeys(_WORD.findall(text)))
    return tuple(word for word in words if not _MAYBE_SECRET.search(word))


def _paths_in(message: Message) -> tuple[str, ...]:
    """The paths that a call names or a listing holds."""
    values = (value for call in message.calls for value in call.arguments.values() if isinstance(value, str))
    texts = (*message.text[:_SCANNED_FOR_PATHS].splitlines(), *values)
    return tuple(dict.fromkeys(text for text in texts if "/" in text and is_path(text)))
