"""What to ask of the provider's prompt cache: where to put breakpoints, and which routing key to send.

A write costs more than plain input, so it is asked for only where it is likely to be read. The chance is judged from
the requests that stood at the same step of a turn: in this conversation, and in the bot's others (`cache_stats`).
"""

import hashlib

from msgspec.structs import replace

from ctxmw.engine import calibrate
from ctxmw.engine.cache_stats import NEVER_SENT, Observation, Position, Reading
from ctxmw.engine.context import Context
from ctxmw.engine.effects import CacheKey, Request, Usage
from ctxmw.engine.plan import EMPTY, CacheState, Reuse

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


def with_caching(context: Context, request: Request) -> Request:
    """The agent's request, with our breakpoints and routing key."""
    if not _takes_breakpoints(context):
        return replace(request, caches_end=False, cache_key=routing_key(context))
    writes = writes_end(context)
    marks = _for_writing(context) if writes else for_reading(context, len(context.view.refs))
    if not marks and _preamble_pays(context):
        marks = (0,)
    return replace(request, breakpoints=marks, caches_end=writes, cache_key=routing_key(context))


def writes_end(context: Context) -> bool:
    """Whether to pay for caching the whole of this request."""
    stats, state = context.config.cache_stats, context.plan.cache
    if not _takes_breakpoints(context) or context.size < _minimum(context) or stats.is_paused:
        return False
    follows, here = _follows(context), _position(context)
    if not follows and state.misses + 1 >= _MISSES_TO_STOP:
        return False
    own, shared = _own_reuse(context), stats.prompts.get(here, NEVER_SENT)
    has_paid = context.plan.totals.cached or any(each.reused for each in own)
    chance = (shared.and_reused() if follows == here else shared).chance(_EVEN_CHANCE if has_paid else 0.0)
    return own[here.step].chance(chance) > _BREAK_EVEN


def for_reading(context: Context, messages: int) -> tuple[int, ...]:
    """Breakpoints that write nothing: those of earlier requests, within the first `messages` of the view."""
    sent, held = context.plan.sent, context.plan.cache.messages
    if not (_takes_breakpoints(context) and held and _is_warm(context)) or context.config.cache_stats.is_paused:
        return ()  # on a prefix that is gone, a breakpoint writes it again
    intact = min(messages, context.view.shared_with(context.unedited)) if sent.edited_since else messages
    return tuple(sorted({0, *(count for count in (sent.breakpoint, held) if count <= intact)}))


def will_hold(context: Context, *, is_recorded: bool) -> bool:
    """Whether the cache will hold the conversation once this call is answered, as far as that is up to us."""
    if not context.config.adds_breakpoints:
        return True
    return any(for_reading(context, len(context.view.refs))) or (not is_recorded and writes_end(context))


def routing_key(context: Context) -> CacheKey | None:
    """It is fixed by the first request, since a change would lose the cache."""
    routing = context.config.routing
    if not routing or "cache" in context.withheld:
        return None
    return CacheKey(routing.name, context.plan.cache.key or _new_key(context), routing.is_header)


def after_call(context: Context, request: Request, usage: Usage) -> tuple[CacheState, Observation]:
    """What an answered call leaves in the plan, and what other conversations can learn from it."""
    config, state = context.config, context.plan.cache
    here, follows = (_position(context), _follows(context)) if config.adds_breakpoints else (None, None)
    observation = Observation(
        now=config.now,
        lifetime=config.facts.prices.cache_seconds,
        preamble=config.preamble,
        position=here,
        follows=follows,
        marked_preamble=bool(request.breakpoints),
        read_any=usage.cached > 0 or any(each.cached for each in usage.other_passes),
        reading=_reading(context, request, usage),
    )
    if here:
        is_written, is_kept = request.breakpoints and request.caches_end, state.messages in request.breakpoints
        state = replace(
            state,
            step=here.step,
            is_first_turn=here.is_first_turn,
            reuse=_own_reuse(context),
            misses=0 if follows or not context.plan.sent.at else state.misses + 1,
            messages=len(request.refs) if is_written else state.messages * is_kept,
            tokens=context.size if is_written else state.tokens * is_kept,
        )
    else:
        state = CacheState(key=state.key) if state.key else EMPTY.cache
    if request.cache_key:
        state = replace(state, key=request.cache_key.value)
    return state, observation


def _takes_breakpoints(context: Context) -> bool:
    return context.config.adds_breakpoints and "cache" not in context.withheld


def _minimum(context: Context) -> int:
    return min(context.config.facts.cache_minimum, _USUAL_MINIMUM)


def _is_warm(context: Context) -> bool:
    """Whether the last request that the plan records is still cached, and this view grew from it."""
    sent, config = context.plan.sent, context.config
    is_alike = sent.prefix.end and (sent.model, sent.preamble) == (config.model, config.preamble)
    return bool(is_alike) and config.now - sent.at <= config.facts.prices.cache_seconds


def _position(context: Context) -> Position:
    requests = context.history.requests
    step = context.history.replies_since(requests[-1] if requests else 0)
    return Position(len(requests) <= 1, min(step, _LAST_STEP))


def _follows(context: Context) -> Position | None:
    state = context.plan.cache
    return Position(state.is_first_turn, state.step) if _is_warm(context) else None


def _own_reuse(context: Context) -> tuple[Reuse, ...]:
    """By step, with what this request shows of the last one."""
    state = context.plan.cache
    counts = [*state.reuse, *[NEVER_SENT] * (_LAST_STEP + 1)][: _LAST_STEP + 1]
    if context.plan.sent.at:
        step = min(state.step, _LAST_STEP)
        counted = counts[step].and_sent(_MEMORY)
        counts[step] = counted.and_reused() if _is_warm(context) else counted
    return tuple(counts)


def _for_writing(context: Context) -> tuple[int, ...]:
    """Beside the end: the system prompt, and the end of what the next edit will leave alone."""
    view, earlier = context.view, context.plan.sent.breakpoint
    settled = _settled(context)
    still_cached = earlier if view is not context.unedited and earlier <= view.shared_with(context.unedited) else 0
    return tuple(sorted({0, min(still_cached, settled), settled}))


def _settled(context: Context) -> int:
    """How many messages the next prune will leave alone. The first spares all before any call, such as a document."""
    view, frontier = context.view, context.history.ref(context.plan.edits.cleared)
    if frontier:
        return next((position for position, ref in enumerate(view.refs) if ref >= frontier), 0)
    opening = next((position for position, message in enumerate(view.messages) if message.calls), 0)
    return opening if sum(view.sizes[:opening]) >= _USUAL_MINIMUM else 0


def _preamble_pays(context: Context) -> bool:
    """Whether to cache the system prompt and tools alone, which other conversations can read."""
    config, stats = context.config, context.config.cache_stats
    if calibrate.size(context.calibration, context.fixed) < _minimum(context) or (stats.blanks and stats.is_paused):
        return False
    here, last = _position(context), stats.last_preamble
    repeats = stats.repeats_preamble(config.preamble, config.now, config.facts.prices.cache_seconds)
    counts = stats.preambles.get(here, NEVER_SENT)
    counts = counts.and_reused() if repeats and last.position == here else counts
    return (repeats and last.is_cached) or counts.chance(0.0) > _BREAK_EVEN


def _reading(context: Context, request: Request, usage: Usage) -> Reading | None:
    """None unless this request began with one that the provider should have cached."""
    config, sent, stats = context.config, context.plan.sent, context.config.cache_stats
    if not usage.input or config.server_edits or (config.adds_breakpoints and not request.breakpoints):
        return None
    preamble, was_paid_for = (
        calibrate.size(context.calibration, context.fixed),
        config.adds_breakpoints and usage.cache_written > 0,
    )
    is_unchanged = context.extends and not sent.edited_since and sent.offered_recall == request.offer_recall
    held = context.plan.cache.tokens if config.adds_breakpoints else sent.size
    is_asked_for = request.caches_end or context.plan.cache.messages in request.breakpoints or not request.breakpoints
    if is_unchanged and is_asked_for and held >= max(config.facts.cache_minimum, preamble) + _TELLING_TOKENS:
        # Other conversations may keep the system prompt warm, so only what lies beyond it tells of this one's.
        return Reading(config.now - sent.at, usage.cached > (preamble + held) / 2, not usage.cached, was_paid_for)
    last = stats.last_preamble
    if was_paid_for and last.is_cached and last.digest == config.preamble and preamble >= config.facts.cache_minimum:
        return None if usage.cached else Reading(config.now - last.at, False, True, True)
    return None


def _new_key(context: Context) -> str:
    """A salted hash. Where the key divides the cache, conversations that open with a cacheable prefix share one."""
    config, history, routing = context.config, context.history, context.config.routing
    assert routing
    first, first_tokens = (history.messages[0].text, history.tokens[0]) if history.messages else ("", 0)
    parts, tokens = [routing.salt], config.tool_tokens
    for text, size in (config.system, config.system_tokens), (first, first_tokens), (config.conversation, 0):
        if routing.divides_cache and tokens >= _minimum(context) // 2:  # our count is only an estimate
            break
        parts.append(text[:_OPENING_CHARS])
        tokens += size
    return hashlib.sha256("\0".join(parts).encode("utf-8", "surrogatepass")).hexdigest()[:32]
