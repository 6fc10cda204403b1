"""Check a plan against the history, and drop whatever was derived from messages that have changed."""

from msgspec.structs import replace

from ctxmw.engine.edit_kinds import needing_only
from ctxmw.engine.history import History
from ctxmw.engine.plan import Anchor, Backoff, Edits, Plan

_LEARNED_FOR_SECONDS = 24 * 3600
_LONGEST_PAUSE = 256


def rebase(plan: Plan, history: History) -> Plan:
    edits, backoff = plan.edits, plan.backoff
    if not history.holds(plan.sent.anchor):
        plan = replace(plan, sent=replace(plan.sent, anchor=Anchor(), rewrites=plan.sent.rewrites + 1), surveyed=0)
        plan = replace(plan, rereads=())
    if plan.ready_notes and not history.holds(plan.ready_notes.anchor):
        plan = replace(plan, ready_notes=None)
    if plan.digest and not history.holds(plan.digest.anchor):
        plan = replace(plan, digest=None)
    if edits.summary and not history.holds(edits.summary.anchor):
        return replace(plan, edits=_earlier_checkpoint(edits, history), backoff=after_loss(backoff, plan.totals.calls))
    if not history.holds(edits.anchor):
        return replace(plan, edits=_checkpoint_alone(edits, history))
    is_written = edits.summary or edits.step_notes
    if backoff.losses and is_written and history.requests[-1:] >= [history.ref(plan.sent.anchor.end)]:
        return replace(plan, backoff=replace(backoff, losses=0))  # it has outlived a turn
    return plan


def forget_old_limits(plan: Plan, now: float) -> Plan:
    """A server can be given a larger window, and nothing but a larger request would show it."""
    old = {
        model: replace(calibration, limit=None, stated=False, guess=None, output_counts=False, most_messages=0)
        for model, calibration in plan.calibrations.items()
        if (calibration.limit or calibration.most_messages) and now - calibration.learned_at > _LEARNED_FOR_SECONDS
    }
    if not old:
        return plan
    # That is no sign that the window has grown, so what is hidden stays hidden.
    return replace(plan, calibrations={**plan.calibrations, **old}, edits=replace(plan.edits, limit=0))


def after_loss(backoff: Backoff, calls: int) -> Backoff:
    """One loss is an edit by the user. Several are a window that slides, where summaries would never last."""
    return replace(backoff, losses=backoff.losses + 1, until=max(backoff.until, calls + _pause(backoff.losses)))


def after_failure(backoff: Backoff, calls: int) -> Backoff:
    return replace(backoff, failures=backoff.failures + 1, until=calls + _pause(backoff.failures + 1))


def _pause(times: int) -> int:
    return min(2 << min(times, 16), _LONGEST_PAUSE) if times else 0


def _earlier_checkpoint(edits: Edits, history: History) -> Edits:
    if not (edits.earlier and history.holds(edits.earlier[0].anchor)):
        return needing_only(edits)
    return _checkpoint_alone(replace(edits, summary=edits.earlier[0], fold=edits.earlier[1], earlier=None), history)


def _checkpoint_alone(edits: Edits, history: History) -> Edits:
    """The summary still holds though later messages have changed, so what it covers can stay folded."""
    summary, fold = edits.summary, edits.fold
    if not summary or not fold or fold.cut > summary.anchor.end or history.ref(fold.cut) >= len(history):
        return needing_only(edits)
    if history.messages[history.ref(fold.cut)].role == "tool":
        return needing_only(edits)
    anchor = history.anchor(history.places[history.ref(fold.cut)] + 1)
    return replace(needing_only(edits, "summary"), anchor=anchor, cleared=fold.cut)
