"""Fit the max output of ctxmw's own calls to the window, where the provider counts it beside the prompt.

Those calls repeat the agent's request and add to it, so they can be rejected although the agent's own was not. The max
output is lowered only once the provider has objected, since a thinking budget falls with it, and that loses the cache.
"""

from collections.abc import Generator

from msgspec.structs import replace

from ctxmw.engine import budget, calibrate
from ctxmw.engine.context import Context
from ctxmw.engine.effects import Reply, Request
from ctxmw.engine.history import tokens_of
from ctxmw.engine.provider_errors.classify import classify


class OwnCalls:
    """Those that one job makes to the agent's model. What one of them learns of the window holds for the next."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._limit = context.calibration.limit if context.calibration.output_counts else None

    def send(self, request: Request) -> Generator[Request, Reply, Reply]:
        if not (wanted := request.max_output or self._context.config.max_output):
            return (yield request)
        if self._limit and (free := _free(self._limit, self._size(request))) < wanted:
            request = replace(request, max_output=(wanted := free))
        try:
            reply = yield request
        except Exception as error:
            if (verdict := classify(error)).kind != "output_budget":
                raise
            size = verdict.actual or self._size(request)
            self._limit = verdict.limit or min(self._context.limit, size + wanted // 2)
            if (free := _free(self._limit, size)) >= wanted:
                raise
            reply = yield replace(request, max_output=(wanted := free))
        # Some servers give no sign of it but the count.
        return replace(reply, cut_off=True) if reply.usage.output == wanted else reply

    def _size(self, request: Request) -> int:
        fixed = 0 if request.bare else self._context.fixed
        return calibrate.size(self._context.calibration, fixed + sum(map(tokens_of, request.messages)))


def _free(limit: int, size: int) -> int:
    return max(budget.free_for_output(limit, size), budget.least_output(limit))
