"""Ask the model for a summary or for notes, and take in what it wrote.

That is normally done in the background, right after one of the agent's calls, and a later call adopts the result.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxmw.engine import cuts, prompt_cache
from ctxmw.engine.budget import SMALLEST_CHECKPOINT_BUDGET, CheckpointBudget, Purpose, least_output
from ctxmw.engine.context import Context
from ctxmw.engine.effects import Request
from ctxmw.engine.plan import Backoff
from ctxmw.engine.rebase import after_failure, after_loss
from ctxmw.engine.stages import compact
from ctxmw.engine.stages.truncate import NO_ROOM
from ctxmw.engine.state import Edit, apply
from ctxmw.engine.summary import prompts
from ctxmw.engine.summary.notes import NotesRequest, NotesResult
from ctxmw.engine.summary.summarise import SummaryRequest, SummaryResult


def want_summary(context: Context) -> Edit | None:
    """Ask for a summary that makes room, unless one is asked for already or none can be written now."""
    is_new = context.may_summarise and not context.pending.summary
    return Edit(pending=context.pending._replace(summary="room")) if is_new else None


def want_missing_summary(context: Context) -> Edit | None:
    return want_summary(context) if compact.lacks_summary(context) else None


def now_if_inline(context: Context) -> SummaryRequest | NotesRequest | None:
    if not context.writes_inline:
        return None
    if purpose := context.pending.summary:
        return _usual_summary(context, context.cached, purpose, "the history had grown long")
    if refs := context.pending.notes_on:
        return _notes_request(context, refs, context.cached if reads_from_cache(context, is_answered=False) else 0)
    return None


def summary_for_fewer_messages(context: Context) -> SummaryRequest | None:
    reason = "the provider takes no more messages"
    return _usual_summary(context, context.cached, "room", reason) if context.may_summarise else None


def summary_for_room(context: Context) -> SummaryRequest | None:
    is_useful = context.may_summarise and cuts.frees_enough(context)
    return _usual_summary(context, context.cached, "room", NO_ROOM) if is_useful else None


def in_background(context: Context, *, ends_turn: bool) -> SummaryRequest | NotesRequest | None:
    """What is to be written once the agent's call has been answered."""
    pending, whole = context.pending, len(context.history)
    if pending.summary and context.may_summarise:
        return _usual_summary(context, whole, pending.summary, _why_wanted(context, pending.summary))
    if not pending.notes_on or context.writes_inline:
        return None
    # Many conversations are one task, so the call that ends the first buys no notes, unless room is short.
    if ends_turn and len(context.history.requests) <= 1 and not context.is_filling_up:
        return None
    return _notes_request(context, pending.notes_on, whole if reads_from_cache(context, is_answered=True) else 0)


def reads_from_cache(context: Context, *, is_answered: bool) -> bool:
    """Whether our own call can read the conversation at the cache's price. `is_answered`: the agent's call is over."""
    if context.config.constrains_answer:
        return False
    # A cold call warms the cache for what follows it, unless caching is opt-in and was not asked for.
    return prompt_cache.will_hold(context, is_recorded=is_answered) and not (context.cold and context.writes_inline)


def summary_request(
    context: Context, cut: int, cached: int, purpose: Purpose = "room", instructions: str = "", reason: str = ""
) -> SummaryRequest:
    """Describe a summary that covers at least `cut` messages. `cached` is how many the provider's cache holds."""
    history, config, plan = context.history, context.config, context.plan
    previous, digest = plan.edits.summary, plan.digest
    start = history.ref(previous.prefix.end) if previous else 0
    end, digested = max(cut, start), history.ref(digest.prefix.end) if digest else 0
    budget = CheckpointBudget.of(max(context.token_budget, SMALLEST_CHECKPOINT_BUDGET)).summary
    from_cache = None
    if not config.summary_limit and not compact.lacks_summary(context):
        cached = max(cached, digested)
        if plan.sent.rewrites and history.requests:  # the current request may not be stored as it is now
            cached = min(cached, history.requests[-1])
        from_cache = _cached_request(context, max(end, cached), budget) or _cached_request(context, end, budget)
    request, covered = from_cache or (None, max(end, digested))
    return SummaryRequest(
        history=history.beginning(covered),
        start=start,
        previous=previous,
        request=request,
        end=end,
        window=config.summary_limit or context.limit,
        budget=budget,
        instructions="\n".join(filter(None, [context.options.summary_instructions.strip(), instructions.strip()])),
        digest=digest.text if digest and start < digested <= covered else "",
        system=config.system,
        purpose=purpose,
        reason=reason,
        multi_user=plan.memory.several,
        allowance=None if config.summary_limit else config.max_output,
    )


def adopt_summary(context: Context, result: SummaryResult) -> Edit:
    """Compact the view under a finished summary, if the history still matches it."""
    history, plan, summary, current = context.history, context.plan, result.summary, context.plan.edits.summary
    backoff = _claimed(plan.backoff, result.in_background)
    is_valid = bool(summary and history.starts_with(summary.prefix))
    if result.problem:
        backoff = after_failure(backoff, plan.totals.calls)
    elif summary and not is_valid:
        backoff = after_loss(backoff, plan.totals.calls)
    else:
        backoff = Backoff(losses=backoff.losses, unclaimed=backoff.unclaimed)
    noted = Edit(plan=replace(plan, backoff=backoff), pending=context.pending._replace(summary=None))
    if not (summary and is_valid) or summary == current or _may_be_private(context, result):
        return noted
    if current and summary.prefix.end < current.prefix.end:
        return noted
    context, purpose = apply(context, noted), result.purpose if context.saves_money else "room"
    wanted = max(cuts.usual_cut(context, purpose), history.ref(result.cut))
    cut = cuts.last_cut_before(context, min(wanted, history.ref(summary.prefix.end)))
    edit = compact.checkpoint_at(context, cut, result.reason, summary, purpose)
    return replace(edit, pending=noted.pending) if edit else noted


def adopt_notes(context: Context, result: NotesResult) -> Edit:
    """Hold finished notes until their edit is made, if the history still matches them."""
    plan = replace(context.plan, backoff=_claimed(context.plan.backoff, result.in_background))
    if not (result.notes and context.history.starts_with(result.notes.prefix)) or _may_be_private(context, result):
        return Edit(plan=replace(plan, notes_backoff=after_failure(plan.notes_backoff, plan.totals.calls)))
    written = plan.ready_notes.places if plan.ready_notes and not plan.ready_notes.text else ()
    notes = replace(result.notes, places=tuple(sorted({*written, *result.notes.places})))
    return Edit(plan=replace(plan, ready_notes=notes, notes_backoff=Backoff(), searched_at=0))


def _claimed(backoff: Backoff, in_background: bool) -> Backoff:
    """After an inline result, the background gets one more chance."""
    return replace(backoff, unclaimed=0 if in_background else min(backoff.unclaimed, 1))


def _may_be_private(context: Context, result: SummaryResult | NotesResult) -> bool:
    """What was written before a second user joined may draw on what memory showed of the first."""
    return context.plan.memory.several and not result.multi_user


def _why_wanted(context: Context, purpose: Purpose) -> str:
    if compact.lacks_summary(context):
        return "messages had been hidden that no summary had read"
    if purpose == "room":
        return "the window was filling up"
    return "the chat had grown long" if cuts.is_long_chat(context) else "spent text had cost as much as a summary"


def _usual_summary(context: Context, cached: int, purpose: Purpose, reason: str) -> SummaryRequest:
    return summary_request(context, cuts.usual_cut(context, purpose), cached, purpose, reason=reason)


def _cached_request(context: Context, upto: int, budget: int) -> tuple[Request, int] | None:
    """The request as the provider has it cached, up to a message, if that leaves room for a summary."""
    view = context.view
    count = next((p for p in range(view.tail, len(view.refs)) if view.refs[p] >= upto), len(view.refs))
    if count < len(view.refs) and view.messages[count].role == "tool":
        return None
    free = context.token_budget + least_output(context.limit) - sum(view.sizes[:count])
    if not count or free < prompts.INSTRUCTION_TOKENS + budget // 2:
        return None
    # This call's edits may be the first to hide something, but the cache and the thinking are bound to the old tools.
    sent, offer = context.plan.sent, context.offers_recall
    if sent.preamble == context.config.preamble:
        offer = bool(context.recall_tool) and sent.offered_recall
    return _repeat_of_view(context, count, offer), upto


def _notes_request(context: Context, refs: Sequence[int], cached: int) -> NotesRequest:
    """Describe the notes on these results. `cached` is how many messages the provider's cache holds, if any."""
    view, history, config = context.view, context.history, context.config
    from_cache, cached = bool(cached and not config.summary_limit), cached or len(history)
    count = view.position_of(cached) if cached < len(history) else len(view.refs)
    request = _repeat_of_view(context, count, context.offers_recall)
    shown = frozenset(request.refs)
    results = [(ref, history.call_of(ref) if ref in history.pairs.callers else None) for ref in refs if ref in shown]
    return NotesRequest(
        history=history.beginning(max([cached, *(ref + 1 for ref in shown)])),
        results=results,
        request=request if from_cache else None,
        window=config.summary_limit or context.limit,
        allowance=None if config.summary_limit else config.max_output,
        system=config.system,
        multi_user=context.plan.memory.several,
    )


def _repeat_of_view(context: Context, count: int, offer_recall: bool) -> Request:
    """Our own call on the view's first messages, which reads the cache and writes nothing to it."""
    view, breakpoints = context.view, prompt_cache.for_reading(context, count)
    refs, messages = view.refs[:count], view.messages[:count]
    return Request(refs, messages, offer_recall, breakpoints=breakpoints, aside=True, caches_end=False)
