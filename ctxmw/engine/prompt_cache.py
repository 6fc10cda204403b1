"""What to ask of the provider's prompt cache: where to put breakpoints, and which routing key to send.

A write costs more than plain input, so it is asked for only where it is likely to be read. The chance is judged from
the requests that stood at the same step of a turn: in this conversation, and in the bot's others (`cache_stats`).
"""

import hashlib

from msgspec.structs import replace

from ctxmw.engine import counting
from ctxmw.engine.cache_stats import NEVER_SENT, Observation, Position, Reading
from ctxmw.engine.draft import Draft
from ctxmw.engine.effects import CacheKey, Request, Usage
from ctxmw.engine.plan import CacheState, Reuse

_BREAK_EVEN = 0.25 / 0.9
"""The chance of a read above which a write pays: it costs 0.25 extra, and a read saves 0.9."""
_EVEN_CHANCE = 0.5
"""Assumed for a step that has not been seen, once the conversation has shown that its prompts can be reused."""
_MEMORY = 0.7
"""The weight that a conversation's own count keeps at each request, so that about the last three decide."""
_LAST_STEP = 6
"""Later steps count as this one: a loop that has come so far has no fixed length."""
_MISSES_TO_STOP = 2
_USUAL_MINIMUM = 1_024
"""A breakpoint on less than the model's minimum is ignored for free, so a higher listed one is not relied on."""
_TELLING_TOKENS = 300
"""With fewer cached beyond the system prompt, usage can't show whether the conversation's own part was read."""
_OPENING_CHARS = 1_000
"""Providers route by about this much of a prompt, so a clock further on doesn't set two requests apart."""


def with_caching(draft: Draft, request: Request) -> Request:
    """The agent's request, with our breakpoints and routing key."""
    writes = writes_end(draft)
    marks = _for_writing(draft) if writes else for_reading(draft, len(draft.view.refs))
    if not marks and _takes_breakpoints(draft) and _frame_pays(draft):
        marks = (0,)
    return replace(request, breakpoints=marks, caches_end=writes, cache_key=routing_key(draft))


def writes_end(draft: Draft) -> bool:
    """Whether to pay for caching the whole of this request."""
    stats, state = draft.setting.cache_stats, draft.plan.cache
    if not _takes_breakpoints(draft) or draft.size < _minimum(draft) or stats.is_paused:
        return False
    follows, here = _follows(draft), _position(draft)
    if not follows and state.misses + 1 >= _MISSES_TO_STOP:
        return False
    own, shared = _own_reuse(draft), stats.prompts.get(here, NEVER_SENT)
    has_paid = draft.plan.totals.cached or any(each.reused for each in own)
    chance = (shared.and_reused() if follows == here else shared).chance(_EVEN_CHANCE if has_paid else 0.0)
    return own[here.step].chance(chance) > _BREAK_EVEN


def for_reading(draft: Draft, messages: int) -> tuple[int, ...]:
    """Breakpoints that write nothing: those of earlier requests, within the first `messages` of the view."""
    sent, held = draft.plan.sent, draft.plan.cache.messages
    if not (_takes_breakpoints(draft) and held and _is_warm(draft)) or draft.setting.cache_stats.is_paused:
        return ()  # on a prefix that is gone, a breakpoint writes it again
    intact = min(messages, draft.view.shared_with(draft.unedited)) if sent.edited_since else messages
    return tuple(sorted({0, *(count for count in (sent.breakpoint, held) if count <= intact)}))


def will_hold(draft: Draft, *, is_recorded: bool) -> bool:
    """Whether the cache will hold the conversation once this call is answered, as far as that is up to us."""
    if not draft.setting.adds_breakpoints:
        return True
    return any(for_reading(draft, len(draft.view.refs))) or (not is_recorded and writes_end(draft))


def routing_key(draft: Draft) -> CacheKey | None:
    """It is fixed by the first request, since a change would lose the cache."""
    routing = draft.setting.routing
    if not routing or "cache" in draft.withheld:
        return None
    return CacheKey(routing.name, draft.plan.cache.key or _new_key(draft), routing.is_header)


def record(draft: Draft, request: Request, usage: Usage) -> Observation:
    """Note an answered call in the plan, before `plan.sent` moves on. Returns what other conversations can learn."""
    setting, state = draft.setting, draft.plan.cache
    here, follows = _position(draft), _follows(draft)
    observation = Observation(
        now=setting.now,
        lifetime=setting.facts.prices.cache_seconds,
        frame=setting.frame,
        position=here,
        follows=follows,
        marked_frame=bool(request.breakpoints),
        read_any=any(each.cached for each in (usage, *usage.other_passes)),
        reading=_reading(draft, request, usage),
    )
    if setting.adds_breakpoints:
        is_written, is_kept = request.breakpoints and request.caches_end, state.messages in request.breakpoints
        state = replace(
            state,
            step=here.step,
            is_first_turn=here.is_first_turn,
            reuse=_own_reuse(draft),
            misses=0 if follows or not draft.plan.sent.at else state.misses + 1,
            messages=len(request.refs) if is_written else state.messages * is_kept,
            tokens=draft.size if is_written else state.tokens * is_kept,
        )
    else:
        state = CacheState(key=state.key)
    if request.cache_key:
        state = replace(state, key=request.cache_key.value)
    draft.plan = replace(draft.plan, cache=state)
    return observation


def _takes_breakpoints(draft: Draft) -> bool:
    return draft.setting.adds_breakpoints and "cache" not in draft.withheld


def _minimum(draft: Draft) -> int:
    return min(draft.setting.facts.cache_minimum, _USUAL_MINIMUM)


def _is_warm(draft: Draft) -> bool:
    """Whether the last request is still cached, and this view grew from it. After `record`, that is this request."""
    sent, setting = draft.plan.sent, draft.setting
    is_alike = sent.anchor.end and (sent.model, sent.frame) == (setting.model, setting.frame)
    return bool(is_alike) and setting.now - sent.at <= setting.facts.prices.cache_seconds


def _position(draft: Draft) -> Position:
    messages, requests, step = draft.history.messages, draft.history.requests, 0
    for ref in reversed(range(requests[-1] if requests else 0, len(messages))):
        if (step := step + (messages[ref].role == "assistant")) == _LAST_STEP:
            break
    return Position(len(requests) <= 1, step)


def _follows(draft: Draft) -> Position | None:
    state = draft.plan.cache
    return Position(state.is_first_turn, state.step) if _is_warm(draft) else None


def _own_reuse(draft: Draft) -> tuple[Reuse, ...]:
    """By step, with what this request shows of the last one."""
    state = draft.plan.cache
    counts = [*state.reuse, *[NEVER_SENT] * (_LAST_STEP + 1)][: _LAST_STEP + 1]
    if draft.plan.sent.at:
        step = min(state.step, _LAST_STEP)
        counted = counts[step].and_sent(_MEMORY)
        counts[step] = counted.and_reused() if _is_warm(draft) else counted
    return tuple(counts)


def _for_writing(draft: Draft) -> tuple[int, ...]:
    """Beside the end: the system prompt, and the end of what the next edit will leave alone."""
    view, earlier = draft.view, draft.plan.sent.breakpoint
    frontier = draft.history.ref(draft.plan.edits.cleared)
    settled = next((position for position, ref in enumerate(view.refs) if ref >= frontier), 0) if frontier else 0
    still_cached = earlier if view is not draft.unedited and earlier <= view.shared_with(draft.unedited) else 0
    return tuple(sorted({0, min(still_cached, settled), settled}))


def _frame_pays(draft: Draft) -> bool:
    """Whether to cache the system prompt and tools alone, which other conversations can read."""
    setting, stats = draft.setting, draft.setting.cache_stats
    if counting.size(draft.lesson, draft.fixed) < _minimum(draft) or (stats.blanks and stats.is_paused):
        return False
    here, last = _position(draft), stats.last_frame
    repeats = stats.repeats_frame(setting.frame, setting.now, setting.facts.prices.cache_seconds)
    counts = stats.frames.get(here, NEVER_SENT)
    counts = counts.and_reused() if repeats and last.position == here else counts
    return (repeats and last.is_cached) or counts.chance(0.0) > _BREAK_EVEN


def _reading(draft: Draft, request: Request, usage: Usage) -> Reading | None:
    """None unless this request began with one that the provider should have cached."""
    setting, sent, stats = draft.setting, draft.plan.sent, draft.setting.cache_stats
    if not usage.input or setting.server_edits or (setting.adds_breakpoints and not request.breakpoints):
        return None
    frame, was_paid_for = counting.size(draft.lesson, draft.fixed), setting.adds_breakpoints and usage.cache_written > 0
    is_unchanged = draft.extends and not sent.edited_since and sent.offered_recall == request.offer_recall
    held = draft.plan.cache.tokens if setting.adds_breakpoints else sent.size
    is_asked_for = request.caches_end or draft.plan.cache.messages in request.breakpoints or not request.breakpoints
    if is_unchanged and is_asked_for and held >= max(setting.facts.cache_minimum, frame) + _TELLING_TOKENS:
        # Other conversations may keep the system prompt warm, so only what lies beyond it tells of this one's.
        return Reading(setting.now - sent.at, usage.cached > (frame + held) / 2, not usage.cached, was_paid_for)
    last = stats.last_frame
    if was_paid_for and last.is_cached and last.digest == setting.frame and frame >= setting.facts.cache_minimum:
        return None if usage.cached else Reading(setting.now - last.at, False, True, True)
    return None


def _new_key(draft: Draft) -> str:
    """A salted hash. Where the key divides the cache, conversations that open with a cacheable prefix share one."""
    setting, history, routing = draft.setting, draft.history, draft.setting.routing
    assert routing
    first, first_tokens = (history.messages[0].text, history.tokens[0]) if history.messages else ("", 0)
    parts, tokens = [routing.salt], setting.tool_tokens
    for text, size in (setting.system, setting.system_tokens), (first, first_tokens), (routing.conversation, 0):
        if routing.divides_cache and tokens >= _minimum(draft) // 2:  # our count is only an estimate
            break
        parts.append(text[:_OPENING_CHARS])
        tokens += size
    return hashlib.sha256("\0".join(parts).encode("utf-8", "surrogatepass")).hexdigest()[:32]
