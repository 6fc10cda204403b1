"""Defer: where tool definitions crowd the window or are too many, send their names and `find_tools` instead."""

from msgspec.structs import replace

from ctxmw.engine.context import Context
from ctxmw.engine.deferral import answers
from ctxmw.engine.deferral.toolset import Toolset
from ctxmw.engine.events import Event
from ctxmw.engine.history import History
from ctxmw.engine.plan import Deferral
from ctxmw.engine.provider_errors.classify import stated_tool_cap
from ctxmw.engine.provider_errors.retryable import objects_to_request
from ctxmw.engine.state import Edit

_CROWDING = 1 / 4
"""The share of the window above which definitions are deferred."""
_MOST_WHOLE = 0.7
"""The share of the free space above which they can't be sent whole and leave room to work."""
_WORTH_A_STEP = 1_000
"""Fewer tokens of definitions never repay the step that finding one takes."""
_DRIFT = 1.25
"""A system prompt or a guessed limit may vary by this factor before the budgets follow, which changes the tools."""
_REFUSAL_COUNTS_FOR = 200
"""Messages. A spent limit on calls looks like an allow-list, but passes."""


def defer_tools(context: Context) -> Edit | None:
    edits = context.plan.edits
    wanted = _wanted(context, edits.deferral)
    return Edit(edits=replace(edits, deferral=wanted)) if wanted != edits.deferral else None


def record(context: Context, toolset: Toolset | None) -> Edit | None:
    """Note what an answered call went without, and report a change. Until then, later middleware may have a say."""
    sent = context.plan.sent
    if not (toolset or sent.deferred_tools):
        return None
    count, saved, reason = 0, 0, "all tools are sent again"
    if toolset:
        count, saved = toolset.deferred, round(max(toolset.saved_tokens, 0) * context.calibration.scale)
        reason = f"{count:,} tools are deferred, and {len(toolset.names):,} loaded"
    events = (Event("defer", reason, context.size + saved, context.size),) if count != sent.deferred_tools else ()
    sent = replace(sent, deferred_tools=count, deferred_tokens=saved)
    return Edit(plan=replace(context.plan, sent=sent), earlier_events=events)


def learn_tool_cap(context: Context, error: Exception) -> Edit | None:
    """None unless the rejection is about the number of tools, and deferring can lower it."""
    before, cap = context.plan.edits.deferral, stated_tool_cap(error, context.config.tooling.own)
    if not (cap and objects_to_request(error)):
        return None
    if not (wanted := _wanted(context, Deferral(most_tools=cap))) or wanted == before:
        return None
    reason = f"the provider takes no more than {cap:,} tools"
    return Edit("recovery", reason, edits=replace(context.plan.edits, deferral=wanted))


def why_not_deferred(context: Context) -> str:
    """What the application can do about definitions that are sent whole, or ""."""
    choices = context.config.tool_choices
    if not choices or context.toolset or choices.catalog.has_other_search:
        return ""
    is_large = choices.catalog.deferrable_tokens >= max(context.limit * _CROWDING, _WORTH_A_STEP)
    if not (is_large or context.options.defer_tools):
        return ""
    if context.options.defer_tools is False:
        return "Remove defer_tools=False, so that tools are sent only when they are needed."
    return "" if choices.find_tool else f"To have tools sent only when they are needed, {choices.how_to_offer}."


def _wanted(context: Context, current: Deferral | None) -> Deferral | None:
    config, choices, by_hand = context.given, context.config.tool_choices, context.options.defer_tools
    if by_hand is False or not (choices and choices.find_tool and choices.catalog.sizes):
        return None
    if (catalog := choices.catalog).has_other_search:
        return None
    tokens, limit = catalog.deferrable_tokens, context.limit
    caps = config.facts.most_tools, choices.most_tools, current.most_tools if current else 0
    most_tools = min(filter(None, caps), default=0)
    is_too_many = 0 < most_tools < config.tooling.own
    if tokens <= _WORTH_A_STEP and not (by_hand or is_too_many):
        return None
    token_budget = max(limit - config.system_tokens - catalog.kept_tokens, 1)
    if not (is_too_many or tokens > max(token_budget * _MOST_WHOLE, _WORTH_A_STEP)):  # it is then an optional change
        # It takes more than a few tools of the application's beside a framework's own, which are always sent.
        crowds = tokens + catalog.kept_tokens > limit * _CROWDING and tokens > max(limit * _CROWDING / 2, _WORTH_A_STEP)
        if not (by_hand or crowds) or "tools" in context.withheld or _was_refused(context.history, choices.find_tool):
            return None
    by_reference = choices.takes_references and config.facts.loads_by_reference
    by_reference = by_reference and not (config.server_edits or "cache" in context.withheld)
    if current and 1 / _DRIFT < current.token_budget / token_budget < _DRIFT:
        token_budget = current.token_budget
    flags_all = by_reference and context.binds_thinking and not most_tools
    return Deferral(token_budget, most_tools, by_reference, flags_all)


def _was_refused(history: History, find_tool: str) -> bool:
    """Whether something other than `find_tools` answered its latest call."""
    for ref in reversed(range(max(0, len(history) - _REFUSAL_COUNTS_FOR), len(history))):
        if history.tool_of(ref) == find_tool and "query" in history.call_of(ref).arguments:
            return not answers.is_answer(history.messages[ref].text)
    return False
