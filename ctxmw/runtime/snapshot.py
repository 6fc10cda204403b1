"""The check that every call makes of the whole history: has any message been replaced, or edited in place?

It is the only work that grows with the history, so it is all done by list comparisons, which run in C and skip
whatever is the same object.
"""

from collections.abc import Callable, Sequence
from itertools import compress
from operator import itemgetter, ne
from typing import Any

from msgspec import to_builtins


class Snapshot:
    def __init__(self, watched: tuple[str, ...] | None) -> None:
        """`watched` are the attributes to look at, the content first. With none, messages are compared whole."""
        self._whole: list[Any] = []
        self._freeze: Callable[[Any], Any] = (lambda unchanging: unchanging) if watched is None else freeze
        self._columns: dict[str, tuple[list[dict[str, Any]], list[Any]]] = {key: ([], []) for key in watched or ()}

    def extend(self, messages: Sequence[Any]) -> None:
        if not self._columns:
            self._whole += self._freeze(list(messages))
            return
        owners: list[Any] = list(map(vars, messages))
        for number, (key, (known, frozen)) in enumerate(self._columns.items()):
            filled = [owner for owner in owners if owner.get(key)] if number else owners
            known += filled
            frozen += freeze(list(map(itemgetter(key), filled)))

    def suspects(self, messages: Sequence[Any]) -> Sequence[int]:
        """The positions at which a known message may have changed. Only whole messages can be cleared one by one."""
        positions = range(len(messages))
        return positions if self._columns else list(compress(positions, map(ne, self._whole, messages)))

    def retake(self, messages: Sequence[Any], suspects: Sequence[int]) -> None:
        """Make it a snapshot of these messages, of which all but the suspects are as they were."""
        if self._columns:
            self._columns = {key: ([], []) for key in self._columns}
            self.extend(messages)
            return
        del self._whole[len(messages) :]
        for position in suspects:
            if position < len(messages):
                self._whole[position] = self._freeze(messages[position])

    def matches(self, sources: list[Any], messages: Sequence[Any]) -> bool:
        """Whether `messages` begin with what `sources` were. If so, `sources` is brought up to date with them."""
        known = len(sources)
        if not self._columns:
            sources[:] = messages
            return sources[:known] == self._whole
        # Objects loaded anew compare more slowly than they read.
        if known and not (sources[0] is messages[0] and sources[known // 2] is messages[known // 2]):
            return False
        sources += messages[known:]
        columns = self._columns.items()
        return sources == messages and all(list(map(itemgetter(key), each)) == was for key, (each, was) in columns)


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
