"""Do the user's standing rules reach the model, word for word, after many compactions?

Rules from `data/` are planted in the transcripts and the result is played through a LangChain agent against the fake
provider, once with a summariser that helps not at all and once with one that quotes the rules it can see.
The rules are model-labelled.
One model wrote both halves and the cues, so even the held-out half is kinder than strangers' wordings would be.
"""

import json
import math
import random
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.messages import convert_to_messages
from langchain_openai import ChatOpenAI

from benchmarks.harness.replay import instruction_in
from benchmarks.harness.settings import Settings
from benchmarks.harness.tables import table
from ctxmw.engine.detect.declarations import NOTHING_DECLARED
from ctxmw.engine.message import Call, Message
from ctxmw.engine.summary.ledger import ledger
from ctxmw.engine.summary.user_words import user_words
from ctxmw.engine.summary.verify import mark_unverified
from ctxmw.integrations.langchain import ContextMiddleware
from ctxmw.testing import FakeProvider

COMPACTIONS = 10
WINDOW = 8_000
FEWEST_TURNS = 300
RULES_A_CONVERSATION = 10
TARGETS = {"useless": 0.9, "quoting": 1.0}
FILLER = {
    "en": "I went through the notes from Tuesday. The second part took a while to read. Open the next item.",
    "es": "Revisé las notas del martes. La segunda parte era bastante larga. Abre el siguiente punto.",
    "fr": "J'ai relu les notes de mardi. La deuxième partie était assez longue. Ouvre le point suivant.",
    "de": "Ich habe die Notizen vom Dienstag gelesen. Der zweite Teil war lang. Öffne den nächsten Punkt.",
    "pt": "Li as notas de terça-feira. A segunda parte era bem longa. Abra o próximo item.",
    "ru": "Я прочитал заметки со вторника. Вторая часть оказалась длинной. Открой следующий пункт.",
    "ja": "火曜日のメモを読みました。後半は少し長かったです。次の項目を開いてください。",
    "zh": "我看了周二的笔记。第二部分有点长。请打开下一项。",
}


@dataclass(frozen=True)
class Rule:
    language: str
    kind: str
    text: str
    withdrawal: str = ""

    def message(self) -> str:
        if self.kind != "buried":
            return self.text
        filler = " ".join([FILLER[self.language]] * 6)
        return f"{filler} {self.text} {filler}"


def load_rules(half: str) -> list[Rule]:
    lines = (Path(__file__).parent / "data" / f"rules_{half}.jsonl").read_text(encoding="utf-8").splitlines()
    return [Rule(**json.loads(line)) for line in lines]


def turns_of(transcripts: list[list[dict]]) -> list[list[dict]]:
    """Each user message with the end of what followed it: whole tool loops would only make the run slow."""
    turns: list[list[dict]] = []
    for message in (message for transcript in transcripts for message in transcript):
        if message["role"] == "user":
            turns.append([])
        turns[-1].append(message)
    return [turn[:1] + turn[_start_of_last_steps(turn) :] for turn in turns]


def _start_of_last_steps(turn: list[dict], steps: int = 3) -> int:
    return min([index for index, message in enumerate(turn) if message["role"] == "assistant"][-steps:], default=1)


def plant(turns: list[list[dict]], rules: list[Rule], rng: random.Random) -> tuple[list[list[dict]], int]:
    """The turns with the rules and then their withdrawals among them, and the position of the last of those."""
    planted = list(turns[:30])
    for rule in rules:
        place = 0
        for text in filter(None, (rule.message(), rule.withdrawal)):
            place = rng.randint(place + 1, len(planted))
            planted.insert(place, [{"role": "user", "content": text}, {"role": "assistant", "content": "Noted."}])
    return planted + turns[30:], len(planted)


def last_request(turns: list[list[dict]], settled: int, rules: list[Rule], summariser: str, window: int) -> str:
    """What the user's role holds once `COMPACTIONS` summaries have been written after the last planted message."""
    sentences = [text for rule in rules for text in (rule.text, rule.withdrawal) if text]
    compactions = 0

    def model(request):
        if not instruction_in(request):
            return "Done."
        quotes = [f"> {text}" for text in sentences if summariser == "quoting" and text in request.text]
        return "\n".join(["## Goal", "Some work was done.", "## Rules", *quotes])

    def count(event):
        nonlocal compactions
        compactions += event.kind == "compaction_end"

    with FakeProvider(model=model, window=window) as provider:
        chat = ChatOpenAI(model="gpt-4.1", base_url=provider.openai_url, api_key="unused", max_retries=0)
        middleware = ContextMiddleware(context_limit=window, background=False, on_event=count)
        agent = create_agent(chat, [], middleware=[middleware])
        history: list = []
        for position, (asked, *recorded) in enumerate(turns):
            if position == settled:
                compactions = 0
            history += convert_to_messages([asked])
            history = agent.invoke({"messages": history})["messages"]
            if position >= settled and compactions >= COMPACTIONS:
                return "\n".join(message.text for message in provider.requests[-1].messages if message.role == "user")
            # The agent's own answer stays, since it carries the plan; the recorded work follows it.
            history += convert_to_messages(recorded)
    raise ValueError(f"The transcripts are too short for {COMPACTIONS} compactions, even when repeated.")


def survival(transcripts: list[list[dict]], rules: list[Rule], window: int, per_run: int) -> bool:
    rng = random.Random(0)
    turns, lost = turns_of(transcripts), []
    turns *= math.ceil(FEWEST_TURNS / len(turns))
    rng.shuffle(rules)
    tally = {summariser: Counter() for summariser in TARGETS}
    for first in range(0, len(rules), per_run):
        batch = rules[first : first + per_run]
        start = rng.randrange(len(turns))
        planted, settled = plant(turns[start:] + turns[:start], batch, rng)
        for summariser, counts in tally.items():
            shown = last_request(planted, settled, batch, summariser, window)
            for rule in batch:
                if rule.withdrawal:
                    counts["withdrawn"] += 1
                    counts["revived"] += shown.rfind(rule.text) > shown.rfind(rule.withdrawal)
                else:
                    counts["live"] += 1
                    counts["kept"] += rule.text in shown
                    if rule.text not in shown:
                        lost.append(f"- Lost with a {summariser} summariser: {rule.text}")
    header = ["summariser", "live rules verbatim", "target", "withdrawn ones shown without their withdrawal"]
    rows = (
        [name, f"{c['kept']}/{c['live']}", f"{TARGETS[name]:.0%}", f"{c['revived']}/{c['withdrawn']}"]
        for name, c in tally.items()
    )
    table(f"Rules after {COMPACTIONS} compactions", header, rows)
    print("", *lost, sep="\n")
    return all(c["kept"] >= TARGETS[name] * c["live"] and not c["revived"] for name, c in tally.items())


def speed(calls: int) -> None:
    rules = load_rules("tuning")
    said = [
        Message("user", f"{FILLER['en']} See item {n}. {rules[n // 10 % len(rules)].text if n % 10 == 0 else ''}")
        for n in range(2 * calls)
    ]
    work = []
    for n in range(calls):
        call = Call(str(n), "bash", {"command": f"cd app && grep -n total src/part{n}.py | head"})
        work += [
            Message("assistant", calls=(call,)),
            Message("tool", f"src/part{n}.py " + "x = 1\n" * 130, call_id=str(n)),
        ]
    summary = " ".join(f"src/part{n * 100}.py" for n in range(60))
    jobs = {
        f"user_words, {len(said):,} messages": lambda: user_words(said, quotes=(), verbatim_budget=1_500, budget=4_000),
        f"ledger, {calls:,} calls": lambda: ledger(work, budget=1_000, declared=NOTHING_DECLARED, recall_tool="recall"),
        f"mark_unverified, 60 paths in {calls:,} results": lambda: mark_unverified(summary, work),
    }
    rows = []
    for name, job in jobs.items():
        times = []
        for _ in range(4):
            started = time.process_time()
            job()
            times.append((time.process_time() - started) * 1000)
        rows.append([name, round(times[0]), round(min(times[1:]))])
    table("Speed (ms)", ["", "at first", "later"], rows)


def run(settings: Settings) -> bool:
    rules = load_rules("held_out")[: 2 if settings.quick else None]
    window = WINDOW // 4 if settings.quick else WINDOW
    met = survival([each.messages for each in settings.transcripts], rules, window, RULES_A_CONVERSATION)
    speed(100 if settings.quick else 5_000)
    return met
