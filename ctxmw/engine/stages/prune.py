"""Prune: turn spent results, long arguments and the framework's own text into stubs, a batch at a time.

`policy.retention` chooses the batch. `economy` decides when to prune one that would still fit.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxmw.engine import stubs
from ctxmw.engine.budget import CheckpointBudget, RetentionPolicy
from ctxmw.engine.context import Context
from ctxmw.engine.edit_kinds import without_placeholders
from ctxmw.engine.message import OURS
from ctxmw.engine.places import Place, before
from ctxmw.engine.plan import Notes
from ctxmw.engine.policy import retained
from ctxmw.engine.policy.retention import Batch, Candidate, find_batch, gentlest_batch
from ctxmw.engine.stages.truncate import NO_ROOM
from ctxmw.engine.state import Edit
from ctxmw.engine.summary import names

_INDEXED = 50
"""The newest results of a batch, whose names go into the index."""
_INDEX_SHARE = 12
"""A batch's names take at most one in this many of the tokens that it frees."""
_INDEX_CHARACTERS = 8
"""The whole index may take this many characters for each token of a checkpoint's, so about twice as much."""
_ROOM_TO_GO_ON = 0.8
"""Results in use are pruned only if that brings the view below this share of its budget. If not, compaction follows."""


def prune(context: Context, batch: Batch, reason: str) -> Edit | None:
    """Clear a batch. If notes on it are ready, they take its place."""
    if not batch.going:
        return None
    history, edits, ready = context.history, context.plan.edits, context.plan.ready_notes
    smallest = stubs.TINY_RESULT if batch.clears_small else stubs.SMALL_RESULT
    # A small result stays as it is, and only its call's arguments go.
    refs = tuple(dict.fromkeys(i.ref if history.tokens[i.ref] > smallest else i.step for i in batch.going))
    gone = {history.places[item.ref] for item in batch.going}
    notes, noted = edits.step_notes, edits.noted
    if ready and not gone.isdisjoint(ready.places):
        if ready.text:
            notes = (*notes, (_place_for_notes(context, ready.prefix.end), ready.text))
            noted = max(noted, ready.prefix.end)
        still_shown = tuple(place for place in ready.places if place not in gone)
        ready = Notes(ready.prefix, "", still_shown) if still_shown else None
    checkpoint, cut = edits.checkpoint, context.view.cut
    if checkpoint and any(item.ref < cut for item in batch.going):  # what it had retained leaves no stub
        checkpoint = replace(checkpoint, unshown=retained.unshown(context, cut, batch.kept))
    pruned = replace(
        without_placeholders(edits, gone),
        checkpoint=checkpoint,
        cleared=batch.cleared,
        small_cleared=batch.cleared if batch.clears_small else edits.small_cleared,
        kept=tuple(sorted(batch.kept)),
        names=_index(context, batch),
        step_notes=() if batch.clears_small else notes,
        noted=noted,
    )
    plan = replace(context.plan, ready_notes=ready, searched_at=history.total)
    return Edit("prune", reason, refs, plan, edits=pruned)


def supersede(context: Context, items: Sequence[Candidate]) -> Edit | None:
    """Hide what later results show again."""
    if not items:
        return None
    places, edits = context.history.places, context.plan.edits
    pairs = [(places[item.ref], places[item.superseded_by or item.ref]) for item in items]
    hidden = replace(edits, superseded=tuple(sorted({*edits.superseded, *pairs})))
    return Edit("prune", "a later result showed the same", tuple(item.ref for item in items), edits=hidden)


def spent_results(context: Context) -> Edit | None:
    return prune(context, gentlest_batch(context), NO_ROOM)


def results_in_use(context: Context) -> Edit | None:
    batch = find_batch(context, RetentionPolicy.only_standing(context.token_budget))
    is_enough = context.view.tokens - batch.freed <= context.token_budget * _ROOM_TO_GO_ON
    return prune(context, batch, NO_ROOM) if is_enough or not context.options.compact else None


def small_results(context: Context) -> Edit | None:
    return prune(context, find_batch(context, RetentionPolicy.last_resort(context.token_budget)), NO_ROOM)


def standing_text(context: Context) -> Edit | None:
    """Only where it can't be truncated, which would keep a part of it."""
    policy = RetentionPolicy.last_resort(context.token_budget)._replace(standing=0)
    return None if context.options.cap else prune(context, find_batch(context, policy), NO_ROOM)


def _place_for_notes(context: Context, seen_up_to: Place) -> Place:
    """Notes open the assistant's first message after all that their writer saw, so that they read in time order."""
    view, places = context.view, context.history.places
    shown = zip(view.refs[view.tail :], view.messages[view.tail :], strict=True)
    steps = [(places[ref], message) for ref, message in shown if message.role == "assistant" and ref != OURS]
    later = [step for step in steps if step[0] >= seen_up_to] or steps[-1:]
    # A provider's own blocks may depend on the text beside them, and reasoning on the item that follows it.
    plain = (place for place, m in later if not (m.opaque or m.continues) and (m.text or not m.thinking))
    return next(plain, later[0][0] if later else before(seen_up_to))


def _index(context: Context, batch: Batch) -> tuple[tuple[Place, str], ...]:
    """Add the batch's names to its last stub. Earlier parts of the index stay as they are, and stay cached."""
    history, view, edits = context.history, context.view, context.plan.edits
    stubbed = (i.ref for i in reversed(batch.going) if i.step != i.ref and history.tokens[i.ref] > stubs.SMALL_RESULT)
    last_stub = next((ref for ref in stubbed if ref >= view.cut), None)
    in_checkpoint = CheckpointBudget.of(context.token_budget).names
    listed = " ".join([edits.checkpoint.names if edits.checkpoint else "", *(part for _, part in edits.names)])
    if last_stub is None or len(listed) > _INDEX_CHARACTERS * in_checkpoint:
        return edits.names
    hidden = {ref for item in batch.going[-_INDEXED:] for ref in (item.ref, item.step)}
    budget = min(in_checkpoint // 2, batch.freed // _INDEX_SHARE)
    part = names.index(history, hidden, view.whole_after(batch.cleared, batch.kept), listed, budget)
    return (*edits.names, (history.places[last_stub], part)) if part else edits.names
