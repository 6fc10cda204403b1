"""The plan as a chat model stores it: in each reply's metadata, so that it is kept wherever the reply is.

A long text, such as the summary, is written on one reply, and later plans name it by its hash. Older replies are then
emptied in place, which reaches a list or a graph's state but not storage that only appends.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import filterfalse, islice
from typing import Any

from langchain_core.messages import BaseMessage

from ctxmw.engine.history import History
from ctxmw.engine.places import count_lasting
from ctxmw.integrations._plans import TEXT_PARTS, last_prefix, without_quotes
from ctxmw.runtime.host import PLAN_KEY, digest

_TEXTS, _NAME = "texts", "$text"
_LONG_TEXT = 80
"""Characters. A shorter text takes little more room than its name."""
_LEAST_COVERED = 1 / 3
"""A plan that was made for less than this share of the messages before its reply belongs to another prompt."""


class PlanStorage:
    """The entries under our key on one history's replies. An entry is a plan, texts that plans name, or both."""

    def __init__(self, messages: Sequence[BaseMessage]) -> None:
        # The whole history is searched each time, since an application may put a reply's metadata on any message.
        self._positions = [position for position, m in enumerate(messages) if m.response_metadata.get(PLAN_KEY)]
        self._replies = [messages[position] for position in self._positions]

    def read(self) -> object:
        """The newest plan."""
        if not (newest := next(self._with_plans(), None)):
            return None
        entry = _entry(newest)
        texts = {name: text for message in self._replies for name, text in _texts(message).items()}
        if not isinstance(entry, dict):
            return entry
        plan = {key: value for key, value in entry.items() if key != _TEXTS}
        with suppress(KeyError, TypeError):
            return _mapped(plan, lambda part: texts[part[_NAME]] if isinstance(part, dict) else part)
        return without_quotes(plan)  # the reply that held a text has been removed

    def new(self, plan: dict[str, Any], ends_turn: bool) -> dict[str, Any]:
        """The entry for the next reply. Some applications keep only a turn's answer, so that one needs no step."""
        held = {name for m in self._replies if not (ends_turn and _has_calls(m)) for name in _texts(m)}
        texts: dict[str, str] = {}

        def named(text: Any) -> Any:
            if not (isinstance(text, str) and len(text) >= _LONG_TEXT):
                return text
            if (name := digest(text)) not in held:
                texts[name] = text
            return {_NAME: name}

        return _mapped(plan, named) | ({_TEXTS: texts} if texts else {})

    def overwrite(self, plan: dict[str, Any]) -> None:
        """For a handle. Texts stay inline, so that the next reply carries them to storage that only appends."""
        for message in islice(self._with_plans(), 1):
            message.response_metadata[PLAN_KEY] = plan | ({_TEXTS: texts} if (texts := _texts(message)) else {})

    def empty_older(self, history: History, entry: dict[str, Any] | None) -> None:
        """Leave only the plans that may yet be read, and the texts that they and the new `entry` name.

        The newest stays, since this may be a side call. So do the last two answers', for a turn that fails or is
        asked again, unless the messages that they drew on have changed. With no `entry`, the store has the plan.
        """
        answers = islice(filterfalse(_has_calls, self._with_plans()), 2)
        valid = [m for m in answers if (prefix := last_prefix(_entry(m))) and history.starts_with(prefix)]
        kept = {id(m): m for m in (*islice(self._with_plans(), 1), *valid) if entry}
        needed = set(_names([entry, *map(_entry, kept.values())]))
        for message in self._replies:
            if id(message) not in kept:
                texts = {name: text for name, text in _texts(message).items() if name in needed}
                message.response_metadata[PLAN_KEY] = {_TEXTS: texts} if texts else {}

    def _with_plans(self) -> Iterator[BaseMessage]:
        """The replies that have a plan for this history, newest first."""
        newest_first = zip(reversed(self._replies), reversed(self._positions), strict=True)
        return (message for message, position in newest_first if _has_plan(_entry(message), position))


def _entry(message: BaseMessage) -> Any:
    return message.response_metadata[PLAN_KEY]


def _texts(message: BaseMessage) -> dict[str, Any]:
    texts = entry.get(_TEXTS) if isinstance(entry := _entry(message), dict) else None
    return texts if isinstance(texts, dict) else {}


def _has_calls(message: BaseMessage) -> bool:
    return bool(getattr(message, "tool_calls", None))


def _has_plan(entry: object, position: int) -> bool:
    """A graph may add a reply to some other prompt, such as an answer written from retrieved text alone."""
    if isinstance(entry, dict) and entry.keys() <= {_TEXTS}:
        return False
    prefix = last_prefix(entry)
    return not (prefix and 0 < count_lasting(prefix.end) < position * _LEAST_COVERED)


def _mapped(plan: dict[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    """The plan with each text or name changed, in the parts that quote the conversation."""

    def within(part: Any) -> Any:
        if isinstance(part, dict) and _NAME not in part:
            return {key: within(value) for key, value in part.items()}
        return list(map(within, part)) if isinstance(part, list) else change(part)

    return plan | {key: within(plan[key]) for key in TEXT_PARTS if key in plan}


def _names(part: object) -> Iterator[str]:
    if isinstance(part, dict) and _NAME in part:
        yield str(part[_NAME])
    elif isinstance(part, dict | list):
        for inner in part.values() if isinstance(part, dict) else part:
            yield from _names(inner)
