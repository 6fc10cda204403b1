"""Most hosts are hooked by giving an object a subclass of its own class."""

import functools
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


def _inherited(plain: type, name: str) -> Any:
    """Looked up at each call, since tracers and tests patch the host's classes at any time."""

    def method(*args: Any, **keywords: Any) -> Any:
        return getattr(plain, name)(*args, **keywords)

    method.__name__ = name
    return method
