"""Tools that crowd the window are sent only once they are needed."""

import json
from dataclasses import replace

import pytest

from ctxmw import ContextOverflowError
from ctxmw.testing import Failure, FakeProvider, ToolCall
from tests.conformance.world import answered, breaks, chat, grow, last, prose, summaries
from tests.hosts.bot import APIS
from tests.hosts.process import finish_background_work
from tests.toolbox import NAMES, Worker, find, function, functions, offered

CLAUDE = "claude-sonnet-4-6"
PARCEL, ALBUM, FLIGHT = "parcels__show_parcel", "albums__rename_album", "flights__archive_flight"
on_two_hosts = pytest.mark.matrix(where=lambda host: host.name == "agno" or not host.keeps_plan)
"""For what the engine decides: one host that runs the tools, and one that leaves that to the application."""


@pytest.fixture
def model():
    model = Worker()
    model.ran = []
    model.tools = functions(model.ran, padding=7)
    return model


@pytest.fixture
def provider(model):
    with FakeProvider(model, window=6_000, cache_minimum=100, check_tool_references=True) as provider:
        yield provider
        finish_background_work()


@pytest.fixture
def make(make_bot):
    return lambda **keywords: make_bot(**{"binds_find_tools": True, **keywords})


@pytest.mark.matrix(api=APIS)
def test_tools_larger_than_the_window_are_found_and_run(make, model, provider, events):
    model.steps = [PARCEL, ALBUM, PARCEL]
    bot = make()
    assert bot.ask("Hello.").endswith("Done.")
    first = provider.requests[0]
    assert model.ran == [PARCEL, ALBUM, PARCEL] and not provider.refused
    definitions = first.body.get("tools") or first.body["toolConfig"]
    assert not offered(first) and all(name in json.dumps(definitions) for name in NAMES)
    assert offered(last(provider)) == [PARCEL, ALBUM] and breaks(provider.requests) == 2

    deferrals = [event for event in events if event.kind == "defer"]
    assert len(deferrals) == 3 and deferrals[0].tokens_before > 6_000 > 2_000 > deferrals[0].tokens_after
    status = bot.on_demand("status")
    assert set(status.deferred_tools) == set(NAMES) - {PARCEL, ALBUM} and status.deferred_tokens > 4_000
    assert status.tools < 1_500 and "38 tools" in str(status) and status.saving > 0


def test_a_bot_with_few_tools_sends_them_all(make_bot, model, provider):
    make_bot(tools=model.tools[:3]).ask("Hello.")
    assert set(last(provider).tools) == {*NAMES[:3], "recall"}


@on_two_hosts
@pytest.mark.parametrize("defer_tools", [True, False])
def test_the_application_may_decide(make, model, provider, defer_tools):
    provider.window = 100_000 if defer_tools else 16_000
    make(defer_tools=defer_tools, keep_tools=[ALBUM]).ask("Hello.")
    assert sorted(offered(last(provider))) == ([ALBUM] if defer_tools else sorted(NAMES))


@on_two_hosts
def test_what_the_first_request_clearly_needs_comes_with_it(make, model, provider):
    model.steps = [ALBUM]
    make().ask("Please rename my album.")
    assert len(provider.requests) == 2 and len(offered(last(provider))) <= 5 and not breaks(provider.requests)


@on_two_hosts
def test_a_need_in_words_loads_a_batch(make, model, provider):
    model.steps = [find("something for flights")]
    make().ask("Hello.")
    assert sorted(offered(last(provider))) == sorted(name for name in NAMES if "flight" in name)


def test_a_tool_that_was_never_loaded_still_runs(make, model, provider):
    model.steps = [ToolCall(FLIGHT, {})]
    make(model=CLAUDE).ask("Hello.")
    assert model.ran == [FLIGHT] and offered(last(provider)) == [FLIGHT] and not provider.refused


@on_two_hosts
@pytest.mark.parametrize(("query", "answer"), [("zebra", "No tool matches"), ("", "Pass query")])
def test_a_search_that_finds_nothing_says_so(make, model, provider, query, answer):
    model.steps = [find(query), PARCEL]
    make().ask("Hello.")
    assert answer in provider.requests[1].messages[-1].text and model.ran == [PARCEL]


def test_a_restart_sends_the_same_prefix(make, model, provider):
    model.steps = [PARCEL, find("flights")]
    bot = make()
    bot.ask("Please rename my album.")
    before = last(provider)
    bot.restart()
    bot.ask("Thanks.")
    assert last(provider).extends(before)


@pytest.mark.matrix(api=("chat", "messages"))
def test_a_checkpoint_unloads_only_what_was_never_called(make, model, provider):
    model.steps = [PARCEL, find(ALBUM)]
    bot = make(model=CLAUDE)
    bot.ask("Hello.")
    assert set(offered(last(provider))) == {PARCEL, ALBUM}
    bot.add(chat(40))
    bot.ask("Hello again.")
    assert "[Checkpoint" in last(provider).text and offered(last(provider)) == [PARCEL]
    bot.restart()
    model.steps = [PARCEL, ALBUM]
    bot.ask("Once more.")
    assert model.ran == [PARCEL, PARCEL, ALBUM] and not provider.refused


@on_two_hosts
def test_a_task_may_use_more_tools_than_fit_at_once(make, model, provider):
    model.steps = NAMES[:12]
    make().ask("Hello.")
    assert model.ran == NAMES[:12] and not provider.refused
    assert max(len(offered(request)) for request in answered(provider)) < 8


@pytest.mark.matrix(api=("messages",))
def test_claude_loads_tools_by_reference_and_keeps_its_cache(make, model, provider):
    model.steps = [PARCEL, ALBUM]
    make(model=CLAUDE, system=prose("system", 1_200)).ask("Hello.")
    assert model.ran == [PARCEL, ALBUM] and not provider.refused and not breaks(provider.requests)
    assert last(provider).cached_tokens >= provider.requests[-2].tokens - 50


@pytest.mark.matrix(api=("messages",))
def test_reasoning_that_is_bound_to_the_tools_goes_only_when_they_change(make, model, provider):
    model.steps = [find(PARCEL), PARCEL, ToolCall(FLIGHT, {}), find(ALBUM), ALBUM]
    provider.model = lambda request: replace(reply, thinking="Hm.") if (reply := model(request)) != "Done." else reply
    make(model="claude-opus-5-5").ask("Hello.")
    kept = [sum(bool(message.thinking) for message in request.messages) for request in provider.requests]
    assert kept == [0, 1, 2, 0, 1, 2] and not provider.refused


@pytest.mark.matrix(api=("messages",))
def test_a_tool_that_claude_asks_for_twice_is_sent_as_an_ordinary_one(make, model, provider):
    model.steps = [find(PARCEL), find(PARCEL)]
    make(model=CLAUDE).ask("Hello.")
    assert ["defer_loading" in str(request.body) for request in provider.requests] == [False, True, False]


@pytest.mark.matrix(api=("messages",))
def test_a_gateway_that_refuses_references_gets_ordinary_tools(make, model, provider):
    model.steps = [PARCEL]
    provider.model = lambda r: Failure(400, "Unknown block.") if "tool_reference" in str(r.body) else model(r)
    make(model=CLAUDE).ask("Hello.")
    assert model.ran == [PARCEL] and "defer_loading" not in str(last(provider).body)


def test_a_cap_on_the_number_of_tools_is_learned_once(make, model, provider):
    provider.window, provider.max_tools, model.steps = 100_000, 16, NAMES[:14]
    make(tools=functions(model.ran, padding=0)).ask("Hello.")
    assert model.ran == NAMES[:14] and len(provider.refused) == 1


@on_two_hosts
def test_a_window_that_only_a_refusal_reveals_defers_them_too(make, model, provider):
    model.steps = [PARCEL]
    make(context_limit=None).ask("Hello.")
    assert model.ran == [PARCEL] and len(provider.refused) == 1


@on_two_hosts
def test_a_summary_is_asked_for_with_the_tools_that_are_cached(make, model, provider):
    model.steps = [PARCEL]
    grow(make(), until=lambda: summaries(provider), tokens=500)
    summary = summaries(provider)[0]
    assert offered(summary) == [PARCEL] and summary.cached_tokens > 2_000 and not provider.refused


def test_the_applications_own_find_tools_keeps_its_name(make, model, provider):
    model.steps = ["find_tools", PARCEL]
    make(tools=[*model.tools, function("find_tools", model.ran, "Find hand tools in the shed.")]).ask("Hello.")
    assert model.ran == ["find_tools", PARCEL] and "find_more_tools" in last(provider).tools


@pytest.mark.matrix(where=lambda host: not host.is_agent)
def test_a_loop_without_find_tools_is_told_to_bind_it(make_bot, provider):
    with pytest.raises(ContextOverflowError, match=r"find_tools_tool\(\)"):
        make_bot().ask("Hello.")
    assert all(len(offered(request)) == len(NAMES) for request in provider.requests)
