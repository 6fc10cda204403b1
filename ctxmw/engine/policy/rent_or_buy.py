"""When an edit pays for itself: rent or buy. Costs are in plain input tokens.

Each call pays rent on stale text: the price of reading it from the cache. An edit pays once, to write the rest of the
prompt to the cache again. Buying when the rent paid reaches the price costs at most twice what foresight would.
"""

from collections.abc import Iterable
from typing import NamedTuple

from ctxmw.engine.model import Prices

SMALLEST_BATCH = 2_000
"""Even a free edit waits for this much, so that the model doesn't see the past change on every call."""
_NEAR_TIER = 0.92
_TYPICAL_SUMMARY = 1_000


class Offer(NamedTuple):
    """One edit that could be made now."""

    freed: int
    carried: float
    """Its stale tokens, times the calls that have carried each of them."""
    rewritten: int
    """Cached tokens that stay, and would have to be written again."""
    thinking: int
    """Tokens of thinking that it would spoil."""
    summarises: bool = False


class Choice(NamedTuple):
    offer: int
    reason: str


def choose(offers: Iterable[Offer], prices: Prices, *, size: int, cold: bool) -> Choice | None:
    """The edit that is most overdue, if any is due. Offers come smallest first, and a tie goes to the larger."""
    best, choice = 0.0, None
    # With no cache an edit costs nothing, but one on every call would take text that is about to be needed.
    rewriting = max(prices.cache_write - prices.cache_read, prices.cache_read)
    for number, offer in enumerate(offers):
        if offer.freed < SMALLEST_BATCH:
            continue
        rent = offer.carried * prices.cache_read
        price = 0.0 if cold else offer.rewritten * rewriting + offer.thinking
        reason = "the cache was cold anyway" if cold else "stale text had cost as much as removing it"
        if offer.summarises:
            price += size * prices.cache_read + _TYPICAL_SUMMARY * prices.output
        elif prices.tier_tokens and size > prices.tier_tokens * _NEAR_TIER >= size - offer.freed:
            price, reason = 0.0, "the request was nearing a dearer price tier"
        if rent - price >= best:
            best, choice = rent - price, Choice(number, reason)
    return choice
