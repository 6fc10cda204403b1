"""The check that every call makes of the whole history: has any message been replaced, or edited in place?

It is the only work that grows with the history, so it is all done by list comparisons, which run in C and skip
whatever is the same object.
"""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any


class Snapshot:
    def __init__(self, watched: tuple[str, ...]) -> None:
        """`watched` are the attributes to look at, the content first. With none, messages are compared whole."""
        self._whole: list[Any] = []
        self._columns: dict[str, tuple[list[dict[str, Any]], list[Any]]] = {key: ([], []) for key in watched}

    def extend(self, messages: Sequence[Any]) -> None:
        if not self._columns:
            self._whole += map(freeze, messages)
            return
        owners: list[Any] = list(map(vars, messages))
        for number, (key, (known, frozen)) in enumerate(self._columns.items()):
            filled = [owner for owner in owners if owner.get(key)] if number else owners
            known += filled
            frozen += [value if type(value) is str else freeze(value) for value in map(itemgetter(key), filled)]

    def matches(self, sources: list[Any], messages: Sequence[Any]) -> bool:
        """Whether `messages` begin with what `sources` were. If so, `sources` is brought up to date with them."""
        known = len(sources)
        if not self._columns:
            sources[:] = messages[:known]
            same = sources == self._whole
        else:
            # Objects loaded anew compare more slowly than they read.
            same = not known or (sources[0] is messages[0] and sources[known // 2] is messages[known // 2])
        sources += messages[known:]
        return same and (
            not self._columns
            or (
                sources == messages
                and all(list(map(itemgetter(key), owners)) == frozen for key, (owners, frozen) in self._columns.items())
            )
        )


def freeze(value: Any) -> Any:
    """A copy that a later edit in place won't reach. Strings are shared, so that comparing them is instant."""
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) is str else freeze(item) for key, item in value.items()}
    if kind is list:
        return [freeze(item) for item in value]
    return value
