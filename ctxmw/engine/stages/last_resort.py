"""What is cut when pruning and compaction have not made a request fit. `pipeline.UNTIL_IT_FITS` has the order."""

from collections.abc import Callable, Sequence
from typing import Final, Literal

from ctxmw.engine.context import Context
from ctxmw.engine.message import OURS, Message
from ctxmw.engine.stages.truncate import NO_ROOM, drop_media, has_seen_media, is_cut_last, share_out
from ctxmw.engine.state import Edit, apply, combined
from ctxmw.engine.tokens import estimate

SEND_IT: Final = "send it"
"""A stage's answer that the request should be tried as it is, though it seems too large."""

_LARGE_MESSAGE = 1 / 2
"""The share of the token budget from which a new message of the user's is the reason that nothing fits."""
_MOST_OVERESTIMATE = 1.5
_LARGEST_WINDOW = 2_000_000
_WORTH_ANOTHER_TRY = 0.9
"""The share of a rejected request's size below which another has a fair chance."""
_LEAST_KEPT = 1 / 8
"""The share of the token budget that a group of messages keeps before the next group is cut."""
_FILL, _FILL_FOR_USER = 0.7, 0.9
"""A cut leaves room for the next steps, or each of them would have to cut again. The user's words are worth that."""
_NEVER_CUT = 150
"""Tokens of a request that any window has room for. If it seems not to, the limit was guessed too low."""
_ROUNDS = 3
"""A cut by characters can miss its size in tokens."""


def try_message_whole(context: Context) -> Literal["send it"] | None:
    """Send a large new message of the user's if only our margins, or our guesses, stand against it.

    A rejection costs one round trip. An answer to part of a document is wrong, and the user is never told.
    """
    view, latest = context.view, context.history.requests[-1:]
    asked = sum(view.sizes[p] for p in range(context.unread, len(view.refs)) if view.refs[p] in latest)
    is_large = asked > context.token_budget * _LARGE_MESSAGE
    return SEND_IT if is_large and context.size <= _largest_worth_trying(context) else None


def cut_ordinary_results(context: Context) -> Edit | None:
    spared = [ref for ref in context.view.refs if ref != OURS and is_cut_last(context, ref)]
    return combined(context, _cut(context, lambda m: m.is_output, _LEAST_KEPT, _FILL, spared)) if spared else None


def cut_all_results(context: Context) -> Edit | None:
    return combined(context, _cut(context, lambda m: m.is_output, _LEAST_KEPT, _FILL))


def cut_replies(context: Context) -> Edit | None:
    return combined(context, _cut(context, lambda m: m.role == "assistant" or m.is_output, _LEAST_KEPT, _FILL))


def drop_thinking(context: Context) -> Edit | None:
    return Edit("cap", NO_ROOM, drops_thinking=True) if context.view.thinking and context.binds_thinking else None


def drop_seen_media(before: Context) -> Edit | None:
    context = before
    while not context.fits and has_seen_media(context):
        context = apply(context, drop_media(context, NO_ROOM))
    return combined(before, context)


def cut_everything(before: Context) -> Edit | None:
    """If cutting every message would not be enough, media go first."""
    context, history = before, before.history
    lengths = {ref: estimate(history.messages[ref].text) for ref in history.requests[:1] + history.requests[-1:]}
    while not context.fits:
        cut = context
        # The first and the current request are cut last of all, if they are short.
        for short in max(context.token_budget * _LEAST_KEPT, _NEVER_CUT), _NEVER_CUT:
            cut = _cut(cut, lambda _: True, 0, _FILL_FOR_USER, [ref for ref in lengths if lengths[ref] <= short])
        if cut.fits or not context.view.has_media:
            return combined(before, cut)
        context = apply(context, drop_media(context, NO_ROOM, sparing=True))
        if context.estimated < context.limit // 2:
            break  # the count was calibrated on that media, and says little of the words: let the provider judge
    return combined(before, context)


def _largest_worth_trying(context: Context) -> float:
    config, facts, guess = context.config, context.config.facts, context.calibration.guess
    if context.was_rejected:  # with the history gone from before it, the message itself has not been tried yet
        return guess.rejected * _WORTH_ANOTHER_TRY if guess else 0
    if guess:
        return config.context_limit or facts.limit or _LARGEST_WINDOW
    if config.context_limit or context.calibration.limit or (facts.limit and not facts.hosted):
        return context.limit
    return context.limit * _MOST_OVERESTIMATE if facts.limit else _LARGEST_WINDOW


def _cut(
    context: Context, may_cut: Callable[[Message], bool], least: float, fill: float, spared: Sequence[int] = ()
) -> Context:
    """Cut the largest of some messages until the view takes the share `fill` of its budget, or they take `least`."""
    for _ in range(_ROUNDS):
        if context.fits:
            break
        view = context.view
        chosen = [p for p, ref in enumerate(view.refs) if ref not in (OURS, *spared) and may_cut(view.messages[p])]
        allowed = sum(view.sizes[p] for p in chosen) - (view.tokens - round(context.token_budget * fill))
        context = apply(context, share_out(context, chosen, max(allowed, int(context.token_budget * least)), NO_ROOM))
    return context
