"""A title or a grade is often asked for under the conversation's id, and must not cost the conversation its plan.

A chat that was cleared, or rewound a long way, looks the same at first. It takes over once it has gone on.
"""

from msgspec.structs import replace

from ctxmw.engine.history import History
from ctxmw.engine.plan import Plan
from ctxmw.runtime import cache
from ctxmw.runtime.cache import Memo

_TURNS_TO_TAKE_OVER = 2
"""One more request may be only a retry: "That was not JSON"."""


def route(main: Memo, plan: Plan, history: History) -> tuple[Memo, Plan]:
    """The memo and the plan for a call, given the conversation's own."""
    is_apart = _is_apart(history, plan) or _is_apart(history, main.plan)
    if not (is_apart or main.side):
        return main, plan
    with cache.lock:
        side, main.side = main.side, None
        if not (side and _goes_on(history, side.plan)) or (not is_apart and history.holds(plan.sent.anchor)):
            if not is_apart:
                return main, plan
            side, main.side_requests = Memo(plan), len(history.requests)
        plan = replace(side.plan, pins=plan.pins, pin_changes=plan.pin_changes)
        if is_apart and len(history.requests) < main.side_requests + _TURNS_TO_TAKE_OVER:
            main.side = side
            return side, plan
        main.job, main.ancestors = side.job, []
        return main, plan


def _is_apart(history: History, plan: Plan) -> bool:
    """It is far shorter than the last request, and no part of it has been summarised."""
    summary = plan.edits.summary
    return history.end <= plan.sent.anchor.end // 2 and not (summary and history.holds(summary.anchor))


def _goes_on(history: History, plan: Plan) -> bool:
    last = plan.sent.anchor
    skips_turns = len(history.requests) > 1 and history.requests[-2] >= history.ref(last.end)
    return bool(last.end) and not skips_turns and history.holds(last)
