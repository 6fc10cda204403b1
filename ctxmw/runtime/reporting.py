"""Pass events to the application: its callback, the log, and OpenTelemetry if it uses that."""

import itertools
import logging
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from msgspec.structs import replace

from ctxmw.engine import costs
from ctxmw.engine.context import Context
from ctxmw.engine.effects import Usage
from ctxmw.engine.events import Event, EventKind
from ctxmw.engine.model import Prices
from ctxmw.engine.plan import Totals
from ctxmw.engine.summary.summarise import SummaryResult
from ctxmw.engine.tokens import estimate
from ctxmw.engine.view import View
from ctxmw.runtime.host import Host
from ctxmw.runtime.own_tools import RECALL

logger = logging.getLogger("ctxmw")

_WARNINGS = ("warning", "fallback", "compaction_failed")
_compactions = itertools.count(1)


def labelled(event: Event, host: Host[Any]) -> Event:
    scope = host.scope
    return replace(event, conversation=scope.conversation, user=scope.user, model=event.model or host.target.model)


def publish(event: Event, *listeners: Callable[[Event], object] | None) -> None:
    logger.log(logging.WARNING if event.kind in _WARNINGS else logging.INFO, "%s", event, extra={"ctxmw": event})
    for listener in (_trace, *listeners):
        try:
            if listener:
                listener(event)
        except Exception as error:
            logger.warning("An event listener raised %s, which was ignored.", type(error).__name__)


class Compaction:
    """Reports the start of a summary and exactly one ending, even if the work is cancelled or crashes."""

    def __init__(self, report: Callable[[Event], None], size: int, view: View, end: int) -> None:
        """`size` is the request's, and `end` how many messages the summary is to cover."""
        self.start = Event("compaction_start", "a summary is being written", size, size, compaction=next(_compactions))
        self.outcome: SummaryResult | None = None
        self._report, self._started = report, time.monotonic()
        self._replaced = sum(tokens for ref, tokens in zip(view.refs, view.sizes, strict=False) if ref < end)

    def __enter__(self) -> Self:
        self._report(self.start)
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        outcome = self.outcome or SummaryResult(
            problem=f"it was stopped by {error.__name__ if error else 'the caller'}"
        )
        if outcome.problem or not outcome.summary:
            self._end("compaction_failed", f"no summary was written: {outcome.problem or 'there was nothing new'}")
        else:
            sizes = {"tokens_before": self._replaced, "tokens_after": estimate(outcome.summary.text)}
            self._end("compaction_end", "the summary is ready", **sizes)

    def _end(self, kind: EventKind, reason: str, **sizes: int) -> None:
        self._report(replace(self.start, kind=kind, reason=reason, seconds=time.monotonic() - self._started, **sizes))


def with_cost(event: Event, model: str, prices: Prices, usage: Usage) -> Event:
    """The event with one more model call added to its figures."""
    spent = costs.spend(Totals(), prices, usage)
    return replace(
        event,
        model=model,
        input_tokens=event.input_tokens + spent.input,
        cached_tokens=event.cached_tokens + spent.cached,
        output_tokens=event.output_tokens + spent.output,
        usd=None if event.usd is None or prices.usd_per_million is None else event.usd + spent.usd,
    )


def recalled(arguments: Mapping[str, object], before: int, after: int) -> Event:
    reason = "the model searched the history" if arguments.get("query") else "the model read a message back"
    return Event("recall", reason, before, after)


def supplied_recalls(context: Context) -> Iterator[Event]:
    """Where the tool can't reach the history, its answers are filled in on the next call, and reported then."""
    history, ref = context.history, len(context.history)
    while (ref := ref - 1) >= context.seen and history.messages[ref].role != "assistant":
        if history.messages[ref].supplied and history.call_of(ref).name in RECALL.names:
            yield recalled(history.call_of(ref).arguments, context.size - history.tokens[ref], context.size)


def _trace(event: Event) -> None:
    # An application that never imported it has no exporter, so there is no need to load it.
    if not (trace := sys.modules.get("opentelemetry.trace")):
        return
    attributes = {
        "ctxmw.reason": event.reason,
        "ctxmw.tokens_before": event.tokens_before,
        "ctxmw.tokens_after": event.tokens_after,
        "ctxmw.messages": len(event.refs),
        "ctxmw.compaction": event.compaction,
        "gen_ai.conversation.id": event.conversation,
        "gen_ai.request.model": event.model,
        "user.id": event.user,
    }
    if event.input_tokens or event.output_tokens:
        attributes |= {
            "gen_ai.usage.input_tokens": event.input_tokens,
            "gen_ai.usage.cache_read.input_tokens": event.cached_tokens,
            "gen_ai.usage.output_tokens": event.output_tokens,
            **({} if event.usd is None else {"ctxmw.usd": event.usd}),
        }
    start = time.time_ns() - int(event.seconds * 1e9)
    span = trace.get_tracer("ctxmw").start_span(f"ctxmw.{event.kind}", attributes=attributes, start_time=start)
    if event.kind == "compaction_failed":
        span.set_status(trace.StatusCode.ERROR, event.reason)
    span.end()


_said: set[str] = set()
_MOST_SAID = 1_000


def is_first_time(topic: str) -> bool:
    """Once a process, since bots are often built anew for each request."""
    first = topic not in _said and len(_said) < _MOST_SAID
    if first:
        _said.add(topic)
    return first


def say_once(message: str) -> None:
    if is_first_time(message):
        logger.warning("%s", message)
