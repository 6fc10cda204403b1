"""Decide what to hide on this call although it would fit: to save money, or to stay clear of the limit."""

from msgspec.structs import replace

from ctxmw.engine import budget, compact, timing
from ctxmw.engine.budget import Thrift
from ctxmw.engine.draft import Draft
from ctxmw.engine.prune import Batch, prune, recent_part, survey

_SURVEY_EVERY = 1_000
"""New tokens between two searches for stale text, so that most calls skip the search."""
_TYPICAL_SUMMARY = 1_000


def save_money(draft: Draft, *, summary_pending: bool, may_summarise: bool) -> bool:
    """Prune if that pays now. True if a summary should come first instead, so that the cache is lost only once."""
    prices, rent = draft.setting.facts.prices, draft.plan.rent
    rent = replace(
        rent,
        paid=rent.paid + rent.stale * prices.cache_read,
        recent_paid=rent.recent_paid + rent.recent_stale * prices.cache_read,
    )
    draft.plan = replace(draft.plan, rent=rent)
    if not draft.cold and (summary_pending or abs(draft.history.total - rent.surveyed) < _SURVEY_EVERY):
        return False
    whole = survey(draft, Thrift.of(draft.options.economy, draft.space), for_money=True)
    recent = recent_part(draft, whole)
    rent = replace(rent, surveyed=draft.history.total, stale=whole.freed, recent_stale=recent.freed)
    draft.plan = replace(draft.plan, rent=rent)
    if reason := _reason(draft, whole, rent.paid):
        if not draft.cold and may_summarise and _summary_pays(draft, whole):
            return True
        prune(draft, whole, reason)
        return draft.cold and may_summarise and _summary_pays(draft, whole._replace(freed=0, going=[]), times=4)
    if reason := _reason(draft, recent, rent.recent_paid):
        prune(draft, recent, reason)
        left = replace(draft.plan.rent, stale=whole.freed - recent.freed, paid=max(0, rent.paid - rent.recent_paid))
        draft.plan = replace(draft.plan, rent=left)
    return False


def relieve_pressure(draft: Draft) -> bool:
    """Prune if the view is nearly full. True if pruning won't be enough for long, so that a summary is needed."""
    if draft.view.tokens <= draft.space * budget.SUMMARISE_AT:
        return False
    spare = 0
    if draft.options.prune:
        batch = survey(draft, Thrift.of("off", draft.space))
        if draft.view.tokens > draft.space * budget.PRUNE_AT and batch.freed > draft.space // 10:
            prune(draft, batch, "the window was nearly full")
        else:
            spare = batch.freed
    return draft.view.tokens - spare > draft.space * budget.SUMMARISE_AT and compact.frees_enough(draft)


def _reason(draft: Draft, batch: Batch, rent_paid: float) -> str | None:
    if not batch.going:
        return None
    view, setting = draft.view, draft.setting
    first = view.refs.index(batch.going[0].step)
    if setting.opt_in_cache:
        # Only a prefix that ends at a breakpoint can be read back.
        first = draft.plan.sent.breakpoint if draft.plan.sent.breakpoint <= first else 0
    # What is new would be written in any case.
    cached = (size for ref, size in zip(view.refs[first:], view.sizes[first:], strict=True) if ref < draft.seen)
    thinking = sum(m.thinking for m in view.messages[first:]) if setting.facts.binds_thinking else 0
    return timing.reason_to_edit(
        setting.facts.prices,
        freed=batch.freed,
        rent_paid=rent_paid,
        rewritten=max(0, sum(cached) - batch.freed - thinking),
        thinking=thinking,
        size=draft.size,
        cold=draft.cold,
    )


def _summary_pays(draft: Draft, batch: Batch, times: int = 1) -> bool:
    """Whether the stubs and talk before the batch's end, once it is pruned, are worth a summary."""
    view, history = draft.view, draft.history
    end, kept = history.ref(batch.cleared), frozenset(batch.kept)
    going = {item.ref: item.tokens for item in batch.going}
    steps = work = talk = 0
    for ref, message, size in zip(
        view.refs[view.tail :], view.messages[view.tail :], view.sizes[view.tail :], strict=True
    ):
        if ref >= end:
            break
        steps += message.role == "assistant"
        if message.calls or message.role == "tool":
            work += size - going.get(ref, 0) if history.places[ref] not in kept else 0
        else:
            talk += size
    # A chat is the user's and the agent's own words: it is summarised only when it has to be.
    if steps < 10 or talk > 2 * work:
        return False
    freed = (work + talk) // times
    prices = draft.setting.facts.prices
    return timing.summary_pays(prices, freed=freed, size=draft.size, summary=_TYPICAL_SUMMARY, growth=freed / steps)
