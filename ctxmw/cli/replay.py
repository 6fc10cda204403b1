"""Run a recorded conversation through the real runtime, offline, against a simulated provider and clock."""

import dataclasses
import functools
from collections.abc import Callable
from itertools import accumulate, chain

from msgspec.structs import replace

from ctxmw.cli.blindness import borrowed, missing, texts_of
from ctxmw.cli.calibration import calibrate
from ctxmw.cli.models import Model, look_up
from ctxmw.cli.record import Record, Step
from ctxmw.cli.recording import Recording
from ctxmw.cli.simulation import PADDING, ClockedManager, Conditions, RecordedHost, padding, usage_of, without_threads
from ctxmw.cli.transcript import Transcript, checkpoint_text
from ctxmw.engine.effects import ContextOverflowError
from ctxmw.engine.options import Options, for_model
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.drivers import run

_NOTE = (
    "An offline estimate: the recorded replies are played back, and each summary is a stand-in of the size asked for. "
    "It leaves out the recall calls that a real model would make. "
)
_ESTIMATED = "Tokens are estimated, and both sides get a prompt cache that expires over long pauses."
_RECORDED = "The run without ctxmw is the file's own record, and the run with it has the same counts and cache misses."


def replay(
    transcript: Transcript,
    options: Options | None = None,
    *,
    model: str | None = None,
    observe: Callable[[Step], object] | None = None,
) -> Record:
    """`observe` is called after each of the agent's calls. The same input always gives the same record."""
    options, history = options or Options(), transcript.history()
    calibration = calibrate(transcript, history)
    recording = recording if (recording := Recording(calibration)).covers(transcript.replies) else None
    known = _model(transcript, options, model, recording)
    record = Record(transcript.name, known, history, _NOTE + (_RECORDED if recording else _ESTIMATED))
    record.is_recorded = bool(recording)
    record.is_what_if = bool(for_model(options.context_limit, known.name)) or known.name != transcript.model
    system = transcript.system + padding(round(calibration.unlogged / calibration.scale))
    host = RecordedHost(dataclasses.replace(transcript, system=system), known)
    manager = ClockedManager(dataclasses.replace(options, context_limit=known.limit, prices=known.prices))
    sizes = list(accumulate(history.tokens, initial=host.preamble))
    needed = functools.cache(lambda: borrowed(history.messages))
    last_size, last_time = 0, min(transcript.times.values(), default=0.0)
    for ref in transcript.replies:
        pause = max(0.0, transcript.times.get(ref, last_time) - last_time)
        last_time += pause
        manager.now += pause
        is_cold = pause > known.prices.cache_seconds and not recording
        host.begin(ref, is_cold, recording.conditions(ref, sizes[ref]) if recording else Conditions(calibration.scale))
        call = ManagedCall(manager, host)
        try:
            usage = run(without_threads(call.whole())).usage
        except ContextOverflowError as error:
            record.failure = str(error)
            break
        compacted = any(event.kind in ("checkpoint", "fallback") for event in host.events)
        checkpoint = checkpoint_text(call.context.view).replace(PADDING, "") if compacted else ""
        size = round(calibration.scale * sizes[ref])
        unmanaged, last_size = usage_of(size, 0 if is_cold else last_size, usage.output), size
        if recording:  # nothing is claimed for a call that has no record, or for spending that left no reply
            unmanaged = recording.spent[ref].usage if ref in recording.spent else usage
            usage = replace(usage, other_passes=unmanaged.other_passes)
        shown = chain(chain.from_iterable(map(texts_of, reversed(host.sent))), [transcript.system])
        unseen = len(missing(needed()[ref], shown)) if call.context.view.hides else 0
        record.add(step := Step(ref, host.sent, usage, unmanaged, host.summaries, host.events, checkpoint, unseen))
        if observe:
            observe(step)
    return record


def _model(transcript: Transcript, options: Options, chosen: str | None, recording: Recording | None) -> Model:
    """What the caller asks for comes first, then what the file records, then the catalog."""
    name = chosen or transcript.model
    limit, prices = for_model(options.context_limit, name), for_model(options.prices, name)
    is_own = name == transcript.model
    known = look_up(name, limit or (transcript.limit if is_own else None))
    if recording and is_own and not limit and recording.peak > known.limit:
        known = known._replace(limit=recording.peak, limit_is_assumed=True)
    if recording and is_own and not prices and (rate := recording.usd_per_million(known.prices)):
        prices = replace(known.prices, usd_per_million=rate)
    return known._replace(prices=prices or known.prices)
