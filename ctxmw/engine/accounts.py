"""Running totals: what was spent, and what sending everything would have cost."""

from msgspec.structs import replace

from ctxmw.engine.draft import Draft
from ctxmw.engine.effects import Usage
from ctxmw.engine.model import Prices
from ctxmw.engine.plan import Totals


def cost(prices: Prices, usage: Usage) -> float:
    """In plain input tokens. Whatever was not read from the cache is taken to be written to it."""
    input_cost = usage.cached * prices.cache_read + max(0, usage.input - usage.cached) * prices.cache_write
    tier = prices.tier_factor if prices.tier_tokens and usage.input > prices.tier_tokens else 1.0
    return input_cost * tier + usage.output * prices.output


def spend(totals: Totals, prices: Prices, usage: Usage) -> Totals:
    # A provider that reports no cache traffic at all has charged the plain price.
    uses_cache = usage.cached or usage.cache_written
    bill = cost(prices if uses_cache else replace(prices, cache_write=1.0), usage)
    return replace(
        totals,
        input=totals.input + usage.input,
        cached=totals.cached + usage.cached,
        output=totals.output + usage.output,
        bill=totals.bill + bill,
        usd=totals.usd + bill * (prices.usd_per_million or 0.0) / 1e6,
    )


def after_call(draft: Draft, usage: Usage) -> Totals:
    """Add one of the agent's calls, and the same call with the whole history and a cache that is as warm."""
    totals, prices = draft.plan.totals, draft.setting.facts.prices
    if not usage.input:
        usage = Usage(draft.size)
    whole = usage.input + round((draft.history.total - draft.view.tokens) * draft.lesson.scale)
    unchanged = whole == usage.input
    caches = not draft.cold and (totals.cached or usage.cached)
    cached = usage.cached if unchanged else min(whole, totals.history) if caches else 0
    unmanaged = spend(Totals(), prices, replace(usage, input=whole, cached=cached)).bill
    return replace(
        spend(totals, prices, usage),
        started=totals.started or draft.setting.now,
        calls=totals.calls + 1,
        unmanaged_bill=totals.unmanaged_bill + unmanaged,
        history=max(whole, 0),
    )
