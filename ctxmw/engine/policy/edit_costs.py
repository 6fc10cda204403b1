"""What each possible edit would free and what it would cost, for `rent_or_buy` to choose from."""

import math
from collections.abc import Sequence
from itertools import accumulate

from ctxmw.engine import stubs
from ctxmw.engine.budget import CheckpointBudget
from ctxmw.engine.context import Context
from ctxmw.engine.policy.rent_or_buy import EditCost
from ctxmw.engine.policy.retention import Batch, Candidate
from ctxmw.engine.summary import notes

_WORTH_A_SUMMARY = 4_000
"""Tokens of stubs, calls and talk, below which a checkpoint would take about as much as it replaces."""
_TYPICAL_SUMMARY = 1_000
_INSTRUCTION = 400
"""Tokens of a request for notes or a summary that no cache holds."""
_MOST_PRICED = 200
"""Starting points of one prune that are compared. The oldest is always among them."""


def of_pruning(context: Context, going: Sequence[Candidate], cached_refs: int) -> list[tuple[int, EditCost]]:
    """For a prune that starts at each of the items, the latest first. A later start spares more of the cache."""
    view, breakpoint = context.view, context.plan.sent.breakpoint
    position = {ref: at for at, ref in enumerate(view.refs)}
    # What is new would be written in any case.
    cached = [0, *accumulate(size * (ref < cached_refs) for ref, size in zip(view.refs, view.sizes, strict=True))]
    thought = [0, *accumulate(m.thinking * context.binds_thinking for m in view.messages)]
    costs, freed, carried = [], 0, 0.0
    for start in reversed(range(len(going))):
        item = going[start]
        freed += item.tokens
        carried += item.tokens * item.calls
        if start and len(going) - start > _MOST_PRICED:
            continue
        first = served = position[item.step]
        if context.config.opt_in_cache:  # only a prefix that ends at a breakpoint can be read back
            served = breakpoint if breakpoint <= first else 0
        thinking = thought[-1] - thought[first]
        rewritten = max(0, cached[-1] - cached[served] - freed - thinking)
        costs.append((start, EditCost(freed, carried, rewritten, thinking)))
    return costs


def with_notes(context: Context, cost: EditCost, *, from_cache: bool) -> EditCost:
    """Notes are written from the cached prompt, or else from a copy of the results at the full price."""
    config = context.config
    reading = context.size * config.facts.prices.cache_read if from_cache and not config.summary_limit else cost.freed
    return cost._replace(freed=cost.freed - notes.TOKENS, fee=_fee(context, reading, notes.TOKENS))


def of_compacting(context: Context, batch: Batch, items: Sequence[Candidate]) -> EditCost | None:
    """The whole batch, and with it the stubs, small results and talk that lie between its items."""
    view, history = context.view, context.history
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
        if view.is_dialogue(position):
            talk += size
        else:
            work += size
            calling += size if message.calls else min(size, stubs.STUB_TOKENS)
    # A chat is the user's and the agent's own words: it is summarised only once it is very long.
    if work + talk < _WORTH_A_SUMMARY or talk > 2 * calling:
        return None
    first_checkpoint = 0 if view.tail else CheckpointBudget.of(context.token_budget).summary
    freed = work + talk + sum(item.tokens for item in items)
    rent = carried + sum(item.tokens * item.calls for item in items)
    thinking = sum(m.thinking for m in view.messages[view.position_of(end) :]) * context.binds_thinking
    fee = _fee(context, context.size * context.config.facts.prices.cache_read, _TYPICAL_SUMMARY)
    return EditCost(freed, rent, staying + first_checkpoint, thinking, fee)


def at_best(context: Context) -> EditCost:
    """Better than any edit that needs notes or a summary. While even this would not pay, none need be looked for."""
    return EditCost(context.history.total + context.view.tokens, math.inf, 0, 0, _fee(context, 0, 0))


def _fee(context: Context, reading: float, written: int) -> float:
    prices = context.config.facts.prices
    return reading + _INSTRUCTION * prices.cache_write + written * prices.output
