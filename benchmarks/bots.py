"""Does an ordinary bot ever cost more with ctxmw than without? Six of them, under each kind of prompt cache."""

import itertools
import random
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import anthropic
import openai

from benchmarks.harness.replay import instruction_in, wait_for_summaries
from benchmarks.harness.settings import Settings
from benchmarks.harness.tables import table
from ctxmw import Prices
from ctxmw.integrations import anthropic as for_anthropic
from ctxmw.integrations import openai as for_openai
from ctxmw.testing import FakeProvider, Reply, Request, ToolCall

MOST_EXTRA = 0.03
RESULT_TOKENS = (2_000, 8_000)

_SYSTEM_TOKENS = 1_000
_ANSWER_TOKENS, _NOTES_TOKENS, _SUMMARY_TOKENS = 150, 300, 1_000
_CALL_TOKENS = 30
"""The output of a reply that is a tool call."""
_WINDOW = 272_000
"""The smallest of the models' own. No bot comes near it, so whatever is hidden is hidden for money."""
_LIFETIME = 300
_SECONDS_A_CALL = 5
_WORDS = "river stone market window garden letter engine harbour winter candle bridge forest copper meadow signal"
_SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
_DESCRIPTION = "Do that, and return what came of it."


class Bot(NamedTuple):
    conversations: int
    turns: int
    calls: int
    """Tool calls in each turn. With none the bot has no tool, and the user pastes a text of that size."""
    pause: int = 20
    """Seconds before each turn."""
    has_clock: bool = False
    acts: bool = False
    """Its tool changes something. The results of a turn that only reads are kept until it has answered."""


BOTS = {
    "tool loop": Bot(conversations=2, turns=1, calls=20, acts=True),
    "search, then answer": Bot(conversations=15, turns=1, calls=1),
    "fast chat": Bot(conversations=2, turns=10, calls=1),
    "slow chat": Bot(conversations=2, turns=10, calls=0, pause=900),
    "clock in the prompt": Bot(conversations=2, turns=10, calls=1, has_clock=True),
    "one-shot calls": Bot(conversations=15, turns=1, calls=0),
}


class Cache(NamedTuple):
    model: str
    prices: Prices
    """What the provider charges. ctxmw is not told."""


CACHES = {
    "automatic": Cache("gpt-5-mini", Prices(cache_read=0.1, cache_write=1, output=8)),
    "breakpoints": Cache("claude-sonnet-4-6", Prices(cache_read=0.1, cache_write=1.25, output=5)),
    "none": Cache("unlisted-model", Prices(cache_read=1, cache_write=1, output=5)),
}


def run(settings: Settings) -> bool:
    """It fails if a bot costs over 3% more than the same bot unmanaged, which is given `recall`'s definition too."""
    extras: list[float] = []

    def row(name: str, tokens: int) -> list[object]:
        bot, cells = BOTS[name], [f"{name}, {tokens:,}"]
        if settings.quick:
            bot = bot._replace(turns=min(bot.turns, 2), calls=min(bot.calls, 2), conversations=1 if bot.calls else 2)
        for kind in CACHES:
            plain = Game(bot, kind, tokens).play(managed=False, recall=False)
            with_recall = Game(bot, kind, tokens).play(managed=False, recall=True) if bot.calls else plain
            extras.append(Game(bot, kind, tokens).play(managed=True, recall=bool(bot.calls)) / with_recall - 1)
            cells += [f"{extras[-1]:+.1%}", f"{with_recall / plain - 1:+.1%}"]
        return cells

    header = ["bot, tokens a result", *itertools.chain.from_iterable((kind, "`recall`") for kind in CACHES)]
    cases = itertools.product(BOTS, RESULT_TOKENS[:1] if settings.quick else RESULT_TOKENS)
    title = "Bill against the unmanaged bot's, by kind of cache, and what `recall`'s definition adds to that"
    table(title, header, itertools.starmap(row, cases))
    return settings.quick or max(extras) <= MOST_EXTRA


class Game:
    """One bot on the provider's own SDK, with a clock that only the game moves."""

    def __init__(self, bot: Bot, kind: str, tokens: int) -> None:
        self.bot, self.kind, self.tokens, self.now = bot, kind, tokens, 1.8e9
        self.model, self.prices = CACHES[kind]
        self.provider = FakeProvider(self._reply, window=_WINDOW, cache=kind, cache_lifetime=_LIFETIME)
        self.tool = "shell" if bot.acts else "search"
        self._calls_left = self._output = 0
        self._texts = itertools.count()

    def play(self, *, managed: bool, recall: bool) -> float:
        """The bill in plain input tokens."""
        with self.provider, mock.patch("time.time", lambda: self.now):
            step = (self._on_messages if self.kind == "breakpoints" else self._on_chat)(managed, recall)
            for _ in range(self.bot.conversations):
                self._converse(step)
        prices, requests = self.prices, self.provider.accepted
        cached, written = sum(r.cached_tokens for r in requests), sum(r.cache_write_tokens for r in requests)
        plain = sum(r.tokens for r in requests) - cached - written
        return plain + cached * prices.cache_read + written * prices.cache_write + self._output * prices.output

    def _converse(self, step: Callable[[str, list[Any]], bool]) -> None:
        messages: list[Any] = []
        for _ in range(self.bot.turns):
            self.now += self.bot.pause
            self._calls_left = self.bot.calls
            pasted = "" if self.bot.calls else f"\n{self._text(self.tokens)}"
            messages.append({"role": "user", "content": f"Question {next(self._texts)}: what of this?{pasted}"})
            goes_on = True
            while goes_on:
                clock = f"The time is {self.now:.0f}.\n" if self.bot.has_clock else ""
                goes_on = step(clock + prose("system", _SYSTEM_TOKENS), messages)
                wait_for_summaries()
                self.now += _SECONDS_A_CALL

    def _on_chat(self, managed: bool, recall: bool) -> Callable[[str, list[Any]], bool]:
        client = openai.OpenAI(base_url=self.provider.openai_url, api_key=uuid.uuid4().hex, max_retries=0)
        client = for_openai.manage(client, context_limit=_WINDOW) if managed else client
        own = {"type": "function", "function": {"name": self.tool, "description": _DESCRIPTION, "parameters": _SCHEMA}}
        tools = {"tools": [own, *[for_openai.recall_tool()] * recall]} if self.bot.calls else {}

        def step(system: str, messages: list[Any]) -> bool:
            body = {"messages": [{"role": "system", "content": system}, *messages], **tools}
            reply = client.chat.completions.create(model=self.model, messages=[], extra_body=body).choices[0].message
            messages.append(reply.model_dump(exclude_none=True))
            for call in reply.tool_calls or ():
                messages.append({"role": "tool", "tool_call_id": call.id, "content": self._text(self.tokens)})
            return bool(reply.tool_calls)

        return step

    def _on_messages(self, managed: bool, recall: bool) -> Callable[[str, list[Any]], bool]:
        client = anthropic.Anthropic(base_url=self.provider.anthropic_url, api_key=uuid.uuid4().hex, max_retries=0)
        client = for_anthropic.manage(client, context_limit=_WINDOW) if managed else client
        own = {"name": self.tool, "description": _DESCRIPTION, "input_schema": _SCHEMA}
        tools = {"tools": [own, *[for_anthropic.recall_tool()] * recall]} if self.bot.calls else {}

        def step(system: str, messages: list[Any]) -> bool:
            body = {"system": system, "messages": messages, **tools}
            reply = client.messages.create(model=self.model, max_tokens=4_000, messages=[], extra_body=body)
            messages.append({"role": "assistant", "content": [b.model_dump(exclude_none=True) for b in reply.content]})
            for call in (block for block in reply.content if block.type == "tool_use"):
                result = {"type": "tool_result", "tool_use_id": call.id, "content": self._text(self.tokens)}
                messages.append({"role": "user", "content": [result]})
            return reply.stop_reason == "tool_use"

        return step

    def _reply(self, request: Request) -> Reply | str:
        if asked := instruction_in(request):
            heading, tokens = ("Notes", _NOTES_TOKENS) if "## Notes" in asked else ("Findings", _SUMMARY_TOKENS)
            self._output += tokens
            return f"## {heading}\n{prose(heading, tokens)}"
        if self._calls_left:
            self._calls_left -= 1
            self._output += _CALL_TOKENS
            return Reply(calls=[ToolCall(self.tool, {"command": self._command()})])
        self._output += _ANSWER_TOKENS
        return self._text(_ANSWER_TOKENS)

    def _command(self) -> str:
        number = next(self._texts)
        return f"echo 'LIMIT = {number}' > part{number}.py && make check" if self.bot.acts else f"topic {number}"

    def _text(self, tokens: int) -> str:
        return prose(next(self._texts), tokens)


def prose(seed: int | str, tokens: int) -> str:
    """A line of twelve words and its end come to about thirteen tokens."""
    words = random.Random(seed).choices(_WORDS.split(), k=tokens * 12 // 13)
    return "\n".join(" ".join(words[start : start + 12]) + "." for start in range(0, len(words), 12))
