"""The results that are carried across a checkpoint, because they are still in use."""

from ctxmw.engine.budget import Thrift
from ctxmw.engine.detect.declarations import NOTHING_DECLARED
from ctxmw.engine.detect.outcomes import has_failed
from ctxmw.engine.detect.side_effects import Impact, impact_of
from ctxmw.engine.draft import Draft
from ctxmw.engine.history import History
from ctxmw.engine.stages.prune import survey
from ctxmw.engine.steps import target


def carried(draft: Draft, cut: int, thrift: Thrift, shrink: int) -> tuple[int, ...]:
    """The results that stay whole: those after the cut that already do, and the folded ones still in use."""
    history, view = draft.history, draft.view
    after = [place for place in draft.plan.edits.kept if history.ref(place) >= cut]
    folded = map(history.ref, survey(draft, thrift, before=cut).kept)
    sizes = dict(zip(view.refs, view.sizes, strict=True))
    left, before = draft.space // (2 * shrink**2), []
    for ref in sorted(folded, reverse=True):
        caller = history.pairs.callers[ref][0]
        size = max(sizes[ref] + history.tokens[caller], 4 * draft.least_size)
        if size <= left and not _shares_server_work(history, caller):
            left -= size
            before.append(history.places[ref])
    return tuple(sorted(before + after))


def changed_since(history: History, kept: tuple[int, ...], cut: int) -> str:
    """The files whose text is carried across the fold while a later change to them is not."""
    whole = {ref for ref in map(history.ref, kept) if ref < cut}
    shown, changed = set(), {}
    for ref in range(min(whole, default=cut), cut):
        if ref in history.pairs.callers and (name := target(call := history.call_of(ref))):
            if ref in whole:
                shown.add(name)
            elif (
                name in shown
                and impact_of(call, NOTHING_DECLARED) is not Impact.READ
                and not has_failed(history.messages[ref])
            ):
                changed[name] = True
    return ", ".join(changed)


def _shares_server_work(history: History, ref: int) -> bool:
    """Whether a step has half of a server tool's exchange, which a provider refuses without the other half."""
    later = (history.messages[other] for other in range(ref + 1, len(history)))
    following = next((message for message in later if message.role == "assistant"), None)
    return history.messages[ref].continues or (following is not None and following.continues)
