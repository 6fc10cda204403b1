"""Decide what to hide on this call although it would fit: to save money, or to stay clear of the limit."""

from collections.abc import Iterator
from itertools import accumulate

from msgspec.structs import replace

from ctxmw.engine import budget, cuts
from ctxmw.engine.budget import Shares, Thrift
from ctxmw.engine.draft import Draft
from ctxmw.engine.policy import rent_or_buy
from ctxmw.engine.policy.rent_or_buy import Offer
from ctxmw.engine.stages.prune import Batch, prune, survey

_SURVEY_EVERY = 1_000
"""New tokens between two searches for stale text, so that most calls skip the search."""
_WORTH_A_SUMMARY = 4_000
_MOST_OFFERS = 200


def save_money(draft: Draft, *, summary_pending: bool, may_summarise: bool) -> bool:
    """Prune if that pays now. True if a summary should come first instead, so that the cache is lost only once."""
    history = draft.history
    if not draft.cold and (summary_pending or abs(history.total - draft.plan.surveyed) < _SURVEY_EVERY):
        return False
    draft.plan = replace(draft.plan, surveyed=history.total)
    batch = survey(draft, Thrift.of(draft.options.economy, draft.space, draft.setting.facts.prices), for_money=True)
    if not batch.going:
        return False
    starts, offers = zip(*_pruning_offers(draft, batch), strict=True)
    # With a cold cache a summary would be read at full price. It can follow this call instead.
    fold = _folding_offer(draft, batch, offers[-1]) if may_summarise and not draft.cold else None
    choice = rent_or_buy.choose(
        [*offers, fold] if fold else offers, draft.setting.facts.prices, size=draft.size, cold=draft.cold
    )
    if choice and choice.offer < len(offers):
        prune(draft, batch.starting_at(starts[choice.offer], history), choice.reason)
    return bool(choice and choice.offer == len(offers))


def relieve_pressure(draft: Draft) -> bool:
    """Prune if the view is nearly full. True if pruning won't be enough for long, so that a summary is needed."""
    if draft.view.tokens <= draft.space * budget.SUMMARISE_AT:
        return draft.crowding > budget.SUMMARISE_AT
    spare = 0
    if draft.options.prune:
        batch = survey(draft, Thrift.of("off", draft.space))
        if draft.view.tokens > draft.space * budget.PRUNE_AT and batch.freed > draft.space // 10:
            prune(draft, batch, "the window was nearly full")
        else:
            spare = batch.freed
    return draft.view.tokens - spare > draft.space * budget.SUMMARISE_AT and cuts.frees_enough(draft)


def _pruning_offers(draft: Draft, batch: Batch) -> Iterator[tuple[int, Offer]]:
    """An edit can start at any item of the batch: the later it starts, the more of the prompt stays cached."""
    if draft.cold:
        yield 0, Offer(batch.freed, 0, 0, 0)
        return
    view, setting = draft.view, draft.setting
    position = {ref: at for at, ref in enumerate(view.refs)}
    # What is new would be written in any case.
    cached = [
        0,
        *accumulate(size if ref < draft.cached else 0 for ref, size in zip(view.refs, view.sizes, strict=True)),
    ]
    thought = [0, *accumulate(m.thinking * draft.binds_thinking for m in view.messages)]
    freed, carried = 0, 0.0
    for start in reversed(range(len(batch.going))):
        item = batch.going[start]
        freed += item.tokens
        carried += item.tokens * item.calls
        if start and len(batch.going) - start > _MOST_OFFERS:
            continue
        first = served = position[item.step]
        if setting.opt_in_cache:  # only a prefix that ends at a breakpoint can be read back
            served = draft.plan.sent.breakpoint if draft.plan.sent.breakpoint <= first else 0
        thinking = thought[-1] - thought[first]
        yield start, Offer(freed, carried, max(0, cached[-1] - cached[served] - freed - thinking), thinking)


def _folding_offer(draft: Draft, batch: Batch, pruning: Offer) -> Offer | None:
    """The whole batch, and with it the stubs and talk that lie between its items."""
    view, history = draft.view, draft.history
    end, kept = history.ref(batch.cleared), frozenset(batch.kept)
    going = {item.ref: item.tokens for item in batch.going}
    steps = work = talk = carried = staying = 0
    for position in reversed(range(len(view.refs))):
        ref, message, size = view.refs[position], view.messages[position], view.sizes[position]
        size -= going.get(ref, 0)
        if position < view.tail or ref >= end or history.places[ref] in kept:
            staying += size if ref < draft.cached else 0
            continue
        steps += message.role == "assistant"
        carried += size * steps
        if message.calls or message.role == "tool":
            work += size
        else:
            talk += size
    # A chat is the user's and the agent's own words: it is summarised only when it has to be.
    if work + talk < _WORTH_A_SUMMARY or talk > 2 * work:
        return None
    first_checkpoint = 0 if view.tail else Shares.of(draft.space).summary
    freed = pruning.freed + work + talk
    return Offer(freed, pruning.carried + carried, staying + first_checkpoint, pruning.thinking, summarises=True)
