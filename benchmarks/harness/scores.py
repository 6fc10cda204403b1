"""What a replay used, and what that costs at given prices. It shares no arithmetic with ctxmw's own accounts."""

import math
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from benchmarks.harness.tables import millions, share
from ctxmw import Prices

USUAL = Prices(cache_read=0.1, cache_write=1.25, output=5, cache_seconds=300)
_TRIP_OUTPUT, _TRIP_RESULT = 100, 1_500
"""A blind step would have had to ask first: these are the tokens of that call and of its answer."""
_FOUND_PER_TRIP, _MOST_TRIPS = 10, 10
"""One search doesn't bring back a whole table. Past ten, a model would read the source again instead."""


class Call(Struct):
    input: int
    cached: int
    output: int
    new: int = 0
    """Input that no earlier request could have held: the last reply and what follows it."""
    is_summary: bool = False
    is_cold: bool = False
    missing: int = 0
    """How many of the things that the reply repeats the request doesn't show. If any, the step is blind."""
    is_blind_without_index: bool = False
    """Whether it is blind if a bare name in ctxmw's index doesn't count as shown."""
    follows_edit: bool = False


class Run(Struct):
    """One bot's replay of one transcript."""

    source: str
    calls: list[Call] = []
    refusals: int = 0
    failure: str = ""


def steps(runs: Iterable[Run]) -> list[Call]:
    return [call for run in runs for call in run.calls if not call.is_summary]


def summaries(runs: Iterable[Run]) -> list[Call]:
    return [call for run in runs for call in run.calls if call.is_summary]


def blind(runs: Iterable[Run], counting_index: bool = True) -> int:
    return sum(call.missing > 0 if counting_index else call.is_blind_without_index for call in steps(runs))


def blind_share(runs: list[Run], counting_index: bool = True) -> str:
    return share(blind(runs, counting_index), len(steps(runs)), 1)


def cached_share(calls: list[Call]) -> str:
    return share(sum(call.cached for call in calls), sum(call.input for call in calls))


def bill(runs: Iterable[Run], prices: Prices = USUAL) -> float:
    """In plain input tokens."""
    return itemised(runs, prices).total()


def bill_in_millions(runs: Iterable[Run]) -> str:
    return millions(bill(runs))


def itemised(runs: Iterable[Run], prices: Prices = USUAL) -> Counter[str]:
    items: Counter[str] = Counter()
    for call in (call for run in runs for call in run.calls):
        factor = prices.tier_factor if prices.tier_tokens and call.input > prices.tier_tokens else 1
        items.update({item: cost * factor for item, cost in _items(call, prices).items()})
    return items


def _items(call: Call, prices: Prices) -> dict[str, float]:
    missed = call.input - call.cached
    first = min(call.new, missed)
    trip = call.input * prices.cache_read + _TRIP_OUTPUT * prices.output + _TRIP_RESULT * prices.cache_write
    items = {
        "output": call.output * prices.output,
        "first write of new text": first * prices.cache_write,
        "cache reads": call.cached * prices.cache_read,
        "cold caches" if call.is_cold else "rewrites after edits": (missed - first) * prices.cache_write,
        "blind trips": trip * min(math.ceil(call.missing / _FOUND_PER_TRIP), _MOST_TRIPS),
    }
    return {"summaries": sum(items.values())} if call.is_summary else items
