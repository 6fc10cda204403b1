"""What each way of managing context costs, and how often it hides something that the agent went on to use."""

import hashlib
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from importlib.metadata import version

import msgspec

from benchmarks.harness import contenders, plot
from benchmarks.harness.replay import UNLIMITED, Bot, Replay
from benchmarks.harness.scores import Run, bill, blind, cached_share, itemised, steps, summaries
from benchmarks.harness.settings import Settings
from benchmarks.harness.tables import millions, share, table
from benchmarks.harness.transcripts import Transcript

LARGE, SMALL = 200_000, 32_000
DEFAULT, RIVAL, UNMANAGED = "ctxmw", "deepagents", "unmanaged, no limit"
OURS: dict[str, Bot] = {
    DEFAULT: contenders.in_langchain,
    "ctxmw, in Agno": contenders.in_agno,
    "ctxmw, no index of names": contenders.without_index,
    "ctxmw cautious": partial(contenders.in_langchain, economy="cautious"),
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
_AT_SMALL_WINDOW = (DEFAULT, "ctxmw, in Agno", RIVAL, "LangChain summarisation", "Agno compaction")
_ON_SHORT = (DEFAULT, "ctxmw, in Agno", UNMANAGED, RIVAL)

Results = dict[str, list[Run]]


def run(settings: Settings) -> bool:
    """It fails if ctxmw doesn't bring a conversation to its end."""
    large = _compare("Long conversations", [*OURS, *PEERS], settings.long, LARGE, settings)
    _by_source(large)
    _where_it_goes({name: large[name] for name in (DEFAULT, "ctxmw cautious", RIVAL)})
    points = {name: (100 * blind(runs) / len(steps(runs)), bill(runs) / 1e6) for name, runs in _plotted(large).items()}
    plot.draw(points, OURS, settings.output / "bill.svg")
    small = _compare("Long conversations", _AT_SMALL_WINDOW, settings.long, SMALL, settings)
    short = _compare("Short conversations", _ON_SHORT, settings.short, LARGE, settings) if settings.short else {}
    return not any(each.failure for results in (large, small, short) for name in OURS for each in results.get(name, ()))


def _compare(
    title: str, names: Sequence[str], transcripts: list[Transcript], window: int, settings: Settings
) -> Results:
    results: Results = {}

    def row(name: str) -> list[object]:
        runs = results[name] = [_play(name, transcript, window, settings) for transcript in transcripts]
        for failure in filter(None, (each.failure for each in runs)):
            print(f"{name}: {failure}", file=sys.stderr)
        return [
            name,
            f"{sum(not each.failure for each in runs)}/{len(runs)}",
            len(steps(runs)),
            millions(bill(runs)),
            share(blind(runs), len(steps(runs)), 1),
            len(summaries(runs)),
            cached_share(summaries(runs)),
            sum(each.refusals for each in runs),
        ]

    header = ["", "finished", "steps", "bill (M)", "blind", "summaries", "their input cached", "refused"]
    table(f"{title}, window of {window:,}", header, map(row, names))
    return results


def _play(name: str, transcript: Transcript, window: int, settings: Settings) -> Run:
    if name in OURS:
        return Replay(transcript, window).play(OURS[name])
    versions = [version(package) for package in ("langchain", "deepagents", "agno")]
    key = hashlib.sha256(repr((name, window, versions, transcript)).encode()).hexdigest()
    saved = settings.output / f"{key[:20]}.json"
    if not (settings.reuse and saved.exists()):
        played = Replay(transcript, UNLIMITED if name == UNMANAGED else window).play(PEERS[name])
        saved.write_bytes(msgspec.json.encode(played))
    return msgspec.json.decode(saved.read_bytes(), type=Run)


def _by_source(results: Results) -> None:
    names = (DEFAULT, "ctxmw, no index of names", "ctxmw cautious", RIVAL, UNMANAGED)

    def row(source: str) -> Iterable[object]:
        chosen = [[each for each in results[name] if each.source == source] for name in names]
        cells = (f"{millions(bill(runs))} / {share(blind(runs), len(steps(runs)), 1)}" for runs in chosen)
        return [source, len(steps(chosen[0])), *cells]

    sources = sorted({each.source for each in results[DEFAULT]}, key=str.lower)
    table("By source: bill (M) / blind", ["", "steps", *names], map(row, sources))


def _where_it_goes(results: Results) -> None:
    bills = [itemised(runs) for runs in results.values()]
    items = sorted({item for each in bills for item in each}, key=lambda item: (-bills[0][item], item))
    rows = ([item, *(f"{millions(b[item])} ({share(b[item], b.total())})" for b in bills)] for item in items)
    table("Where the bill goes (M)", ["", *results], rows)


def _plotted(results: Results) -> Results:
    """A bot that died early would look cheap, and ctxmw in Agno would hide under ctxmw in LangChain."""
    return {name: runs for name, runs in results.items() if "in Agno" not in name and not any(r.failure for r in runs)}
