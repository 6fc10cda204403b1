"""What a hint from memory costs, how often it holds the right note, and how often it fires for nothing.

Without --locomo only speed is measured. The notes for that are random words with the frequencies of a natural
language. With --embed each message is embedded by the local model, but those notes get random vectors, which take as
long to search. It fails if a target is missed.
"""

import random
import re
import tempfile
import time
from itertools import accumulate
from statistics import mean, median, quantiles

import numpy as np

from benchmarks.harness import locomo
from benchmarks.harness.settings import Settings
from benchmarks.harness.tables import table
from ctxmw.memory import Memory, Note, note_index
from ctxmw.runtime.search.embedding import Embedder, LocalEmbedder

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
    started = time.process_time()
    session = memory.session("u", "", private=True)
    session.epoch()
    session.hint(message, [session.durable(600)], 300)
    return 1e3 * (time.process_time() - started)


def speed(url: str, sizes: list[int], local: Embedder | None) -> bool:
    def noise(texts: list[str]):
        return np.random.default_rng(len(texts[0])).normal(size=(len(texts), 384))

    memories = [Memory(url)]
    if local:
        memories.append(Memory(url, embedder=Embedder(noise, name="noise", embed_query=local.documents)))
    notes, done, first, met = sentences(max(sizes), 9), 0, {}, True
    rows = []
    for size in sorted(sizes):
        memories[-1].restore([Note(text=t, durable=n % 100 == 0) for n, t in enumerate(notes[done:size])], user="u")
        done = size
        for embeds, memory in enumerate(memories):
            note_index._cached.clear()
            cold, *warm = (hint_ms(memory, message) for message in sentences(101, 12))
            ratio = median(warm) / first.setdefault(embeds, median(warm))
            figures = (f"{figure:,.1f}" for figure in (median(warm), ratio, quantiles(warm, n=20)[-1], cold))
            rows.append([size, ("words", "hybrid")[embeds], *figures])
            met &= median(warm) < HINT_MS[bool(embeds)] if size <= 10_000 else ratio <= size / min(sizes)
    header = ["notes", "search", "median (ms)", "growth", "95th centile (ms)", "first in a process (ms)"]
    table("Time of a hint", header, rows)
    return met


def upkeep(folder: str, sizes: list[int]) -> None:
    rows = []
    for size in sizes:
        memory, notes = Memory(f"sqlite:///{folder}/{size}.db"), [Note(text=text) for text in sentences(size, 9)]
        queries = sentences(51, 4)
        imported = milliseconds(memory.restore, notes)
        search = median(milliseconds(memory.recall, query) for query in queries)
        hint = median(hint_ms(memory, query) for query in sentences(51, 12))
        rows.append([size, *(f"{ms:,.1f}" for ms in (search, hint, milliseconds(memory.review), imported))])
    table("Processor time, by words (ms)", ["notes", "search", "hint", "review", "import"], rows)


def milliseconds(method, *arguments) -> float:
    started = time.process_time()
    method(*arguments, user="u")
    return 1e3 * (time.process_time() - started)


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

    def row(label: str, fires) -> list[str]:
        return [label, *(f"{mean(any(map(fires, found)) for found in each):.1%}" for each in (asked, *others.values()))]

    measure = "meaning" if local else "words"
    rows = [row(f"any match in the top {TOP}", lambda match: True)]
    for threshold in THRESHOLDS[measure]:
        rows.append(row(f"{measure} >= {threshold}", lambda match, least=threshold: getattr(match, measure) >= least))
    rows.append(row("the defaults", memory.notebook(0).backend.thresholds.passes))
    header = ["", "evidence hinted", "fires on unrelated questions", "on unrelated turns"]
    table(f"Hints for {len(asked)} questions, {'hybrid' if local else 'words'}", header, rows)


def run(settings: Settings) -> bool:
    local = LocalEmbedder() if settings.embed else None
    with tempfile.TemporaryDirectory() as folder:
        if settings.locomo:
            for embedder in dict.fromkeys([None, local]):
                quality(f"sqlite:///{folder}/{bool(embedder)}.db", locomo.read(settings.locomo), embedder)
        upkeep(folder, [100] if settings.quick else [100, 10_000])
        met = speed(f"sqlite:///{folder}/speed.db", [100] if settings.quick else [10_000, 100_000], local)
    return met or settings.quick
