"""The one place where a call's plan changes: `begin` makes the first context, and `apply` each later one.

Invariants, which hold for every context:
1. The view is the rendering of the plan's edits over the history.
2. The edits' prefix hash covers every message that they name, so a change to any of those is noticed on the next call.
3. Where the provider binds reasoning to its prefix, no reasoning follows a message that an edit has changed.
4. The limit, the token budget and the tools on offer follow from what the plan has learned of the model.

Contexts are frozen, so to try an edit and take it back is only to keep the earlier context.
"""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxmw.engine import budget, calibrate
from ctxmw.engine.config import CallConfig, room_for_ours
from ctxmw.engine.context import Context, Pending
from ctxmw.engine.deferral.toolset import select
from ctxmw.engine.edit_kinds import places_named
from ctxmw.engine.events import Event, EventKind
from ctxmw.engine.history import History
from ctxmw.engine.options import Options
from ctxmw.engine.places import after
from ctxmw.engine.plan import Calibration, Edits, Extra, Plan
from ctxmw.engine.rebase import forget_old_limits, rebase
from ctxmw.engine.stubs import SMALL_RESULT
from ctxmw.engine.view import View

_MOST_OF_PARTS = 1 / 2
"""Of the token budget. A larger reply leaves its results too little room, so it is better cut between its parts."""
_UNCALIBRATED = Calibration()


class Edit(Struct, frozen=True):
    """What a stage wants changed. Every part is optional, and they are applied in the order given here."""

    event: EventKind | None = None
    """The kind of event that reports it, with `reason` and `refs`."""
    reason: str = ""
    refs: tuple[int, ...] = ()
    plan: Plan | None = None
    """The plan with new bookkeeping, or an earlier plan to go back to."""
    calibration: Calibration | None = None
    """What is now known of the model."""
    edits: Edits | None = None
    """How the view is to differ from the history: `plan.edits`, with this change made."""
    drops_thinking: bool = False
    """Leave out all reasoning so far."""
    pending: Pending | None = None
    earlier_events: tuple[Event, ...] = ()
    """Those of the steps that `combined` has joined."""


class State:
    """Holds the current context of one call, for the pipeline and the runtime around it."""

    def __init__(self, context: Context) -> None:
        self.context = context

    def apply(self, edit: Edit | None) -> None:
        if edit:
            self.context = apply(self.context, edit)


def begin(history: History, stored: Plan, config: CallConfig, options: Options, view: View | None) -> Context:
    """`view` is the last call's, which is extended instead of being rendered again if it is still right."""
    stored = forget_old_limits(stored, config.now)
    plan = rebase(stored, history)
    sent, derived = plan.sent, _derived(history, plan, config, options)
    if not (view and view.edits == plan.edits and view.tool == derived["recall_tool"] and view.catch_up()):
        view = View(history, plan.edits, derived["recall_tool"], config.declared)
    seen = cached = history.ref(sent.prefix.end)
    if not seen and sent.opening.end and history.starts_with(sent.opening):
        # A history that begins as before and has changed further on was most likely changed in its last turn.
        cached = max(history.requests[-1:], default=0)
    is_alike = sent.model == config.model and sent.preamble == derived["config"].preamble
    has_expired = bool(sent.at) and config.now - sent.at > config.facts.prices.cache_seconds
    return Context(
        history=history,
        given=config,
        options=options,
        plan=plan,
        view=view,
        unedited=view,
        lost_edits=plan.edits is not stored.edits,
        seen=seen,
        parted=_later_parts(history, seen, sent.parallel_calls, derived["token_budget"]),
        extends=is_alike and bool(seen),
        cached=cached,
        cold=has_expired or not (is_alike and cached),
        **derived,
    )


def apply(before: Context, edit: Edit | None) -> Context:
    if edit is None:
        return before
    plan, config = edit.plan or before.plan, before.config
    if edit.calibration:
        plan = replace(plan, calibrations={**plan.calibrations, config.model: edit.calibration})
    has_learned = plan.calibrations is not before.plan.calibrations or plan.withheld is not before.plan.withheld
    edits = edit.edits or plan.edits
    if has_learned or edits.deferral or before.toolset:
        derived = _derived(before.history, replace(plan, edits=edits), before.given, before.options)
    else:
        derived = {}
    context = replace(before, plan=plan, pending=edit.pending or before.pending, **derived)
    if edit.edits:
        context = _with_edits(context, edit.edits)
        if context.view.thinking and context.binds_thinking:
            context = _without_thinking(context, context.view.shared_with(before.view))
    elif context.recall_tool != before.recall_tool or _render_differently(plan.edits, before.plan.edits):
        context = _rendered(context)
    has_new_tools = context.config.preamble not in (config.preamble, plan.sent.preamble)
    if has_new_tools:  # they stand before everything, so they spoil the whole prompt cache and all bound reasoning
        context = replace(context, cold=True, extends=False)
    if edit.drops_thinking or (has_new_tools and plan.sent.preamble and context.binds_thinking):
        context = _without_thinking(context, 0)
    if edit.event or edit.earlier_events:
        own = (Event(edit.event, edit.reason, before.size, context.size, edit.refs),) if edit.event else ()
        context = replace(context, events=(*before.events, *edit.earlier_events, *own))
    return context


def combined(before: Context, after: Context) -> Edit | None:
    """The edits that led from one context to another as one, for a stage whose steps each depend on the last."""
    if after is before:
        return None
    return Edit(plan=after.plan, pending=after.pending, earlier_events=after.events[len(before.events) :])


def as_last_sent(context: Context, edits: Edits) -> Context:
    """Give the edits back text that storage left out. The provider has seen this view, so it counts as unedited."""
    context = apply(context, Edit(plan=replace(context.plan, edits=edits)))
    return replace(context, unedited=context.view)


def _later_parts(history: History, seen: int, parallel_calls: int, token_budget: int) -> range:
    """What has come since the last request is one step, unless it is more than its reply can account for.

    If it is more, another worker has had some steps, and their results have been read.
    """
    calls, parts = max(parallel_calls, 1), history.replies_since(seen)
    if not (seen and 1 < parts <= calls + 1):  # the reply's text, a note or a handoff may be a part too
        return range(0)
    refs, since = history.replies[-parts:], range(seen, len(history))
    if sum(history.tokens[ref] for ref in refs) > token_budget * _MOST_OF_PARTS:
        return range(0)
    results = sum(history.messages[ref].role == "tool" and history.tokens[ref] > SMALL_RESULT for ref in since)
    is_one_turn = history.request_before(refs[0]) == history.request_before(refs[-1])
    return range(refs[1], refs[-1] + 1) if is_one_turn and results <= calls else range(0)


def _derived(history: History, plan: Plan, config: CallConfig, options: Options) -> dict[str, Any]:
    """The fields of a context that follow from what the plan knows of the model, and from which tools it defers."""
    edits, choices, toolset = plan.edits, config.tool_choices, None
    if edits.deferral and choices and choices.find_tool:
        cut = history.ref(edits.checkpoint.cut) if edits.checkpoint else 0
        toolset = select(history, choices, edits.deferral, cut, by_hand=bool(options.defer_tools))
        config = config.sending(toolset)
    calibration, facts, tooling = plan.calibrations.get(config.model, _UNCALIBRATED), config.facts, config.tooling
    withheld = _withheld(plan, calibration, config)
    free_slots = 0 if "tools" in withheld else room_for_ours(tooling, facts)
    is_bound = facts.binds_thinking or calibration.binds_thinking
    given, learned = config.context_limit, calibration.limit
    limit = min(given, learned) if given and learned else given or learned or facts.limit or budget.DEFAULT_LIMIT
    reserve = budget.reserve(limit, config.max_output, facts.output_shares_limit or limit != facts.limit)
    fixed = config.system_tokens + config.tool_tokens + (budget.RECALL_TOKENS if config.recall_tool else 0)
    # If the fixed part seems to leave nothing, the provider has the last word: send what is smallest.
    least = calibrate.estimate_for(calibration, int(limit * budget.LEAST_BUDGET))
    return {
        "config": config,
        "toolset": toolset,
        "calibration": calibration,
        "withheld": withheld,
        "recall_tool": "" if tooling.adds_recall and free_slots < 1 else config.recall_tool,
        "offers_memory": free_slots >= tooling.adds_recall + tooling.memory,
        "binds_thinking": "replay" in withheld or (is_bound and "omission" not in withheld),
        "limit": limit,
        "fixed": fixed,
        "token_budget": max(calibrate.estimate_for(calibration, limit - reserve) - fixed, least, 1),
    }


def _withheld(plan: Plan, calibration: Calibration, config: CallConfig) -> frozenset[Extra]:
    known = plan.withheld.get(config.model)
    withheld = set(known.calls if known else ())
    if calibration.rejects_tools:
        withheld.add("tools")
    if config.tool_tokens and not (known and known.beside_tools):
        withheld.discard("tools")  # the bot has tools of its own now, so the model must take some
    if calibration.rejects_breakpoints:
        withheld.add("cache")
    return frozenset(withheld)


def _with_edits(context: Context, edits: Edits) -> Context:
    """Hash the messages that the edits name, and note the limit that they were made for and if they need recall."""
    history, plan = context.history, context.plan
    end = max(edits.cleared, edits.noted, edits.without_thinking[1], *map(after, places_named(edits)))
    if edits.checkpoint:
        end = max(end, after(history.place(history.ref(edits.checkpoint.cut))))
    is_for_room = end and context.view.tokens > context.token_budget * budget.CRAMPED
    edits = replace(
        edits,
        prefix=history.prefix_hash(end),
        limit=min(edits.limit or context.limit, context.limit) if is_for_room else edits.limit,
        needs_recall=edits.needs_recall or context.saves_money,
    )
    return _rendered(replace(context, plan=replace(plan, edits=edits, sent=replace(plan.sent, edited_since=True))))


def _without_thinking(context: Context, position: int) -> Context:
    """Leave out the reasoning from a position of the view to its end, for good."""
    view, places, edits = context.view, context.history.places, context.plan.edits
    spoiled = [ref for ref, m in zip(view.refs[position:], view.messages[position:], strict=True) if m.thinking]
    if not spoiled:
        return context
    (start, end), first = edits.without_thinking, places[min(spoiled)]
    # One range: joining it to the last one drops more than is spoiled, but never leaves a gap.
    span = (min(start, first) if end else first, max(end, after(places[max(spoiled)])))
    return _with_edits(context, replace(edits, without_thinking=span))


def _rendered(context: Context) -> Context:
    return replace(context, view=View(context.history, context.plan.edits, context.recall_tool, context.declared))


def _render_differently(edits: Edits, others: Edits) -> bool:
    return edits is not others and replace(edits, limit=others.limit) != others
