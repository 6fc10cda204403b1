"""Events, the status and the view, on every host, checked against what the provider recorded."""

import asyncio
import json
import logging
import time
from collections import Counter

import openai
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from ctxmw import Prices
from ctxmw.integrations.langchain import ContextMiddleware, to_custom_stream
from ctxmw.integrations.openai import ids, manage
from ctxmw.testing import Failure, FakeProvider, Message, Reply, ToolCall, count_tokens
from tests.adapters.sdks import long_talk
from tests.conformance.world import Model, answered, calling, chat, grow, kinds, last, prose, summaries, work
from tests.hosts import HOSTS
from tests.hosts.process import finish_background_work

PRICES = Prices(cache_read=0.1, cache_write=1.25, output=5, usd_per_million=3)

on_every_host = pytest.mark.parametrize("host", HOSTS, ids=lambda host: host.name)
on_every_api = pytest.mark.parametrize(
    ("host", "api"), [pytest.param(host, api, id=f"{host.name}-{api}") for host in HOSTS for api in host.apis]
)


class World:
    def __init__(self, model, provider):
        self.model, self.provider, self.events = model, provider, []

    def bot(self, host, api=None, mode="sync", tools=None, **options):
        options = {"context_limit": self.provider.window, "on_event": self.events.append, "prices": PRICES, **options}
        return host(self.provider, api or host.apis[0], mode, tools=tools or self.model.tools, options=options)


@pytest.fixture
def world():
    with FakeProvider(model := Model(), window=4_000) as provider:
        yield World(model, provider)
        model.gate.set()
        finish_background_work()


@pytest.fixture
def spans(monkeypatch):
    tracing, exporter = TracerProvider(), InMemorySpanExporter()
    tracing.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer", tracing.get_tracer)
    return lambda: [span for span in exporter.get_finished_spans() if span.instrumentation_scope.name == "ctxmw"]


def do_everything(world, ask):
    """Bring about each kind of event. Every message holds the word "harbour"."""
    model = world.model
    model.pages["big0"] = prose(0, 9_000)
    ask("harbour: read big x1")
    ask("harbour: read doc x14")
    model.script = [calling("recall", query="harbour")]
    ask("harbour?")
    for model.summary in ("## Goal\nThe harbour is dealt with.", Failure(500, "harbour")):
        for turn in range(7):
            ask(f"harbour {prose(turn, 500)}")
    world.provider.fail_next(Failure(400, "The harbour prompt is too long.", code="context_length_exceeded"))
    ask("harbour!")


EVERY_KIND = {"cap", "prune", "recall", "checkpoint", "fallback", "recovery"} | {
    f"compaction_{stage}" for stage in ("start", "end", "failed")
}


def assert_each_start_has_one_ending(events):
    starts = [event.compaction for event in events if event.kind == "compaction_start"]
    endings = [event.compaction for event in events if event.kind in ("compaction_end", "compaction_failed")]
    assert starts and sorted(endings) == starts == sorted(set(starts))


def bill_of(requests):
    def one(request):
        plain = request.tokens - request.cached_tokens - request.cache_write_tokens
        return plain + request.cached_tokens * 0.1 + request.cache_write_tokens * 1.25

    return sum(map(one, requests))


@on_every_host
@pytest.mark.parametrize("mode", ["sync", "astream"])
def test_every_kind_of_event_reaches_the_callback_the_log_and_the_trace_without_text(world, host, mode, caplog, spans):
    with caplog.at_level(logging.INFO, "ctxmw"):
        do_everything(world, world.bot(host, mode=mode).ask)
    events, records = world.events, [record for record in caplog.records if hasattr(record, "ctxmw")]
    assert set(kinds(events)) >= EVERY_KIND
    assert Counter(record.ctxmw for record in records) == Counter(events)
    assert Counter(span.name for span in spans()) == Counter(f"ctxmw.{kind}" for kind in kinds(events))
    assert_each_start_has_one_ending(events)
    assert all(e.tokens_after < e.tokens_before and e.refs for e in events if e.kind in ("cap", "prune", "checkpoint"))
    assert all(event.reason and event.conversation == "c1" for event in events)
    told = [
        json.dumps([e.as_dict() for e in events]),
        *(r.getMessage() for r in records),
        *(s.to_json() for s in spans()),
    ]
    assert "harbour" not in "".join(told)


def test_events_reach_langgraphs_custom_stream_if_asked_to(world):
    def listen(event):
        world.events.append(event)
        to_custom_stream(event)

    llm = ChatOpenAI(model="any", base_url=world.provider.openai_url, api_key="unused", max_retries=0)
    middleware = ContextMiddleware(context_limit=4_000, on_event=listen, background=False)
    agent, history, streamed = create_agent(llm, world.model.tools, middleware=[middleware]), [], []

    def ask(text):
        for mode, chunk in agent.stream({"messages": [*history, ("user", text)]}, stream_mode=["custom", "values"]):
            if mode == "custom":
                streamed.append(chunk["ctxmw"])
            else:
                history[:] = chunk["messages"]

    do_everything(world, ask)
    assert streamed == [event.as_dict() for event in world.events] and set(kinds(world.events)) >= EVERY_KIND


@on_every_host
def test_a_background_summary_ends_though_no_call_follows(world, host, spans):
    bot = world.bot(host)
    world.model.summary = Reply("## Goal\nThe notes so far.", delay=0.05)
    grow(bot, lambda: "compaction_start" in kinds(world.events))
    start, end = (event for event in world.events if event.kind != "warning")
    assert (end.kind, end.compaction) == ("compaction_end", start.compaction)
    assert end.tokens_after < end.tokens_before <= start.tokens_before
    assert end.seconds >= 0.05 and spans()[-1].end_time - spans()[-1].start_time >= 0.05e9
    bot.ask("Go on.")
    assert world.events[-1].kind == "checkpoint"
    assert world.events[-1].tokens_after == pytest.approx(last(world.provider).tokens, rel=0.15)


@on_every_host
def test_a_cancelled_summary_is_reported_as_failed(world, host):
    bot = world.bot(host, mode="async")
    bot.add(chat(28))
    world.model.gate.clear()

    async def cancel_midway():
        turn = asyncio.create_task(bot.aturn("Hello again.", ()))
        while not summaries(world.provider):
            await asyncio.sleep(0.01)
        turn.cancel()
        await asyncio.wait([turn])

    asyncio.run(cancel_midway())
    assert_each_start_has_one_ending(world.events)
    assert "compaction_failed" in kinds(world.events)


@on_every_host
def test_a_listener_that_raises_does_not_break_the_run(world, host, caplog):
    assert world.bot(host, on_event=lambda event: 1 / 0).ask("Please read doc x14") == "Done."
    assert "ZeroDivisionError" in caplog.text


@on_every_api
def test_the_status_agrees_with_the_providers_records(world, host, api):
    world.provider.window = 8_000
    bot, provider, began = world.bot(host, api), world.provider, time.time()
    bot.ask("Please read doc x30")
    grow(bot, lambda: "checkpoint" in kinds(world.events), tokens=900)
    bot.ask("Please read more x2")
    status, request = bot.conversation().status(), last(provider)

    assert (status.model, status.limit) == ("test-model", 8_000)
    assert status.used == pytest.approx(request.tokens, abs=30)
    assert status.system + status.tools + status.checkpoint + status.dialogue + status.results == status.used
    results = sum(count_tokens(message.text) for message in request.messages if message.role == "tool")
    assert status.results == pytest.approx(results, rel=0.15)
    assert status.checkpoint > 50 and status.dialogue > 50 and 0 < status.system < 30 < status.tools < 250
    assert status.history == pytest.approx(sum(count_tokens(message.text) for message in bot.history()), rel=0.15)
    assert status.calls == len(answered(provider)) and status.compactions == kinds(world.events).count("checkpoint")
    assert status.prompts == sum(message.role == "user" for message in bot.history())
    assert 0 < status.elapsed < time.time() - began
    requests = provider.accepted
    assert status.cache_hit_rate == sum(r.cached_tokens for r in requests) / sum(r.tokens for r in requests) > 0.3
    output = (status.bill - bill_of(requests)) / 5
    assert output == pytest.approx(round(output), abs=1e-6) and len(requests) < output < 30 * len(requests)
    assert status.usd == pytest.approx(status.bill * 3 / 1e6)


@on_every_api
def test_the_saving_is_close_to_that_over_a_run_that_hides_nothing(host, api):
    bills = {}
    for limit in (6_000, 10**6):
        with FakeProvider(model := Model(), window=limit) as provider:
            bot = World(model, provider).bot(host, api, economy="off")
            bot.ask("Please read doc x40")
            bills[limit] = bot.conversation().status()
    assert bills[6_000].unmanaged_bill == pytest.approx(bills[10**6].bill, rel=0.1)
    assert -0.05 < bills[10**6].saving < 0, "with nothing hidden, the recall tool is a small cost"


@on_every_host
def test_files_changed_are_the_writes_that_succeeded(world, host):
    def write_file(path: str, content: str) -> str:
        """Write a file."""
        return "ok"

    def apply_patch(patch: str) -> str:
        """Apply a patch."""
        return "ok"

    def read_file(path: str) -> str:
        """Read a file."""
        return "text"

    bot = world.bot(host, tools=[write_file, apply_patch, read_file])
    unanswered = ToolCall("write_file", {"path": "never.py", "content": ""}, "call_never")
    bot.add([Message("user", "Start."), Message("assistant", calls=(unanswered,))])
    world.model.script = [
        calling("read_file", path="README.md"),
        calling("write_file", path="src/<b>.py", content="import os.path"),
        calling("apply_patch", patch="*** Begin Patch\n*** Update File: lib/b.py\n@@\n-a\n+b"),
    ]
    bot.ask("Edit them.")
    status = bot.conversation().status()
    assert status.files_changed == ("lib/b.py", "src/<b>.py")
    assert f"{status.used:,} of 4,000 tokens" in str(status) and "lib/b.py" in str(status) and str(status).isascii()
    assert "src/&lt;b&gt;.py" in status._repr_html_() and "estimate" in status._repr_html_()


def texts_in(value):
    """Every string in a host's message."""
    if isinstance(value, str):
        return [value]
    if hasattr(value, "model_dump"):
        return texts_in(value.content)
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [text for item in items for text in texts_in(item)]


@on_every_api
@pytest.mark.parametrize("stored", [work(3), work(14), work(1, tokens=9_000)], ids=["whole", "pruned", "huge"])
def test_the_view_is_what_is_sent_next(world, host, api, stored):
    bot = world.bot(host, api)
    bot.add([*stored, Message("user", "And now?"), Message("assistant", "Now nothing.")])
    view = bot.conversation().view()
    assert not world.provider.requests and not set(kinds(world.events)) - {"warning"}
    bot.ask("Next.")
    assert_shows(view, last(world.provider))


@on_every_host
def test_the_view_shows_a_summary_that_is_waiting_to_be_used(world, host):
    bot = world.bot(host)
    grow(bot, lambda: "compaction_end" in kinds(world.events))
    view = bot.conversation().view()
    bot.ask("Next.")
    assert "[Checkpoint" in last(world.provider).text
    assert_shows(view, last(world.provider))


def assert_shows(view, request):
    sent = [message for message in request.messages[:-1] if message.role != "system"]
    assert len(view) == len(sent)
    assert all(message.text in texts_in(shown) for shown, message in zip(view, sent, strict=True) if message.text)


def test_a_span_says_who_paid_what_under_opentelemetrys_names(spans):
    with FakeProvider("## Goal\nGo on.", window=4_000) as provider:
        client = openai.OpenAI(base_url=provider.openai_url, api_key="unused")
        client = manage(client, context_limit=4_000, prices=Prices(usd_per_million=2), usage_events=True)
        client.chat.completions.create(model="m", messages=long_talk(), extra_headers=ids("c", user="ada"))
    paid = [span.attributes for span in spans() if "ctxmw.usd" in span.attributes]
    assert len(paid) == 2 and all(each["ctxmw.usd"] > 0 for each in paid)
    assert {(a["gen_ai.conversation.id"], a["user.id"], a["gen_ai.request.model"]) for a in paid} == {("c", "ada", "m")}
    assert sum(each["gen_ai.usage.input_tokens"] for each in paid) == sum(r.tokens for r in provider.accepted)
