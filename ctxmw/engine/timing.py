"""When an edit pays for itself: rent or buy. Costs are in plain input tokens."""

from ctxmw.engine.model import Prices

SMALLEST_BATCH = 2_000
"""Even a free edit waits for this much, so that the model doesn't see the past change on every call."""
_NEAR_TIER = 0.92


def reason_to_edit(
    prices: Prices, *, freed: int, rent_paid: float, rewritten: int, thinking: int, size: int, cold: bool
) -> str | None:
    """Why an edit should be made now, or None.

    Each call pays rent on stale text: the price of reading it from the cache. An edit pays once, to write the
    `rewritten` tokens after it again and to redo the `thinking` that it spoils. Buying when the rent paid reaches
    the price costs at most twice what perfect foresight would.
    """
    if freed < SMALLEST_BATCH:
        return None
    if cold:
        return "the cache was cold anyway"
    if prices.tier_tokens and size > prices.tier_tokens * _NEAR_TIER >= size - freed:
        return "the request was nearing a dearer price tier"
    price = rewritten * max(0.0, prices.cache_write - prices.cache_read) + thinking
    return "stale text had cost as much as removing it" if rent_paid >= price else None


def summary_pays(prices: Prices, *, freed: int, size: int, summary: int, growth: float) -> bool:
    """Whether stubs have cost as much as a summary would, having piled up by `growth` tokens a call."""
    rent_paid = prices.cache_read * freed * freed / (2 * max(growth, 1.0))
    return freed >= 2 * SMALLEST_BATCH and rent_paid >= size * prices.cache_read + summary * prices.output
