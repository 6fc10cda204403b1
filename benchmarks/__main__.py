"""Run ctxmw's benchmarks, and print their results as Markdown. Only --embed downloads anything.

The exit status is 1 if a benchmark fails its own check.
"""

import argparse
import importlib
import logging
import os
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks.harness import synthetic, transcripts
from benchmarks.harness.settings import Settings

NAMES = (
    "headline",
    "bill",
    "bots",
    "tools",
    "timing",
    "overhead",
    "soak",
    "estimate",
    "rules",
    "recall",
    "memory",
    "picture",
)
_PACKAGES = ("langchain", "deepagents", "agno", "openai", "anthropic")


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; by default all")
    parser.add_argument("--transcripts", type=Path, metavar="FOLDER", help="by default, synthetic coding sessions")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=FOLDER[,TOKENS]",
        help="for headline, once for each set: the folder's transcripts, or those of at least TOKENS",
    )
    parser.add_argument("--locomo", type=Path, metavar="FILE", help="LoCoMo, for the quality of recall and memory")
    parser.add_argument("--tools", type=Path, metavar="FILE", help="MCP tools and tasks; by default, synthetic ones")
    parser.add_argument("--embed", action="store_true", help="also measure those two with the local embedder")
    parser.add_argument("--output", type=Path, default=Path(".cache/benchmarks"), help="for the plot and saved runs")
    parser.add_argument(
        "--reuse", action="store_true", help="take the peers' bills from the last run where it has them"
    )
    parser.add_argument("--quick", action="store_true", help="tiny sizes: shows that the benchmarks run, and no more")
    given = parser.parse_args()
    if unknown := set(given.names) - set(NAMES):
        parser.error(f"there is no benchmark named {', '.join(sorted(unknown))}; choose from {', '.join(NAMES)}")
    for option, file in ("--locomo", given.locomo), ("--tools", given.tools):
        if file and not file.is_file():
            parser.error(f"{option}: {file} is not a file")
    try:
        found = transcripts.load(given.transcripts) if given.transcripts else synthetic.sessions(given.quick)
        sets = _sets(given.set)
    except ValueError as error:
        parser.error(str(error))
    settings = Settings(found, given.output, given.quick, given.reuse, given.locomo, given.embed, sets, given.tools)
    settings.output.mkdir(parents=True, exist_ok=True)

    os.environ.update(AGNO_TELEMETRY="false", LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
    logging.disable()  # Agno logs to standard output, which would break up the tables
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores", end="")
    print("".join(f", {name} {version(name)}" for name in _PACKAGES))
    if not (sets and given.names == ["headline"]):
        print(f"\n{len(found)} {'recorded' if given.transcripts else 'synthetic'} transcripts")
    failed = [name for name in given.names or NAMES if not _run(name, settings)]
    if failed:
        print(f"\nFailed: {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


def _sets(options: list[str]) -> dict[str, list[transcripts.Transcript]]:
    sets = {}
    for option in options:
        if not (parts := re.fullmatch(r"([^=]+)=(.+?)(?:,(\d+))?", option)) or parts[1] in sets:
            raise ValueError(f"--set {option}: give NAME=FOLDER or NAME=FOLDER,TOKENS, with a name of its own.")
        name, folder, fewest = parts.groups("0")
        sets[name] = [each for each in transcripts.load(Path(folder).expanduser()) if each.tokens >= int(fewest)]
        if not sets[name]:
            raise ValueError(f"--set {option}: no transcript has {fewest} tokens.")
    return sets


def _run(name: str, settings: Settings) -> bool:
    print(f"\n## {name}")
    return importlib.import_module(f"benchmarks.{name}").run(settings)


if __name__ == "__main__":
    sys.exit(main())
