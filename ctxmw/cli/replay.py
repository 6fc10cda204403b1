"""Run a recorded conversation through the real runtime, offline, against a simulated provider and clock."""

import dataclasses
from collections.abc import Callable
from itertools import accumulate

from ctxmw.cli.models import look_up
from ctxmw.cli.record import Record, Step
from ctxmw.cli.simulation import PADDING, ClockedManager, RecordedHost, usage_of, without_threads
from ctxmw.cli.transcript import Transcript, checkpoint_text
from ctxmw.engine.effects import ContextOverflowError
from ctxmw.engine.options import Options, for_model
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.drivers import run

NOTE = (
    "An offline estimate: the recorded replies are played back, tokens are estimated, and each summary is a stand-in "
    "of the size asked for. It leaves out the recall calls that a real model would make. Both sides get a prompt cache "
    "that expires over long pauses, and the run without ctxmw is billed to the end as if its window had no limit."
)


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
    host = RecordedHost(transcript, known)
    manager = ClockedManager(dataclasses.replace(options, context_limit=known.limit, prices=known.prices))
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
            usage = run(without_threads(call.whole())).usage
        except ContextOverflowError as error:
            record.failure = str(error)
            break
        folded = any(event.kind in ("checkpoint", "fallback") for event in host.events)
        checkpoint = checkpoint_text(call.context.view).replace(PADDING, "") if folded else ""
        unmanaged = usage_of(sizes[ref], 0 if is_cold else last_size, usage.output)
        last_size = sizes[ref]
        record.add(step := Step(ref, host.sent, usage, unmanaged, host.summaries, host.events, checkpoint))
        if observe:
            observe(step)
    return record
