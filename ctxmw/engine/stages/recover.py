"""Recover: learn from a refusal what to do differently. The turn then shrinks the view and asks again."""

from msgspec.structs import replace

from ctxmw.engine import counting, limits
from ctxmw.engine.draft import Draft
from ctxmw.engine.effects import ContextOverflowError, Reply, Request
from ctxmw.engine.plan import Guess, Lesson
from ctxmw.engine.refusals.classify import ABOUT_SIZE, Verdict, classify, refuses_message_count
from ctxmw.engine.stages import truncate

_PROOF = 2
_FEWEST_MESSAGES = 12
"""Fewer would leave no room beside the checkpoint, and every call would be summarised."""


def is_about_size(error: BaseException) -> bool:
    return classify(error).kind in ABOUT_SIZE


def learn_message_cap(draft: Draft, error: Exception) -> bool:
    """False if the refusal is not about the number of messages. Providers count them unlike us, so this is a guess."""
    if not refuses_message_count(error):
        return False
    most = max(len(draft.view.refs) * 3 // 4, _FEWEST_MESSAGES)
    draft.learn(replace(draft.lesson, most_messages=most, learned_at=draft.setting.now))
    draft.report("recovery", "the provider refused the request for its number of messages")
    return True


def learn_size(draft: Draft, request: Request, verdict: Verdict, attempt: int) -> None:
    """Correct the count and the limit, so that the refused view no longer seems to fit."""
    # A document given by its address may be any size. It is a likelier cause than a limit that is far off.
    unexplained = draft.setting.facts.hosted and verdict.kind == "overflow" and draft.size < draft.limit // 2
    blames_media = _is_much_media(draft) if verdict.kind == "payload" else unexplained and not verdict.limit
    # No window is that small, so whatever media there are must be far larger than they look.
    blames_media |= not verdict.limit and verdict.kind != "output_budget" and draft.size < counting.SMALLEST_WINDOW
    if blames_media and draft.options.cap and truncate.drop_media(draft, "the request's media were too large"):
        return
    allowance = request.max_output or draft.setting.max_output or 0
    if verdict.kind == "output_budget" and not verdict.limit and allowance > draft.size // 4:
        draft.learn(replace(draft.lesson, output_counts=True))
        both = draft.size + allowance // 2
        limits.lower(draft, both, Guess(refused=both))
        draft.report("recovery", "the provider refused the output allowance; it stated no limit")
        return
    lesson, estimated = draft.lesson, draft.fixed + draft.view.tokens
    if verdict.actual:
        lesson = counting.observe(lesson, estimated, verdict.actual)
    if verdict.limit:
        lesson = replace(lesson, limit=verdict.limit, stated=True, guess=None, learned_at=draft.setting.now)
    # The allowance may be part of the cause whatever the wording, and lowering it to what is free costs nothing.
    draft.learn(replace(lesson, output_counts=lesson.output_counts or bool(verdict.limit and draft.setting.max_output)))
    size = draft.size
    lowered = (max_output(draft) or allowance) < allowance
    if draft.fits and not lowered:
        limits.lower_after_refusal(draft, attempt, size * (4 if attempt == 0 else 3) // 5 if verdict.limit else None)
    elif draft.lesson.guess and not lowered:  # a message was tried whole, beyond the guess, which stands
        limits.lower_after_refusal(draft, attempt, draft.limit)
    stated = f"its limit is {verdict.limit:,} tokens" if verdict.limit else "it stated no limit"
    draft.report("recovery", f"the provider refused the request ({verdict.kind}); {stated}", size)


def learn_from_reply(draft: Draft, reply: Reply) -> bool:
    """Calibrate on a reply's usage. True if it shows an overflow that the provider didn't refuse."""
    usage, size = reply.usage, draft.size
    if filled_the_window(draft, reply):
        if usage.input > size:  # a lower count may be that of the window rather than of the prompt
            draft.learn(counting.observe(draft.lesson, draft.fixed + draft.view.tokens, usage.input))
        limits.lower(draft, (usage.input or size) + usage.output)
        draft.report("recovery", "the reply was stopped by a full window", size)
        return True
    if window := _calibrate(draft, usage.input):
        limits.lower(draft, window)
        draft.report("recovery", "the server cut the prompt without saying so", size)
        return True
    limits.note_accepted(draft)
    return False


def _calibrate(draft: Draft, reported: int) -> int | None:
    """Learn from the provider's count, unless it shows that the prompt was cut. Then return the window."""
    lesson = draft.lesson
    if not reported or lesson.count_is_constant or lesson.partial_counts >= _PROOF:
        return None
    is_a_leap = counting.looks_summed(lesson, draft.fixed + draft.view.tokens, reported)
    if is_a_leap and not any(message.media for message in draft.view.messages):  # a linked document may be any size
        return None
    held = max(reported, lesson.reported if lesson.reported < draft.size else 0)
    if draft.setting.facts.cuts_silently and not lesson.partial_counts and _fell_short(draft, reported):
        # It drops whole messages, or half of its window, so the count may be far below that window.
        window = counting.usual_window(held)
        return window if window < draft.size and not lesson.limit else held
    if _counts_only_what_is_new(draft, reported):
        draft.learn(replace(lesson, partial_counts=lesson.partial_counts + 1))
    elif reported == lesson.reported == lesson.limit and not lesson.stated and draft.plan.sent.edited_since:
        draft.learn(Lesson(count_is_constant=True))  # it was taken for a window, but a smaller request counts the same
    elif _was_truncated(draft, reported):
        return held
    else:
        lesson = replace(lesson, partial_counts=0) if lesson.partial_counts else lesson
        draft.learn(counting.observe(lesson, draft.fixed + draft.view.tokens, reported))
    return None


def filled_the_window(draft: Draft, reply: Reply) -> bool:
    """Most APIs have one word for both limits, so a reply that never began may mean a full window.

    Thinking that goes unreported can use up the allowance too. That is the cause where the prompt is smaller than any
    window, or where the provider would have refused it.
    """
    unstarted = reply.at_length and not (reply.usage.output or reply.text or reply.calls)
    may_be_full = (reply.usage.input or draft.size) >= counting.SMALLEST_WINDOW and not draft.setting.facts.hosted
    return reply.window_full or (unstarted and may_be_full)


def max_output(draft: Draft) -> int | None:
    """A lower output allowance, if the caller's would not fit beside the input."""
    lesson, wanted = draft.lesson, draft.setting.max_output
    if not (wanted and lesson.output_counts and lesson.limit):
        return None
    free = lesson.limit - draft.size - lesson.limit // 30
    return max(free, min(wanted, lesson.limit // 16)) if free < wanted else None


def cannot_fit(draft: Draft, limit: int) -> ContextOverflowError:
    options = draft.options
    fixed = min(draft.size, counting.size(draft.lesson, draft.fixed))
    turned_off = [name for name in ("cap", "prune", "compact") if not getattr(options, name)]
    if fixed > limit * 0.7:
        fix = "Shorten the system prompt, offer fewer tools, or use a model with a larger window."
    elif draft.pinned > limit * 0.3:
        fix = f"Pinned text takes about {draft.pinned:,}: shorten or unpin it."
    elif turned_off:
        fix = f"Turn {' and '.join(turned_off)} back on, or use a model with a larger window."
    else:
        fix = "Nothing more can be removed. Lower the output allowance, or use a model with a larger window."
    message = (
        f"The request does not fit {draft.setting.model}: it takes about {draft.size:,} tokens, {fixed:,} of them "
        f"for the system prompt and tools, and the limit is about {limit:,}. {fix}"
    )
    return ContextOverflowError(message, limit=limit, size=draft.size, fixed=fixed)


def _is_much_media(draft: Draft) -> bool:
    """Whether media may be a fifth of the request's bytes or more, at four bytes a token of text."""
    media = [item for message in draft.view.messages for item in message.media]
    return not all(item.bytes for item in media) or sum(item.bytes + item.tokens for item in media) >= draft.view.tokens


def _counts_only_what_is_new(draft: Draft, reported: int) -> bool:
    if not draft.extends or reported > draft.size * 0.8:
        return False
    new = sum(size for ref, size in zip(draft.view.refs, draft.view.sizes, strict=True) if ref >= draft.seen)
    return abs(reported - new * draft.lesson.scale) < new * 0.15


def _was_truncated(draft: Draft, reported: int) -> bool:
    setting, view = draft.setting, draft.view
    if setting.facts.hosted or setting.server_edits or view.thinking or view.floor:
        return False
    suspect = counting.was_truncated(
        draft.lesson, draft.fixed + view.tokens, reported, limit=draft.limit, extends=_only_grew(draft)
    )
    return suspect and not any(message.media for message in view.messages)


def _fell_short(draft: Draft, reported: int) -> bool:
    """For a server that is known to cut: whether its count is too low for all of the prompt to have been read."""
    lesson, view, estimated = draft.lesson, draft.view, draft.fixed + draft.view.tokens
    if draft.size <= (draft.setting.facts.limit or counting.SMALLEST_WINDOW):
        return False
    extends = _only_grew(draft)
    if reported >= counting.least_count(lesson, estimated, reported, extends=extends):
        return False
    # Chat templates leave out old reasoning, and each model prices media in its own way. What the last count left out
    # is already allowed for, so where the request only grew, only what is new is in doubt.
    start = draft.seen if extends and lesson.reported else 0
    doubtful = [message for ref, message in zip(view.refs, view.messages, strict=True) if ref >= start]
    unsure = sum(message.thinking + sum(item.tokens for item in message.media) for message in doubtful)
    return reported < counting.least_count(lesson, estimated - unsure, reported, extends=extends)


def _only_grew(draft: Draft) -> bool:
    """Whether an honest count of this request must be above that of the last."""
    messages = draft.history.messages
    # Chat templates drop a tool loop's reasoning when the next turn begins, so an honest count can fall there.
    loop_ended = draft.seen and messages[draft.seen - 1].role == "tool" and messages[-1].role == "user"
    return draft.extends and draft.view is draft.unedited and not (loop_ended or draft.plan.sent.edited_since)
