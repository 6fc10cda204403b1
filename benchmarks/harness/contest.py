"""Play a contender, by its name, on a set of transcripts and with both summarisers."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.harness import contenders
from benchmarks.harness.replay import UNLIMITED, Bot, Replay
from benchmarks.harness.scores import Run, summaries
from benchmarks.harness.settings import Settings
from benchmarks.harness.summarisers import Summariser, fact_free, knowing
from benchmarks.harness.transcripts import Transcript

LARGE, SMALL = 200_000, 32_000
DEFAULT, CAUTIOUS, RIVAL, UNMANAGED = "ctxmw", "ctxmw cautious", "deepagents", "unmanaged, no limit"
OURS: dict[str, Bot] = {
    DEFAULT: contenders.in_langchain,
    "ctxmw, in Agno": contenders.in_agno,
    CAUTIOUS: partial(contenders.in_langchain, economy="cautious"),
    "ctxmw off": partial(contenders.in_langchain, economy="off"),
}
PEERS: dict[str, Bot] = {
    UNMANAGED: contenders.unmanaged,
    RIVAL: contenders.deepagents,
    "deepagents, summarising early": partial(contenders.deepagents, early=True),
    "LangChain summarisation": contenders.langchain_summaries,
    "LangChain context editing": contenders.langchain_editing,
    "Agno compaction": contenders.agno_compaction,
}
BOTH = "knowing / fact-free summariser"
"""The key to a cell that `Result.both` wrote."""


class Result(NamedTuple):
    """A run for each transcript, with each summariser."""

    knowing: list[Run]
    fact_free: list[Run]

    def both(self, figure: Callable[[list[Run]], str]) -> str:
        return " / ".join(map(figure, self))

    @property
    def finished(self) -> list[bool]:
        return [not any(run.failure for run in pair) for pair in zip(*self, strict=True)]


def play(name: str, transcripts: list[Transcript], window: int, settings: Settings) -> Result:
    result = Result([], [])
    for transcript in transcripts:
        once = partial(_play, name, transcript, window, settings.output, settings.reuse)
        result.fact_free.append(run := once(fact_free))
        result.knowing.append(once(knowing) if summaries([run]) else run)
    return result


@cache  # two benchmarks may want the same run
def _play(name: str, transcript: Transcript, window: int, folder: Path, reuse: bool, summariser: Summariser) -> Run:
    replay = Replay(transcript, UNLIMITED if name == UNMANAGED else window, summariser=summariser)
    if name in OURS:
        run = replay.play(OURS[name])
    else:
        key = hashlib.sha256(repr((name, window, summariser.__name__, _method(), transcript)).encode()).hexdigest()
        saved = folder / f"{key[:20]}.json"
        if not (reuse and saved.exists()):
            saved.write_bytes(msgspec.json.encode(replay.play(PEERS[name])))
        run = msgspec.json.decode(saved.read_bytes(), type=Run)
    if run.failure:
        print(f"{name}: {run.failure}", file=sys.stderr)
    return run


@cache
def _method() -> list[str]:
    """A saved run is out of date once the peers or the way of scoring them have changed."""
    sources = (path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py")))
    return [*map(version, ("langchain", "deepagents", "agno")), *sources]
