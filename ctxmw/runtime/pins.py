"""Pins that a handle sets. They belong to the conversation's id, whatever its branch, its prompt or `pinned=`.

A run that is going on has its own copy of the plan, so a change waits in the cache until a call has put it in storage.
"""

from msgspec.structs import replace

from ctxmw.engine.plan import Plan
from ctxmw.runtime import cache
from ctxmw.runtime.cache import NewPins


def change(bot: str, plan: Plan, pins: tuple[str, ...], *, before_any_message: bool) -> Plan:
    with cache.lock:
        cache.pins.put(bot, NewPins(pins, plan.pin_changes + 1, plan.totals.started, before_any_message))
    return newer(plan, pins, plan.pin_changes + 1)


def newer(plan: Plan, pins: tuple[str, ...], changes: int) -> Plan:
    return replace(plan, pins=pins, pin_changes=changes) if changes > plan.pin_changes else plan


def waiting(bot: str, userless: str) -> NewPins | None:
    """The change that is not yet stored. `userless` is the key that a handle which named no user would have used."""
    with cache.lock:
        if userless in cache.pins:
            cache.pins.put(bot, cache.pins.pop(userless))
        if pins := cache.pins.get(bot):
            cache.pins.put(bot, pins)  # keep them from being evicted: without storage this is their only copy
        return pins


def drop(bot: str, up_to: float = float("inf")) -> None:
    with cache.lock:
        if bot in cache.pins and cache.pins[bot].changes <= up_to:
            del cache.pins[bot]
