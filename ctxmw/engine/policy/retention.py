"""Which text stays in view, and so which results are chosen for pruning (`find_batch`).

Text stays unless there is a reason to think it spent.

| Text | Stays |
|---|---|
| Standing (`standing`) | Until a newer piece replaces it, within a budget |
| Unread, protected, or an answer given through a tool | Always, though a huge one is truncated |
| The newest few results | Unless nothing else makes room |
| Small | Until a checkpoint |
| Evidence: what the agent has read since it last acted or answered | Until it does either |
| In use (`working_set`) | While recent steps have to do with it |
| The rest | Until the model has written notes on it, or the window is nearly full |
| Superseded (`superseded`) | Until any edit |
"""

from bisect import bisect_right
from collections.abc import Collection
from typing import NamedTuple

from msgspec import Struct

from ctxmw.engine import stubs
from ctxmw.engine.budget import SUMMARISE_AT, RetentionPolicy
from ctxmw.engine.context import Context
from ctxmw.engine.detect.declarations import AGENT, ends_turn
from ctxmw.engine.history import CALL_FRAMING
from ctxmw.engine.message import OURS
from ctxmw.engine.places import Place
from ctxmw.engine.policy import evidence, standing
from ctxmw.engine.policy.superseded import superseded_by
from ctxmw.engine.policy.working_set import steps_left

_SHORT_ARGUMENTS = CALL_FRAMING + 50
"""Tokens of a call whose arguments have been shortened."""


class Candidate(Struct, frozen=True, gc=False):
    """A result with its call's long arguments, or a message that the framework wrote."""

    ref: int
    step: int
    """The ref of the message where its step begins."""
    tokens: int
    """What clearing it frees."""
    calls: float = 0
    """For how many model calls it could have been gone."""
    superseded_by: int | None = None
    """A later result that shows the same. It is set only where nothing but that lets this one go."""


class Batch(NamedTuple):
    """What one edit would hide, and the `cleared` and `kept` of the plan after it."""

    cleared: Place
    kept: frozenset[Place]
    going: list[Candidate]
    clears_small: bool = False

    @property
    def freed(self) -> int:
        return sum(item.tokens for item in self.going)


def find_batch(
    context: Context, policy: RetentionPolicy, *, before: int | None = None, answered: bool = False
) -> Batch:
    """Choose the results to prune: those older than the newest results and the evidence, and no longer in use.

    Standing text, answers and protected results are never chosen. `before` is a ref to use in place of the newest
    results. `answered` says that the reply to this call, which the history does not hold yet, has ended the turn.
    """
    history, items = context.history, _candidates(context, policy)
    cleared = frontier(context, policy._replace(keeps_evidence=policy.keeps_evidence and not answered), before)
    ages = _calls_since_spent(context, policy)
    # A transient message just before the frontier shares its place, and so stays.
    old = [item for item in items if history.places[item.ref] < cleared and (not before or item.ref < before)]
    staying = _staying(context, policy)
    results = [(i.ref, i.tokens) for i in old if i.step != i.ref and history.places[i.ref] not in staying]
    replaced = standing.replaced(context)
    results = [result for result in results if result[0] not in replaced]
    left = steps_left(context, results, policy) if policy.in_use else {}
    kept = {history.places[ref] for ref, steps in left.items() if steps > 0}
    kept.update(place for place in staying if place < cleared)
    going = []
    for item in old:
        if history.places[item.ref] not in kept and item.tokens > 0:
            # It has been spent since it stopped being evidence, or since it left the working set if that was later.
            age = ages.get(item.step, 0)
            calls = min(age, -left[item.ref]) if item.ref in left else age
            going.append(Candidate(item.ref, item.step, item.tokens, calls))
    return Batch(cleared, frozenset(kept), going, policy.clears_small)


def gentlest_batch(context: Context) -> Batch:
    """Under pressure the evidence goes only if the rest would not make enough room."""
    policy = RetentionPolicy.under_pressure(context.token_budget)
    batch = find_batch(context, policy._replace(keeps_evidence=True))
    is_enough = context.view.tokens - batch.freed <= context.token_budget * SUMMARISE_AT
    return batch if is_enough else find_batch(context, policy)


def frontier(context: Context, policy: RetentionPolicy, before: int | None = None) -> Place:
    """The place up to which an edit may clear: a given ref's, or else that of the newest results."""
    history = context.history
    ref = before or _newest_from(context, policy)
    if policy.keeps_evidence:
        ref = min(ref, evidence.evidence_from(history, context.declared))
    return max(history.boundary(ref), context.plan.edits.cleared)


def find_superseded(context: Context, policy: RetentionPolicy) -> list[Candidate]:
    """The results that a later one shows again, whatever else would keep them."""
    history, read = context.history, context.unread
    replaced = dict(context.plan.edits.superseded)
    items = [item for item in _candidates(context, policy) if history.places[item.ref] not in replaced]
    if not (later := superseded_by(history, [item.ref for item in items])):
        return []
    shown = zip(context.view.refs[:read], context.view.messages, strict=False)
    steps = sorted(ref for ref, message in shown if message.role == "assistant")
    staying, last_step, found = _staying(context, policy), max(steps, default=0), []
    for item in items:
        if item.ref in later and history.places[item.ref] not in staying and item.ref < last_step:
            by, left = later[item.ref]
            if (freed := min(item.tokens, history.tokens[item.ref]) - left) > 0:
                found.append(Candidate(item.ref, item.step, freed, len(steps) - bisect_right(steps, by), by))
    return found


def limited_to(context: Context, batch: Batch, places: Collection[Place]) -> Batch:
    """The batch with only the items at these places. The others stay."""
    where, chosen = context.history.places, frozenset(places)
    staying = (where[item.ref] for item in batch.going if where[item.ref] not in chosen)
    return batch._replace(kept=batch.kept.union(staying), going=[i for i in batch.going if where[i.ref] in chosen])


def _staying(context: Context, policy: RetentionPolicy) -> set[Place]:
    """The places that no edit touches: standing text, answers, and the results of the application's protected tools."""
    history, declared, view = context.history, context.declared, context.view
    results = (ref for ref in view.refs if ref in history.pairs.callers) if declared.protected_tools else ()
    protected = (history.places[ref] for ref in results if declared.protects(history.call_of(ref)))
    edits, shown = context.plan.edits, zip(view.refs, view.messages, strict=True)
    answers = {history.places[ref] for ref, message in shown if message.speaker == AGENT}
    answers -= {place for place in answers.difference(edits.kept) if place < edits.cleared}  # already stubs
    return standing.places_in_view(context, policy.standing).union(protected, answers)


def _newest_from(context: Context, policy: RetentionPolicy) -> int:
    """The ref from which everything stays: the unread step, and the newest results."""
    view, unread = context.view, context.unread
    frontier, tail = max(view.refs[unread - 1] if unread else 0, view.cut), 0
    for position in range(len(view.refs) - 1, view.tail - 1, -1):
        message = view.messages[position]
        tail += view.sizes[position] if message.calls or message.is_output else 0
        if tail > policy.tail:
            break
        if message.calls or message.injected:
            frontier = min(frontier, view.refs[position])
    return frontier


def _calls_since_spent(context: Context, policy: RetentionPolicy) -> dict[int, int]:
    """For each step in view, the model calls since it stopped being evidence."""
    history, view = context.history, context.view
    releasing = evidence.releasing_steps(history, context.declared) if policy.keeps_evidence else None
    ages: dict[int, int] = {}
    calls = age = 0
    for ref in reversed(view.refs[view.floor :]):
        if ref != OURS and (message := history.messages[ref]).role == "assistant":
            calls += 1
            if releasing is None or ref in releasing or not message.calls:
                age = calls
        elif ref != OURS and message.speaker == AGENT and ends_turn(history.messages, ref):
            age = calls + 1
        ages[ref] = age
    return ages


def _candidates(context: Context, policy: RetentionPolicy) -> list[Candidate]:
    """The results and framework's messages that are not stubs yet, oldest first."""
    history, view, edits = context.history, context.view, context.plan.edits
    callers, kept, items = history.pairs.callers, frozenset(edits.kept), []
    smallest = stubs.TINY_RESULT if policy.clears_small else stubs.SMALL_RESULT
    for position in range(view.floor, len(view.refs)):
        ref, message = view.refs[position], view.messages[position]
        if ref == OURS or not message.is_output:
            continue
        place, size = history.places[ref], history.tokens[ref]
        is_live = place >= edits.cleared or place in kept
        if not is_live and (size > stubs.SMALL_RESULT or size <= smallest or place < edits.small_cleared):
            continue
        step, _ = callers.get(ref, (ref, 0))
        tokens = view.sizes[position] - stubs.STUB_TOKENS if size > smallest else 0
        if is_live and step != ref and history.tokens[step] > smallest and not edits.whole_arguments:
            arguments = history.tokens_of_call(ref)
            tokens += max(0, arguments - _SHORT_ARGUMENTS) if arguments > smallest else 0
        if tokens > 0 or place in kept:
            items.append(Candidate(ref, step, tokens))
    return items
