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
_NEAR_TIER = 0.85
"""Early enough for the notes to be written before the tier is reached."""
_LIFE_LEFT = 0.5
"""A conversation is expected to go on for this share of the calls that it has had, so a young one buys little."""


class EditCost(NamedTuple):
    """One edit that could be made."""

    freed: int
    carried: float
    """Its spent tokens, times the calls that have carried each of them."""
    rewritten: int
    """Cached tokens that stay, and would have to be written again."""
    thinking: int
    """Tokens of thinking that it would spoil."""
    fee: float = 0
    """The cost of the notes or summary that must be written first."""


class Outlook(NamedTuple):
    """What is expected of the cache and of the conversation."""

    cold: float
    """The chance that the edit finds the cache cold. Then it rewrites nothing, and its text is spared being written."""
    usually_cold: float = 0
    """The share of calls that do, and so pay the full price for spent text."""
    calls: float = float("inf")
    """How many the conversation has had."""


class Choice(NamedTuple):
    edit: int
    """Its position among those that were compared."""
    reason: str


def choose(edits: Iterable[EditCost], prices: Prices, size: int, outlook: Outlook) -> Choice | None:
    """The edit that is most overdue, if any is due. Edits come smallest first, and a tie goes to the larger."""
    best, choice = 0.0, None
    rate = prices.cache_read + outlook.usually_cold * max(0, prices.cache_write - prices.cache_read)
    # With no cache an edit costs nothing, but one on every call would take text that is about to be needed.
    rewriting = max(prices.cache_write - prices.cache_read, prices.cache_read)
    for number, edit in enumerate(edits):
        if edit.freed < SMALLEST_BATCH:
            continue
        rent = min(edit.carried, edit.freed * outlook.calls * _LIFE_LEFT) * rate
        rent += outlook.cold * edit.freed * prices.cache_write
        price = (edit.rewritten * rewriting + edit.thinking) * (1 - outlook.cold) + edit.fee
        reason = "the cache was cold anyway" if outlook.cold == 1 else "spent text had cost as much as removing it"
        if prices.tier_tokens and size > prices.tier_tokens * _NEAR_TIER >= size - edit.freed:
            price, reason = 0.0, "the request was nearing a dearer price tier"
        if rent - price >= best:
            best, choice = rent - price, Choice(number, reason)
    return choice
