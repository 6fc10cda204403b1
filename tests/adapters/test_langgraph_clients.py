"""What the clients, callbacks and checkpointer of a LangGraph application get, with and without ctxmw."""

import asyncio
import json
import sqlite3
from typing import Annotated
from unittest.mock import MagicMock

import pytest
from deepagents import create_deep_agent
from langchain.agents import AgentState, create_agent, factory
from langchain.agents.middleware import HumanInTheLoopMiddleware, after_model, wrap_model_call
from langchain.tools import ToolRuntime
from langchain_core.callbacks import (
    AsyncCallbackHandler,
    StreamingStdOutCallbackHandler,
    UsageMetadataCallbackHandler,
    get_usage_metadata_callback,
)
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_from_dict, messages_to_dict
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command
from langsmith import tracing_context

from ctxmw.cli.readers import open_source
from ctxmw.integrations.langchain import conversation, state
from ctxmw.integrations.langchain_core import manage, recall_tool
from ctxmw.testing import FakeProvider
from tests.adapters.langchain_bots import THREAD, ask, bot, context, model
from tests.conformance.world import Model, calling, chat, is_summary, last, prose, summaries
from tests.hosts.comparing import comparable, plain
from tests.hosts.langchain_models import to_langchain
from tests.hosts.process import finish_background_work, forget_everything, on_the_loop

LIMIT = 8_000
MODES = ["values", "updates", "messages", "custom", "checkpoints", "tasks", "debug"]
SUMMARY = f"## Goal\nGuard the vault.\n## Findings\n{prose('summary', 300)}"


class DeltaState(AgentState):
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer)]


@pytest.fixture
def play():
    play = Model()
    play.summary = SUMMARY
    return play


@pytest.fixture
def provider(play):
    with FakeProvider(play, window=1_000_000) as provider:
        yield provider


def agent(provider, tools, saver, options, schema=None):
    middleware = [] if options is None else [context(context_limit=LIMIT, **options)]
    return create_agent(model(provider), tools, middleware=middleware, checkpointer=saver, state_schema=schema)


def delta_agent(*arguments):
    return agent(*arguments, DeltaState)


def deep_agent(provider, tools, saver, options):
    middleware = [] if options is None else [context(context_limit=LIMIT, **options)]
    return create_deep_agent(model(provider), tools, middleware=middleware, checkpointer=saver)


def graph(provider, tools, saver, options):
    llm = model(provider)
    if options is not None:
        llm, tools = manage(llm, context_limit=LIMIT, background=False, **options), [*tools, recall_tool()]
    bound, builder = llm.bind_tools(tools), StateGraph(AgentState)
    builder.add_node("model", lambda state: {"messages": [bound.invoke(state["messages"])]})
    builder.add_node("tools", ToolNode(tools)).add_edge(START, "model").add_edge("tools", "model")
    return builder.add_conditional_edges("model", tools_condition).compile(saver)


def long_history():
    return [*map(to_langchain, chat(40, tokens=250)), HumanMessage("Look at the map.")]


def streamed(app, play):
    """Every stream mode of one turn, and the events of the next, each copied as it comes."""
    play.script = [calling("read", name="map"), "Done."]
    chunks = [plain(chunk) for chunk in app.stream({"messages": long_history()}, THREAD, stream_mode=MODES)]

    async def events():
        return [plain(event) async for event in app.astream_events({"messages": ["Thanks."]}, THREAD)]

    ends = [event for event in on_the_loop(events()) if event["event"].startswith("on_chat_model")]
    return [*chunks, *([event["event"], event["data"].get("chunk")] for event in ends), plain(app.get_state(THREAD))]


@pytest.mark.parametrize("make", [agent, deep_agent, graph])
def test_every_stream_mode_is_as_it_was_and_with_a_store_has_no_summary(make, provider, play, tmp_path):
    before = streamed(make(provider, play.tools, InMemorySaver(), None), play)
    after = streamed(make(provider, play.tools, InMemorySaver(), {"store": f"sqlite:///{tmp_path}/plans.db"}), play)
    assert "vault" in last(provider).text and "vault" not in json.dumps(after)
    own = ["counters_since_delta_snapshot"]
    assert comparable(after, own) == comparable(before, own)


def test_an_agent_shows_no_summary_even_without_a_store(provider, play):
    saver = InMemorySaver()
    assert "vault" not in json.dumps(streamed(agent(provider, play.tools, saver, {}), play))
    written = len(summaries(provider))
    forget_everything()
    ask(agent(provider, play.tools, saver, {}), "Are you there?")
    assert "vault" in last(provider).text and len(summaries(provider)) == written


def stored_bytes(make, provider, play, options, turns):
    """A new process takes each turn, which reads two pages."""
    db = sqlite3.connect(":memory:", check_same_thread=False)
    app = make(provider, play.tools, SqliteSaver(db), options)
    for turn in range(turns):
        forget_everything()
        play.script = [calling("read", name=f"page{turn}x{step}") for step in range(2)]
        ask(app, f"Do part {turn}.")
    sizes = (
        "SELECT sum(length(checkpoint) + length(metadata)) + (SELECT sum(length(value)) FROM writes) FROM checkpoints"
    )
    return db.execute(sizes).fetchone()[0]


@pytest.mark.parametrize("make", [agent, delta_agent, deep_agent, graph])
def test_our_part_of_the_checkpoints_is_under_a_tenth(make, provider, play):
    play.page_tokens, play.answer = 1_000, prose("answer", 1_100)
    before, after = (stored_bytes(make, provider, play, options, turns=8) for options in (None, {}))
    assert 0 < len(summaries(provider)) < 8 and not provider.refused
    assert after < 1.1 * before


def test_a_delta_channel_stops_the_checkpoints_from_growing_with_the_square(provider, play):
    def growth(make):
        return stored_bytes(make, provider, play, {}, 4) / stored_bytes(make, provider, play, {}, 2)

    assert growth(delta_agent) < 2.2 and growth(agent) > 3


@pytest.mark.parametrize("make", [agent, delta_agent])
def test_the_command_finds_the_plan_in_the_checkpoints(make, provider, play, tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "bot.db")) as saver:
        app = make(provider, play.tools, saver, {})
        app.invoke({"messages": long_history()}, THREAD)
        ask(app, "Thanks.")
        held = state.read(app.get_state(THREAD).values)
    assert "vault" in str(held) and open_source(tmp_path / "bot.db").read("t").plan == held


@pytest.mark.parametrize("make", [agent, delta_agent])
def test_a_thread_goes_on_after_a_restart_as_a_node_of_a_graph(make, provider, play):
    saver = InMemorySaver()
    for messages in (long_history(), ["Are you there?"]):
        written = len(summaries(provider))
        forget_everything()
        parent = StateGraph(AgentState).add_node("worker", make(provider, play.tools, None, {}))
        parent.add_edge(START, "worker").compile(saver).invoke({"messages": messages}, THREAD)
    assert "vault" in last(provider).text and len(summaries(provider)) == written


def test_a_thread_goes_on_when_its_messages_become_a_delta_channel(provider, play):
    saver = InMemorySaver()
    agent(provider, play.tools, saver, {}).invoke({"messages": long_history()}, THREAD)
    written = len(summaries(provider))
    for _ in range(2):
        forget_everything()
        ask(delta_agent(provider, play.tools, saver, {}), "Are you there?")
    assert "vault" in last(provider).text and len(summaries(provider)) == written


def test_storage_that_appends_only_answers_gets_the_summary_once_and_goes_on_from_it(provider, play):
    llm = manage(model(provider), context_limit=LIMIT, background=False).bind_tools(play.tools)
    rows, written = messages_to_dict(long_history()), 0
    for _ in range(4):
        forget_everything()
        play.script, history = [calling("read", name="map")], messages_from_dict(json.loads(json.dumps(rows)))
        history.append(step := llm.invoke(history, THREAD))
        history.append(ToolMessage("A map.", tool_call_id=step.tool_calls[0]["id"]))
        rows += messages_to_dict([llm.invoke(history, THREAD), HumanMessage("Look again.")])
        written = written or len(summaries(provider))
    assert json.dumps(rows).count("vault") == 1
    assert "vault" in last(provider).text and len(summaries(provider)) == written


def test_a_list_keeps_few_plans_and_its_last_answer_can_be_asked_for_again(provider, play):
    llm, history = manage(model(provider), context_limit=LIMIT, background=False), long_history()
    for _ in range(6):
        history += [llm.invoke(history, THREAD), HumanMessage("Go on.")]
    assert sum("totals" in message.response_metadata.get("ctxmw", ()) for message in history) == 3
    written = len(summaries(provider))
    forget_everything()
    llm.invoke(history[:-2], THREAD)
    assert "vault" in last(provider).text and len(summaries(provider)) == written


@after_model
def rebuild_reply(state, runtime):
    reply = state["messages"][-1]
    return {"messages": [AIMessage(reply.content, tool_calls=reply.tool_calls, id=reply.id)]}


@pytest.mark.parametrize("schema", [None, DeltaState])
def test_tools_find_their_conversation_after_a_hook_has_replaced_the_reply(schema, provider, play):
    def size(runtime: ToolRuntime) -> int:
        """Tell how full the context is."""
        return conversation(runtime).status().used

    play.script = [calling("size"), calling("recall", query="locker")]
    app = bot(provider, rebuild_reply, context(), tools=[size], state_schema=schema, checkpointer=None)
    messages = app.invoke({"messages": ["My locker is 4471."]})["messages"]
    assert messages[2].text.isdigit() and "4471" in messages[4].text


@pytest.mark.parametrize("create", [create_agent, create_deep_agent])
def test_recall_stores_its_answer_in_a_run_that_another_process_resumes(create, provider, play):
    middleware = [HumanInTheLoopMiddleware({"recall": True}), context(context_limit=LIMIT)]
    app = create(model(provider), play.tools, middleware=middleware, checkpointer=InMemorySaver())
    play.script = [calling("recall", query="topic-3")]
    app.invoke({"messages": long_history()}, THREAD)
    forget_everything()
    messages = app.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)["messages"]
    assert "On topic-3" in messages[-2].text


@pytest.mark.parametrize("restarts", [False, True])
def test_recall_in_a_resumed_run_reads_nothing_that_was_redacted(restarts, provider, play):
    @wrap_model_call
    def redact(request, handler):
        hidden = [HumanMessage("My locker is secret."), *request.messages[1:]]
        return handler(request.override(messages=hidden))

    app = bot(provider, redact, HumanInTheLoopMiddleware({"recall": True}), context())
    play.script = [calling("recall", query="locker")]
    app.invoke({"messages": ["My locker is 4471."]}, THREAD)
    if restarts:
        forget_everything()
    app.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert "locker is secret" in last(provider).messages[-1].text and "4471" not in last(provider).text


class OnTheLoop(AsyncCallbackHandler):
    def __init__(self):
        self.loops = set()

    async def on_llm_end(self, response, **_):
        self.loops.add(asyncio.get_running_loop())


def input_tokens(usage):
    return sum(each["input_tokens"] for each in usage.usage_metadata.values())


@pytest.mark.parametrize("given_to", ["call", "model"])
@pytest.mark.parametrize("method", ["invoke", "stream", "ainvoke", "astream"])
def test_a_chat_models_callbacks_hear_of_summaries_and_of_discarded_answers(method, given_to, provider, play):
    usage, watch = UsageMetadataCallbackHandler(), OnTheLoop()
    given = {given_to: [usage, watch]}
    llm = manage(
        model(provider, callbacks=given.get("model"), stream_usage=True), context_limit=LIMIT, background=False
    )
    play.script = [calling("read", name="[ok, 1,200 tokens cleared; recall ref=17]")]
    result = getattr(llm.bind_tools(play.tools), method)(long_history(), {"callbacks": given.get("call")})

    async def finish():
        return await result if method == "ainvoke" else [chunk async for chunk in result]

    on_the_loop(finish()) if method.startswith("a") else list(result)
    assert len(provider.accepted) == len(summaries(provider)) + 2 > 2
    assert input_tokens(usage) == sum(request.tokens for request in provider.accepted)
    assert len(watch.loops) == 1 or not method.startswith("a")


def test_a_callback_set_for_the_context_hears_of_them_once(provider, play):
    llm = manage(model(provider), context_limit=LIMIT, background=False).bind_tools(play.tools)
    play.script = [calling("read", name="[ok, 1,200 tokens cleared; recall ref=17]")]
    with get_usage_metadata_callback() as usage:
        llm.invoke(long_history())
    assert len(provider.accepted) == len(summaries(provider)) + 2 > 2
    assert input_tokens(usage) == sum(request.tokens for request in provider.accepted)


@pytest.mark.parametrize("make", [agent, graph])
def test_langsmith_is_told_of_each_call_once(make, provider, play):
    client, app = MagicMock(), make(provider, play.tools, InMemorySaver(), {})
    play.script = [calling("read", name="[ok, 1,200 tokens cleared; recall ref=17]")]
    with tracing_context(enabled=True, client=client):
        app.invoke({"messages": long_history()}, THREAD)
    traced = [call for call in client.create_run.call_args_list if call.kwargs["run_type"] == "llm"]
    assert summaries(provider) and len(traced) == len(provider.accepted)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_chat_models_event_stream_is_known_by_its_config(is_async, provider):
    llm, config = manage(model(provider)), {"configurable": {"ctxmw": {"pinned": ["Answer in Dutch."]}}}

    async def output():
        return await (await llm.astream_events("Hello.", config, version="v3"))

    reply = on_the_loop(output()) if is_async else llm.stream_events("Hello.", config, version="v3").output
    assert reply.text == "Done." and "Answer in Dutch." in last(provider).text


@pytest.mark.parametrize("host", ["agent", "chat model"])
def test_a_models_own_callbacks_hear_a_background_summarys_usage_and_not_its_text(host, provider, play, capsys):
    usage = UsageMetadataCallbackHandler()
    llm = model(provider, streaming=True, stream_usage=True, callbacks=[usage, StreamingStdOutCallbackHandler()])
    managed, history = manage(llm, context_limit=LIMIT), []
    app = bot(provider, context(context_limit=LIMIT, background=True), model=llm)
    while not summaries(provider):
        history.append(HumanMessage(prose(len(history), 500)))
        history.append(ask(app, history[-1]) if host == "agent" else managed.invoke(history, THREAD))
        finish_background_work()
    assert is_summary(provider.requests[-1])  # so no call has taken it up
    assert input_tokens(usage) == sum(request.tokens for request in provider.accepted)
    assert set(capsys.readouterr().out.split("Done.")) == {""}


def test_the_callbacks_given_to_a_handle_hear_of_its_summary(provider, play):
    usage, app = UsageMetadataCallbackHandler(), agent(provider, play.tools, InMemorySaver(), {})
    app.invoke({"messages": long_history()[-21:]}, THREAD)
    assert conversation(app, {**THREAD, "callbacks": [usage]}).compact()
    assert input_tokens(usage) == sum(request.tokens for request in summaries(provider))


@pytest.mark.parametrize(
    ("holder", "name", "set_up", "versions"),
    [
        (factory, "_supports_provider_strategy", lambda provider: context(), "langchain>=1.3,<="),
        (BaseChatModel, "_get_llm_string", lambda provider: manage(model(provider)), "langchain-core>=1.4,<="),
    ],
)
def test_a_renamed_private_name_fails_at_set_up(holder, name, set_up, versions, provider, monkeypatch):
    monkeypatch.delattr(holder, name)
    with pytest.raises(ImportError, match=f"{name}.*{versions}"):
        set_up(provider)


def test_a_renamed_summariser_of_deepagents_fails_at_set_up(provider, monkeypatch):
    monkeypatch.setattr("deepagents.middleware.SummarizationMiddleware.name", "Compaction")
    with pytest.raises(ImportError, match="deepagents>="):
        deep_agent(provider, [], None, {})
