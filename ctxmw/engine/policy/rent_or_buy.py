"""When an edit pays for itself: rent or buy. Costs are in plain input tokens.

Each call pays rent on spent text: the price of reading it from the cache. An edit pays once, for its notes and to write
the rest of the prompt to the cache again. Buying when the rent paid reaches the price costs at most twice what
foresight would.
"""

from collections.abc import Iterable
from typing import NamedTuple

from ctxmw.engine.model import Prices

SMALLEST_BATCH = 2_000
"""Even a free edit waits for this much, so that the model doesn't see the past change on every call."""
_NEAR_TIER = 0.92
_INSTRUCTION = 400
"""Tokens of a request for notes or a summary that no cache holds."""
_LIFE_LEFT = 1.0
"""A conversation is expected to go on for this many times the calls that it has had."""
_EAGER = 1.0


class Offer(NamedTuple):
    """One edit that could be made."""

    freed: int
    carried: float
    """Its spent tokens, times the calls that have carried each of them."""
    rewritten: int
    """Cached tokens that stay, and would have to be written again."""
    thinking: int
    """Tokens of thinking that it would spoil."""
    written: int = 0
    """Tokens of notes or summary that the model must write first."""


class Choice(NamedTuple):
    offer: int
    reason: str


def choose(
    offers: Iterable[Offer],
    prices: Prices,
    *,
    size: int,
    cold: bool,
    chance_of_cold: float = 0,
    calls: float = float("inf"),
) -> Choice | None:
    """The edit that is most overdue, if any is due. Offers come smallest first, and a tie goes to the larger.

    An edit that is made later may find the cache cold, and then it rewrites nothing and spares the writing of its text.
    `calls` is how many the conversation has had.
    """
    best, choice = 0.0, None
    # With no cache an edit costs nothing, but one on every call would take text that is about to be needed.
    rewriting = max(prices.cache_write - prices.cache_read, prices.cache_read)
    for number, offer in enumerate(offers):
        if offer.freed < SMALLEST_BATCH:
            continue
        rent = min(offer.carried * _EAGER, offer.freed * calls * _LIFE_LEFT) * prices.cache_read
        price = 0.0 if cold else (offer.rewritten * rewriting + offer.thinking) * (1 - chance_of_cold)
        reason = "the cache was cold anyway" if cold else "spent text had cost as much as removing it"
        if prices.tier_tokens and size > prices.tier_tokens * _NEAR_TIER >= size - offer.freed:
            rent, price, reason = (
                rent + size * (prices.tier_factor - 1),
                0.0,
                "the request was nearing a dearer price tier",
            )
        if offer.written:
            price += size * prices.cache_read + _INSTRUCTION * prices.cache_write + offer.written * prices.output
        gain = rent + chance_of_cold * offer.freed * prices.cache_write - price
        if gain >= best:
            best, choice = gain, Choice(number, reason)
    return choice
