"""Decide what to hide on this call although it would fit: to save money, or to stay clear of the limit."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from ctxmw.engine import budget, cuts
from ctxmw.engine.budget import RetentionPolicy, Shares
from ctxmw.engine.draft import Draft
from ctxmw.engine.policy import rent_or_buy
from ctxmw.engine.policy.brake import policy_for_money
from ctxmw.engine.policy.rent_or_buy import Offer
from ctxmw.engine.policy.retention import Batch, Candidate, find_batch, find_superseded, limited_to
from ctxmw.engine.stages.prune import prune, supersede
from ctxmw.engine.summary import notes

_SEARCH_EVERY = 1_000
"""New tokens between two searches for spent text, so that most calls skip the search."""
_WORTH_A_SUMMARY = 4_000
_TYPICAL_SUMMARY = 1_000
_WORTH_NOTES = 8_000
"""Tokens that a prune under pressure must hide for notes to be asked for. On a small window they would crowd it."""
_MOST_OFFERS = 200


class Wanted(NamedTuple):
    """What the model must write before more can be hidden."""

    notes_on: tuple[int, ...] = ()
    """Refs."""
    summary: bool = False


NOTHING = Wanted()


def save_money(draft: Draft, *, may_ask: bool, may_summarise: bool) -> Wanted:
    """Make the edit that pays now, if its notes are ready or it needs none. Otherwise say what one is waiting for."""
    history, plan = draft.history, draft.plan
    if not draft.cold and abs(history.total - plan.surveyed) < _SEARCH_EVERY:
        return NOTHING
    draft.plan = replace(plan, surveyed=history.total)
    policy = policy_for_money(draft)
    if draft.options.prune and _prune_if_due(draft, policy):
        return NOTHING
    if may_summarise and cuts.is_long_chat(draft):
        return Wanted(summary=True)
    # Where caching is opt-in, a cold call may leave no cache for the notes to be written from.
    if not draft.options.prune or not (may_ask or may_summarise) or (draft.cold and draft.setting.opt_in_cache):
        return NOTHING
    return _worth_writing(draft, policy, may_ask, may_summarise, answered=False)


def before_pause(draft: Draft, *, may_ask: bool, may_summarise: bool) -> Wanted:
    """At the end of a turn: what to have written while the cache is warm, if the next turn may find it cold."""
    if not (draft.options.prune and draft.plan.totals.pauses):
        return NOTHING
    return _worth_writing(draft, policy_for_money(draft), may_ask, may_summarise, answered=True)


def relieve_pressure(draft: Draft) -> Wanted:
    """Prune if the view is nearly full. Before it is, ask for the notes, or for a summary if pruning won't do."""
    if draft.view.tokens <= draft.space * budget.SUMMARISE_AT:
        return Wanted(summary=draft.crowding > budget.SUMMARISE_AT)
    spare, notes_on = 0, tuple[int, ...]()
    if draft.options.prune:
        policy = RetentionPolicy.under_pressure(draft.space)
        batch = gentlest_batch(draft)
        if draft.view.tokens > draft.space * budget.PRUNE_AT and batch.freed > draft.space // 10:
            prune(draft, batch, "the window was nearly full")
        else:
            spare = batch.freed
            if spare >= _WORTH_NOTES and not draft.plan.ready_notes:
                notes_on = tuple(item.ref for item in find_batch(draft, policy, before=len(draft.history)).going)
    if draft.view.tokens - spare > draft.space * budget.SUMMARISE_AT and cuts.frees_enough(draft):
        return Wanted(summary=True)
    return Wanted(notes_on)


def gentlest_batch(draft: Draft) -> Batch:
    """Under pressure the evidence goes only if the rest would not make enough room."""
    policy = RetentionPolicy.under_pressure(draft.space)
    batch = find_batch(draft, policy._replace(keeps_evidence=True))
    is_enough = draft.view.tokens - batch.freed <= draft.space * budget.SUMMARISE_AT
    return batch if is_enough else find_batch(draft, policy)


def _prune_if_due(draft: Draft, policy: RetentionPolicy) -> bool:
    prices, ready = draft.setting.facts.prices, draft.plan.ready_notes
    superseded = find_superseded(draft, policy)
    if ready and (batch := limited_to(draft, find_batch(draft, policy), ready.places)).going:
        others = [item for item in superseded if item.ref not in {going.ref for going in batch.going}]
        *_, (_, offer) = _offers(draft, sorted([*batch.going, *others], key=lambda item: item.ref), draft.cached)
        if choice := rent_or_buy.choose([offer], prices, size=draft.size, cold=draft.cold):
            prune(draft, batch, choice.reason)
            supersede(draft, others, "a later result showed the same")
            return True
    if superseded:
        starts, offers = zip(*_offers(draft, superseded, draft.cached), strict=True)
        if choice := rent_or_buy.choose(offers, prices, size=draft.size, cold=draft.cold):
            supersede(draft, superseded[starts[choice.offer] :], "a later result showed the same")
    return False


def _worth_writing(draft: Draft, policy: RetentionPolicy, may_ask: bool, may_summarise: bool, answered: bool) -> Wanted:
    """Whether an edit would pay, the price of its notes or summary included. By then this request will be cached."""
    history, prices, totals = draft.history, draft.setting.facts.prices, draft.plan.totals
    batch = find_batch(draft, policy, answered=answered)
    ready = frozenset(draft.plan.ready_notes.places if draft.plan.ready_notes else ())
    if all(history.places[item.ref] in ready for item in batch.going):
        return NOTHING
    starts, pruning = zip(*_offers(draft, batch.going, len(history)), strict=True)
    offers = [offer._replace(freed=offer.freed - notes.TOKENS, written=notes.TOKENS) for offer in pruning] * may_ask
    if may_summarise and (fold := _folding_offer(draft, batch, pruning[-1])):
        offers.append(fold)
    chance = min(1.0, totals.pauses / len(history.requests or [0])) if answered else totals.cold_steps
    if ready and answered:
        offers = [
            offer._replace(freed=offer.freed - sum(i.tokens for i in batch.going if history.places[i.ref] in ready))
            for offer in offers
        ]
    choice = rent_or_buy.choose(offers, prices, size=draft.size, cold=False, chance_of_cold=chance, calls=totals.calls)
    if not choice:
        return NOTHING
    if choice.offer >= len(starts) * may_ask:
        return Wanted(summary=True)
    # The notes also cover the newest results, which will be spent by the time the notes are there.
    first = batch.going[starts[choice.offer]].ref
    spent_soon = find_batch(draft, policy, before=len(history), answered=answered).going
    return Wanted(tuple(sorted({item.ref for item in (*batch.going, *spent_soon) if item.ref >= first})))


def _offers(draft: Draft, going: Sequence[Candidate], cached_refs: int) -> Iterator[tuple[int, Offer]]:
    """An edit can start at any of the items: the later it starts, the more of the prompt stays cached."""
    view, setting = draft.view, draft.setting
    position = {ref: at for at, ref in enumerate(view.refs)}
    # What is new would be written in any case.
    cached = [0, *accumulate(size * (ref < cached_refs) for ref, size in zip(view.refs, view.sizes, strict=True))]
    thought = [0, *accumulate(m.thinking * draft.binds_thinking for m in view.messages)]
    freed, carried = 0, 0.0
    for start in reversed(range(len(going))):
        item = going[start]
        freed += item.tokens
        carried += item.tokens * item.calls
        if start and len(going) - start > _MOST_OFFERS:
            continue
        first = served = position[item.step]
        if setting.opt_in_cache:  # only a prefix that ends at a breakpoint can be read back
            served = draft.plan.sent.breakpoint if draft.plan.sent.breakpoint <= first else 0
        thinking = thought[-1] - thought[first]
        yield start, Offer(freed, carried, max(0, cached[-1] - cached[served] - freed - thinking), thinking)


def _folding_offer(draft: Draft, batch: Batch, pruning: Offer) -> Offer | None:
    """The whole batch, and with it the stubs, small results and talk that lie between its items."""
    view, history = draft.view, draft.history
    end = history.ref(batch.cleared)
    going = {item.ref: item.tokens for item in batch.going}
    steps = work = talk = carried = staying = 0
    for position in reversed(range(len(view.refs))):
        ref, message, size = view.refs[position], view.messages[position], view.sizes[position]
        size -= going.get(ref, 0)
        if position < view.tail or ref >= end or history.places[ref] in batch.kept:
            staying += size
            continue
        steps += message.role == "assistant"
        carried += size * steps
        if message.calls or message.role == "tool":
            work += size
        else:
            talk += size
    # A chat is the user's and the agent's own words: it is summarised only once it is very long.
    if work + talk < _WORTH_A_SUMMARY or talk > 2 * work:
        return None
    first_checkpoint = 0 if view.tail else Shares.of(draft.space).summary
    freed = pruning.freed + work + talk
    return Offer(freed, pruning.carried + carried, staying + first_checkpoint, pruning.thinking, _TYPICAL_SUMMARY)
