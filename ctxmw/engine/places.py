"""Two ways to name a message: by `ref` within one call, and by `Place` in what is stored.

A ref is a plain index into the history. It shifts when a framework adds or drops a *transient* message, such as a
system message or a reminder that it injects for one turn. A place counts only the *lasting* messages, so it is stable.

The lasting messages have the places 1, 3, 5 and so on. The transient ones between two of them share the even number
between. That encoding is stored in plans, and only this module and `History` rely on it.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:

    class Place:
        """An int at run time. To mypy it can only be compared, so passing it as a ref or indexing by it is an error."""

        def __init__(self, encoded: int) -> None: ...
        def __int__(self) -> int: ...
        def __lt__(self, other: "Place") -> bool: ...
        def __le__(self, other: "Place") -> bool: ...

else:
    Place = int

START = Place(0)
AFTER_FIRST = Place(2)
"""Just after the first lasting message."""


def after(place: Place) -> Place:
    return Place(int(place) + 1)


def before(place: Place) -> Place:
    return Place(int(place) - 1)


def gap_before(place: Place) -> Place:
    """The place of the transient messages that come just before a lasting one."""
    return Place(int(place) & ~1)


def next_lasting(place: Place) -> Place:
    """This place if a lasting message has it, or else that of the next one."""
    return Place(int(place) | 1)


def count_lasting(end: Place) -> int:
    """How many lasting messages come before a place."""
    return int(end) // 2
