"""How fast `recall` searches, and how much of a question's evidence one answer holds, beside plain BM25.

Without --locomo only speed is measured, on a history in which an agent reads Python's standard library. It fails if a
target is missed.
"""

import re
import sqlite3
import sysconfig
import time
import timeit
from functools import partial
from pathlib import Path
from statistics import mean

from benchmarks.harness import locomo
from benchmarks.harness.settings import Settings
from benchmarks.harness.tables import table
from ctxmw.engine.message import Call, Message
from ctxmw.engine.tokens import estimate
from ctxmw.runtime.search.embedding import LocalEmbedder
from ctxmw.runtime.search.recall import Recall

BUDGET = 8_000
SEARCH_MS = 50
QUERIES = ["self", "urlparse", "email/utils.py", "how is a closed connection reported", "no_such_name_1", "値が不正"]


def history(tokens: int) -> list[Message]:
    messages = []
    for path in sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py")):
        text = path.read_text("utf-8", "replace")
        messages += [
            Message("assistant", calls=(Call("c", "read", {"path": str(path)}),)),
            Message("tool", text, call_id="c"),
        ]
        if (tokens := tokens - estimate(text)) <= 0:
            break
    return messages


def indexed(messages: list[Message]) -> tuple[Recall, float]:
    recall, started = Recall(), time.process_time()
    recall.answer(messages, {"query": "start"})
    return recall, time.process_time() - started


def speed(tokens: int) -> bool:
    _, quarter = indexed(history(tokens // 4))
    recall, whole = indexed(messages := history(tokens))
    rows = [[f"index {size:,} tokens", round(1e3 * took)] for size, took in ((tokens // 4, quarter), (tokens, whole))]
    slowest = 0.0
    passage = max((message.text for message in messages), key=len)[5_000:9_000]
    for query in [*QUERIES, passage]:
        took = 1e3 * min(
            timeit.repeat(
                partial(recall.answer, messages, {"query": query}), number=1, repeat=5, timer=time.process_time
            )
        )
        slowest = max(slowest, took)
        rows.append(["search for 4,000 characters" if query is passage else f"search for `{query}`", f"{took:.1f}"])
    text, length = "".join(message.text for message in messages), 100 * tokens
    huge = [Message("tool", (text * (length // len(text) + 1))[:length])]
    rows.append([f"first search of a {length // 10**6} MB result", round(1e3 * indexed(huge)[1])])
    table("Speed", ["", "ms"], rows)
    return slowest < SEARCH_MS and whole / quarter < 6


def plain_bm25(texts: list[str]):
    db = sqlite3.connect(":memory:")
    db.execute("create virtual table t using fts5(x, tokenize=porter)")
    db.executemany("insert into t values (?)", [[text] for text in texts])

    def search(question: str) -> str:
        words = " OR ".join(re.findall(r"\w+", question.lower()))
        return "\n".join(row[0] for row in db.execute("select x from t(?) order by rank", [words]))[:BUDGET]

    return search


def with_recall(texts: list[str], embedder=None):
    recall, messages = Recall(embedder), [Message(("user", "assistant")[n % 2], text) for n, text in enumerate(texts)]
    return lambda question: recall.answer(messages, {"query": question}, budget=BUDGET)


def evidence_share(talks: list[locomo.Talk], prepare) -> float:
    shares = []
    for talk in talks:
        lines = ("[{date}] {speaker}: {text} ".format(**t) + t.get("blip_caption", "") for t in talk.turns.values())
        search = prepare([line.strip() for line in lines])
        for question, ids in talk.questions:
            answer = search(question)
            shares.append(mean(talk.turns[id]["text"].strip() in answer for id in ids))
    return mean(shares)


def run(settings: Settings) -> bool:
    met = speed(50_000 if settings.quick else 1_000_000) or settings.quick
    if settings.locomo:
        searches = [("plain BM25", plain_bm25, 0), ("recall", with_recall, 0.85)]
        if settings.embed:
            searches.append(("recall, local embedder", partial(with_recall, embedder=LocalEmbedder()), 0.90))
        rows = []
        for name, prepare, target in searches:
            rows.append([name, f"{(share := evidence_share(locomo.read(settings.locomo), prepare)):.1%}"])
            met &= share >= target
        table("Evidence in one answer", ["", "found word for word"], rows)
    return met
