"""A limit that the provider has not stated is a range: from the largest request accepted to the smallest rejected.

After a rejection the limit drops far enough for the retry to pass. It is raised again whenever it begins to cost the
model something, and so is wrong for long in neither direction.
"""

from msgspec.structs import replace

from ctxmw.engine import budget
from ctxmw.engine.context import Context
from ctxmw.engine.options import SMALLEST_LIMIT
from ctxmw.engine.plan import Calibration, Guess
from ctxmw.engine.state import Edit, apply

_NARROW = 1.2
"""A range whose ends are within this ratio has too little left in it to be worth a rejection."""
_MOST_REJECTED_CALLS = 4
"""Bisection needs fewer. This bounds the cost of a provider whose rejections follow no one limit."""
_CALLS_BEFORE_RETEST = 30
"""One rejection may have been a fluke, such as a gateway's fallback to a smaller model. Two are believed."""


def lowered(context: Context, limit: int, guess: Guess | None = None) -> Calibration:
    """Go by a limit that nobody stated. Without a `guess`, it was measured: a reply showed where the window ends."""
    limit = max(1, min(limit, context.limit))
    return replace(context.calibration, limit=limit, stated=False, guess=guess, learned_at=context.config.now)


def after_rejection(context: Context, attempt: int, limit: int | None = None) -> Calibration:
    """Narrow the range to below this request. Unless given a `limit`, go back to a size that worked, or else halve."""
    size, sent, guess = context.size, context.plan.sent, context.calibration.guess or Guess()
    last = context.calibration.reported or (sent.size if sent.model == context.config.model else 0)
    accepted = max((worked for worked in (guess.accepted, last) if worked < size), default=0)
    limit = limit or (accepted if attempt == 0 and accepted > size // 2 else size // 2)
    call = context.plan.totals.calls
    rejected_calls = guess.rejected_calls + (not guess.rejected or guess.rejected_at != call)
    return lowered(context, limit, Guess(accepted, min(size, guess.rejected or size), rejected_calls, call))


def after_acceptance(context: Context) -> Edit | None:
    """Learn from a request that was answered in full."""
    size, guess = context.size, context.calibration.guess
    if not guess or size <= guess.accepted:
        return None
    guess = replace(guess, accepted=size)
    if size > guess.rejected > 0:  # so that rejection was not about the window
        return _raised(context, None, None)
    if guess.rejected and not context.fits:
        return _raised(context, guess.rejected, guess)
    return Edit(calibration=replace(context.calibration, guess=guess))


def outgrow_assumption(context: Context) -> Edit | None:
    """A request beyond an assumed limit was answered. Without a higher one, the next call would hide what it read."""
    if context.fits:
        return None
    config, known, size = context.config, context.calibration, context.size
    is_unstated = not (config.context_limit or config.facts.limit)
    if is_unstated and (not known.limit or (known.guess and not known.guess.rejected)) and size > context.limit // 2:
        return Edit(calibration=replace(known, limit=2 * size, guess=Guess(accepted=size), learned_at=config.now))
    return None


def forget_implausible(context: Context) -> Edit | None:
    """No window is that small: one message was undercounted."""
    known = context.calibration
    if not known.limit or known.stated or known.limit >= SMALLEST_LIMIT:
        return None
    context = apply(context, Edit(calibration=replace(known, limit=None)))
    return _keeping_edits(context, context.limit)


def try_higher(context: Context) -> Edit | None:
    """Before anything is hidden for a guessed limit, move it halfway up to the smallest size that was rejected."""
    guess, limit, config = context.calibration.guess, context.limit, context.config
    if not (guess and guess.rejected and context.is_filling_up):
        return None
    if guess.rejected > limit * _NARROW and guess.rejected_calls < _MOST_REJECTED_CALLS:
        higher = (limit + guess.rejected) // 2
    elif guess.rejected_calls == 1 and context.plan.totals.calls - guess.rejected_at >= _CALLS_BEFORE_RETEST:
        higher = 2 * guess.rejected  # a view is compacted well short of its limit, so less would not pass that size
    else:
        return None
    higher = min(higher, config.context_limit or config.facts.limit or max(budget.DEFAULT_LIMIT, guess.rejected))
    return _raised(context, higher, guess) if higher > limit else None


def _raised(context: Context, limit: int | None, guess: Guess | None) -> Edit:
    context = apply(context, Edit(calibration=replace(context.calibration, limit=limit, guess=guess)))
    made_under = context.plan.edits.limit
    return _keeping_edits(context, made_under and max(made_under, context.limit))


def _keeping_edits(context: Context, made_under: int) -> Edit:
    """Only our belief has changed, not the window, so `follow.higher_limit` must not show everything again."""
    return Edit(plan=replace(context.plan, edits=replace(context.plan.edits, limit=made_under)))
