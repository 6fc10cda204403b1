"""What a provider's count of a prompt means: its true size, a gateway's quirk, or that the server cut the prompt."""

from msgspec.structs import replace

from ctxmw.engine import calibrate
from ctxmw.engine.context import Context
from ctxmw.engine.plan import Calibration

_PARTIAL_TO_IGNORE = 2
"""After this many counts in a row of the new messages alone, the counts are no longer used."""
_PARTIAL_BELOW, _PARTIAL_WITHIN = 0.8, 0.15
"""Such a count is below this share of the whole request, and within this share of the new messages' size."""


def interpret(context: Context, reported: int) -> tuple[Calibration | None, int | None]:
    """What to learn from the count, if anything; or else the window, if the count shows that the prompt was cut."""
    known = context.calibration
    if not reported or known.count_is_constant or known.partial_counts >= _PARTIAL_TO_IGNORE:
        return None, None
    if calibrate.looks_summed(known, context.estimated, reported) and not context.view.has_media:
        return None, None  # with media it may be true, since a linked document can be any size
    held = max(reported, known.reported if known.reported < context.size else 0)
    if context.config.facts.cuts_silently and not known.partial_counts and _fell_short(context, reported):
        # It drops whole messages, or half of its window, so the count may be far below that window.
        window = calibrate.usual_window(held)
        return None, window if window < context.size and not known.limit else held
    if _counts_only_what_is_new(context, reported):
        return replace(known, partial_counts=known.partial_counts + 1), None
    if reported == known.reported == known.limit and not known.stated and context.plan.sent.edited_since:
        return Calibration(count_is_constant=True), None  # it was taken for a window, but a smaller request has it too
    if _was_truncated(context, reported):
        return None, held
    known = replace(known, partial_counts=0) if known.partial_counts else known
    return calibrate.observe(known, context.estimated, reported), None


def _counts_only_what_is_new(context: Context, reported: int) -> bool:
    if not context.extends or reported > context.size * _PARTIAL_BELOW:
        return False
    new = sum(size for ref, size in zip(context.view.refs, context.view.sizes, strict=True) if ref >= context.seen)
    return abs(reported - new * context.calibration.scale) < new * _PARTIAL_WITHIN


def _was_truncated(context: Context, reported: int) -> bool:
    config, view = context.config, context.view
    if config.facts.hosted or config.server_edits or view.thinking or view.floor:
        return False
    known, extends = context.calibration, _only_grew(context)
    is_low = calibrate.was_truncated(known, context.estimated, reported, limit=context.limit, extends=extends)
    # The size of media is a guess, and so is that of a provider's own blocks, which it may not even read.
    return is_low and not any(message.media or message.opaque for message in view.messages)


def _fell_short(context: Context, reported: int) -> bool:
    """For a server that is known to cut: whether its count is too low for all of the prompt to have been read."""
    known, view = context.calibration, context.view
    if context.size <= (context.config.facts.limit or calibrate.SMALLEST_WINDOW):
        return False
    extends = _only_grew(context)
    if reported >= calibrate.least_count(known, context.estimated, reported, extends=extends):
        return False
    # Chat templates leave out old reasoning, and each model prices media in its own way. What the last count left out
    # is already allowed for, so where the request only grew, only what is new is in doubt.
    start = context.seen if extends and known.reported else 0
    doubtful = [message for ref, message in zip(view.refs, view.messages, strict=True) if ref >= start]
    unsure = sum(m.thinking + m.opaque + m.media_tokens for m in doubtful)
    return reported < calibrate.least_count(known, context.estimated - unsure, reported, extends=extends)


def _only_grew(context: Context) -> bool:
    """Whether an honest count of this request must be above that of the last."""
    messages = context.history.messages
    # Chat templates drop a tool loop's reasoning when the next turn begins, so an honest count can fall there.
    loop_ended = context.seen and messages[context.seen - 1].role == "tool" and messages[-1].role == "user"
    return context.extends and context.view is context.unedited and not (loop_ended or context.plan.sent.edited_since)
