"""The check that every call makes of the whole history: has any message been replaced, or edited in place?

It is the only work that grows with the history, so it is all done by list comparisons, which run in C and skip
whatever is the same object.
"""

from collections.abc import Callable, Sequence
from itertools import compress
from operator import itemgetter, ne
from typing import Any

from msgspec import to_builtins

_NESTED = dict, list, tuple
_SLICE = 512
"""Messages compared at a time. So few stay in the processor's cache, which saves a third of the time."""


def snapshot_for(watched: tuple[str, ...] | None) -> "ObjectSnapshot | DataSnapshot":
    """`watched` is a format's."""
    return ObjectSnapshot(watched) if watched else DataSnapshot(freeze if watched == () else lambda fixed: fixed)


class ObjectSnapshot:
    """Of a framework's message objects: what each field held, and a shallow copy of every list and dict inside."""

    def __init__(self, watched: tuple[str, ...]) -> None:
        """The first field is the content. The others are watched only in messages that have them filled."""
        self._watched = watched
        self.retake((), ())

    def extend(self, messages: Sequence[Any]) -> None:
        owners: list[Any] = list(map(vars, messages))
        values: list[Any] = []
        for number, (key, (known, held)) in enumerate(self._columns.items()):
            filled = [owner for owner in owners if owner.get(key)] if number else owners
            known += filled
            held += (added := list(map(itemgetter(key), filled)))
            values += added
        seen: set[int] = set()  # an application's data may contain itself
        for value in values:  # it grows as it is read
            if type(value) is not str and isinstance(value, _NESTED) and id(value) not in seen:
                seen.add(id(value))
                values += value.values() if isinstance(value, dict) else value
                if not isinstance(value, tuple):
                    self._containers.append(value)
                    self._copies.append(dict(value) if isinstance(value, dict) else list(value))

    def suspects(self, messages: Sequence[Any]) -> Sequence[int]:
        """The positions at which a known message may have changed."""
        return range(len(messages))

    def retake(self, messages: Sequence[Any], suspects: Sequence[int]) -> None:
        """Make it a snapshot of these messages, of which all but the suspects are as they were."""
        self._columns: dict[str, tuple[list[dict[str, Any]], list[Any]]] = {key: ([], []) for key in self._watched}
        self._containers: list[Any] = []
        self._copies: list[Any] = []
        self.extend(messages)

    def matches(self, sources: list[Any], messages: Sequence[Any]) -> bool:
        """Whether `messages` begin with what `sources` were. If so, `sources` is brought up to date with them."""
        known = len(sources)
        # Objects loaded anew compare more slowly than they read.
        if known and not (sources[0] is messages[0] and sources[known // 2] is messages[known // 2]):
            return False
        sources += messages[known:]
        for key, (owners, held) in self._columns.items():
            for start in range(0, len(held), _SLICE):
                if held[start : start + _SLICE] != list(map(itemgetter(key), owners[start : start + _SLICE])):
                    return False
        return sources == messages and self._containers == self._copies


class DataSnapshot:
    """Of plain data, with the same methods. It is compared by value, so one message can be cleared without the rest."""

    def __init__(self, copy: Callable[[Any], Any]) -> None:
        self._copy = copy
        self._messages: list[Any] = []

    def extend(self, messages: Sequence[Any]) -> None:
        self._messages += self._copy(list(messages))

    def suspects(self, messages: Sequence[Any]) -> Sequence[int]:
        return list(compress(range(len(messages)), map(ne, self._messages, messages)))

    def retake(self, messages: Sequence[Any], suspects: Sequence[int]) -> None:
        del self._messages[len(messages) :]
        for position in suspects:
            if position < len(messages):
                self._messages[position] = self._copy(messages[position])

    def matches(self, sources: list[Any], messages: Sequence[Any]) -> bool:
        known = len(sources)
        sources[:] = messages
        return sources[:known] == self._messages


def freeze(value: Any) -> Any:
    """A copy that a later edit in place won't reach. Strings are shared, so that comparing them is instant."""
    try:
        if (copy := to_builtins(value, builtin_types=(bytes,))) == value:  # plain JSON, as nearly always
            return copy
    except (TypeError, ValueError, RecursionError):
        pass
    if type(value) is dict:
        return {key: freeze(item) for key, item in value.items()}
    return list(map(freeze, value)) if type(value) is list else value
