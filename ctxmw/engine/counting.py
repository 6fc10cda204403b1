"""Sizes in the provider's own tokens: its last reported count, plus a calibrated estimate for the difference."""

from msgspec.structs import replace

from ctxmw.engine.plan import Lesson

_PRIOR_WEIGHT = 500
_MOST_WEIGHT = 50_000
_UNTESTED = 1.1
"""Until a provider has counted something, assume that the estimate is a little low."""


def size(lesson: Lesson, estimated: int) -> int:
    if not lesson.reported:
        return round(estimated * _UNTESTED)
    if estimated >= lesson.estimated:
        return lesson.reported + round(lesson.scale * (estimated - lesson.estimated))
    # After an edit the old count says only how far off the estimate tends to be.
    return round(estimated * lesson.reported / max(1, lesson.estimated))


def estimate_for(lesson: Lesson, tokens: int) -> int:
    """The inverse of `size`: the largest estimate that stays within `tokens`."""
    if not lesson.reported:
        return int(tokens / _UNTESTED)
    if tokens >= lesson.reported:
        return lesson.estimated + int((tokens - lesson.reported) / lesson.scale)
    return tokens * lesson.estimated // lesson.reported


def observe(lesson: Lesson, estimated: int, reported: int) -> Lesson:
    """Learn from the provider's count of a request."""
    if reported < estimated / 3:  # a gateway's placeholder, or a count of the uncached part alone
        return lesson
    # Growth since the last request shows the scale without the part of the prompt that we never see.
    grew = lesson.reported and estimated > lesson.estimated and reported > lesson.reported
    ours, theirs = (estimated - lesson.estimated, reported - lesson.reported) if grew else (estimated, reported)
    weight = ours if grew else ours // 4
    known = lesson.weight + _PRIOR_WEIGHT
    scale = (lesson.scale * known + min(max(theirs / max(1, ours), 0.4), 3.0) * weight) / (known + weight)
    return replace(
        lesson,
        estimated=estimated,
        reported=reported,
        scale=round(scale, 4),
        weight=min(lesson.weight + weight, _MOST_WEIGHT),
    )


def was_truncated(lesson: Lesson, estimated: int, reported: int) -> bool:
    """Whether a count is so far below what was sent that the server must have dropped part of the prompt."""
    expected = size(lesson, estimated)
    if reported < 900 or expected - reported < 150:
        return False
    if lesson.reported and estimated > lesson.estimated:
        # The request grew and the count didn't. Servers keep at least half of their window.
        growth = expected - lesson.reported
        return lesson.reported * 0.45 < reported < lesson.reported + growth * 0.3
    return reported < expected * 0.5
