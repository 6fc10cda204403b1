"""A limit that the provider has not stated is a range: from the largest request accepted to the smallest refused.

After a refusal the limit drops far enough for the retry to pass. It is raised again whenever it begins to cost the
model something, and so is wrong for long in neither direction.
"""

from msgspec.structs import replace

from ctxmw.engine import budget
from ctxmw.engine.draft import Draft
from ctxmw.engine.plan import Guess

_NARROW = 1.2
"""A range whose ends are within this ratio has too little left in it to be worth a refusal."""
_MOST_REFUSED_CALLS = 4
"""Bisection needs fewer. This bounds the cost of a provider whose refusals follow no one limit."""
_CALLS_BEFORE_RETEST = 30
"""One refusal may have been a fluke, such as a gateway's fallback to a smaller model. Two are believed."""


def lower(draft: Draft, limit: int, guess: Guess | None = None) -> None:
    """Go by a limit that nobody stated. Without a `guess`, it was measured: a reply showed where the window ends."""
    limit = max(1, min(limit, draft.limit))
    draft.learn(replace(draft.lesson, limit=limit, stated=False, guess=guess, learned_at=draft.setting.now))


def lower_after_refusal(draft: Draft, attempt: int, limit: int | None = None) -> None:
    """Narrow the range to below this request. Unless given a `limit`, go back to a size that worked, or else halve."""
    size, sent, guess = draft.size, draft.plan.sent, draft.lesson.guess or Guess()
    last = draft.lesson.reported or (sent.size if sent.model == draft.setting.model else 0)
    accepted = max((worked for worked in (guess.accepted, last) if worked < size), default=0)
    limit = limit or (accepted if attempt == 0 and accepted > size // 2 else size // 2)
    call = draft.plan.totals.calls
    refused_calls = guess.refused_calls + (not guess.refused or guess.refused_at != call)
    lower(draft, limit, Guess(accepted, min(size, guess.refused or size), refused_calls, call))


def note_accepted(draft: Draft) -> None:
    """Learn from a request that was answered in full."""
    setting, size = draft.setting, draft.size
    if (guess := draft.lesson.guess) and size > guess.accepted:
        draft.learn(replace(draft.lesson, guess=replace(guess, accepted=size)))
        if size > guess.refused > 0:  # so that refusal was not about the window
            _raise(draft, None, None)
        elif guess.refused and not draft.fits:
            _raise(draft, guess.refused, draft.lesson.guess)
    guess = draft.lesson.guess
    is_assumed = not (setting.context_limit or setting.facts.limit) and (
        not draft.lesson.limit or (guess and not guess.refused)
    )
    if is_assumed and not draft.fits and size > draft.limit // 2:  # or the next call would fold what this one read
        draft.learn(replace(draft.lesson, limit=2 * size, guess=Guess(accepted=size), learned_at=setting.now))


def try_higher(draft: Draft) -> None:
    """Before anything is hidden for a guessed limit, move it halfway up to the smallest size that was refused."""
    guess, limit = draft.lesson.guess, draft.limit
    if not (guess and guess.refused) or draft.view.tokens <= draft.space * budget.SUMMARISE_AT:
        return
    if guess.refused > limit * _NARROW and guess.refused_calls < _MOST_REFUSED_CALLS:
        higher = (limit + guess.refused) // 2
    elif guess.refused_calls == 1 and draft.plan.totals.calls - guess.refused_at >= _CALLS_BEFORE_RETEST:
        higher = 2 * guess.refused  # a view is compacted well short of its limit, so less would not pass that size
    else:
        return
    setting = draft.setting
    higher = min(higher, setting.context_limit or setting.facts.limit or max(budget.DEFAULT_LIMIT, guess.refused))
    if higher > limit:
        _raise(draft, higher, guess)


def _raise(draft: Draft, limit: int | None, guess: Guess | None) -> None:
    draft.learn(replace(draft.lesson, limit=limit, guess=guess))
    if (edits := draft.plan.edits).limit:  # the window is the same as it was, so what is hidden stays hidden
        draft.plan = replace(draft.plan, edits=replace(edits, limit=max(edits.limit, draft.limit)))
