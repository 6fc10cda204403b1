"""Decide what to hide on this call although it would fit: to save money, or to stay clear of the limit."""

from functools import cached_property

from msgspec.structs import replace

from ctxmw.engine import budget, cuts
from ctxmw.engine.budget import RetentionPolicy
from ctxmw.engine.context import Context, Pending
from ctxmw.engine.policy import edit_costs, rent_or_buy
from ctxmw.engine.policy.brake import policy_for_money
from ctxmw.engine.policy.rent_or_buy import Outlook
from ctxmw.engine.policy.retention import Batch, Candidate, find_batch, find_superseded, gentlest_batch, limited_to
from ctxmw.engine.stages.prune import prune, supersede
from ctxmw.engine.stages.write import reads_from_cache, want_summary
from ctxmw.engine.state import Edit, apply, combined

_SEARCH_EVERY = 1_000
"""New tokens between two searches for spent text, so that most calls skip the search."""
_SEARCH_CALLS = 8
"""Spent text is paid for on every call, however short, so one call in this many searches in any case."""
_WORTH_NOTES = 8_000
"""Tokens that a prune under pressure must hide for notes to be asked for. On a small window they would crowd it."""
_WORTH_A_PRUNE = 1 / 10
"""The share of the token budget that a prune under pressure must free, since it empties the prompt cache."""


class _Spent:
    """The text that could go to save money. Looking for it is most of a call's time, so that is done at most once."""

    def __init__(self, context: Context, *, answered: bool = False) -> None:
        """`answered` says that the reply to this call has ended the turn."""
        self.context, self.answered, self.policy = context, answered, policy_for_money(context)

    @cached_property
    def batch(self) -> Batch:
        before = len(self.context.history) if self.answered else None
        return find_batch(self.context, self.policy, before=before, answered=self.answered)

    @cached_property
    def superseded(self) -> list[Candidate]:
        return find_superseded(self.context, self.policy)


def save_money(before: Context) -> Edit | None:
    """Make the edit that pays now, if its notes are ready or it needs none. Otherwise ask for what one needs."""
    history, plan = before.history, before.plan
    if not before.saves_money or (before.is_writing and not before.cold):
        return None
    if not before.cold and abs(history.total - plan.searched_at) < _SEARCH_EVERY and plan.totals.calls % _SEARCH_CALLS:
        return None
    context = apply(before, Edit(plan=replace(plan, searched_at=history.total)))
    spent = _Spent(context)
    if context.options.prune:
        if edit := _prune_with_notes(spent):
            return edit
        if edit := _prune_superseded(spent):
            context = apply(context, edit)
            spent = _Spent(context)
    if context.may_summarise and cuts.is_long_chat(context):
        pending = context.pending._replace(summary="money")
    else:
        pending = _worth_writing(spent)
    return combined(before, apply(context, Edit(pending=pending)))


def prune_if_due(context: Context) -> Edit | None:
    """Hide what has notes, and what is superseded, if that pays now."""
    if not context.saves_money:
        return None
    spent = _Spent(context)
    return _prune_with_notes(spent) or _prune_superseded(spent)


def before_pause(context: Context) -> Edit | None:
    """At the end of a turn: what to have written while the cache is warm, if the next turn may find it cold."""
    if not (context.saves_money and context.plan.totals.pauses) or context.pending.summary or context.writes_inline:
        return None
    return Edit(pending=_worth_writing(_Spent(context, answered=True)))


def relieve_pressure(before: Context) -> Edit | None:
    """Prune if the view is nearly full. Before it is, ask for the notes, or for a summary if pruning won't do."""
    if "economy" in before.withheld:  # then nothing goes until the request would not fit
        return None
    if not before.is_filling_up:
        return want_summary(before) if before.crowding > budget.SUMMARISE_AT else None
    context, prunable, notes_on = before, 0, tuple[int, ...]()
    if context.options.prune:
        batch, ready = gentlest_batch(context), context.plan.ready_notes
        is_nearly_full = context.view.tokens > context.token_budget * budget.PRUNE_AT
        if is_nearly_full and batch.freed > context.token_budget * _WORTH_A_PRUNE:
            context = apply(context, prune(context, batch, "the window was nearly full"))
        elif (prunable := batch.freed) >= _WORTH_NOTES and not (ready and ready.text):
            # By the time of the prune, the newest results will have joined the batch.
            policy = RetentionPolicy.under_pressure(context.token_budget)
            notes_on = tuple(item.ref for item in find_batch(context, policy, before=len(context.history)).going)
    if context.view.tokens - prunable > context.token_budget * budget.SUMMARISE_AT and cuts.frees_enough(context):
        context = apply(context, want_summary(context))
    elif notes_on and context.may_write_notes:
        context = apply(context, Edit(pending=context.pending._replace(notes_on=notes_on)))
    return combined(before, context)


def _prune_with_notes(spent: _Spent) -> Edit | None:
    """Superseded results go with the batch, since the cache is emptied in any case."""
    context, ready = spent.context, spent.context.plan.ready_notes
    if not (ready and (batch := limited_to(context, spent.batch, ready.places)).going):
        return None
    going = {item.ref for item in batch.going}
    others = [item for item in spent.superseded if item.ref not in going]
    items = sorted([*batch.going, *others], key=lambda item: item.ref)
    _, whole = edit_costs.of_pruning(context, items, context.cached)[-1]
    if not (choice := rent_or_buy.choose([whole], context.config.facts.prices, context.size, Outlook(context.cold))):
        return None
    pruned = apply(context, prune(context, batch, choice.reason))
    return combined(context, apply(pruned, supersede(pruned, others)))


def _prune_superseded(spent: _Spent) -> Edit | None:
    context, superseded = spent.context, spent.superseded
    if not superseded:
        return None
    starts, edits = zip(*edit_costs.of_pruning(context, superseded, context.cached), strict=True)
    choice = rent_or_buy.choose(edits, context.config.facts.prices, context.size, Outlook(context.cold))
    return supersede(context, superseded[starts[choice.edit] :]) if choice else None


def _worth_writing(spent: _Spent) -> Pending:
    """Ask for notes or a summary if its edit would pay, their price included. By then this request will be cached."""
    context, answered = spent.context, spent.answered
    history, plan, totals, pending = context.history, context.plan, context.plan.totals, context.pending
    if not (context.options.prune and (context.may_write_notes or context.may_summarise)):
        return pending
    chance = min(1.0, totals.pauses / max(1, len(history.requests))) if answered else totals.cold_steps
    outlook = Outlook(max(chance, context.writes_inline and context.cold), totals.cold_steps, totals.calls)
    if not rent_or_buy.choose([edit_costs.at_best(context)], context.config.facts.prices, context.size, outlook):
        return pending
    batch, from_cache = spent.batch, reads_from_cache(context, is_answered=answered)
    noted = frozenset(plan.ready_notes.places if plan.ready_notes else ())
    # What has notes already can go on a cold cache without more, so a pause is no reason to write again.
    going = [item for item in batch.going if not (answered and history.places[item.ref] in noted)]
    prunes = edit_costs.of_pruning(context, going, len(history)) if going and context.may_write_notes else []
    edits = [edit_costs.with_notes(context, cost, from_cache=from_cache) for _, cost in prunes]
    if context.may_summarise and from_cache and (cost := edit_costs.of_compacting(context, batch, going)):
        edits.append(cost)
    if not (choice := rent_or_buy.choose(edits, context.config.facts.prices, context.size, outlook)):
        return pending
    if choice.edit == len(prunes):
        return pending._replace(summary="money")
    # The notes also cover the newest results, which will be spent by the time the notes are there.
    soon = find_batch(context, spent.policy, before=len(history), answered=answered).going
    refs = {item.ref for item in (*going, *soon) if item.ref >= going[prunes[choice.edit][0]].ref}
    is_new = any(history.places[ref] not in noted for ref in refs)
    return pending._replace(notes_on=tuple(sorted(refs))) if is_new else pending
