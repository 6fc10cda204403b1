"""The one error that the command reports as a line of text."""

from collections.abc import Iterator
from contextlib import contextmanager


class BadInput(Exception):
    """Its message names the place and the cause."""


@contextmanager
def at(place: object, *kinds: type[Exception]) -> Iterator[None]:
    """Put a place in front of any `BadInput`, and turn errors of the given kinds into one."""
    caught: tuple[type[Exception], ...] = (BadInput, *kinds)
    try:
        yield
    except caught as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())[:400]
        raise BadInput(f"{place}: {f'{cause} is missing' if isinstance(error, KeyError) else cause}") from error


WRONG_SHAPE = (TypeError, ValueError, AttributeError, LookupError, OverflowError, RecursionError)
"""What reading well-formed data of an unexpected shape can raise."""
