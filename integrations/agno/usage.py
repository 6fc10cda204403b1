"""The usage of ctxmw's own calls, until a run's metrics have it.

A background call is billed to the run that adopts its result. There may be none, since a member may start each task
afresh or get no other task. So the bill is also left under the session, and whichever run comes first pays it.
"""

from typing import Any

from agno.metrics import accumulate_model_metrics
from agno.models.base import Model
from agno.models.response import ModelResponse

from ctxmw.runtime import cache

Bill = list[tuple[Model, Any]]
"""One call's model and usage. It is emptied as it is paid."""


def add(run: Any, model: Model, usage: Any) -> None:
    if run and run.metrics:
        accumulate_model_metrics(ModelResponse(response_usage=usage), model, "ctxmw_model", run.metrics)


def owe(session: object, bill: Bill) -> None:
    with cache.lock:
        cache.bills.put(session, [*filter(None, cache.bills.get(session, ())), bill])


def pay(run: Any, bill: Bill) -> None:
    with cache.lock:
        items, bill[:] = bill[:], []
    for model, usage in items:
        add(run, model, usage)


def pay_all(run: Any, session: object) -> None:
    with cache.lock:
        bills = cache.bills.pop(session, ())
    for bill in bills:
        pay(run, bill)
