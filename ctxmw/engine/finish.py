"""Record an answered call in the plan, and say what the model should write in the background."""

from msgspec import Struct
from msgspec.structs import replace

from ctxmw.engine import costs, limits, prompt_cache
from ctxmw.engine.attempts import Attempt
from ctxmw.engine.cache_stats import Observation
from ctxmw.engine.effects import Reply
from ctxmw.engine.places import AFTER_FIRST
from ctxmw.engine.plan import Sent
from ctxmw.engine.recovery import recover
from ctxmw.engine.stages import defer, economy, write
from ctxmw.engine.state import Edit, State
from ctxmw.engine.summary.notes import NotesRequest
from ctxmw.engine.summary.summarise import SummaryRequest


class Finished(Struct, frozen=True):
    observation: Observation
    """What the call showed of the prompt cache."""
    to_write: SummaryRequest | NotesRequest | None
    """It is asked for only now, since the provider has just cached the prompt that it repeats."""


def finish(state: State, attempt: Attempt, reply: Reply) -> Finished:
    if reply.delivered:  # a stream's usage comes last, so `Attempts` has not seen it
        state.context, _ = recover.learn_from_reply(state.context, reply)
    state.apply(limits.forget_implausible(state.context))
    toolset = None if reply.sent_tools == "all" else reply.sent_tools or attempt.request.toolset
    state.apply(defer.record(state.context, toolset))
    context, request = state.context, attempt.request
    history, config, plan = context.history, context.config, context.plan
    sent = Sent(
        prefix=history.prefix_hash(history.end),
        opening=history.prefix_hash(min(history.end, AFTER_FIRST)),
        at=config.now,
        model=config.model,
        preamble=config.preamble,
        size=context.size,
        breakpoint=max(request.breakpoints, default=0),
        preamble_changes=plan.sent.preamble_changes,
        rewrites=plan.sent.rewrites,
        offered_recall=request.offer_recall,
        extras=attempt.extras,
        deferred_tools=plan.sent.deferred_tools,
        deferred_tokens=plan.sent.deferred_tokens,
        parallel_calls=len(reply.calls) if len(reply.calls) > 1 else 0,
    )
    cache, observation = prompt_cache.after_call(context, request, reply.usage)
    plan = replace(plan, sent=sent, cache=cache, totals=costs.after_call(context, reply.usage))
    if (lifted := context.pending.resume_from) and lifted.summary == plan.edits.summary:
        state.apply(Edit(plan=replace(plan, edits=lifted)))
        return Finished(observation, None)
    state.apply(Edit(plan=plan))
    if ends_turn := reply.answers_by_call or not reply.calls:
        state.apply(economy.before_pause(state.context))
    return Finished(observation, write.in_background(state.context, ends_turn=ends_turn))
