"""How fast `recall` searches, and how much of a question's evidence one answer holds, beside plain BM25.

    python -m benchmarks.recall [LOCOMO] [--embed]

LOCOMO is the path of that data set (see locomo.py for its authors). Without it only speed is measured, on a history
in which an agent reads Python's standard library. The exit status is 1 if a target is missed.
"""

import argparse
import re
import sqlite3
import sysconfig
import time
import timeit
from functools import partial
from pathlib import Path
from statistics import mean

from benchmarks import locomo
from ctxmw.engine.message import Call, Message
from ctxmw.engine.tokens import estimate
from ctxmw.runtime.embedding import LocalEmbedder
from ctxmw.runtime.recall import Recall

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


def speed() -> bool:
    _, quarter = indexed(history(250_000))
    recall, whole = indexed(messages := history(1_000_000))
    print(f"index: {quarter:.2f} s for 250k tokens, {whole:.2f} s for 1M ({whole / quarter:.1f}x)")
    slowest = 0.0
    for query in [*QUERIES, max((message.text for message in messages), key=len)[5_000:9_000]]:
        took = 1e3 * min(timeit.repeat(partial(recall.answer, messages, {"query": query}), number=1, repeat=5))
        slowest = max(slowest, took)
        print(f"  {took:5.1f} ms  {query[:40]!r}")
    text = "".join(message.text for message in messages)
    huge = [Message("tool", (text * (10**8 // len(text) + 1))[: 10**8])]
    print(f"a 100 MB result: first search {indexed(huge)[1]:.2f} s")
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


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("locomo", nargs="?", type=Path)
    parser.add_argument("--embed", action="store_true", help="also measure with the local embedder")
    arguments = parser.parse_args()
    met = speed()
    if arguments.locomo:
        searches = [("plain BM25", plain_bm25, 0), ("recall", with_recall, 0.85)]
        if arguments.embed:
            searches.append(("recall, local embedder", partial(with_recall, embedder=LocalEmbedder()), 0.90))
        for name, prepare, target in searches:
            print(f"{name}: {(share := evidence_share(locomo.read(arguments.locomo), prepare)):.3f} of the evidence")
            met &= share >= target
    return met


if __name__ == "__main__":
    raise SystemExit(not main())
