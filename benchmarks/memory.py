"""What a hint from memory costs, how often it holds the right note, and how often it fires for nothing.

    python -m benchmarks.memory [LOCOMO] [--embed] [--notes 10000 100000]

LOCOMO is the path of that data set (see locomo.py for its authors); without it only speed is measured. The notes for
that are random words with the frequencies of a natural language. With --embed each message is embedded by the local
model, but those notes get random vectors, which take as long to search. The exit status is 1 if a target is missed.
"""

import argparse
import random
import re
import tempfile
import time
from itertools import accumulate
from pathlib import Path
from statistics import mean, median, quantiles

import numpy as np

from benchmarks import locomo
from ctxmw.memory import Memory, Note, shelf
from ctxmw.runtime.embedding import Embedder, LocalEmbedder

HINT_MS = {False: 20, True: 50}
TOP = 5
THRESHOLDS = {"words": (0.25, 0.3, 0.33, 0.4), "meaning": (0.4, 0.5, 0.6)}


def sentences(count: int, length: int) -> list[str]:
    chance = random.Random(0)
    vocabulary = ["".join(chance.choices("bcdfghklmnoprtuva", k=6)) for _ in range(20_000)]
    weights = list(accumulate(1 / (rank + 20) for rank in range(len(vocabulary))))  # function words aside
    chance.seed(length)
    return [" ".join(chance.choices(vocabulary, cum_weights=weights, k=length)) for _ in range(count)]


def hint_ms(memory: Memory, message: str) -> float:
    """All that the first message of a conversation asks of memory; later ones skip the durable notes."""
    started = time.perf_counter()
    visit = memory.visit("u", "", private=True)
    visit.epoch()
    visit.hint(message, [visit.durable(600)], 300)
    return 1e3 * (time.perf_counter() - started)


def speed(url: str, sizes: list[int], local: Embedder | None) -> bool:
    def noise(texts: list[str]):
        return np.random.default_rng(len(texts[0])).normal(size=(len(texts), 384))

    memories = [Memory(url)]
    if local:
        memories.append(Memory(url, embedder=Embedder(noise, name="noise", embed_query=local.documents)))
    notes, done, first, met = sentences(max(sizes), 9), 0, {}, True
    for size in sorted(sizes):
        memories[-1].restore([Note(text=t, durable=n % 100 == 0) for n, t in enumerate(notes[done:size])], user="u")
        done = size
        for embeds, memory in enumerate(memories):
            shelf._shelves.clear()
            cold, *warm = (hint_ms(memory, message) for message in sentences(101, 12))
            ratio = median(warm) / first.setdefault(embeds, median(warm))
            print(
                f"{size:>7,} notes, {('words', 'hybrid')[embeds]:6}: {median(warm):5.1f} ms ({ratio:.1f}x), "
                f"95th percentile {quantiles(warm, n=20)[-1]:.1f} ms, first in a process {cold:,.0f} ms"
            )
            met &= median(warm) < HINT_MS[bool(embeds)] if size <= 10_000 else ratio <= size / min(sizes)
    return met


def quality(url: str, talks: list[locomo.Talk], local: Embedder | None) -> None:
    """Unrelated messages are the questions and turns of the next conversation, whose small talk is much alike."""
    memory, asked, others = Memory(url, embedder=local), [], {"questions": [], "turns": []}
    for user, talk in enumerate(talks):
        memory.restore([Note(text=text, source=ids) for text, ids in talk.observations], user=user)
        search, other = memory.notebook(user).search, talks[(user + 1) % len(talks)]
        for question, ids in talk.questions:
            asked.append([m for m in search(question, TOP) if ids & set(re.findall(r"D\d+:\d+", m.note.source))])
        others["questions"] += [search(question, TOP) for question, _ in other.questions]
        others["turns"] += [search(turn["text"], TOP) for turn in list(other.turns.values())[::4]]

    def report(label: str, fires) -> None:
        right, *wrong = (mean(any(map(fires, found)) for found in each) for each in (asked, *others.values()))
        print(f"  {label:14} evidence hinted {right:.3f}; unrelated questions {wrong[0]:.3f}, turns {wrong[1]:.3f}")

    print(
        f"{'hybrid' if local else 'words'}: evidence in the top {TOP} for {mean(map(bool, asked)):.3f} of {len(asked)}"
    )
    measure = "meaning" if local else "words"
    for threshold in THRESHOLDS[measure]:
        report(f"{measure} >= {threshold}", lambda match, least=threshold: getattr(match, measure) >= least)
    report("the defaults", memory.notebook(0).library.thresholds.passes)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("locomo", nargs="?", type=Path)
    parser.add_argument("--embed", action="store_true", help="also measure with the local embedder")
    parser.add_argument("--notes", nargs="+", type=int, default=[10_000, 100_000])
    arguments = parser.parse_args()
    local = LocalEmbedder() if arguments.embed else None
    with tempfile.TemporaryDirectory() as folder:
        if arguments.locomo:
            for embedder in dict.fromkeys([None, local]):
                quality(f"sqlite:///{folder}/{bool(embedder)}.db", locomo.read(arguments.locomo), embedder)
        return speed(f"sqlite:///{folder}/speed.db", arguments.notes, local)


if __name__ == "__main__":
    raise SystemExit(not main())
