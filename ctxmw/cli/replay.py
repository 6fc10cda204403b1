"""Run a recorded conversation through the real runtime, offline, against a simulated provider and clock."""

import dataclasses
import uuid
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

from msgspec.structs import replace

from ctxmw.cli.models import Model, look_up
from ctxmw.cli.record import Record, Step
from ctxmw.cli.transcript import NEUTRAL, Transcript, checkpoint_text
from ctxmw.engine.draft import RECALL_TOKENS, Setting
from ctxmw.engine.effects import ContextOverflowError, Reply, Request, Usage
from ctxmw.engine.events import Event
from ctxmw.engine.history import MESSAGE_FRAMING, tokens_of
from ctxmw.engine.message import Message
from ctxmw.engine.options import Options, for_model
from ctxmw.engine.tokens import estimate
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.drivers import Background, Steps, run
from ctxmw.runtime.host import Host, Scope, Target, Tool
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.recall_tool import free_name

NOTE = (
    "An offline estimate: the recorded replies are played back, tokens are estimated, and each summary is a stand-in "
    "of typical size. It leaves out the recall calls that a real model would make. Both sides get a prompt cache that "
    "expires over long pauses, and the run without ctxmw is billed to the end as if its window had no limit."
)

_SMALLEST_CACHED = 1_024
_SUMMARY_TOKENS = 1_000
_STAND_IN = "(In a real run, the model's summary stands here.)"
_PADDING = " This sentence only takes up the room that a summary would."
_START = 1e9


def replay(
    transcript: Transcript,
    options: Options | None = None,
    *,
    model: str | None = None,
    observe: Callable[[Step], object] | None = None,
) -> Record:
    """`observe` is called after each of the agent's calls. The same input always gives the same record."""
    options, name = options or Options(), model or transcript.model
    known = look_up(name, for_model(options.context_limit, name))
    known = known._replace(prices=for_model(options.prices, name) or known.prices)
    record = Record(transcript.name, known, transcript.history(), NOTE)
    host = _ReplayHost(transcript, known)
    manager = _ReplayManager(dataclasses.replace(options, context_limit=known.limit, prices=known.prices))
    sizes = list(accumulate(record.history.tokens, initial=host.frame))
    last_size, last_time = 0, min(transcript.times.values(), default=0.0)
    for ref in transcript.replies:
        pause = max(0.0, transcript.times.get(ref, last_time) - last_time)
        last_time += pause
        manager.now += pause
        is_cold = pause > known.prices.cache_seconds
        host.begin(ref, is_cold)
        call = ManagedCall(manager, host)
        try:
            usage = run(_without_threads(call.whole())).usage
        except ContextOverflowError as error:
            record.failure = str(error)
            break
        folded = any(event.kind in ("checkpoint", "fallback") for event in host.events)
        checkpoint = checkpoint_text(call.draft.view).replace(_PADDING, "") if folded else ""
        unmanaged = _usage(sizes[ref], 0 if is_cold else last_size, usage.output)
        last_size = sizes[ref]
        record.add(step := Step(ref, host.sent, usage, unmanaged, host.summaries, host.events, checkpoint))
        if observe:
            observe(step)
    return record


class _ReplayManager(Manager):
    now = _START

    def setting(self, host: Host[Any]) -> Setting:
        return replace(super().setting(host), now=self.now)


class _ReplayHost(Host[Message]):
    """Plays both the bot and its provider, which counts as ctxmw estimates and caches the agent's last request."""

    format = NEUTRAL
    persistent = True

    def __init__(self, transcript: Transcript, model: Model) -> None:
        self._recorded, self._limit = transcript.messages, model.limit
        called = sorted({call.name for message in transcript.messages for call in message.calls})
        self.tools = transcript.tools or tuple(Tool.of(name, {"name": name}) for name in called)
        self.system, self.target, self.scope = transcript.system, Target(model.name), Scope(uuid.uuid4().hex)
        self.recall_tool = free_name([tool.name for tool in self.tools])
        self.frame = transcript.frame_tokens[0] + sum(tool.tokens for tool in self.tools)
        self.messages: list[Message] = []
        self.sent: list[Message] = []
        self._sizes = [0]
        """The running size of `sent`."""
        self._cached_frame: int | None = None

    def begin(self, ref: int, is_cold: bool) -> None:
        self.messages += self._recorded[len(self.messages) : ref]
        self.events: list[Event] = []
        self.summaries: list[Usage] = []
        if is_cold:
            self._cached_frame = None

    def send(self, request: Request, messages: list[Message]) -> Steps[Reply]:
        yield from ()
        frame = 0 if request.bare else self.frame + RECALL_TOKENS * request.offer_recall
        shared = _shared(messages, self.sent)
        sizes = self._sizes[:shared] + list(accumulate(map(tokens_of, messages[shared:]), initial=self._sizes[shared]))
        size, cached = frame + sizes[-1], frame + sizes[shared] if frame == self._cached_frame else 0
        if size > self._limit:
            raise ValueError(f"prompt is too long: {size} tokens > {self._limit} maximum")
        if request.aside:
            summary = _STAND_IN + _PADDING * (min(_SUMMARY_TOKENS, self._limit // 10) // estimate(_PADDING))
            self.summaries.append(usage := _usage(size, cached, estimate(summary)))
            return Reply(usage=usage, text=summary)
        self.sent, self._sizes, self._cached_frame = messages, sizes, frame
        answer = self._recorded[len(self.messages)]
        usage = _usage(size, cached, tokens_of(answer) - MESSAGE_FRAMING)
        return Reply(usage=usage, text=answer.text, calls=[call.arguments for call in answer.calls])

    def keep(self, plan: dict[str, Any]) -> None:
        self.stored = plan

    def report(self, event: Event) -> None:
        self.events.append(event)


def _usage(size: int, cached: int, output: int) -> Usage:
    cached = cached if cached >= _SMALLEST_CACHED else 0
    return Usage(size, cached, output, size - cached)


def _shared(messages: Sequence[Message], earlier: Sequence[Message]) -> int:
    if messages[: len(earlier)] == earlier:
        return len(earlier)
    return next((n for n, (a, b) in enumerate(zip(messages, earlier, strict=False)) if a != b), len(messages))


def _without_threads(steps: Steps[Reply]) -> Steps[Reply]:
    """Background work is done at once, so its result is always there for the next call."""
    answer: object = None
    while True:
        try:
            wanted = steps.send(answer)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        if isinstance(wanted, Background):
            yield from wanted.steps
            answer = _is_still_running
        else:
            answer = yield wanted


def _is_still_running() -> bool:
    return False
