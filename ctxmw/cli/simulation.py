"""The real runtime with no provider, no threads and no clock, so that the same input always gives the same run."""

import re
import uuid
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from msgspec.structs import replace

from ctxmw.cli.models import Model
from ctxmw.cli.transcript import NEUTRAL, Transcript
from ctxmw.engine.budget import RECALL_TOKENS
from ctxmw.engine.effects import Reply, Request, Usage
from ctxmw.engine.events import Event
from ctxmw.engine.history import MESSAGE_FRAMING, tokens_of
from ctxmw.engine.message import Message
from ctxmw.engine.tokens import estimate
from ctxmw.runtime.drivers import Background, Steps, answering
from ctxmw.runtime.host import Host, Scope, Target, Tool
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.own_tools import RECALL

PADDING = " This sentence only takes up the room that a summary would."

_SMALLEST_CACHED = 1_024
_STAND_IN = "## Findings\n(In a real run, what the model wrote stands here.)"
"""It has a heading, since a short reply without one is taken for a model that declined."""
_WORD_LIMIT = re.compile(r"at most (\d+) words", re.IGNORECASE)
_TOKENS_PER_WORD = 5 / 3
"""More than in prose, since a summary is dense with names and paths."""
_USUAL_SUMMARY_TOKENS = 1_000
_SAMPLE = 100
"""Sentences of padding over which the rounding of the estimate no longer matters."""


class ClockedManager(Manager):
    """Time passes only when `now` is moved."""

    now = 1e9

    def clock(self) -> float:
        return self.now


class Conditions(NamedTuple):
    """How the provider treats one call. By default it counts as ctxmw estimates, and its cache never misses."""

    scale: float = 1.0
    extra: int = 0
    """Tokens that the recorded request held, and that nothing in the file explains."""
    uncached: int = 0
    """Tokens at the end of the shared prefix that the cache did not give back."""
    least_cached: int = 0
    most_cached: int | None = None
    """It holds until the agent's call has filled the cache again, or for good where nothing is ever cached."""
    has_cache: bool = True
    output: int = 0
    charges_writes: bool = True


AS_ESTIMATED = Conditions()


class RecordedHost(Host[Message]):
    """Plays both the bot and its provider, which caches the agent's last request."""

    format = NEUTRAL
    persistent = True

    def __init__(self, transcript: Transcript, model: Model) -> None:
        self._recorded, self._limit = transcript.messages, model.limit
        called = sorted({call.name for message in transcript.messages for call in message.calls})
        self.tools = transcript.tools or tuple(Tool.of(name, {"name": name}) for name in called)
        self.system, self.target, self.scope = transcript.system, Target(model.name), Scope(uuid.uuid4().hex)
        self.recall_tool = RECALL.free_name([tool.name for tool in self.tools])
        self.preamble = transcript.preamble_tokens[0] + sum(tool.tokens for tool in self.tools)
        self.messages: list[Message] = []
        self.sent: list[Message] = []
        self._sizes = [0]
        """The running size of `sent`."""
        self._cached_preamble: int | None = None

    def begin(self, ref: int, is_cold: bool, conditions: Conditions = AS_ESTIMATED) -> None:
        self._conditions = conditions
        self.messages += self._recorded[len(self.messages) : ref]
        self.events: list[Event] = []
        self.summaries: list[Usage] = []
        if is_cold:
            self._cached_preamble = None

    def send(self, request: Request, messages: list[Message]) -> Steps[Reply]:
        yield from ()
        preamble = 0 if request.bare else self.preamble + RECALL_TOKENS * request.offer_recall
        shared = _shared(messages, self.sent)
        sizes = self._sizes[:shared] + list(accumulate(map(tokens_of, messages[shared:]), initial=self._sizes[shared]))
        size, cached = preamble + sizes[-1], preamble + sizes[shared] if preamble == self._cached_preamble else 0
        usage = self._counted(size, cached, 0 if request.bare else preamble)
        if (size := usage.input) > self._limit:
            raise ValueError(f"prompt is too long: {size} tokens > {self._limit} maximum")
        if request.aside:
            summary = _stand_in(summary_tokens(messages[-1].text))
            self.summaries.append(usage := replace(usage, output=round(self._conditions.scale * estimate(summary))))
            return Reply(usage=usage, text=summary)
        self.sent, self._sizes, self._cached_preamble = messages, sizes, preamble
        if self._conditions.has_cache:
            self._conditions = self._conditions._replace(uncached=0, most_cached=None)
        answer = self._recorded[len(self.messages)]
        usage = replace(usage, output=self._conditions.output or tokens_of(answer) - MESSAGE_FRAMING)
        return Reply(usage=usage, text=answer.text, calls=[call.arguments for call in answer.calls])

    def _counted(self, size: int, cached: int, preamble: int) -> Usage:
        given = self._conditions
        size, cached = (
            tokens and round(given.scale * tokens) + given.extra * bool(preamble) for tokens in (size, cached)
        )
        cached = max(cached and cached - given.uncached, min(given.least_cached, round(given.scale * preamble)))
        usage = usage_of(size, min(cached, size if given.most_cached is None else given.most_cached, size), 0)
        return usage if given.charges_writes else replace(usage, cache_written=0)

    def keep(self, plan: dict[str, Any]) -> None:
        self.stored = plan

    def report(self, event: Event) -> None:
        self.events.append(event)


def summary_tokens(instruction: str = "") -> int:
    """The size of the summary or the notes asked for. The last limit counts, since a transcript may precede it."""
    limits = _WORD_LIMIT.findall(instruction)
    return round(int(limits[-1]) * _TOKENS_PER_WORD) if limits else _USUAL_SUMMARY_TOKENS


def padding(tokens: int) -> str:
    """Text of about that size."""
    return PADDING * int(tokens * _SAMPLE / estimate(PADDING * _SAMPLE))


def _stand_in(tokens: int) -> str:
    text = _STAND_IN
    while estimate(text + PADDING) <= tokens:
        text += PADDING
    return text


def usage_of(size: int, cached: int, output: int) -> Usage:
    cached = cached if cached >= _SMALLEST_CACHED else 0
    return Usage(size, cached, output, size - cached)


def _shared(messages: Sequence[Message], earlier: Sequence[Message]) -> int:
    if messages[: len(earlier)] == earlier:
        return len(earlier)
    return next((n for n, (a, b) in enumerate(zip(messages, earlier, strict=False)) if a != b), len(messages))


def without_threads(steps: Steps[Reply]) -> Steps[Reply]:
    """Background work is done at once, so its result is always there for the next call."""

    def serve(wanted: object) -> Steps[object]:
        if not isinstance(wanted, Background):
            return (yield wanted)
        yield from wanted.steps
        return _is_still_running

    return answering(steps, serve)


def _is_still_running() -> bool:
    return False
