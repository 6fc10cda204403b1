"""A fast replay with no framework and no HTTP, through `ctxmw replay`. Its tokens are ctxmw's estimates."""

from itertools import accumulate

from benchmarks.harness.scores import Call, Run
from benchmarks.harness.transcripts import Transcript
from ctxmw import Options
from ctxmw.cli import transcript as stored
from ctxmw.cli.record import Step
from ctxmw.cli.replay import replay
from ctxmw.formats.openai_chat import CHAT


def play_offline(transcript: Transcript, options: Options) -> Run:
    run, previous = Run(transcript.source), []

    def observe(step: Step) -> None:
        nonlocal previous
        usage, edited = step.usage, step.sent[: len(previous)] != previous
        run.calls.append(Call(usage.input, usage.cached, usage.output, missing=step.missing, follows_edit=edited))
        run.calls += [Call(used.input, used.cached, used.output, is_summary=True) for used in step.summaries]
        previous = step.sent

    neutral = stored.Transcript(
        name=transcript.name,
        messages=list(map(CHAT.read, transcript.messages)),
        system=transcript.system,
        times=dict(enumerate(accumulate(message.get("pause") or 0 for message in transcript.messages))),
    )
    run.failure = replay(neutral, options, observe=observe).failure
    return run
