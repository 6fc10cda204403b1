"""Deferred tools beside each framework's own features, and from a real MCP server."""

import json
import sys
from pathlib import Path

import anthropic
import openai
import pytest
from agno.agent import Agent
from agno.models.openai import OpenAIChat
from agno.team import Team
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents import middleware as stock
from langchain.agents.structured_output import ToolStrategy
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from typer.testing import CliRunner

from ctxmw import ContextOverflowError
from ctxmw.cli.app import app
from ctxmw.integrations import agno as for_agno
from ctxmw.integrations import anthropic as for_anthropic
from ctxmw.integrations import openai as for_openai
from ctxmw.integrations.langchain import ContextMiddleware
from ctxmw.testing import Failure, FakeProvider, Reply, ToolCall
from tests.hosts.process import forget_everything, on_the_loop
from tests.toolbox import NAMES, Worker, find, function, functions, offered

WINDOW = 16_000
PARCEL, ALBUM = "parcels__show_parcel", "albums__rename_album"
PARCELS = [PARCEL, *(name for name in NAMES if "parcel" in name and name != PARCEL)]
"""A small server's tools are loaded together."""
HELLO = {"messages": ["Hello."]}
SERVER = {"command": sys.executable, "args": ["-m", "tests.toolbox"], "cwd": str(Path(__file__).parents[2])}
both_orders = pytest.mark.parametrize("order", [1, -1], ids=["listed after", "listed before"])


@pytest.fixture
def provider():
    with FakeProvider(Worker(), window=WINDOW, check_tool_references=True) as provider:
        yield provider
    assert not provider.refused


@pytest.fixture
def ran():
    return []


def chat_model(provider):
    return ChatOpenAI(model="any", base_url=provider.openai_url, api_key="unused", max_retries=0)


def claude(provider):
    return ChatAnthropic(
        model="claude-sonnet-4-6", base_url=provider.anthropic_url, api_key="unused", max_tokens=500, max_retries=0
    )


def agno_model(provider):
    return OpenAIChat(id="any", base_url=provider.openai_url, api_key="unused", max_retries=0)


def agent(provider, tools, *others, order=1, **settings):
    middleware = [ContextMiddleware(context_limit=WINDOW), *others][::order]
    return create_agent(chat_model(provider), tools, middleware=middleware, **settings)


def changing(change):
    return stock.wrap_model_call(lambda request, handler: handler(request.override(**change(request))))


def allowing(is_allowed):
    return changing(lambda request: {"tools": [each for each in request.tools if is_allowed(each.name)]})


def test_langchain_defers_an_mcp_servers_tools(provider):
    from fastmcp.client.transports import StdioTransport
    from langchain.mcp import MCPAdapter

    async def work():
        async with MCPAdapter(StdioTransport(**SERVER, keep_alive=False)) as adapter:
            await agent(provider, await adapter.list_tools()).ainvoke(HELLO)

    provider.model.steps = [PARCEL]
    on_the_loop(work())
    assert offered(provider.requests[-1]) == PARCELS and f"{PARCEL} has run" in provider.requests[-1].text


def test_agno_defers_an_mcp_servers_tools(provider):
    from agno.tools.mcp import MCPTools
    from mcp import StdioServerParameters

    async def work():
        async with MCPTools(server_params=StdioServerParameters(**SERVER), timeout_seconds=120) as tools:
            plain = Agent(model=agno_model(provider), tools=[tools], telemetry=False)
            await for_agno.manage(plain, context_limit=WINDOW).arun("Hello.")

    provider.model.steps = [PARCEL]
    on_the_loop(work())
    last = provider.requests[-1]
    assert set(offered(last)) == set(PARCELS) and f"{PARCEL} has run" in last.text


def test_a_deep_agent_keeps_its_own_tools_and_claudes_cache(provider, ran):
    provider.model.steps = [PARCEL, ALBUM]
    model = claude(provider)
    create_deep_agent(model, functions(ran), middleware=[ContextMiddleware(context_limit=WINDOW)]).invoke(HELLO)
    first, last = provider.requests[0], provider.requests[-1]
    assert ran == [PARCEL, ALBUM] and {"read_file", "task"} <= set(first.tools) and not offered(first)
    assert last.extends(first) and last.cached_tokens


def test_a_team_can_delegate_at_once_and_its_member_finds_tools(provider, ran):
    provider.model.steps = [ToolCall("delegate_task_to_member", {"member_id": "worker", "task": "Go."}), PARCEL]
    member = Agent(id="worker", model=agno_model(provider), tools=functions(ran), telemetry=False)
    team = Team(model=agno_model(provider), members=[member], tools=functions([]), telemetry=False)
    for_agno.manage(team, context_limit=WINDOW).run("Hello.")
    assert ran == [PARCEL] and "delegate_task_to_member" in provider.requests[0].tools
    assert all(len(offered(request)) <= len(PARCELS) for request in provider.requests)


@both_orders
def test_a_tool_that_is_filtered_out_is_never_named(provider, ran, order):
    provider.model.steps = [find("show parcel"), ALBUM]
    bot = agent(provider, functions(ran), allowing(lambda name: "parcel" not in name), order=order)
    bot.invoke({"messages": ["Show the parcel."]})
    assert ran == [ALBUM] and "find_tools" in provider.requests[-1].tools
    assert not any("parcels__" in json.dumps(request.body) for request in provider.requests)


def test_nor_is_it_loaded_with_the_rest_of_its_server(provider, ran):
    provider.model.steps = [PARCEL]
    agent(provider, functions(ran), allowing(lambda name: name != PARCELS[1])).invoke(HELLO)
    assert offered(provider.requests[-1]) == [PARCEL, *PARCELS[2:]]


@pytest.mark.parametrize("left", [PARCELS[1:], []], ids=["some of the answer", "none of it"])
def test_nor_is_claude_referred_to_one_that_was_loaded_before_the_filter_changed(provider, ran, left):
    provider.model.steps = [find(", ".join(PARCELS)), PARCEL]
    later = allowing(lambda name: not ran or name not in PARCELS or name in left)
    middleware = [ContextMiddleware(context_limit=WINDOW), later]
    create_agent(claude(provider), functions(ran), middleware=middleware).invoke(HELLO)
    assert ran == [PARCEL] and offered(provider.requests[-1]) == left and not provider.refused


def test_nor_is_it_named_after_a_pause(provider, ran):
    provider.model.steps = [find("show parcel")]
    settings = {"checkpointer": InMemorySaver(), "interrupt_before": ["tools"]}
    bot = agent(provider, functions(ran), allowing(lambda name: "parcel" not in name), **settings)
    bot.invoke(HELLO, config := {"configurable": {"thread_id": "1"}})
    forget_everything()
    bot.invoke(None, config)
    assert offered(provider.requests[-1]) and "parcels__" not in json.dumps(provider.requests[-1].body)


@both_orders
def test_nothing_is_deferred_if_find_tools_is_filtered_out(provider, ran, order):
    agent(provider, functions(ran), allowing(lambda name: "find" not in name), order=order).invoke(HELLO)
    assert provider.requests[-1].tools == [*NAMES, "recall"]


@pytest.mark.parametrize(("padding", "sent"), [(6, NAMES), (20, [PARCEL])], ids=["all fit", "too large"])
def test_tools_stay_within_reach_once_find_tools_was_not_run(provider, ran, padding, sent):
    @stock.wrap_tool_call
    def guard(request, handler):
        call = request.tool_call
        return handler(request) if call["name"] in NAMES else ToolMessage("Not allowed.", tool_call_id=call["id"])

    provider.model.steps = [PARCEL]
    agent(provider, functions(ran, padding=padding), guard).invoke(HELLO)
    assert ran == [PARCEL] and offered(provider.requests[-1]) == sent


@both_orders
@pytest.mark.parametrize("scope", ["run_limit", "thread_limit"])
def test_a_search_takes_nothing_of_a_limit_on_tool_calls(provider, ran, order, scope):
    provider.model.steps = [PARCEL, ToolCall("recall", {"query": "parcel"}), ALBUM, ToolCall(PARCELS[1])]
    agent(provider, functions(ran), stock.ToolCallLimitMiddleware(**{scope: 2}), order=order).invoke(HELLO)
    assert ran == [PARCEL, ALBUM] and "limit exceeded" in provider.requests[-1].messages[-1].text


def test_nor_does_a_search_beside_a_call_let_another_past_the_limit(provider, ran):
    both = Reply(calls=[ToolCall(PARCEL), find(ALBUM)])
    provider.model = [both, both, both, "Done."]
    agent(provider, functions(ran), stock.ToolCallLimitMiddleware(thread_limit=2)).invoke(HELLO)
    assert ran == [PARCEL, PARCEL]


def test_nor_does_a_search_that_was_blocked(provider, ran):
    limit = stock.ToolCallLimitMiddleware(run_limit=1, thread_limit=1)
    bot = agent(provider, functions(ran), limit, checkpointer=InMemorySaver())
    for _ in range(2):
        provider.model.steps = [ToolCall(PARCEL), ToolCall(PARCEL), find(ALBUM)]
        bot.invoke(HELLO, {"configurable": {"thread_id": "1"}})
    assert ran == [PARCEL]


def test_a_run_that_just_keeps_to_its_limit_can_still_search_and_recall(provider, ran):
    provider.model.steps = [PARCEL, ALBUM, ToolCall("recall", {"query": "parcel"})]
    limit = stock.ToolCallLimitMiddleware(run_limit=2, exit_behavior="error")
    assert agent(provider, functions(ran), limit).invoke(HELLO)["messages"][-1].text == "Done."
    assert ran == [PARCEL, ALBUM]


def test_a_limit_on_model_calls_is_never_passed(provider, ran):
    provider.model.steps = [PARCEL, ALBUM]
    agent(provider, functions(ran), stock.ModelCallLimitMiddleware(run_limit=3)).invoke(HELLO)
    assert len(provider.requests) == 3


def test_an_agent_without_limits_streams_no_counts(provider, ran, caplog):
    provider.model.steps = [PARCEL]
    updates = list(agent(provider, functions(ran)).stream(HELLO, stream_mode=["updates", "values", "tasks"]))
    assert ran == [PARCEL] and "call_count" not in f"{updates}{caplog.text}"


@pytest.mark.parametrize("limit", [stock.ToolCallLimitMiddleware, stock.ModelCallLimitMiddleware])
def test_a_limit_still_stops_a_model_that_only_searches(provider, ran, limit):
    provider.model.steps = [find(PARCEL)] * 20
    agent(provider, functions(ran), limit(run_limit=2, exit_behavior="end")).invoke(HELLO)
    assert len(provider.requests) <= 6


@pytest.mark.parametrize("model", [chat_model, claude])
def test_an_overflow_names_the_later_middleware_that_adds_tools_and_its_advice_works(ran, model):
    tools = [tool(each) for each in functions(ran)]
    middleware = [ContextMiddleware(), changing(lambda request: {"tools": [*request.tools, *tools]})]
    with FakeProvider(window=4_000) as provider:
        with pytest.raises(ContextOverflowError, match=r"adds 40 tools .* List it first"):
            create_agent(model(provider), middleware=middleware).invoke(HELLO)
        assert create_agent(model(provider), middleware=middleware[::-1]).invoke(HELLO)["messages"][-1].text == "OK"


@pytest.mark.parametrize("wording", ["The number of tools must be <= 32", "tools cannot contain over 32 entries"])
def test_a_cap_on_tools_is_met_in_any_wording(provider, ran, wording):
    worker = Worker(PARCEL)
    provider.model = lambda request: Failure(400, wording) if len(request.tools) > 32 else worker(request)
    agent(provider, functions(ran, padding=0)).invoke(HELLO)
    assert ran == [PARCEL]


@pytest.mark.parametrize(
    "failure", [Failure(403, "Your limit for tools is tier 20."), Failure(400, "Flagged: tools, 25")]
)
def test_a_refusal_of_the_account_or_the_content_is_no_cap_on_tools(provider, ran, failure):
    provider.model = failure
    with pytest.raises(openai.APIStatusError):
        agent(provider, functions(ran, padding=0)).invoke(HELLO)
    assert len(provider.requests) == 1


@both_orders
def test_a_tool_selector_chooses_among_all_tools(provider, ran, order):
    provider.model = [json.dumps({"tools": [PARCEL, "find_tools"]}), "Done."]
    agent(provider, functions(ran), stock.LLMToolSelectorMiddleware(always_include=[ALBUM]), order=order).invoke(HELLO)
    assert set(provider.requests[-1].tools) == {PARCEL, ALBUM}


@both_orders
def test_langchains_own_tool_search_is_left_to_it(provider, ran, order):
    search = pytest.importorskip("langchain.agents.middleware.tool_search").ToolSearchMiddleware
    agent(provider, functions(ran), search(searchable_tools=NAMES[4:]), order=order).invoke(HELLO)
    assert set(provider.requests[-1].tools) == {*NAMES[:4], "tool_search", "recall"}


def test_a_model_that_later_middleware_chooses_gets_deferred_tools_too(provider, ran):
    provider.model.steps = [PARCEL]
    other = changing(lambda request: {"model": request.model.model_copy(update={"model_name": "other"})})
    agent(provider, functions(ran), other).invoke(HELLO)
    assert offered(provider.requests[-1]) == PARCELS and provider.requests[-1].model == "other"


def test_claudes_fallback_at_another_provider_gets_no_references(provider, ran):
    worker = Worker(PARCEL)
    provider.model = lambda request: Failure(529) if request.api == "messages" else worker(request)
    model = claude(provider).with_fallbacks([chat_model(provider)])
    create_agent(model, functions(ran), middleware=[ContextMiddleware(context_limit=WINDOW)]).invoke(HELLO)
    assert ran == [PARCEL] and not any("tool_reference" in str(request.body) for request in provider.requests)


@both_orders
def test_a_forced_tool_is_sent(provider, ran, order):
    agent(provider, functions(ran), changing(lambda _: {"tool_choice": ALBUM}), order=order).invoke(HELLO)
    assert offered(provider.requests[-1]) == [ALBUM]


def test_an_output_schema_stays_beside_deferred_tools(provider, ran):
    provider.model.steps = [PARCEL, ToolCall("Count", {"parcels": 1})]
    schema = ToolStrategy({"title": "Count", "type": "object", "properties": {"parcels": {"type": "integer"}}})
    result = agent(provider, functions(ran), changing(lambda _: {}), response_format=schema).invoke(HELLO)
    assert result["structured_response"] == {"parcels": 1} and "Count" in provider.requests[0].tools
    assert offered(provider.requests[-1]) == PARCELS


def test_inspect_says_what_is_deferred(provider, ran, tmp_path):
    with SqliteSaver.from_conn_string(path := str(tmp_path / "threads.db")) as saver:
        agent(provider, functions(ran), checkpointer=saver).invoke(HELLO, {"configurable": {"thread_id": "1"}})
    assert "It defers 40 tools, which saves about" in CliRunner().invoke(app, ["inspect", path]).output


def test_a_loaded_tool_still_needs_its_approval(provider, ran):
    provider.model.steps = [PARCEL]
    approval = stock.HumanInTheLoopMiddleware({PARCEL: True})
    bot, config = agent(provider, functions(ran), approval, checkpointer=InMemorySaver()), {"thread_id": "1"}
    assert "__interrupt__" in bot.invoke(HELLO, {"configurable": config}) and not ran
    bot.invoke(Command(resume={"decisions": [{"type": "approve"}]}), {"configurable": config})
    assert ran == [PARCEL]


def test_a_tool_without_a_description_is_found_by_its_name(provider, ran):
    provider.model.steps = [find("water the lawn"), "waterLawn"]
    bare = StructuredTool(name="waterLawn", description="", args_schema={}, func=function("waterLawn", ran))
    agent(provider, [*map(tool, functions(ran)), bare]).invoke(HELLO)
    assert ran == ["waterLawn"] and len(provider.requests) == 3


def claude_tools():
    return [{"name": f.__name__, "description": f.__doc__, "input_schema": {"type": "object"}} for f in functions([])]


def ask_claude(provider, tools, **settings):
    client = anthropic.Anthropic(base_url=provider.anthropic_url, api_key="unused", max_retries=0)
    for_anthropic.manage(client, context_limit=WINDOW).messages.create(
        model="claude-sonnet-4-6",
        max_tokens=100,
        tools=tools,
        messages=[{"role": "user", "content": "Hi."}],
        **settings,
    )
    return provider.requests[-1].body["tools"]


def test_the_applications_own_deferred_loading_is_left_alone(provider):
    first, *rest = claude_tools()
    tools = [first | {"defer_loading": True}, *rest, for_anthropic.find_tools_tool()]
    assert [each["name"] for each in ask_claude(provider, tools)] == [each["name"] for each in tools]


def test_a_breakpoint_on_a_deferred_tool_moves_to_the_last_one_sent(provider):
    *rest, last = claude_tools()
    tools = [for_anthropic.find_tools_tool(), *rest, last | {"cache_control": {"type": "ephemeral"}}]
    sent = ask_claude(provider, tools, tool_choice={"type": "tool", "name": ALBUM})
    assert [(each["name"], "cache_control" in each) for each in sent] == [("find_tools", False), (ALBUM, True)]


def test_a_tool_runner_finds_tools(provider, ran):
    provider.model.steps = [PARCEL]
    client = anthropic.Anthropic(base_url=provider.anthropic_url, api_key="unused", max_retries=0)
    tools = [*map(anthropic.beta_tool, functions(ran)), for_anthropic.runnable_find_tools_tool()]
    for_anthropic.manage(client, context_limit=WINDOW).beta.messages.tool_runner(
        model="claude-sonnet-4-6", max_tokens=100, tools=tools, messages=[{"role": "user", "content": "Hi."}]
    ).until_done()
    assert ran == [PARCEL] and offered(provider.requests[-1]) == [PARCEL]


def test_of_two_tools_with_one_name_the_later_is_sent_with_a_warning(provider, caplog):
    named = [(each.__name__, each.__doc__) for each in functions([])] + [(PARCEL, "The later one.")]
    tools = [{"type": "function", "function": {"name": name, "description": text}} for name, text in named]
    client = openai.OpenAI(base_url=provider.openai_url, api_key="unused", max_retries=0)
    for_openai.manage(client, context_limit=WINDOW).chat.completions.create(
        model="any", tools=[*tools, for_openai.find_tools_tool()], messages=[{"role": "user", "content": PARCEL}]
    )
    sent = [each["function"] for each in provider.requests[-1].body["tools"] if each["function"]["name"] == PARCEL]
    assert (
        sent == [{"name": PARCEL, "description": "The later one."}] and f"Two tools are named '{PARCEL}'" in caplog.text
    )
