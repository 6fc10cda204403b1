"""Sizes in the provider's own tokens: its last reported count, plus a calibrated estimate for the difference."""

from msgspec.structs import replace

from ctxmw.engine.plan import Calibration

_PRIOR_WEIGHT = 500
_MOST_WEIGHT = 50_000
_MOST_SCALE = 3.0
SMALLEST_WINDOW = 1_800
_TWO_PASSES = 1.8
"""A sum is at least twice the prompt, which may have shrunk a little."""
_UNTESTED = 1.1
"""Until a provider has counted something, assume that the estimate is a little low."""
_LEAST_SHARE = 0.5
"""Of our estimate, the least that a tokenizer counts for the same text."""
_LEAST_SHARE_AT_A_WINDOW = 0.75
"""Less benefit of the doubt goes to a count that is just what a cut would leave."""
_NOISE = 150
"""Tokens by which chat templates differ."""
_UNFILLED = 0.08
"""The share of its window that a server leaves empty by dropping whole messages."""
_KEPT_START = 8
"""Ollama cuts one long message to half of its window and its first few tokens (ollama/ollama#17427)."""


def size(calibration: Calibration, estimated: int) -> int:
    if not calibration.reported:
        return round(estimated * _UNTESTED)
    if estimated >= calibration.estimated:
        return calibration.reported + round(calibration.scale * (estimated - calibration.estimated))
    # After an edit the old count says only how far off the estimate tends to be.
    return round(estimated * calibration.reported / max(1, calibration.estimated))


def estimate_for(calibration: Calibration, tokens: int) -> int:
    """The inverse of `size`: the largest estimate that stays within `tokens`."""
    if not calibration.reported:
        return int(tokens / _UNTESTED)
    if tokens >= calibration.reported:
        return calibration.estimated + int((tokens - calibration.reported) / calibration.scale)
    return tokens * calibration.estimated // calibration.reported


def observe(calibration: Calibration, estimated: int, reported: int) -> Calibration:
    """Learn from the provider's count of a request."""
    if reported < estimated / 3:  # a gateway's placeholder, or a count of the uncached part alone
        return calibration
    if reported == calibration.reported and estimated > calibration.estimated:  # a count that is stuck says nothing new
        return calibration
    # Growth since the last request shows the scale without the part of the prompt that we never see.
    grew = calibration.reported and estimated > calibration.estimated and reported > calibration.reported
    ours, theirs = (
        (estimated - calibration.estimated, reported - calibration.reported) if grew else (estimated, reported)
    )
    weight = ours if grew else ours // 4
    known = calibration.weight + _PRIOR_WEIGHT
    scale = (calibration.scale * known + min(max(theirs / max(1, ours), 0.4), _MOST_SCALE) * weight) / (known + weight)
    return replace(
        calibration,
        estimated=estimated,
        reported=reported,
        scale=round(scale, 4),
        weight=min(calibration.weight + weight, _MOST_WEIGHT),
    )


def looks_summed(calibration: Calibration, estimated: int, reported: int) -> bool:
    """Whether a count has leapt by more than any new text explains, as a sum over a provider's own tool rounds does.

    Some hosts' streams and some gateways give no other sign of one. A true leap costs at most a rejection.
    """
    grown = max(0, estimated - calibration.estimated) * _MOST_SCALE
    return bool(calibration.reported) and reported > max(calibration.reported * _TWO_PASSES + grown, SMALLEST_WINDOW)


def was_truncated(calibration: Calibration, estimated: int, reported: int, *, limit: int, extends: bool) -> bool:
    """Whether a count shows that the server dropped part of the prompt. `extends`: the last request only grew.

    A false alarm repeats a good call and lowers the limit, while a miss is seen again on the next call. So a count
    that is merely low proves nothing: the estimate can be far off, and other middleware can trim the prompt too.
    """
    expected = size(calibration, estimated)
    if reported < SMALLEST_WINDOW or expected - reported < _NOISE:
        return False
    if reported == calibration.reported > calibration.estimated * _MOST_SCALE:
        return False  # it was far too high when it first appeared, so it is a gateway's constant and not a window
    if not (extends and calibration.reported):
        return reported < min(expected, estimated) / 2 and _is_just_under_a_window(reported, limit, _UNFILLED)
    # Servers keep at least half of their window.
    fell = calibration.reported * 0.45 < reported < calibration.reported
    return reported == calibration.reported or (fell and _is_just_under_a_window(calibration.reported, limit, 0.2))


def least_count(calibration: Calibration, estimated: int, reported: int, *, extends: bool) -> int:
    """The lowest count that the whole of a request could have. `extends`: the last request only grew."""
    if not calibration.reported and reported < SMALLEST_WINDOW // 2:
        return 0  # a placeholder: a server that cuts keeps half of its window
    window = usual_window(reported)
    is_telling = reported >= window * (1 - _UNFILLED) or reported <= window // 2 + _KEPT_START
    share = _LEAST_SHARE_AT_A_WINDOW if is_telling else _LEAST_SHARE
    if not calibration.reported:
        return int(estimated * share)
    if not extends:
        return int(size(calibration, estimated) * share)
    growth = calibration.scale * (estimated - calibration.estimated)
    return calibration.reported + int(min(growth, max(1, growth * _LEAST_SHARE - _NOISE)))


def usual_window(count: int) -> int:
    """The smallest power of two that holds `count`. The windows of local servers are nearly always such."""
    return 1 << (count - 1).bit_length()


def _is_just_under_a_window(count: int, limit: int, margin: float) -> bool:
    return any(window * (1 - margin) <= count <= window for window in (limit, usual_window(count)))
