"""The README's table: the bill and the blind steps on each set of transcripts, side by side."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness.contest import BOTH, CAUTIOUS, DEFAULT, LARGE, OURS, RIVAL, UNMANAGED, Result, play
from benchmarks.harness.scores import bill, bill_in_millions, blind_share, steps
from benchmarks.harness.settings import Settings
from benchmarks.harness.tables import table
from benchmarks.harness.transcripts import Transcript

_CONTENDERS = (UNMANAGED, RIVAL, DEFAULT, CAUTIOUS)


def run(settings: Settings) -> bool:
    """It fails if ctxmw doesn't bring a conversation to its end."""
    sets = settings.sets or {"long": settings.long}
    results = {name: [play(name, each, LARGE, settings) for each in sets.values()] for name in _CONTENDERS}
    sizes = zip(sets, results[UNMANAGED], strict=True)
    table("Sets", ["", "transcripts", "steps"], ([name, len(runs), len(steps(runs))] for name, (runs, _) in sizes))
    header = ["", *(f"{name}: {figure}" for name in sets for figure in ("bill (M)", "blind"))]
    table(f"Window of {LARGE:,}, {BOTH}", header, _rows(results))
    dearest = ([name, *map(_dearest, sets.values(), results[name], results[UNMANAGED])] for name in _CONTENDERS[1:])
    table("The dearest transcript, as a multiple of its unmanaged bill, with either summariser", ["", *sets], dearest)
    return all(all(result.finished) for name in OURS for result in results.get(name, ()))


def _rows(results: dict[str, list[Result]]) -> Iterator[list[str]]:
    for name, by_set in results.items():
        yield [name, *(cell for result in by_set for cell in (_bill(result), result.both(blind_share)))]
        if name in OURS:
            strict = (result.both(partial(blind_share, counting_index=False)) for result in by_set)
            yield [f"{name}, its index of names not counted", *(cell for figure in strict for cell in ("", figure))]


def _bill(result: Result) -> str:
    """A bot that died is billed only up to there, which must not pass for a saving."""
    unfinished = result.finished.count(False)
    return result.both(bill_in_millions) + (f" ({unfinished} unfinished)" if unfinished else "")


def _dearest(transcripts: list[Transcript], result: Result, unmanaged: Result) -> str:
    ratio, name = max(
        (bill([run]) / bill([plain]), transcript.name)
        for runs in result
        for transcript, run, plain in zip(transcripts, runs, unmanaged.fact_free, strict=True)
    )
    return f"{ratio:.2f} ({name})"
