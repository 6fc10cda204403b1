"""A private copy of a conversation's messages, so that a request that only adds to them costs one comparison.

The caller may edit its own messages in place. The copies never change, so all that follows can tell them by identity.
"""

import threading
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, count, dropwhile, islice
from operator import is_not, ne
from typing import Any
from weakref import WeakValueDictionary

from ctxmw.engine.message import strings_in
from ctxmw.formats.blocks import Json
from ctxmw.integrations._sdk.api import Api
from ctxmw.runtime.host import Scope
from ctxmw.runtime.snapshot import freeze

_OPENING = 3
"""Messages. They tell apart the conversations that have no id, and a side call from the one whose id it has."""
_UNSETTLED = 32
"""Units at the end of a view, among which the cache breakpoints move."""
_OPAQUE = object()
"""Stands for a value in which no edit would show, so that its message always counts as edited."""

_mirrors: "WeakValueDictionary[object, Mirror]" = WeakValueDictionary()
"""Each lasts as long as its conversation's reader."""


class Mirror:
    """It is only a cache: any mirror gives the same units for the same messages."""

    def __init__(self, api: Api) -> None:
        self._api, self._lock = api, threading.Lock()
        self._joined: tuple[list[Any], list[Json]] = [], []
        self._forget()

    def _forget(self) -> None:
        self._seen: list[Any] = []
        """What the caller's messages are equal to. It shares their SDK objects, whose fields are watched instead."""
        self._fields: dict[int, object] = {}
        """By position, so that they go with their message."""
        self._fields_were: dict[int, object] = {}
        self._items: list[Json] = []
        self._units: list[Any] = []
        self._running: dict[object, Json] = {}
        self._has_references = False

    @classmethod
    def of(cls, api: Api, scope: Scope, given: list[Any]) -> "Mirror":
        opening = list(islice(dropwhile(is_prompt, given), _OPENING))
        key = api, scope, hash(tuple(strings_in(opening)))
        return _mirrors.get(key) or _mirrors.setdefault(key, cls(api))

    def follow(self, given: list[Any]) -> tuple[list[Json], list[Any], bool]:
        """The messages as plain data, their units, and whether any only refers to what the server holds.

        Malformed messages give no units.
        """
        with self._lock:
            try:
                self._take_in(given)
            except BaseException:
                self._forget()  # or the next request would lack the messages that were only half taken in
                raise
            return self._items, self._units, self._has_references

    def join(self, units: list[Any]) -> list[Json]:
        """The messages to send for a view. Between edits a view only grows, so its start is joined once."""
        settled, items = self._joined
        if units[: len(settled)] != settled:
            settled, items = [], []
        if len(units) > len(settled) + 2 * _UNSETTLED:
            items = self._api.join(units[len(settled) : -_UNSETTLED], items)
            settled = units[:-_UNSETTLED]
            self._joined = settled, items
        return self._api.join(units[len(settled) :], items)

    def _take_in(self, given: list[Any]) -> None:
        if self._fields != self._fields_were:
            self._forget()
        seen, known = self._seen, len(self._seen)
        copies, added = self._copy(given, range(known, len(given)))
        seen += copies
        items = self._items + added
        if seen != given:
            changed = list(compress(count(), map(ne, islice(seen, known), given)))
            for position in chain(changed, range(len(given), known)) if self._fields else ():
                self._fields.pop(position, None)
                self._fields_were.pop(position, None)
            del seen[len(given) :], items[len(given) :]
            for position, copy, item in zip(changed, *self._copy(given, changed), strict=True):
                seen[position], items[position] = copy, item
            self._units, self._running, self._has_references, added = [], {}, False, items
        if set(map(type, added)) - {dict}:
            self._forget()
        else:
            self._items, self._units = items, self._api.split(added, self._units, self._running)
            self._has_references |= self._api.has_references(added)

    def _copy(self, given: list[Any], positions: Sequence[int]) -> tuple[list[Any], list[Json]]:
        """Those messages as they are, and as plain data. Mostly these are the same objects."""
        copies = freeze(list(map(given.__getitem__, positions)))
        items = list(map(self._api.plain, copies))
        for index in compress(count(), map(is_not, copies, items)):
            position = positions[index]
            self._fields[position] = fields = list(_fields_in(given[position]))
            self._fields_were[position] = None if _OPAQUE in fields else freeze(fields)
            items[index] = freeze(items[index])
        return copies, items


def _fields_in(value: Any) -> Iterator[object]:
    """Where an edit in place of an SDK's objects would show."""
    if type(value) in (dict, list):
        for part in value.values() if type(value) is dict else value:
            yield from _fields_in(part)
    elif hasattr(value, "model_dump"):
        fields = [vars(value), getattr(value, "model_extra", None)]
        yield from fields
        yield from _fields_in(fields)
    elif isinstance(value, Iterable) and not isinstance(value, str | bytes):
        yield _OPAQUE


def is_prompt(unit: object) -> bool:
    return isinstance(unit, dict) and unit.get("role") in ("system", "developer")
