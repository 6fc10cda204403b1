"""Prune: turn stale results, long arguments and the framework's own text into stubs, a batch at a time."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ctxmw.engine import stubs
from ctxmw.engine.budget import Shares, Thrift
from ctxmw.engine.draft import Draft
from ctxmw.engine.history import CALL_FRAMING, History, call_tokens
from ctxmw.engine.message import OURS
from ctxmw.engine.policy.working_set import steps_left
from ctxmw.engine.steps import only_gathers, unread_from
from ctxmw.engine.summary import names

_STUB = 12
_INDEXED = 50
_SHORT_ARGUMENTS = CALL_FRAMING + 50


class Stale(Struct, frozen=True, gc=False):
    """A result with its call's long arguments, or a message that the framework wrote."""

    ref: int
    step: int
    """The ref of the message where its step begins."""
    tokens: int
    """What clearing it frees."""
    calls: float = 0
    """For how many model calls it could have been gone."""


class Batch(NamedTuple):
    """What one edit would clear."""

    cleared: int
    kept: tuple[int, ...]
    going: list[Stale]

    @property
    def freed(self) -> int:
        return sum(item.tokens for item in self.going)

    def starting_at(self, first: int, history: History) -> "Batch":
        """The batch less its first items, so that the prompt before the rest stays cached."""
        staying = (history.places[item.ref] for item in self.going[:first])
        return Batch(self.cleared, tuple(sorted({*self.kept, *staying})), self.going[first:])


def survey(draft: Draft, thrift: Thrift, *, for_money: bool = False, before: int | None = None) -> Batch:
    """Find all that could go: before a given ref, or else before the newest results."""
    history, edits = draft.history, draft.plan.edits
    items = _prunable(draft)
    frontier = before or max(_recent_from(draft, items, thrift, for_money), history.ref(edits.cleared))
    cleared = max(history.boundary(frontier), edits.cleared)
    # A framework's note just before the frontier shares its place, and so stays.
    old = [item for item in items if item.ref < frontier and history.places[item.ref] < cleared]
    results = [(item.ref, item.tokens) for item in old if item.step != item.ref]
    left = steps_left(history, results, thrift, draft.tool) if thrift.in_use else {}
    keep = {ref for ref, steps in left.items() if steps > 0}
    keep.update(ref for ref, _ in results if draft.declared.protects(history.call_of(ref)))
    going, calls, later = [], 0, frontier
    for item in reversed(old):
        calls += [message.role for message in history.messages[item.step : later]].count("assistant")
        later = item.step
        if item.ref not in keep:
            going.append(Stale(item.ref, item.step, item.tokens, min(calls, -left.get(item.ref, -calls))))
    return Batch(cleared, tuple(sorted(history.places[ref] for ref in keep)), going[::-1])


def prune(draft: Draft, batch: Batch, reason: str) -> None:
    if not batch.going:
        return
    history, edits = draft.history, draft.plan.edits
    # A tiny result stays as it is, and only its call's arguments go.
    refs = tuple(dict.fromkeys(i.ref if history.tokens[i.ref] > stubs.SMALL_RESULT else i.step for i in batch.going))
    gone = {history.places[item.ref] for item in batch.going}
    draft.edit(
        "prune",
        reason,
        refs,
        cleared=batch.cleared,
        kept=batch.kept,
        names=_index(draft, batch),
        caps=tuple(cap for cap in edits.caps if cap[0] not in gone),
    )
    draft.plan = replace(draft.plan, surveyed=history.total)


def _recent_from(draft: Draft, items: list[Stale], thrift: Thrift, for_money: bool) -> int:
    """The ref from which everything stays: the unread step, the tail, and the evidence of a turn that gathers."""
    history, unread = draft.history, unread_from(draft.view)
    frontier = max(draft.view.refs[unread - 1] if unread else 0, draft.view.cut)
    if for_money and history.requests and only_gathers(history):
        frontier = min(frontier, history.requests[-1])
    tail = 0
    for item in reversed(items):
        tail += item.tokens
        if tail > thrift.tail:
            break
        frontier = min(frontier, item.step)
    return frontier


def _prunable(draft: Draft) -> list[Stale]:
    history, view, edits = draft.history, draft.view, draft.plan.edits
    callers, kept, items = history.pairs.callers, frozenset(edits.kept), []
    for position in range(view.floor, len(view.refs)):
        ref, message = view.refs[position], view.messages[position]
        if ref == OURS or not (message.role == "tool" or message.injected):
            continue
        if history.places[ref] < edits.cleared and history.places[ref] not in kept:
            continue
        step, slot = callers.get(ref, (ref, 0))
        tokens = view.sizes[position] - _STUB if history.tokens[ref] > stubs.SMALL_RESULT else 0
        if step != ref and history.tokens[step] > _SHORT_ARGUMENTS and not edits.whole_arguments:
            tokens += max(0, call_tokens(history.messages[step].calls[slot]) - _SHORT_ARGUMENTS)
        if tokens > 0 or history.places[ref] in kept:
            items.append(Stale(ref, step, tokens))
    return items


def _index(draft: Draft, batch: Batch) -> tuple[tuple[int, str], ...]:
    """Add the batch's names to its last stub. Earlier parts of the index stay as they are, and stay cached."""
    history, view, edits = draft.history, draft.view, draft.plan.edits
    carriers = (i.ref for i in reversed(batch.going) if i.step != i.ref and history.tokens[i.ref] > stubs.SMALL_RESULT)
    carrier = next((ref for ref in carriers if ref >= view.cut), None)
    budget = min(Shares.of(draft.space).names // 2, batch.freed // 12)
    listed = " ".join([edits.fold.names if edits.fold else "", *(part for _, part in edits.names)])
    if carrier is None or len(listed) > 8 * Shares.of(draft.space).names:
        return edits.names
    hidden = {ref for item in batch.going[-_INDEXED:] for ref in (item.ref, item.step)}
    part = names.index(history, hidden, view.whole_after(batch.cleared, batch.kept), listed, budget)
    return (*edits.names, (history.places[carrier], part)) if part else edits.names
