"""Do the time of a call, the size of the plan and ctxmw's memory stay level in a process that runs for long?

The bot is a loop around a managed chat model, the host that does least work of its own on a long history.
"""

import json
from collections.abc import Iterator
from statistics import median, quantiles
from unittest.mock import patch

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI

from benchmarks.harness.bots import chat_model
from benchmarks.harness.footprint import held_bytes
from benchmarks.harness.replay import asks_for_summary, tokens_asked_for, wait_for_summaries
from benchmarks.harness.settings import Settings
from benchmarks.harness.stopwatch import Stopwatch
from benchmarks.harness.summarisers import fact_free
from benchmarks.harness.synthetic import errand
from benchmarks.harness.tables import table
from ctxmw.integrations.langchain_core import manage, recall_tool
from ctxmw.runtime import cache
from ctxmw.runtime.host import PLAN_KEY
from ctxmw.testing import FakeProvider, Reply, Request, ToolCall

TURNS = (250, 500, 1_000, 2_000, 4_000, 6_000, 8_000, 10_000)
WINDOW = 8_000
_TOOL_EVERY = 4
_SAMPLE = 200
_VIEW = {"name": "view", "description": "Shows a file.", "parameters": {"type": "object", "properties": {}}}


def run(settings: Settings) -> bool:
    marks = (5, 10) if settings.quick else TURNS
    header = ["call, median (ms)", "99th centile (ms)", "largest plan (bytes)", "ctxmw's memory (MB)", "summaries"]
    table(f"One conversation, window of {WINDOW:,}", ["turns", *header], _soak(marks, is_one_conversation=True))
    table("Conversations of one turn", ["conversations", *header], _soak(marks, is_one_conversation=False))
    return True


def _soak(marks: tuple[int, ...], is_one_conversation: bool) -> Iterator[list[object]]:
    cache.clear()
    bot, history, done = _Bot(), [], 0
    with bot.provider, patch.object(ChatOpenAI, "_generate", bot.watch.excluding(ChatOpenAI._generate)):
        bot.connect()
        before = held_bytes()
        for mark in marks:
            plans = [bot.turn(history if is_one_conversation else [], number) for number in range(done, mark)]
            times, done = bot.watch.milliseconds[-_SAMPLE:], mark
            held = held_bytes(apart_from=history) - before
            speed = (f"{value:.2f}" for value in (median(times), quantiles(times, n=100, method="inclusive")[-1]))
            yield [mark, *speed, max(plans), f"{held / 1e6:.1f}", bot.summaries]


class _Bot:
    def __init__(self) -> None:
        self.provider, self.watch = FakeProvider(self._answer, window=WINDOW), Stopwatch()
        self.summaries = 0
        self._replies: list[Reply] = []

    def connect(self) -> None:
        model = manage(chat_model(self.provider.openai_url, "soak", WINDOW), context_limit=WINDOW)
        type(model)._generate = self.watch.including(type(model)._generate)  # the class is this model's alone
        self._model = model.bind_tools([_VIEW, recall_tool()])

    def turn(self, history: list[BaseMessage], number: int) -> int:
        """Returns the size of the plan that the turn ends with."""
        asked, _, result, answer = errand(str(number))
        look = Reply(calls=[ToolCall("view", {"path": f"orders/{number}.py"}, result["tool_call_id"])])
        self._replies = [Reply(answer["content"]), *([look] if number % _TOOL_EVERY == 0 else [])]
        history.append(HumanMessage(asked["content"]))
        while self._replies:
            history.append(reply := self._model.invoke(history))
            history += [ToolMessage(result["content"], tool_call_id=call["id"]) for call in reply.tool_calls]
            wait_for_summaries()
        return len(json.dumps(history[-1].response_metadata[PLAN_KEY]))

    def _answer(self, request: Request) -> Reply:
        self.provider.requests.clear()
        if asks_for_summary(request):
            self.summaries += 1
            return Reply(fact_free(tokens_asked_for(request)))
        return self._replies.pop()
