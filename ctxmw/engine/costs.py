"""Running totals: what was spent, and what sending everything would have cost."""

from msgspec.structs import replace

from ctxmw.engine.budget import RECALL_TOKENS
from ctxmw.engine.context import Context
from ctxmw.engine.effects import Usage
from ctxmw.engine.model import Prices
from ctxmw.engine.plan import Totals
from ctxmw.engine.state import Edit

_RECENT = 10
"""Calls over which the share of cold ones is averaged."""


def cost(prices: Prices, usage: Usage) -> float:
    """In plain input tokens. A provider that charges for writing to its cache says how much it wrote."""
    tier = prices.tier_factor if prices.tier_tokens and usage.input > prices.tier_tokens else 1.0
    bill = 0.0
    for each in usage, *usage.other_passes:
        plain = max(0, each.input - each.cached - each.cache_written)
        bill += (plain + each.cached * prices.cache_read + each.cache_written * prices.cache_write) * tier
        bill += each.output * prices.output
    return bill


def spend(totals: Totals, prices: Prices, usage: Usage) -> Totals:
    bill, sent, cached, output = cost(prices, usage), totals.input, totals.cached, totals.output
    for each in usage, *usage.other_passes:
        sent, cached, output = sent + each.input, cached + each.cached, output + each.output
    usd = totals.usd + bill * (prices.usd_per_million or 0.0) / 1e6
    return replace(totals, input=sent, cached=cached, output=output, bill=totals.bill + bill, usd=usd)


def extra_call(context: Context, usage: Usage, prices: Prices | None = None) -> Edit:
    """A summary, or a reply that was thrown away: it is paid for, and sending everything would not have needed it."""
    totals = spend(context.plan.totals, prices or context.config.facts.prices, usage)
    return Edit(plan=replace(context.plan, totals=totals))


def after_call(context: Context, usage: Usage) -> Totals:
    """Add one of the agent's calls, and what the same call would have cost with the whole history."""
    totals, prices = context.plan.totals, context.config.facts.prices
    if not usage.input:
        usage = _with_prompt(usage, context.size)
    unmanaged = _sending_everything(context, usage)
    is_cold, opens_turn = context.cold and totals.calls > 0, context.history.requests[-1:] >= [context.seen]
    cold_steps = round(totals.cold_steps + (is_cold - totals.cold_steps) / _RECENT, 3)
    return replace(
        spend(totals, prices, usage),
        started=totals.started or context.config.now,
        calls=totals.calls + 1,
        unmanaged_bill=totals.unmanaged_bill + (0 if _follows_recall(context) else cost(prices, unmanaged)),
        history=unmanaged.input,
        pauses=totals.pauses + (is_cold and opens_turn),
        cold_steps=totals.cold_steps if opens_turn else cold_steps,
    )


def _with_prompt(usage: Usage, size: int) -> Usage:
    """Put our own count where the provider gave none. If it gave a sum, that much of the sum is the first pass."""
    if not usage.other_passes:
        return replace(usage, input=size)
    *others, whole = usage.other_passes
    share = min(1.0, size / max(1, whole.input))
    first = Usage(round(whole.input * share), int(whole.cached * share), usage.output, int(whole.cache_written * share))
    rest = Usage(
        whole.input - first.input, whole.cached - first.cached, whole.output, whole.cache_written - first.cache_written
    )
    return replace(first, other_passes=(*others, rest))


def _sending_everything(context: Context, usage: Usage) -> Usage:
    """No recall tool, nothing hidden, and a cache that no edit has spoiled."""
    totals = context.plan.totals
    hidden = round((context.history.total - context.view.tokens) * context.calibration.scale)
    ours = RECALL_TOKENS if context.offers_recall else 0
    whole = max(1, usage.input + hidden - ours + (deferred := context.plan.sent.deferred_tokens))
    if deferred:  # at best, another conversation keeps the tools cached
        sent, config = context.plan.sent, context.config
        is_warm = context.seen and config.now - sent.at <= config.facts.prices.cache_seconds
        cached = min(whole, max(deferred + config.tool_tokens, totals.history if is_warm else 0))
        cached = cached if totals.cached or usage.cached else 0
    elif not hidden:
        cached = max(0, usage.cached - ours)
    else:
        cached = min(whole, totals.history) if (totals.cached or usage.cached) and not context.cold else 0
    written = max(0, usage.cache_written + (whole - cached) - (usage.input - usage.cached))
    return Usage(whole, cached, usage.output, written if usage.cache_written else 0, usage.other_passes)


def _follows_recall(context: Context) -> bool:
    """A step spent on recall or `find_tools` alone is one that sending everything would not have needed."""
    history, choices = context.history, context.config.tool_choices
    if not (caller := history.pairs.callers.get(len(history.messages) - 1)):
        return False
    ours = {context.recall_tool, choices and choices.find_tool}
    return ours.issuperset([call.name for call in history.messages[caller[0]].calls])
