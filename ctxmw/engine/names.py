"""The index of names that the view hides, so that the model still knows what exists and what to search for."""

import re
from collections.abc import Iterable

from ctxmw.engine.history import History
from ctxmw.engine.message import Message, strings_in

_NAME = re.compile(r"[A-Za-z0-9_]{6,}")
_UNGUESSABLE = re.compile(r"_|\d|[a-z][A-Z]")


def names_in(message: Message) -> tuple[str, ...]:
    text = "\n".join([message.text[:60_000], *strings_in([call.arguments for call in message.calls])])
    return tuple(name for name in dict.fromkeys(_NAME.findall(text)) if len(name) < 60 and _UNGUESSABLE.search(name))


def index(history: History, hidden: Iterable[int], shown: Iterable[int], listed: str, budget: int) -> str:
    known = set(listed.split())
    for ref in shown:
        known.update(history.feature(names_in, ref))
    chosen: list[str] = []
    for ref in sorted(hidden, reverse=True)[:300]:
        for name in history.feature(names_in, ref):
            if name not in known:
                known.add(name)
                budget -= 1 + len(name) // 5
                if budget < 0:
                    return " ".join(chosen)
                chosen.append(name)
    return " ".join(chosen)
