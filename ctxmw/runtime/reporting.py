"""Pass events to the application: its callback, the log, and OpenTelemetry if it uses that."""

import logging
import sys
import time
from collections.abc import Callable

from ctxmw.engine.events import Event

logger = logging.getLogger("ctxmw")

_WARNINGS = ("warning", "fallback")


def publish(event: Event, *listeners: Callable[[Event], object] | None, started: float | None = None) -> None:
    """`started` is when the work that the event ends began, by `time.time`."""
    level = logging.WARNING if event.kind in _WARNINGS else logging.INFO
    if event.kind == "warning":
        logger.log(level, "%s", event.reason, extra={"ctxmw": event})
    else:
        sizes = event.tokens_before, event.tokens_after
        logger.log(level, "%s: %s (%d to %d tokens)", event.kind, event.reason, *sizes, extra={"ctxmw": event})
    _trace(event, started)
    for listener in listeners:
        try:
            if listener:
                listener(event)
        except Exception as error:
            logger.warning("An event listener raised %s, which was ignored.", type(error).__name__)


def _trace(event: Event, started: float | None) -> None:
    # An application that never imported it has no exporter, so there is no need to load it.
    if trace := sys.modules.get("opentelemetry.trace"):
        attributes = {
            "ctxmw.reason": event.reason,
            "ctxmw.tokens_before": event.tokens_before,
            "ctxmw.tokens_after": event.tokens_after,
            "gen_ai.conversation.id": event.conversation,
        }
        start = int((started or time.time()) * 1e9)
        trace.get_tracer("ctxmw").start_span(f"ctxmw.{event.kind}", attributes=attributes, start_time=start).end()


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
