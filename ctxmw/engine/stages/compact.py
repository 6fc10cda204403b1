"""Compact: put a checkpoint in place of the earlier messages. `write` gets the model's summary for it."""

from msgspec.structs import replace

from ctxmw.engine import budget, cuts, edit_kinds
from ctxmw.engine.budget import CheckpointBudget, Purpose, RetentionPolicy
from ctxmw.engine.context import Context
from ctxmw.engine.detect.injected import own_words
from ctxmw.engine.history import History
from ctxmw.engine.places import START, Place, after
from ctxmw.engine.plan import Checkpoint, Notes, Summary
from ctxmw.engine.policy import retained
from ctxmw.engine.policy.brake import policy_for_money
from ctxmw.engine.state import Edit, apply
from ctxmw.engine.summary import names
from ctxmw.engine.tokens import estimate

_QUOTE_FRAMING = 6
"""Tokens around each of the user's messages in a checkpoint."""
_LATEST_SHARE = 1 / 4
"""Of the budget for the user's words, what the latest messages get once they don't all fit."""
_IN_USE_UNDER_PRESSURE = 1 / 8
_ATTACHMENTS_FOR_MONEY = 1 / 2
"""Shares of the token budget. A checkpoint that only saves money can keep more than one that has to make room."""
_INDEXED_MESSAGES = 2_000
"""The index is full long before this, so older messages are not read for it."""
_LARGEST_STEP_OF_BUDGET, _LARGEST_STEP_OF_LIMIT = 1 / 2, 1 / 6
"""Beyond both, a step whose texts can't be cut any further is compacted though the model has not read it."""


def checkpoint_at(
    context: Context, cut: int, reason: str, summary: Summary | None = None, purpose: Purpose = "room", shrink: int = 1
) -> Edit | None:
    """Compact the messages before the ref `cut`. Without a new summary the checkpoint is written by code alone.

    `shrink` makes it that many times smaller than usual.
    """
    history, plan, edits, view = context.history, context.plan, context.plan.edits, context.view
    if not cut:
        return None
    token_budget = max(context.token_budget // shrink, budget.SMALLEST_CHECKPOINT_BUDGET)
    if purpose == "room":
        policy = RetentionPolicy.under_pressure(token_budget)
        in_use = attachments = int(token_budget * _IN_USE_UNDER_PRESSURE) if shrink == 1 else 0
    else:
        policy = policy_for_money(context)
        in_use, attachments = policy.in_use, int(token_budget * _ATTACHMENTS_FOR_MONEY)
    policy = policy._replace(in_use=in_use if context.options.prune else 0, keeps_evidence=False)
    place = history.boundary(cut)
    cleared = max(edits.cleared, place)
    kept, unshown = retained.choose(context, cut, policy, shrink)
    shown = view.whole_after(cleared, kept)
    hidden = set(range(max(0, cut - _INDEXED_MESSAGES), cut)).difference(shown)
    checkpoint = Checkpoint(
        cut=place,
        token_budget=token_budget,
        verbatim=policy.verbatim if purpose == "room" else _verbatim(history, cut, policy),
        names=names.index(history, hidden, shown, "", CheckpointBudget.of(token_budget).names),
        attachments=attachments,
        dropped_before=_dropped_before(context, place),
        changed=retained.changed_since(context, kept, cut),
        unshown=unshown,
    )
    still_shown = {*kept, *(history.places[ref] for ref in history.requests[-1:])}
    compacted = replace(
        edit_kinds.after_compaction(edits, place, still_shown),
        summary=summary or edits.summary,
        earlier=_earlier(context, summary) if summary else edits.earlier,
        checkpoint=checkpoint,
        cleared=cleared,
        kept=kept,
    )
    ready = plan.ready_notes if plan.ready_notes and min(plan.ready_notes.places) >= place else None
    plan = replace(
        plan,
        searched_at=history.total,
        totals=replace(plan.totals, compactions=plan.totals.compactions + 1),
        ready_notes=_as_notes(history, summary, shown) if summary else ready,
    )
    return Edit("checkpoint" if summary else "fallback", reason, tuple(range(view.cut, cut)), plan, edits=compacted)


def lacks_summary(context: Context) -> bool:
    """Whether messages were compacted that no summary has read."""
    edits = context.plan.edits
    return edits.checkpoint is not None and (edits.summary is None or edits.summary.prefix.end < edits.checkpoint.cut)


def retain_again_after_rewind(context: Context) -> Edit | None:
    """A checkpoint outlives a change to the messages after it, but which standing text is current depends on them."""
    edits, cut = context.plan.edits, context.view.cut
    if not (context.lost_edits and edits.checkpoint):
        return None
    kept, unshown = retained.choose(context, cut, RetentionPolicy.only_standing(edits.checkpoint.token_budget), 1)
    if not kept and unshown == edits.checkpoint.unshown:
        return None
    checkpoint = replace(edits.checkpoint, unshown=unshown, changed=retained.changed_since(context, kept, cut))
    return Edit(edits=replace(edits, kept=kept, checkpoint=checkpoint))


def drop_earlier_checkpoint(context: Context) -> Edit | None:
    """It was kept in case the user edited the request that the newer one covers. That request is past now."""
    edits = context.plan.edits
    if edits.earlier and edits.summary and not _covers_current_request(context.history, edits.summary):
        return Edit(edits=replace(edits, earlier=None))
    return None


def under_spare_summary(context: Context) -> Edit | None:
    """Compact as far as a summary reaches that was paid for earlier, and then lifted."""
    summary = context.plan.edits.summary
    if not summary or context.plan.edits.checkpoint or not context.is_filling_up:
        return None
    cut = cuts.last_cut_before(context, min(context.history.ref(summary.prefix.end), cuts.usual_cut(context)))
    return checkpoint_at(context, cut, "the history had grown long, and it had a summary", summary)


def to_fewer_messages(context: Context, keep: float, shrink: int = 1) -> Edit | None:
    """`keep` is the share of the token budget that the latest messages may take."""
    reason = "compacted without a summary, since the provider takes no more messages"
    return checkpoint_at(context, cuts.cut_keeping(context, int(context.token_budget * keep)), reason, shrink=shrink)


def until_summary_arrives(context: Context) -> Edit | None:
    """While a summary is on its way, compact no more than it takes to go on without waiting."""
    return without_summary(context, keep=1 / 2) if context.is_writing else None


def without_summary(context: Context, keep: float, shrink: int = 1) -> Edit | None:
    """Compact all but the share `keep` of the token budget, if that makes the view smaller."""
    view, cut = context.view, cuts.cut_keeping(context, int(context.token_budget * keep))
    if shrink == 1:
        helps = cut > view.cut
    else:  # a smaller checkpoint loses the user's words for nothing if the last step has to be cut in any case
        after_cut = sum(view.sizes[view.position_of(cut) :])
        alone_too_large = context.options.cap and cut and after_cut > context.token_budget
        helps = (cut > view.cut or context.plan.edits.checkpoint is not None) and not alone_too_large
    reason = "compacted without a summary, so that the request fits"
    edit = checkpoint_at(context, cut, reason, shrink=shrink) if helps else None
    return edit if apply(context, edit).view.tokens < view.tokens else None


def last_step(context: Context) -> Edit | None:
    """A step can be too large though every text in it is cut: by the number of its calls, or by what can't be cut."""
    view = context.view
    start = view.position_of(cuts.cut_keeping(context, 0))
    step = [(m, size) for m, size in zip(view.messages[start:], view.sizes[start:], strict=True) if m.role != "user"]
    rigid = sum(size - message.media_tokens for message, size in step)
    largest = max(context.token_budget * _LARGEST_STEP_OF_BUDGET, context.limit * _LARGEST_STEP_OF_LIMIT)
    if not context.options.compact or rigid <= largest:
        return None
    return checkpoint_at(context, len(context.history), "the last step alone was too large to send", shrink=2)


def _as_notes(history: History, summary: Summary, shown: list[int]) -> Notes | None:
    """A summary serves as notes on the results that it read and that are still in view."""
    results = (history.places[ref] for ref in shown if history.messages[ref].role == "tool")
    places = tuple(place for place in results if place < summary.prefix.end)
    return Notes(summary.prefix, "", places) if places else None


def _covers_current_request(history: History, summary: Summary) -> bool:
    return bool(history.requests) and history.requests[-1] < history.ref(summary.prefix.end)


def _verbatim(history: History, cut: int, policy: RetentionPolicy) -> int:
    """All of the user's words are worth far more than a part: once some must go, the rules and the latest will do."""
    said = (own_words(history.messages[ref].text) for ref in history.requests if ref < cut)
    all_fit = sum(estimate(text) + _QUOTE_FRAMING for text in said) <= policy.verbatim
    return policy.verbatim if all_fit else int(policy.verbatim * _LATEST_SHARE)


def _dropped_before(context: Context, place: Place) -> Place:
    history, edits = context.history, context.plan.edits
    dropped = (after(p) for p in edits.without_media if p < place and history.messages[history.ref(p)].role == "user")
    return max([edits.checkpoint.dropped_before if edits.checkpoint else START, *dropped])


def _earlier(context: Context, summary: Summary) -> tuple[Summary, Checkpoint] | None:
    history, edits = context.history, context.plan.edits
    if not (edits.summary and edits.checkpoint and _covers_current_request(history, summary)):
        return None
    return edits.earlier if _covers_current_request(history, edits.summary) else (edits.summary, edits.checkpoint)
