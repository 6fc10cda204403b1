"""A plan stored as changes to the one before. Each is a JSON merge patch (RFC 7386), in which None removes a key."""

from collections.abc import Iterable
from typing import Any

_CHANGES = "changes"


def between(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    return {_CHANGES: _changes(old, new)}


def apply(value: Any, writes: Iterable[Any]) -> Any:
    """A write that is not from `between` replaces the value."""
    for write in writes:
        value = _patched(value, write[_CHANGES]) if isinstance(write, dict) and _CHANGES in write else write
    return value


def _changes(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    changes: dict[str, Any] = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if (was := old.get(key)) != value:
            changes[key] = _changes(was, value) if isinstance(was, dict) and isinstance(value, dict) else value
    return changes


def _patched(old: Any, changes: Any) -> Any:
    if not isinstance(changes, dict):
        return changes
    old = old if isinstance(old, dict) else {}
    merged = old | {key: _patched(old.get(key), change) for key, change in changes.items()}
    return {key: value for key, value in merged.items() if value is not None}
