"""Prune: turn spent results, long arguments and the framework's own text into stubs, a batch at a time."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxmw.engine import prompt_cache, stubs
from ctxmw.engine.budget import Shares
from ctxmw.engine.draft import Draft
from ctxmw.engine.effects import Request
from ctxmw.engine.message import OURS
from ctxmw.engine.plan import Backoff, Notes
from ctxmw.engine.policy.retention import Batch, Candidate
from ctxmw.engine.rebase import after_failure
from ctxmw.engine.summary import names
from ctxmw.engine.summary.notes import NotesRequest, NotesResult

_INDEXED = 50
"""The newest results of a batch, whose names go into the index."""
_INDEX_SHARE = 12


def prune(draft: Draft, batch: Batch, reason: str) -> None:
    """Clear a batch. If notes on it are ready, they take its place."""
    if not batch.going:
        return
    history, edits, ready = draft.history, draft.plan.edits, draft.plan.ready_notes
    smallest = stubs.TINY_RESULT if batch.clears_small else stubs.SMALL_RESULT
    # A small result stays as it is, and only its call's arguments go.
    refs = tuple(dict.fromkeys(i.ref if history.tokens[i.ref] > smallest else i.step for i in batch.going))
    gone = {history.places[item.ref] for item in batch.going}
    notes, noted = edits.step_notes, edits.noted
    if ready and not gone.isdisjoint(ready.places):
        if ready.text:
            notes = (*notes, (_place_for_notes(draft, ready.anchor.end - 1), ready.text))
            noted = max(noted, ready.anchor.end)
        still_shown = tuple(place for place in ready.places if place not in gone)
        ready = Notes(ready.anchor, "", still_shown) if still_shown else None
    draft.plan = replace(draft.plan, ready_notes=ready, surveyed=history.total)
    draft.edit(
        "prune",
        reason,
        refs,
        cleared=batch.cleared,
        small_cleared=batch.cleared if batch.clears_small else edits.small_cleared,
        kept=tuple(sorted(batch.kept)),
        names=_index(draft, batch),
        step_notes=() if batch.clears_small else notes,
        noted=noted,
        caps=tuple(cap for cap in edits.caps if cap[0] not in gone),
        superseded=tuple(pair for pair in edits.superseded if pair[0] not in gone),
    )


def supersede(draft: Draft, items: Sequence[Candidate]) -> None:
    """Hide what later results show again."""
    if items:
        places = draft.history.places
        pairs = [(places[item.ref], places[item.superseded_by or item.ref]) for item in items]
        refs = tuple(item.ref for item in items)
        superseded = tuple(sorted({*draft.plan.edits.superseded, *pairs}))
        draft.edit("prune", "a later result showed the same", refs, superseded=superseded)


def ask_for_notes(draft: Draft, refs: Sequence[int], cached: int) -> NotesRequest:
    """Describe the notes on these results. `cached` is how many messages the provider's cache holds, if any."""
    view, history, setting = draft.view, draft.history, draft.setting
    from_cache, cached = bool(cached and not setting.summary_limit), cached or len(history)
    count = view.position_of(cached) if cached < len(history) else len(view.refs)
    covered = max([cached, *(ref + 1 for ref in view.refs[:count])])
    request = Request(
        view.refs[:count],
        view.messages[:count],
        draft.offers_recall,
        breakpoints=prompt_cache.for_reading(draft, count),
        caches_end=False,
        aside=True,
    )
    shown = frozenset(request.refs)
    results = [(ref, history.call_of(ref) if ref in history.pairs.callers else None) for ref in refs if ref in shown]
    return NotesRequest(
        history=history.beginning(covered),
        results=results,
        request=request if from_cache else None,
        flat_limit=setting.summary_limit or draft.limit,
        allowance=None if setting.summary_limit else setting.max_output,
        system=setting.system,
        several=draft.plan.memory.several,
    )


def adopt_notes(draft: Draft, result: NotesResult) -> None:
    """Hold finished notes until their edit is made, if the history still matches them."""
    plan = draft.plan
    unclaimed = 0 if result.in_background else min(plan.backoff.unclaimed, 1)
    plan = replace(plan, backoff=replace(plan.backoff, unclaimed=unclaimed))
    # Notes written before a second user joined may draw on what memory showed of the first.
    is_private = plan.memory.several and not result.several
    if result.notes and draft.history.holds(result.notes.anchor) and not is_private:
        written = plan.ready_notes.places if plan.ready_notes and not plan.ready_notes.text else ()
        notes = replace(result.notes, places=tuple(sorted({*written, *result.notes.places})))
        draft.plan = replace(plan, ready_notes=notes, notes_backoff=Backoff(), surveyed=0)
    else:
        draft.plan = replace(plan, notes_backoff=after_failure(plan.notes_backoff, plan.totals.calls))


def _place_for_notes(draft: Draft, last_seen: int) -> int:
    """Notes open the assistant's first message after all that their writer saw, so that they read in time order."""
    view, places = draft.view, draft.history.places
    shown = zip(view.refs[view.tail :], view.messages[view.tail :], strict=True)
    steps = [(places[ref], message) for ref, message in shown if message.role == "assistant" and ref != OURS]
    later = [step for step in steps if step[0] > last_seen] or steps[-1:]
    # A provider's own blocks may depend on the text beside them, and reasoning on the item that follows it.
    plain = (place for place, m in later if not (m.opaque or m.continues) and (m.text or not m.thinking))
    return next(plain, later[0][0] if later else last_seen)


def _index(draft: Draft, batch: Batch) -> tuple[tuple[int, str], ...]:
    """Add the batch's names to its last stub. Earlier parts of the index stay as they are, and stay cached."""
    history, view, edits = draft.history, draft.view, draft.plan.edits
    carriers = (i.ref for i in reversed(batch.going) if i.step != i.ref and history.tokens[i.ref] > stubs.SMALL_RESULT)
    carrier = next((ref for ref in carriers if ref >= view.cut), None)
    budget = min(Shares.of(draft.space).names // 2, batch.freed // _INDEX_SHARE)
    listed = " ".join([edits.fold.names if edits.fold else "", *(part for _, part in edits.names)])
    if carrier is None or len(listed) > 8 * Shares.of(draft.space).names:
        return edits.names
    hidden = {ref for item in batch.going[-_INDEXED:] for ref in (item.ref, item.step)}
    part = names.index(history, hidden, view.whole_after(batch.cleared, batch.kept), listed, budget)
    return (*edits.names, (history.places[carrier], part)) if part else edits.names
