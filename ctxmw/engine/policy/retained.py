"""What is retained across a checkpoint: standing text, and the results that are still in use."""

from collections.abc import Container
from typing import NamedTuple

from ctxmw.engine.budget import RetentionPolicy
from ctxmw.engine.context import Context
from ctxmw.engine.detect.declarations import AGENT
from ctxmw.engine.detect.mentions import target_file
from ctxmw.engine.detect.outcomes import has_failed
from ctxmw.engine.detect.side_effects import side_effect_of
from ctxmw.engine.history import History
from ctxmw.engine.places import Place
from ctxmw.engine.policy import standing
from ctxmw.engine.policy.retention import find_batch

_MOST_NAMED = 12
_RETAINED_DIVISOR = 2
"""Retained results take at most one part in this many of the token budget."""
_MESSAGES_A_STEP = 4
"""What a retained step counts as against a limit on messages: its call, its result and the gap marks around them."""


class Retained(NamedTuple):
    kept: tuple[Place, ...]
    """The places that stay whole: those after the cut that already do, and the compacted ones that are retained."""
    unshown: str
    """Names the standing text that was past its budget."""


def choose(context: Context, cut: int, policy: RetentionPolicy, shrink: int) -> Retained:
    history, view, callers = context.history, context.view, context.history.pairs.callers
    after = [place for place in context.plan.edits.kept if place >= history.boundary(cut)]
    # Standing text comes from the whole history, so what once had to go for lack of room comes back.
    compacted = [ref for ref in standing.current(context) if ref < cut]
    steps = {ref: callers[ref][0] if ref in callers else ref for ref in compacted}
    sendable = [ref for ref in compacted if not _shares_server_work(history, steps[ref])]
    chosen = standing.within(context, sendable, policy.standing)
    sizes = dict(zip(view.refs, view.sizes, strict=True))
    kept = find_batch(context, policy._replace(clears_small=True), before=cut).kept  # a small file may be in use too
    in_use = {ref for place in kept for ref in history.refs_at(place) if ref < cut}
    in_use = {ref for ref in in_use if history.messages[ref].speaker != AGENT}  # the summary stands for old answers
    left = context.token_budget // (_RETAINED_DIVISOR * shrink**2)
    left -= sum(sizes.get(ref, history.tokens[ref]) for ref in chosen if ref in callers)
    for ref in sorted(in_use.intersection(callers, sizes).difference(chosen), reverse=True):
        size = max(sizes[ref] + history.tokens[callers[ref][0]], _MESSAGES_A_STEP * context.least_size)
        if size <= left and not _shares_server_work(history, callers[ref][0]):
            left -= size
            chosen.append(ref)
    places = {*(history.places[ref] for ref in chosen), *after}
    return Retained(tuple(sorted(places)), unshown(context, cut, places))


def unshown(context: Context, cut: int, kept: Container[Place]) -> str:
    """Names the standing text before a cut that is not retained."""
    history = context.history
    missing = [ref for ref in standing.current(context) if ref < cut and history.places[ref] not in kept]
    return ", ".join(f"{history.tool_of(ref) or 'instructions'} ref={ref}" for ref in missing[-_MOST_NAMED:])


def changed_since(context: Context, kept: tuple[Place, ...], cut: int) -> str:
    """The files whose text is retained while a later change to them is not."""
    history = context.history
    whole = {ref for ref in map(history.ref, kept) if ref < cut}
    shown, changed = set(), {}
    for ref in range(min(whole, default=cut), cut):
        if ref in history.pairs.callers and (name := target_file(call := history.call_of(ref))):
            if ref in whole:
                shown.add(name)
            elif name in shown and side_effect_of(call, context.declared) and not has_failed(history.messages[ref]):
                changed[name] = True
    return ", ".join(changed)


def _shares_server_work(history: History, ref: int) -> bool:
    """Whether a step has half of a server tool's exchange, which a provider rejects without the other half."""
    if history.messages[ref].role != "assistant":
        return False
    later = (history.messages[other] for other in range(ref + 1, len(history)))
    following = next((message for message in later if message.role == "assistant"), None)
    return history.messages[ref].continues or (following is not None and following.continues)
