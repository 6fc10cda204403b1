"""Hundreds of MCP tools: do the tasks finish, what do they cost, are the right tools found, and how long does it take?

The file is gzipped JSON: `tools`, each with `server`, `name`, `description` and `parameters`; and `tasks`, each with a
`request`, the tools that a real model `used` for it, in order, and the names of those that a person says it `needed`.
"""

import gzip
import itertools
import json
import operator
import re
import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from langchain.agents import create_agent
from langchain.agents.middleware.tool_search import BM25ToolRetriever, ToolSearchMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI

from benchmarks.bots import CACHES, prose
from benchmarks.harness.replay import instruction_in, wait_for_summaries
from benchmarks.harness.settings import Settings
from benchmarks.harness.tables import millions, share, table
from benchmarks.harness.tokens import cached_o200k
from ctxmw import LocalEmbedder
from ctxmw.engine.deferral import answers
from ctxmw.integrations._langchain_models import measure_tool
from ctxmw.integrations.langchain import ContextMiddleware
from ctxmw.runtime.search.tools import SearchableCatalog
from ctxmw.testing import FakeProvider, Reply, Request, ToolCall

SMALL, LARGE = 32_000, 200_000
_RESULT_TOKENS = 1_000
"""The data has no results, so each is prose of this size."""
_CALL_TOKENS, _TEXT_TOKENS = 30, 200
_FEW = 10


class Task(NamedTuple):
    request: str
    used: list[str]
    needed: set[str]
    """Without the server's name, which the labels lack."""


def run(settings: Settings) -> bool:
    """It fails if a task dies, if the bill is above LangChain's or half of the unmanaged one, or if less is found."""
    warnings.filterwarnings("ignore", message=".*beta")
    data = json.loads(gzip.decompress(settings.tools.read_bytes())) if settings.tools else _synthetic()
    tools, short = [_tool(each) for each in data["tools"]], {_name(each): each["name"] for each in data["tools"]}
    tasks = [
        Task(each["request"], list(map(_name, each["used"])), set(each["needed"]) & set(short.values()))
        for each in data["tasks"]
        if each["used"]
    ][: 2 if settings.quick else None]
    print(f"\n{len(tools)} tools and {len(tasks)} tasks, of which every other one was used for tuning")
    finds_more = _search(tools, short, tasks, settings.embed)
    finished = sum(bill is not None for bill in Game(tools, "automatic", SMALL).play(tasks, "ctxmw"))
    print(f"\nAt a window of {SMALL:,}, {finished} of {len(tasks)} tasks finish.")
    is_cheaper = _bills(tools, tasks)
    _timing(tools, rounds=2 if settings.quick else 40)
    return finished == len(tasks) and (settings.quick or not settings.tools or (finds_more and is_cheaper))


def _search(tools: list[StructuredTool], short: dict[str, str], tasks: list[Task], embed: bool) -> bool:
    def ours(embedder: Any) -> Callable[[str], list[str]]:
        catalog = SearchableCatalog(list(map(measure_tool, tools)), frozenset())
        return lambda query: answers.loaded_by(catalog.answer({"query": query}, embedder))[:5]

    retriever = BM25ToolRetriever()
    searches = {
        "LangChain": lambda query: [hit.tool.name for hit in retriever.retrieve(query, tools, None)],
        "ctxmw": ours(None),
        **({"ctxmw, local embedder": ours(LocalEmbedder())} if embed else {}),
    }
    halves = tasks[::2], tasks[1::2]
    found = {
        name: [sum(len(task.needed & {short[n] for n in search(task.request)}) for task in half) for half in halves]
        for name, search in searches.items()
    }
    needed = [sum(len(task.needed) for task in half) for half in halves]
    rows = ([name, *(f"{n} of {of}" for n, of in zip(counts, needed, strict=True))] for name, counts in found.items())
    table("Needed tools among the first five found by the request's words", ["", "tuning", "held out"], rows)
    return all(map(operator.ge, found["ctxmw"], found["LangChain"]))


def _bills(tools: list[StructuredTool], tasks: list[Task]) -> bool:
    rows, is_cheaper = [], True
    for cache in "automatic", "breakpoints":
        bills = {who: Game(tools, cache, LARGE).play(tasks, who) for who in ("unmanaged", "LangChain", "ctxmw")}
        totals = {who: sum(filter(None, each)) for who, each in bills.items()}
        is_cheaper &= totals["ctxmw"] <= min(totals["unmanaged"] / 2, totals["LangChain"])
        for who, each in bills.items():
            halves = (millions(sum(filter(None, each[start::2]))) for start in (0, 1))
            rows.append([f"{cache}: {who}", *halves, share(totals[who], totals["unmanaged"]), each.count(None)])
    header = ["cache", "tuning", "held out", "of unmanaged", "died"]
    table(f"Bill at a window of {LARGE:,}, in millions of plain input tokens", header, rows)
    return is_cheaper


def _timing(tools: list[StructuredTool], rounds: int) -> None:
    """The two sizes take turns, so that a busy machine slows both alike."""
    with FakeProvider("OK", window=LARGE) as provider:
        model = ChatOpenAI(model="any", base_url=provider.openai_url, api_key="unused", max_retries=0)
        sizes = _FEW, len(tools)
        agents = [create_agent(model, tools[:n], middleware=[ContextMiddleware(context_limit=LARGE)]) for n in sizes]
        seconds: list[list[float]] = [[], []]
        for _, (agent, taken) in itertools.product(range(rounds + 1), zip(agents, seconds, strict=True)):
            started = time.process_time()
            agent.invoke({"messages": ["Hello."]})
            taken.append(time.process_time() - started)
    rows = ([size, f"{statistics.median(taken[1:]) * 1e3:.1f}"] for size, taken in zip(sizes, seconds, strict=True))
    table("One call of a LangChain agent, the fake provider's work included", ["tools", "CPU ms"], rows)


class Game:
    """A model makes the calls that the real one made. For a tool that it is not offered, it searches by exact name.

    That flatters LangChain's search, whose model is shown no names. The cache stays warm across tasks.
    """

    def __init__(self, tools: list[StructuredTool], cache: str, window: int) -> None:
        self.tools, self.cache, self.window = tools, cache, window
        self.provider = FakeProvider(self._reply, window=window, cache=cache, count=cached_o200k)
        self._todo: list[str] = []
        self._asked, self._output = "", 0

    def play(self, tasks: Sequence[Task], who: str) -> list[float | None]:
        """Each task's bill, or None if it died. The first is played twice, to warm the cache."""
        with self.provider:
            ask = self._unmanaged if who == "unmanaged" else self._agent(who)
            return [self._bill(task, ask) for task in (tasks[0], *tasks)][1:]

    def _bill(self, task: Task, ask: Callable[[str], object]) -> float | None:
        self._todo, self._asked, self._output = task.used[:], "", 0
        self.provider.requests.clear()
        try:
            ask(task.request)
        except Exception:
            return None
        wait_for_summaries()
        prices, requests = CACHES[self.cache].prices, self.provider.accepted
        cached, written = sum(r.cached_tokens for r in requests), sum(r.cache_write_tokens for r in requests)
        plain = sum(r.tokens for r in requests) - cached - written
        bill = plain + cached * prices.cache_read + written * prices.cache_write + self._output * prices.output
        return None if self._todo else bill

    def _agent(self, who: str) -> Callable[[str], object]:
        settings = {"model": CACHES[self.cache].model, "api_key": "unused", "max_retries": 0, "max_tokens": 2_000}
        is_claude = self.cache == "breakpoints"
        kind, url = (
            (ChatAnthropic, self.provider.anthropic_url) if is_claude else (ChatOpenAI, self.provider.openai_url)
        )
        middleware: list[Any] = [ContextMiddleware(context_limit=self.window)]
        if who == "LangChain":
            middleware = [ToolSearchMiddleware(searchable_tools=[tool.name for tool in self.tools])]
            middleware += [AnthropicPromptCachingMiddleware()] * is_claude
        agent = create_agent(kind(base_url=url, **settings), self.tools, middleware=middleware)
        return lambda request: agent.invoke({"messages": [request]}, {"recursion_limit": 1_000})

    def _unmanaged(self, request: str) -> None:
        """Straight to the provider: through an SDK, each call with all the tools takes about a second."""
        is_claude, mark = self.cache == "breakpoints", {"cache_control": {"type": "ephemeral"}}
        key = "input_schema" if is_claude else "parameters"
        tools = [{"name": t.name, "description": t.description, key: t.args_schema} for t in self.tools]
        messages: list[Any] = [{"role": "user", "content": request}]
        body = {"model": CACHES[self.cache].model, "max_tokens": 2_000, "messages": messages}
        if is_claude:
            body |= {"tools": [*tools[:-1], tools[-1] | mark], **mark}
        else:
            body["tools"] = [{"type": "function", "function": tool} for tool in tools]
        for _ in range(len(self._todo) + 1):
            _, answer = self.provider.handle("/v1/messages" if is_claude else "/v1/chat/completions", body)
            if is_claude:
                result = {"type": "tool_result", "tool_use_id": answer["content"][-1].get("id"), "content": _result()}
                messages += [{"role": "assistant", "content": answer["content"]}, {"role": "user", "content": [result]}]
            else:
                messages.append(reply := answer["choices"][0]["message"])
                calls = reply.get("tool_calls") or ()
                messages += [{"role": "tool", "tool_call_id": call["id"], "content": _result()} for call in calls]

    def _reply(self, request: Request) -> Reply | str:
        if not self._todo or instruction_in(request):
            self._output += _TEXT_TOKENS
            return f"## Notes\n{prose('text', _TEXT_TOKENS)}"
        self._output += _CALL_TOKENS
        if self._todo[0] in request.tools:
            self._asked = ""
            return Reply(calls=[ToolCall(self._todo.pop(0), {})])
        if self._asked == self._todo[0]:
            return "It is out of reach."
        self._asked = self._todo[0]
        return Reply(
            calls=[ToolCall("find_tools" if "find_tools" in request.tools else "tool_search", {"query": self._asked})]
        )


_results = itertools.count()


def _result(**_: object) -> str:
    return prose(next(_results), _RESULT_TOKENS)


def _name(tool: dict[str, Any]) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", f"{tool['server'][:24]}__{tool['name']}")[:64]


def _tool(each: dict[str, Any]) -> StructuredTool:
    return StructuredTool(
        name=_name(each), description=each["description"], args_schema=each["parameters"], func=_result
    )


def _synthetic() -> dict[str, Any]:
    """Enough to crowd the small window. They show that the benchmark runs, and no more."""
    things = "invoice ticket order contact meeting album recipe flight parcel lesson".split()  # noqa: SIM905
    tools = [
        {
            "server": f"{thing}s",
            "name": f"{verb}_{thing}",
            "description": f"{verb.title()} one {thing}. {prose(verb + thing, 250)}",
            "parameters": {"type": "object", "properties": {"id": {"type": "string"}}},
        }
        for thing in things
        for verb in ("create", "read", "update", "delete", "share")
    ]
    pairs = zip(things, tools[::5], tools[4::5], strict=True)
    tasks = [
        {"request": f"Create a {thing} and pass it on.", "used": [first, last], "needed": [first["name"], last["name"]]}
        for thing, first, last in pairs
    ]
    return {"tools": tools, "tasks": tasks}
