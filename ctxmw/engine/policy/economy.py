"""Decide what to hide on this call although it would fit: to save money, or to stay clear of the limit."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from ctxmw.engine import budget, cuts, stubs
from ctxmw.engine.budget import RetentionPolicy, Shares
from ctxmw.engine.draft import Draft
from ctxmw.engine.policy import rent_or_buy
from ctxmw.engine.policy.brake import policy_for_money
from ctxmw.engine.policy.rent_or_buy import Offer, Outlook
from ctxmw.engine.policy.retention import Batch, Candidate, find_batch, find_superseded, limited_to
from ctxmw.engine.stages.prune import prune, supersede
from ctxmw.engine.summary import notes

_SEARCH_EVERY = 1_000
"""New tokens between two searches for spent text, so that most calls skip the search."""
_SEARCH_CALLS = 8
"""Rent grows with calls, however short their messages are, so one call in this many searches in any case."""
_WORTH_A_SUMMARY = 4_000
_TYPICAL_SUMMARY = 1_000
_WORTH_NOTES = 8_000
"""Tokens that a prune under pressure must hide for notes to be asked for. On a small window they would crowd it."""
_INSTRUCTION = 400
"""Tokens of a request for notes or a summary that no cache holds."""
_MOST_OFFERS = 200


class Wanted(NamedTuple):
    """What the model must write before more can be hidden."""

    notes_on: tuple[int, ...] = ()
    """Refs."""
    summary: bool = False


class Writing(NamedTuple):
    """What the model can be asked to write just now."""

    notes: bool
    summary: bool
    from_cache: bool = True
    """The conversation is read at the cache's price. If not, notes are written from a copy of their results."""
    at_once: bool = False
    """The call waits for it, so its edit is made before the call."""


NOTHING = Wanted()


def save_money(draft: Draft, writing: Writing) -> Wanted:
    """Make the edit that pays now, if its notes are ready or it needs none. Otherwise say what one is waiting for."""
    history, plan = draft.history, draft.plan
    if not draft.cold and abs(history.total - plan.surveyed) < _SEARCH_EVERY and plan.totals.calls % _SEARCH_CALLS:
        return NOTHING
    draft.plan = replace(plan, surveyed=history.total)
    if draft.options.prune and prune_if_due(draft):
        return NOTHING
    if writing.summary and cuts.is_long_chat(draft):
        return Wanted(summary=True)
    return _worth_writing(draft, writing, answered=False)


def before_pause(draft: Draft, writing: Writing) -> Wanted:
    """At the end of a turn: what to have written while the cache is warm, if the next turn may find it cold."""
    return _worth_writing(draft, writing, answered=True) if draft.plan.totals.pauses else NOTHING


def notes_may_be_read(draft: Draft, *, answered: bool) -> bool:
    """Many conversations are one task, so the call that ends the first buys no notes, unless room is short."""
    return not answered or len(draft.history.requests) > 1 or draft.view.tokens > draft.space * budget.SUMMARISE_AT


def relieve_pressure(draft: Draft) -> Wanted:
    """Prune if the view is nearly full. Before it is, ask for the notes, or for a summary if pruning won't do."""
    if draft.view.tokens <= draft.space * budget.SUMMARISE_AT:
        return Wanted(summary=draft.crowding > budget.SUMMARISE_AT)
    spare, notes_on = 0, tuple[int, ...]()
    if draft.options.prune:
        batch = gentlest_batch(draft)
        if draft.view.tokens > draft.space * budget.PRUNE_AT and batch.freed > draft.space // 10:
            prune(draft, batch, "the window was nearly full")
        else:
            spare = batch.freed
            if spare >= _WORTH_NOTES and not (draft.plan.ready_notes and draft.plan.ready_notes.text):
                # By the time of the prune, the newest results will have joined the batch.
                soon = find_batch(draft, RetentionPolicy.under_pressure(draft.space), before=len(draft.history))
                notes_on = tuple(item.ref for item in soon.going)
    if draft.view.tokens - spare > draft.space * budget.SUMMARISE_AT and cuts.frees_enough(draft):
        return Wanted(summary=True)
    return Wanted(notes_on)


def gentlest_batch(draft: Draft) -> Batch:
    """Under pressure the evidence goes only if the rest would not make enough room."""
    policy = RetentionPolicy.under_pressure(draft.space)
    batch = find_batch(draft, policy._replace(keeps_evidence=True))
    is_enough = draft.view.tokens - batch.freed <= draft.space * budget.SUMMARISE_AT
    return batch if is_enough else find_batch(draft, policy)


def prune_if_due(draft: Draft) -> bool:
    """Hide what has notes, and what is superseded, if that pays now. True if it was more than the superseded."""
    policy, prices, ready = policy_for_money(draft), draft.setting.facts.prices, draft.plan.ready_notes
    superseded, outlook = find_superseded(draft, policy), Outlook(cold=draft.cold)
    if ready and (batch := limited_to(draft, find_batch(draft, policy), ready.places)).going:
        going = {item.ref for item in batch.going}
        others = [item for item in superseded if item.ref not in going]
        *_, (_, whole) = _offers(draft, sorted([*batch.going, *others], key=lambda item: item.ref), draft.cached)
        if choice := rent_or_buy.choose([whole], prices, draft.size, outlook):
            prune(draft, batch, choice.reason)
            supersede(draft, others)
            return True
    if superseded:
        starts, offers = zip(*_offers(draft, superseded, draft.cached), strict=True)
        if choice := rent_or_buy.choose(offers, prices, draft.size, outlook):
            supersede(draft, superseded[starts[choice.offer] :])
    return False


def _worth_writing(draft: Draft, writing: Writing, *, answered: bool) -> Wanted:
    """Whether an edit would pay, the price of its notes or summary included. By then this request will be cached."""
    if not (draft.options.prune and (writing.notes or writing.summary)):
        return NOTHING
    history, prices, totals, ready = (
        draft.history,
        draft.setting.facts.prices,
        draft.plan.totals,
        draft.plan.ready_notes,
    )
    policy, noted = policy_for_money(draft), frozenset(ready.places if ready else ())
    batch = find_batch(draft, policy, before=len(history) if answered else None, answered=answered)
    # What has notes already can go on a cold cache without more, so a pause is no reason to write again.
    going = [item for item in batch.going if not (answered and history.places[item.ref] in noted)]
    starts, pruning = zip(*_offers(draft, going, len(history)), strict=True) if going else ((), ())
    offers = [_with_notes(draft, offer, writing) for offer in pruning if writing.notes]
    prunes = len(offers)
    if writing.summary and writing.from_cache and (fold := _folding_offer(draft, batch, going)):
        offers.append(fold)
    chance = min(1.0, totals.pauses / max(1, len(history.requests))) if answered else totals.cold_steps
    outlook = Outlook(max(chance, writing.at_once and draft.cold), totals.cold_steps, totals.calls)
    if not (choice := rent_or_buy.choose(offers, prices, draft.size, outlook)):
        return NOTHING
    if choice.offer == prunes:
        return Wanted(summary=True)
    # The notes also cover the newest results, which will be spent by the time the notes are there.
    soon = find_batch(draft, policy, before=len(history), answered=answered).going
    refs = {item.ref for item in (*going, *soon) if item.ref >= going[starts[choice.offer]].ref}
    is_new = any(history.places[ref] not in noted for ref in refs)
    return Wanted(tuple(sorted(refs))) if is_new else NOTHING


def _with_notes(draft: Draft, offer: Offer, writing: Writing) -> Offer:
    from_cache = writing.from_cache and not draft.setting.summary_limit
    reading = draft.size * draft.setting.facts.prices.cache_read if from_cache else offer.freed
    return offer._replace(freed=offer.freed - notes.TOKENS, fee=_fee(draft, reading, notes.TOKENS))


def _fee(draft: Draft, reading: float, written: int) -> float:
    prices = draft.setting.facts.prices
    return reading + _INSTRUCTION * prices.cache_write + written * prices.output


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


def _folding_offer(draft: Draft, batch: Batch, items: Sequence[Candidate]) -> Offer | None:
    """The whole batch, and with it the stubs, small results and talk that lie between its items."""
    view, history = draft.view, draft.history
    end = history.ref(batch.cleared)
    going = {item.ref: item.tokens for item in batch.going}
    steps = work = talk = calling = carried = staying = 0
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
            calling += size if message.calls else min(size, stubs.STUB_TOKENS)
        else:
            talk += size
    # A chat is the user's and the agent's own words: it is summarised only once it is very long.
    if work + talk < _WORTH_A_SUMMARY or talk > 2 * calling:
        return None
    first_checkpoint = 0 if view.tail else Shares.of(draft.space).summary
    freed = work + talk + sum(item.tokens for item in items)
    rent = carried + sum(item.tokens * item.calls for item in items)
    thinking = sum(m.thinking for m in view.messages[view.position_of(end) :]) * draft.binds_thinking
    fee = _fee(draft, draft.size * draft.setting.facts.prices.cache_read, _TYPICAL_SUMMARY)
    return Offer(freed, rent, staying + first_checkpoint, thinking, fee)
