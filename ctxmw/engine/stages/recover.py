"""Recover: learn from a refusal what to do differently. The turn then shrinks the view and asks again."""

from msgspec.structs import replace

from ctxmw.engine import counting
from ctxmw.engine.draft import Draft
from ctxmw.engine.effects import ContextOverflowError, Reply, Request
from ctxmw.engine.plan import Lesson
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
        _lower_limit(draft, draft.size + allowance // 2)
        draft.report("recovery", "the provider refused the output allowance; it stated no limit")
        return
    lesson, estimated = draft.lesson, draft.fixed + draft.view.tokens
    if verdict.actual:
        lesson = counting.observe(lesson, estimated, verdict.actual)
    if verdict.limit:
        lesson = replace(lesson, limit=verdict.limit, stated=True, learned_at=draft.setting.now)
    # The allowance may be part of the cause whatever the wording, and lowering it to what is free costs nothing.
    draft.learn(replace(lesson, output_counts=lesson.output_counts or bool(verdict.limit and draft.setting.max_output)))
    size = draft.size
    lowered = (max_output(draft) or allowance) < allowance
    if draft.fits and not lowered:
        _lower_limit(draft, size * (4 if attempt == 0 else 3) // 5 if verdict.limit else _guess(draft, attempt))
    stated = f"its limit is {verdict.limit:,} tokens" if verdict.limit else "it stated no limit"
    draft.report("recovery", f"the provider refused the request ({verdict.kind}); {stated}", size)


def learn_from_reply(draft: Draft, reply: Reply) -> bool:
    """Calibrate on a reply's usage. True if it shows an overflow that the provider didn't refuse."""
    usage, lesson, estimated, size = reply.usage, draft.lesson, draft.fixed + draft.view.tokens, draft.size
    if filled_the_window(draft, reply):
        if usage.input > size:  # a lower count may be that of the window rather than of the prompt
            draft.learn(counting.observe(lesson, estimated, usage.input))
        _lower_limit(draft, (usage.input or size) + usage.output)
        draft.report("recovery", "the reply was stopped by a full window", size)
        return True
    if not usage.input or lesson.count_is_constant or lesson.partial_counts >= _PROOF:
        return False
    if _counts_only_what_is_new(draft, usage.input):
        draft.learn(replace(lesson, partial_counts=lesson.partial_counts + 1))
        return False
    if lesson.partial_counts:
        lesson = replace(lesson, partial_counts=0)
    if usage.input == lesson.reported == lesson.limit and not lesson.stated and draft.plan.sent.edited_since:
        draft.learn(Lesson(count_is_constant=True))  # it was taken for a window, but a smaller request counts the same
        return False
    if _was_truncated(draft, usage.input):
        _lower_limit(draft, max(usage.input, lesson.reported if lesson.reported < size else 0))
        draft.report("recovery", "the server cut the prompt without saying so", size)
        return True
    lesson, setting = counting.observe(lesson, estimated, usage.input), draft.setting
    is_assumed = not (setting.context_limit or setting.facts.limit or lesson.limit)
    if is_assumed and not draft.fits and usage.input > draft.limit // 2:
        lesson = replace(lesson, limit=2 * usage.input, learned_at=setting.now)  # or the next call would fold it
    draft.learn(lesson)
    return False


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


def _guess(draft: Draft, attempt: int) -> int:
    """With no limit stated, go back to the last size that worked, or else halve."""
    sent = draft.plan.sent
    size, worked = draft.size, draft.lesson.reported or (sent.size if sent.model == draft.setting.model else 0)
    return worked if attempt == 0 and size // 2 < worked < size else size // 2


def _lower_limit(draft: Draft, limit: int) -> None:
    draft.learn(
        replace(draft.lesson, limit=max(1, min(limit, draft.limit)), stated=False, learned_at=draft.setting.now)
    )


def _counts_only_what_is_new(draft: Draft, reported: int) -> bool:
    if not draft.extends or reported > draft.size * 0.8:
        return False
    new = sum(size for ref, size in zip(draft.view.refs, draft.view.sizes, strict=True) if ref >= draft.seen)
    return abs(reported - new * draft.lesson.scale) < new * 0.15


def _was_truncated(draft: Draft, reported: int) -> bool:
    setting, view, messages = draft.setting, draft.view, draft.history.messages
    if setting.facts.hosted or setting.server_edits or view.thinking or view.floor:
        return False
    # Chat templates drop a tool loop's reasoning when the next turn begins, so an honest count can fall there.
    loop_ended = draft.seen and messages[draft.seen - 1].role == "tool" and messages[-1].role == "user"
    extends = draft.extends and view is draft.unedited and not (loop_ended or draft.plan.sent.edited_since)
    suspect = counting.was_truncated(
        draft.lesson, draft.fixed + view.tokens, reported, limit=draft.limit, extends=extends
    )
    return suspect and not any(message.media for message in view.messages)
