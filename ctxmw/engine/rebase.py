"""Check a plan against the history, and drop whatever was derived from messages that have changed."""

from msgspec.structs import replace

from ctxmw.engine.edit_kinds import needing_only
from ctxmw.engine.history import History
from ctxmw.engine.places import after
from ctxmw.engine.plan import Backoff, Edits, Plan, PrefixHash

_LEARNED_FOR_SECONDS = 24 * 3600
_LONGEST_PAUSE = 256
"""Model calls without an attempt at a summary, after failures. The pause starts at four and doubles."""


def rebase(plan: Plan, history: History) -> Plan:
    edits, backoff = plan.edits, plan.backoff
    if not history.starts_with(plan.sent.prefix):
        sent = replace(plan.sent, prefix=PrefixHash(), rewrites=plan.sent.rewrites + 1)
        plan = replace(plan, sent=sent, searched_at=0, rereads=())
    if plan.ready_notes and not history.starts_with(plan.ready_notes.prefix):
        plan = replace(plan, ready_notes=None)
    if plan.digest and not history.starts_with(plan.digest.prefix):
        plan = replace(plan, digest=None)
    if edits.summary and not history.starts_with(edits.summary.prefix):
        return replace(plan, edits=_earlier_checkpoint(edits, history), backoff=after_loss(backoff, plan.totals.calls))
    if not history.starts_with(edits.prefix):
        return replace(plan, edits=_checkpoint_alone(edits, history))
    is_written = edits.summary or edits.step_notes
    if backoff.losses and is_written and history.requests[-1:] >= [history.ref(plan.sent.prefix.end)]:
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
    return min(2 << min(times, _LONGEST_PAUSE.bit_length()), _LONGEST_PAUSE) if times else 0


def _earlier_checkpoint(edits: Edits, history: History) -> Edits:
    if not (edits.earlier and history.starts_with(edits.earlier[0].prefix)):
        return needing_only(edits)
    return _checkpoint_alone(
        replace(edits, summary=edits.earlier[0], checkpoint=edits.earlier[1], earlier=None), history
    )


def _checkpoint_alone(edits: Edits, history: History) -> Edits:
    """The summary still holds though later messages have changed, so what it covers can stay compacted."""
    summary, checkpoint = edits.summary, edits.checkpoint
    if not (summary and checkpoint and checkpoint.cut <= summary.prefix.end):
        return needing_only(edits)
    first_shown = history.ref(checkpoint.cut)
    if first_shown >= len(history) or history.messages[first_shown].role == "tool":
        return needing_only(edits)
    prefix = history.prefix_hash(after(history.places[first_shown]))
    return replace(needing_only(edits, "summary"), prefix=prefix, cleared=checkpoint.cut)
