"""How close and how fast the token estimate is, beside o200k and four characters a token.

It fails if an accuracy target is missed.
"""

import argparse
import timeit
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from statistics import median

from benchmarks.harness.settings import Settings
from benchmarks.harness.tables import table
from benchmarks.harness.tokens import o200k
from ctxmw.engine.tokens import estimate, estimate_json

MEDIAN_ERROR_TARGET = 0.10
LOW_REQUESTS_TARGET = 0.01
TOO_LOW = 0.85


def quarter(text: str) -> int:
    return (len(text) + 3) // 4


def ratios(texts: list[str], real: list[int], count: Callable[[str], int]) -> tuple[list[float], list[float]]:
    """Estimated over real tokens, for each message and for each request, which is a prefix of the messages."""
    guessed = list(map(count, texts))
    return (
        [guess / truth for guess, truth in zip(guessed, real, strict=True)],
        [guess / truth for guess, truth in zip(accumulate(guessed), accumulate(real), strict=True)],
    )


def errors(messages: list[float], requests: list[float]) -> tuple[float, float]:
    return median(abs(ratio - 1) for ratio in messages), sum(ratio < TOO_LOW for ratio in requests) / len(requests)


def row(name: str, messages: list[float], requests: list[float]) -> list[object]:
    error, low = errors(messages, requests)
    return [name, len(messages), f"{error:.1%}", f"{low:.2%}", f"{median(requests):.2f}"]


def accuracy(found: list[tuple[str, list[str]]]) -> bool:
    rows, totals = [], {count: ([], []) for count in (quarter, estimate)}
    for name, texts in found:
        real = list(map(o200k, texts))
        for count, (messages, requests) in totals.items():
            each, prefixes = ratios(texts, real, count)
            messages += each
            requests += prefixes
            if count is estimate:
                rows.append(row(name, each, prefixes))
    rows += [row("all, 4 characters a token", *totals[quarter]), row("all", *totals[estimate])]
    table("Beside o200k", ["", "messages", "median error", "requests over 15% low", "median request / o200k"], rows)
    error, low = errors(*totals[estimate])
    return error <= MEDIAN_ERROR_TARGET and low <= LOW_REQUESTS_TARGET


def microseconds(function: Callable, argument: object, number: int) -> float:
    return min(timeit.repeat(lambda: function(argument), number=number, repeat=25)) / number * 1e6


def speed() -> None:
    code = Path(argparse.__file__).read_text("utf-8")[30_000:]
    rows = []
    for name, text in {
        "25 characters": "What is the weather like?",
        "900 characters": code[:900],
        "900 characters, Japanese": "電車がまた遅れた。" * 100,
        "40,000 characters": code[:40_000],
    }.items():
        ours = microseconds(estimate, text, 200)
        rows.append([name, f"{ours:.2f}", round(microseconds(o200k, text, 2) / ours)])
    rows.append(["100 MB", f"{microseconds(estimate, code[:1000] * 100_000, 20):.2f}", "–"])
    arguments = {"path": "src/app.py", "mode": "read"}
    rows.append(["arguments of a call", f"{microseconds(estimate_json, arguments, 200):.2f}", "–"])
    table("Speed", ["", "µs", "times faster than o200k"], rows)


def run(settings: Settings) -> bool:
    met = accuracy([(each.name, list(filter(None, each.texts))) for each in settings.transcripts])
    speed()
    return met
