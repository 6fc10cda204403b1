"""What each way of managing context costs, and how often it hides something that the agent went on to use."""

from collections.abc import Iterable, Sequence
from functools import partial

from benchmarks.harness import plot
from benchmarks.harness.contest import (
    BOTH,
    CAUTIOUS,
    DEFAULT,
    LARGE,
    OURS,
    PEERS,
    RIVAL,
    SMALL,
    UNMANAGED,
    Result,
    play,
)
from benchmarks.harness.scores import (
    bill,
    bill_in_millions,
    blind,
    blind_share,
    cached_share,
    itemised,
    steps,
    summaries,
)
from benchmarks.harness.settings import Settings
from benchmarks.harness.tables import millions, share, table
from benchmarks.harness.transcripts import Transcript

_AT_SMALL_WINDOW = (DEFAULT, "ctxmw, in Agno", RIVAL, "LangChain summarisation", "Agno compaction")
_ON_SHORT = (DEFAULT, "ctxmw, in Agno", UNMANAGED, RIVAL)

Results = dict[str, Result]


def run(settings: Settings) -> bool:
    """It fails if ctxmw doesn't bring a conversation to its end."""
    large = _compare("Long conversations", [*OURS, *PEERS], settings.long, LARGE, settings)
    _by_source(large)
    _where_it_goes({name: large[name] for name in (DEFAULT, CAUTIOUS, RIVAL)})
    plot.draw(_points(large), OURS, settings.output / "bill.svg")
    small = _compare("Long conversations", _AT_SMALL_WINDOW, settings.long, SMALL, settings)
    short = _compare("Short conversations", _ON_SHORT, settings.short, LARGE, settings) if settings.short else {}
    return all(all(results[name].finished) for results in (large, small, short) for name in results if name in OURS)


def _compare(
    title: str, names: Sequence[str], transcripts: list[Transcript], window: int, settings: Settings
) -> Results:
    results: Results = {}

    def row(name: str) -> list[object]:
        result = results[name] = play(name, transcripts, window, settings)
        runs = result.fact_free
        return [
            name,
            f"{sum(result.finished)}/{len(runs)}",
            len(steps(runs)),
            result.both(bill_in_millions),
            result.both(blind_share),
            result.both(partial(blind_share, counting_index=False)) if name in OURS else "",
            len(summaries(runs)),
            cached_share(summaries(runs)),
            sum(each.refusals for each in runs),
        ]

    scores = ["bill (M)", "blind", "blind, index not counted"]
    header = ["", "finished", "steps", *scores, "summaries", "their input cached", "refused"]
    table(f"{title}, window of {window:,}, {BOTH}", header, map(row, names))
    return results


def _by_source(results: Results) -> None:
    names = (DEFAULT, CAUTIOUS, RIVAL, UNMANAGED)

    def row(source: str) -> Iterable[object]:
        chosen = [Result(*([each for each in runs if each.source == source] for runs in results[n])) for n in names]
        cells = (f"{bill_in_millions(result.fact_free)} ({result.both(blind_share)})" for result in chosen)
        return [source, len(steps(chosen[0].fact_free)), *cells]

    sources = sorted({each.source for each in results[DEFAULT].fact_free}, key=str.lower)
    table(f"By source: fact-free bill (M), and blind steps with the {BOTH}", ["", "steps", *names], map(row, sources))


def _where_it_goes(results: Results) -> None:
    bills = [itemised(result.fact_free) for result in results.values()]
    items = sorted({item for each in bills for item in each}, key=lambda item: (-bills[0][item], item))
    rows = ([item, *(f"{millions(b[item])} ({share(b[item], b.total())})" for b in bills)] for item in items)
    table("Where the bill goes (M), fact-free summariser", ["", *results], rows)


def _points(results: Results) -> dict[str, list[plot.Point]]:
    """A bot that died early would look cheap, and ctxmw in Agno would hide under ctxmw in LangChain."""
    return {
        name: [(100 * blind(runs) / len(steps(runs)), bill(runs) / 1e6) for runs in result]
        for name, result in results.items()
        if "in Agno" not in name and all(result.finished)
    }
