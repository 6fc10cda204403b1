"""What goes, and in which order, when the view does not fit."""

from typing import Any

from ctxmw.engine import cuts, limits
from ctxmw.engine.budget import SUMMARISE_AT, RetentionPolicy
from ctxmw.engine.draft import Draft
from ctxmw.engine.policy.economy import gentlest_batch
from ctxmw.engine.policy.retention import find_batch
from ctxmw.engine.stages import compact, truncate
from ctxmw.engine.stages.prune import prune
from ctxmw.engine.view import unread_from

_MOST_OVERESTIMATE = 1.5
_FAR_LARGER = 2
_LARGEST_WINDOW = 2_000_000
_WORTH_ANOTHER_TRY = 0.9
"""The share of a refused request's size below which another has a fair chance."""
NOTHING_HIDDEN: dict[str, Any] = {
    **dict.fromkeys(("kept", "names", "caps", "without_media", "superseded", "step_notes"), ()),
    **dict.fromkeys(("cleared", "small_cleared", "noted", "limit"), 0),
    "fold": None,
    "earlier": None,
    "thrifty": False,
}


def follow_limit(draft: Draft) -> None:
    """What was cut for a small window must not stay cut under a far larger one, as after a fallback or a router."""
    limits.try_higher(draft)
    if draft.limit > _FAR_LARGER * draft.plan.edits.limit > 0:
        show_again(draft, "the limit has risen, so what was hidden for a lower one is shown again")
    _use_spare_summary(draft)


def show_again(draft: Draft, reason: str) -> None:
    """Hide nothing. The summary is kept spare, for a history that is still too long or a smaller model's next turn."""
    draft.edit("recovery", reason, **NOTHING_HIDDEN)


def thin_out(draft: Draft) -> None:
    """Fold until there are no more messages than the provider takes."""
    for tail, shrink in (draft.space // 2, 1), (0, 3):
        if draft.options.compact and draft.crowding > 1:
            reason = "folded without a summary, since the provider takes no more messages"
            compact.fold(draft, cuts.cut_keeping(draft, tail), reason, shrink=shrink)


def clear_stale(draft: Draft) -> None:
    """What is tried before a summary, since the work in hand loses nothing by it."""
    _use_spare_summary(draft)
    if draft.options.cap:
        truncate.cap_new_results(draft)
        truncate.cut_read_request(draft)
    if draft.options.prune and not draft.fits:
        prune(draft, gentlest_batch(draft), truncate.NO_ROOM)


def force(draft: Draft, *, summary_pending: bool, refused: bool) -> None:
    """What is left when no summary can be had in time, or one was not enough."""
    options = draft.options
    if options.prune and not draft.fits:
        batch = find_batch(draft, RetentionPolicy.only_standing(draft.space))
        if not options.compact or draft.view.tokens - batch.freed <= draft.space * 0.8:
            prune(draft, batch, truncate.NO_ROOM)
    if options.compact:
        # While a summary is on its way, fold no more than it takes to go on without waiting.
        gently = [(draft.space // 2, 1)] if summary_pending else []
        for tail, shrink in [*gently, (draft.space // 5, 1), (0, 1), (0, 3)]:
            if not draft.fits:
                _fold_unsummarised(draft, tail, shrink)
    last_resort = RetentionPolicy.last_resort(draft.space)
    for policy in last_resort, last_resort._replace(standing=0):
        if options.prune and not draft.fits and (policy.standing or not options.cap):
            prune(draft, find_batch(draft, policy), truncate.NO_ROOM)
    if options.cap and not draft.fits and not _may_pass_whole(draft, refused):
        truncate.squeeze(draft)


def _use_spare_summary(draft: Draft) -> None:
    edits = draft.plan.edits
    if edits.summary and not edits.fold and draft.view.tokens > draft.space * SUMMARISE_AT:
        compact.fold_again(draft, edits.summary)


def _fold_unsummarised(draft: Draft, tail: int, shrink: int) -> None:
    """Fold all but `tail` tokens, under a checkpoint that is `shrink` times smaller than usual."""
    before, view, cut = draft.mark(), draft.view, cuts.cut_keeping(draft, tail)
    if shrink == 1:
        helps = cut > view.cut
    else:  # a smaller checkpoint loses the user's words for nothing if the last step has to be cut in any case
        alone_too_large = draft.options.cap and cut and sum(view.sizes[view.position_of(cut) :]) > draft.space
        helps = (cut > view.cut or draft.plan.edits.fold is not None) and not alone_too_large
    if helps:
        compact.fold(draft, cut, "folded without a summary, so that the request fits", shrink=shrink)
        if draft.view.tokens >= view.tokens:
            draft.undo(before)


def _may_pass_whole(draft: Draft, refused: bool) -> bool:
    """Whether only our margins, or our guesses, stand against a large new message of the user's.

    A refusal costs one round trip. An answer to part of a document is wrong, and the user is never told.
    """
    setting, view = draft.setting, draft.view
    unread = range(unread_from(view), len(view.refs))
    if sum(view.sizes[p] for p in unread if view.refs[p] in draft.history.requests[-1:]) <= draft.space // 2:
        return False
    guess = draft.lesson.guess
    if refused:  # with the history gone from before it, the message itself has not been tried yet
        return bool(guess and draft.size <= guess.refused * _WORTH_ANOTHER_TRY)
    if guess:
        return draft.size <= (setting.context_limit or setting.facts.limit or _LARGEST_WINDOW)
    if setting.context_limit or draft.lesson.limit or (setting.facts.limit and not setting.facts.hosted):
        return draft.size <= draft.limit
    return draft.size <= (draft.limit * _MOST_OVERESTIMATE if setting.facts.limit else _LARGEST_WINDOW)
