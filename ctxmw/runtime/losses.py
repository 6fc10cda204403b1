"""Stop buying summaries and notes for a conversation that never finds its plan again.

With no id, that happens when its system prompt or pins change on every turn, or its window slides. Each turn leaves a
trace under a hash of the messages just before it. Another user may find that trace, so it holds numbers and no text.
"""

from msgspec.structs import replace

from ctxmw.engine.history import History
from ctxmw.engine.plan import EMPTY, Plan, Totals
from ctxmw.engine.rebase import after_loss
from ctxmw.runtime import cache
from ctxmw.runtime.host import digest

_MESSAGES, _CHARACTERS = 4, 500
"""What is hashed: enough to tell conversations apart, and little enough to stay within a sliding window."""
_REQUESTS_BACK = 4
"""A turn may bring several of the user's messages."""
_CALLS_TO_LAST = 2
"""A plan that replaces a lost one must last this long before notes are bought, or they would most likely go too."""


def leave_trace(bot: str, history: History, plan: Plan, *, has_job: bool) -> None:
    if not history.requests:
        return
    backoff, notes_backoff, calls = plan.backoff, plan.notes_backoff, plan.totals.calls
    if has_job or plan.edits.summary or plan.edits.step_notes or plan.ready_notes:
        backoff = after_loss(backoff, calls)
    notes_backoff = replace(notes_backoff, until=max(notes_backoff.until, backoff.until, calls + _CALLS_TO_LAST))
    numbers = Plan(1, calibrations=plan.calibrations, sent=plan.sent, totals=Totals(calls=calls))
    key = bot, _lead_up(history, history.requests[-1])
    with cache.lock:
        cache.traces.put(key, replace(numbers, backoff=backoff, notes_backoff=notes_backoff))


def plan_after_loss(bot: str, history: History) -> Plan:
    """What to start from when no plan was found."""
    for request in reversed(history.requests[-_REQUESTS_BACK:]):
        if history.replies_since(request):  # so it has been sent before
            key = bot, _lead_up(history, request)
            with cache.lock:
                if key in cache.traces:
                    return cache.traces[key]
    return EMPTY


def _lead_up(history: History, request: int) -> str:
    """The request itself may be stored without what the application added to it, so it counts only if it is first."""
    known = history.cache(_lead_up)
    if request not in known:
        before = history.messages[max(0, request - _MESSAGES) : request or 1]
        known[request] = digest(*(message.text[:_CHARACTERS] for message in before if not message.injected))
    found: str = known[request]
    return found
