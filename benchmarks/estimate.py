"""How close and how fast the token estimate is, beside o200k and four characters a token.

    python benchmarks/estimate.py [FOLDER]

FOLDER holds transcripts: .json or .json.gz files, each with `messages` in the Chat Completions format. Without one,
the agent reads modules of Python's standard library. The exit status is 1 if an accuracy target is missed.
"""

import argparse
import gzip
import json
import sysconfig
import timeit
from collections.abc import Callable, Iterator
from itertools import accumulate
from pathlib import Path
from statistics import median

import bpe_openai

from ctxmw.engine.tokens import estimate, estimate_json

MEDIAN_ERROR_TARGET = 0.10
LOW_REQUESTS_TARGET = 0.01
TOO_LOW = 0.85
LONGEST_ENCODE = 50_000  # the reference refuses very long texts

encode = bpe_openai.get_encoding("o200k_base").encode_ordinary


def o200k(text: str) -> int:
    return sum(len(encode(text[at : at + LONGEST_ENCODE])) for at in range(0, len(text), LONGEST_ENCODE))


def quarter(text: str) -> int:
    return (len(text) + 3) // 4


def conversations(folder: Path | None) -> Iterator[tuple[str, list[str]]]:
    if folder is None:
        for package in ("asyncio", "email", "logging", "xml"):
            modules = sorted(Path(sysconfig.get_path("stdlib"), package).rglob("*.py"))
            yield package, [module.read_text("utf-8") for module in modules]
        return
    for path in sorted([*folder.glob("*.json"), *folder.glob("*.json.gz")]):
        transcript = json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
        yield path.name.partition(".")[0], [transcript.get("system") or "", *map(text_of, transcript["messages"])]


def text_of(message: dict) -> str:
    calls = (call["function"]["name"] + call["function"]["arguments"] for call in message.get("tool_calls", ()))
    return "".join([message.get("content") or "", *calls])


def ratios(texts: list[str], real: list[int], count: Callable[[str], int]) -> tuple[list[float], list[float]]:
    """Estimated over real tokens, for each message and for each request, which is a prefix of the messages."""
    guessed = list(map(count, texts))
    return (
        [guess / truth for guess, truth in zip(guessed, real, strict=True)],
        [guess / truth for guess, truth in zip(accumulate(guessed), accumulate(real), strict=True)],
    )


def report(name: str, messages: list[float], requests: list[float]) -> bool:
    error = median(abs(ratio - 1) for ratio in messages)
    low = sum(ratio < TOO_LOW for ratio in requests) / len(requests)
    print(f"{name:28}{len(messages):9}{error:14.1%}{low:18.2%}{median(requests):16.2f}")
    return error <= MEDIAN_ERROR_TARGET and low <= LOW_REQUESTS_TARGET


def accuracy(found: list[tuple[str, list[str]]]) -> bool:
    print(f"{'':28}{'messages':>9}{'median error':>14}{'requests 15% low':>18}{'median request':>16}")
    totals = {count: ([], []) for count in (quarter, estimate)}
    for name, texts in found:
        real = list(map(o200k, texts))
        for count, (messages, requests) in totals.items():
            each, prefixes = ratios(texts, real, count)
            messages += each
            requests += prefixes
            if count is estimate:
                report(name, each, prefixes)
    report("all, 4 characters a token", *totals[quarter])
    return report("all", *totals[estimate])


def microseconds(function: Callable, argument: object, number: int) -> float:
    return min(timeit.repeat(lambda: function(argument), number=number, repeat=25)) / number * 1e6


def speed() -> None:
    code = Path(argparse.__file__).read_text("utf-8")[30_000:]
    print(f"\n{'':28}{'µs':>9}{'times faster than o200k':>26}")
    for name, text in {
        "25 characters": "What is the weather like?",
        "900 characters": code[:900],
        "900 characters, Japanese": "電車がまた遅れた。" * 100,
        "40,000 characters": code[:40_000],
    }.items():
        ours = microseconds(estimate, text, 200)
        print(f"{name:28}{ours:9.2f}{microseconds(o200k, text, 2) / ours:26.0f}")
    print(f"{'100 MB':28}{microseconds(estimate, code[:1000] * 100_000, 20):9.2f}")
    print(f"{'arguments of a call':28}{microseconds(estimate_json, {'path': 'src/app.py', 'mode': 'read'}, 200):9.2f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    folder = parser.parse_args().folder
    found = [(name, list(filter(None, texts))) for name, texts in conversations(folder) if any(texts)]
    if not found:
        parser.error(f"{folder} holds no .json or .json.gz transcript")
    met = accuracy(found)
    speed()
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(main())
