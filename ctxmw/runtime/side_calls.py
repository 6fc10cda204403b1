"""A title or a grade is often asked for under the conversation's id, and must not cost the conversation its plan.

A chat that was cleared, or rewound a long way, looks the same at first. It takes over once it has gone on.
"""

from msgspec.structs import replace

from ctxmw.engine.history import History
from ctxmw.engine.plan import Plan
from ctxmw.runtime import cache
from ctxmw.runtime.cache import Memo

ROW = "side"
"""Where a store keeps the last side call's plan, so that any worker can tell that it has gone on."""
_TURNS_TO_TAKE_OVER = 2
"""One more request may be only a retry: "That was not JSON"."""


def is_apart(history: History, *plans: Plan) -> bool:
    """Whether it is far shorter than a plan's last request, and no part of it has been summarised there."""
    for plan in plans:
        summary = plan.edits.summary
        if history.end <= plan.sent.anchor.end // 2 and not (summary and history.holds(summary.anchor)):
            return True
    return False


def route(main: Memo, plan: Plan, history: History) -> tuple[Memo, Plan]:
    """The memo and the plan for a call, given the conversation's own."""
    apart = is_apart(history, plan, main.plan)
    if not (apart or main.side):
        return main, plan
    with cache.lock:
        side, main.side = main.side, None
        if not (side and _goes_on(history, side.plan)) or (not apart and history.holds(plan.sent.anchor)):
            if not apart:
                return main, plan
            side = Memo(replace(plan, side_since=len(history.requests)))
        plan = replace(side.plan, pins=plan.pins, pin_changes=plan.pin_changes)
        if apart and len(history.requests) < plan.side_since + _TURNS_TO_TAKE_OVER:
            main.side = side
            return side, plan
        main.job, main.ancestors = side.job, []
        return main, plan


def _goes_on(history: History, plan: Plan) -> bool:
    last = plan.sent.anchor
    skips_turns = len(history.requests) > 1 and history.requests[-2] >= history.ref(last.end)
    return bool(last.end) and not skips_turns and history.holds(last)
