"""Recover: learn from an overflow what to do differently. `Attempts` then shrinks the view and asks again."""

from msgspec.structs import replace

from ctxmw.engine import budget, calibrate, limits, reported_counts
from ctxmw.engine.context import Context
from ctxmw.engine.effects import ContextOverflowError, Reply, Request
from ctxmw.engine.plan import Guess
from ctxmw.engine.provider_errors.classify import Verdict, rejects_message_count
from ctxmw.engine.stages import defer, truncate
from ctxmw.engine.state import Edit, apply, combined

_FEWER_MESSAGES = 3 / 4
_FEWEST_MESSAGES = 12
"""Fewer would leave no room beside the checkpoint, and every call would be summarised."""
_FIRST_STEP_DOWN, _LATER_STEP_DOWN = 0.8, 0.6
"""Of the rejected size, the new limit when the stated one seems to be met already, so that our count must be low."""
_TELLING_OUTPUT = 1 / 4
"""Of the input's size, the max output from which halving that may be enough."""
_BEYOND_TEXT = 3
"""No tokenizer counts text at this many times our estimate."""
_MUCH_PINNED = 0.3
"""The share of the limit from which pinned text is named as the cause."""


def learn_message_limit(context: Context, error: Exception) -> Edit | None:
    """None if the error is not about the number of messages. Providers count them unlike us, so this is a guess."""
    if not rejects_message_count(error):
        return None
    most = max(int(len(context.view.refs) * _FEWER_MESSAGES), _FEWEST_MESSAGES)
    learned = replace(context.calibration, most_messages=most, learned_at=context.config.now)
    return Edit("recovery", "the provider refused the request for its number of messages", calibration=learned)


def learn_size(before: Context, request: Request, verdict: Verdict, attempt: int) -> Edit | None:
    """Correct the count and the limit, so that the rejected view no longer seems to fit."""
    config, calibration = before.config, before.calibration
    is_media = before.options.cap and _blames_media(before, verdict)
    if is_media and (edit := truncate.drop_media(before, "the request's media were too large")):
        return edit
    output = request.max_output or config.max_output or 0
    if verdict.kind == "output_budget" and not verdict.limit and output > before.size * _TELLING_OUTPUT:
        both = before.size + output // 2
        learned = replace(limits.lowered(before, both, Guess(rejected=both)), output_counts=True)
        return Edit("recovery", "the provider refused the output allowance; it stated no limit", calibration=learned)
    if verdict.actual:
        calibration = calibrate.observe(calibration, before.estimated, verdict.actual)
    if verdict.limit:
        # The max output may be part of the cause whatever the wording, and lowering it to what is free costs nothing.
        counts = calibration.output_counts or bool(config.max_output)
        calibration = replace(calibration, limit=verdict.limit, stated=True, guess=None, learned_at=config.now)
        calibration = replace(calibration, output_counts=counts)
    context, narrowed = apply(before, Edit(calibration=calibration)), None
    if (max_output(context) or output) >= output:
        if context.fits:
            lower = int(context.size * (_LATER_STEP_DOWN if attempt else _FIRST_STEP_DOWN)) if verdict.limit else None
            narrowed = limits.after_rejection(context, attempt, lower)
        elif calibration.guess:  # a message was tried whole, beyond the guess, which stands
            narrowed = limits.after_rejection(context, attempt, context.limit)
    stated = f"its limit is {verdict.limit:,} tokens" if verdict.limit else "it stated no limit"
    reason = f"the provider refused the request ({verdict.kind}); {stated}"
    return combined(before, apply(context, Edit("recovery", reason, calibration=narrowed)))


def learn_from_reply(context: Context, reply: Reply) -> tuple[Context, bool]:
    """Calibrate on a reply's usage. The flag is set if it shows an overflow that the provider didn't reject."""
    usage, size = reply.usage, context.size
    if filled_the_window(context, reply):
        if usage.input > size:  # a lower count may be that of the window rather than of the prompt
            counted = calibrate.observe(context.calibration, context.estimated, usage.input)
            context = apply(context, Edit(calibration=counted))
        learned = limits.lowered(context, (usage.input or size) + usage.output)
        return apply(context, Edit("recovery", "the reply was stopped by a full window", calibration=learned)), True
    calibration, window = reported_counts.interpret(context, usage.input)
    if window:
        learned = limits.lowered(context, window)
        reason = "the server cut the prompt without saying so"
        return apply(context, Edit("recovery", reason, calibration=learned)), True
    if calibration:
        context = apply(context, Edit(calibration=calibration))
    context = apply(context, limits.after_acceptance(context))
    return apply(context, limits.outgrow_assumption(context)), False


def filled_the_window(context: Context, reply: Reply) -> bool:
    """Most APIs have one word for both limits, so a reply that never began may mean a full window.

    Thinking that goes unreported can use up the max output too. That is the cause where the prompt is smaller than any
    window, or where the provider would have rejected it.
    """
    if reply.window_full:
        return True
    unstarted = reply.at_length and not (reply.usage.output or reply.text or reply.calls)
    is_large = unstarted and (reply.usage.input or context.size) >= calibrate.SMALLEST_WINDOW
    return is_large and not context.config.facts.hosted


def max_output(context: Context) -> int | None:
    """A lower max output, if the caller's would not fit beside the input."""
    limit, wanted = context.calibration.limit, context.config.max_output
    if not (wanted and limit and context.calibration.output_counts):
        return None
    free = budget.free_for_output(limit, context.size)
    return max(free, min(wanted, budget.least_output(limit))) if free < wanted else None


def cannot_fit(context: Context, limit: int) -> ContextOverflowError:
    fixed = min(context.size, calibrate.size(context.calibration, context.fixed))
    turned_off = [name for name in ("cap", "prune", "compact") if not getattr(context.options, name)]
    if fixed > limit * budget.MOSTLY_FIXED:
        fix = "Shorten the system prompt, offer fewer tools, or use a model with a larger window."
    elif context.pinned > limit * _MUCH_PINNED:
        fix = f"Pinned text takes about {context.pinned:,}: shorten or unpin it."
    elif turned_off:
        fix = f"Turn {' and '.join(turned_off)} back on, or use a model with a larger window."
    else:
        fix = "Nothing more can be removed. Lower the output allowance, or use a model with a larger window."
    message = (
        f"The request does not fit {context.config.model}: it takes about {context.size:,} tokens, {fixed:,} of them "
        f"for the system prompt and tools, and the limit is about {limit:,}. {fix} {defer.why_not_deferred(context)}"
    ).rstrip()
    return ContextOverflowError(message, limit=limit, size=context.size, fixed=fixed)


def _blames_media(context: Context, verdict: Verdict) -> bool:
    # No window is that small, so whatever media there are must be far larger than they look.
    if not verdict.limit and verdict.kind != "output_budget" and context.size < calibrate.SMALLEST_WINDOW:
        return True
    if verdict.actual and verdict.actual > context.size * _BEYOND_TEXT and truncate.has_seen_media(context):
        return True  # charged to the text, the difference would shrink a checkpoint to nearly nothing
    if verdict.kind == "payload":  # whether media may be a fifth of the bytes or more, at four bytes a token of text
        media = [item for message in context.view.messages for item in message.media]
        return not all(m.bytes for m in media) or sum(m.bytes + m.tokens for m in media) >= context.view.tokens
    # A document given by its address may be any size. It is a likelier cause than a limit that is far off.
    is_unexplained = verdict.kind == "overflow" and not verdict.limit and context.size < context.limit // 2
    return is_unexplained and context.config.facts.hosted
