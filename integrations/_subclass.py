"""Most hosts are hooked by giving an object a subclass of its own class."""

import functools
import pickle
from collections.abc import Callable, Mapping
from typing import Any

Wrap = Callable[[Any], Any]
"""Given the inherited method, makes the one that overrides it."""


def overriding(plain: type, wraps: Mapping[str, Wrap], **members: Any) -> type:
    """A subclass that overrides whichever of these methods `plain` has.

    It has the same name and module, by which hosts tell classes apart, trace them and serialise them.
    """
    members |= {
        name: functools.wraps(getattr(plain, name))(wrap(_inherited(plain, name)))
        for name, wrap in wraps.items()
        if hasattr(plain, name)
    }
    return type(plain)(plain.__name__, (plain,), {**members, "__module__": plain.__module__})


def picklable(kind: type, make: Callable[..., type], *args: object) -> type:
    """Let a class's instances be pickled, though its name leads to the plain class. `make(*args)` makes it again."""
    recipe = _Recipe(kind, make, args)

    def reduce(self: object, protocol: int) -> tuple[Any, ...]:
        return _new, (recipe,), *object.__reduce_ex__(self, pickle.HIGHEST_PROTOCOL)[2:]

    type.__setattr__(kind, "__reduce_ex__", reduce)
    return kind


class _Recipe:
    """Stands for a class. A copy of an instance keeps that very class, and a pickle gets a new one."""

    def __init__(self, kind: type, make: Callable[..., type], args: tuple[object, ...]) -> None:
        self.kind, self._reduced = kind, (make, args)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced

    def __deepcopy__(self, memo: object) -> type:
        return self.kind


def _new(kind: type | _Recipe) -> object:
    return object.__new__(kind.kind if isinstance(kind, _Recipe) else kind)


def _inherited(plain: type, name: str) -> Any:
    """Looked up at each call, since tracers and tests patch the host's classes at any time."""

    def method(*args: Any, **keywords: Any) -> Any:
        return getattr(plain, name)(*args, **keywords)

    method.__name__ = name
    return method
