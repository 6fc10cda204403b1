"""Placeholders in calls, where one framework or SDK has a way of its own to run a tool."""

import pytest
from agno.team import Team
from agno.tools import tool as agno_tool
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, after_model
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from ctxmw.integrations import agno
from ctxmw.integrations.langchain import ContextMiddleware
from ctxmw.testing import ToolCall
from tests.conformance.test_placeholders import copying
from tests.conformance.world import calling, last, page
from tests.hosts.agno_agent import AgnoBot
from tests.hosts.langchain_agent import LangChainBot
from tests.hosts.process import forget_everything

THREAD = {"configurable": {"thread_id": "t"}}
OPTIONS = {"context_limit": 12_000, "compact": False}
SOUND = ToolCall("save", {"text": "Sound."})


@pytest.fixture
def saved():
    return []


@pytest.fixture
def save(saved, model, provider):
    def save(text: str) -> str:
        """Overwrite the page."""
        saved.append(text)
        return "Saved."

    provider.window, model.pages["huge"] = 12_000, page("huge", 15_000)
    model.script = [calling("read", name="huge"), copying("", SOUND)]
    return save


def chat_model(provider):
    return LangChainBot(provider).make_model("test-model")


def test_langchain_stops_the_call_after_approval_in_another_process(provider, model, save, saved):
    def agent():
        middleware = [HumanInTheLoopMiddleware({"save": True}), ContextMiddleware(**OPTIONS)]
        return create_agent(chat_model(provider), [*model.tools, save], middleware=middleware, checkpointer=saver)

    saver = InMemorySaver()
    assert agent().invoke({"messages": ["Change it."]}, THREAD)["__interrupt__"]
    forget_everything()
    agent().invoke(Command(resume={"decisions": [{"type": "approve"}] * 2}), THREAD)

    assert saved == ["Sound."] and "was not run" in last(provider).text


def test_langchain_stops_the_call_in_a_reply_that_a_hook_made_anew(provider, model, save, saved):
    @after_model
    def remake(state, runtime):
        reply = state["messages"][-1]
        calls = [{**call, "id": f"new_{call['id']}"} for call in reply.tool_calls]
        return {"messages": [AIMessage(reply.content, tool_calls=calls, id=reply.id)]}

    agent = create_agent(chat_model(provider), [*model.tools, save], middleware=[remake, ContextMiddleware(**OPTIONS)])
    agent.invoke({"messages": ["Change it."]})
    assert saved == ["Sound."] and "was not run" in last(provider).text


def test_a_stopped_call_is_not_the_answer_of_a_tool_that_returns_directly(provider, model, save, saved):
    model.script[1:] = [copying(), calling("save", text="Sound.")]
    tools = [*model.tools, tool(return_direct=True)(save)]
    agent = create_agent(chat_model(provider), tools, middleware=[ContextMiddleware(**OPTIONS)])
    assert agent.invoke({"messages": ["Change it."]})["messages"][-1].text == "Saved."
    assert saved == ["Sound."]


def test_deepagents_stops_the_call(provider, model, save, saved):
    deepagents = pytest.importorskip("deepagents")
    tools, middleware = [*model.tools, save], [ContextMiddleware(**OPTIONS)]
    agent = deepagents.create_deep_agent(chat_model(provider), tools, system_prompt="Be brief.", middleware=middleware)
    list(agent.stream({"messages": ["Change it."]}, stream_mode="messages"))
    assert saved == ["Sound."] and "was not run" in last(provider).text


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_agno_never_asks_a_person_to_approve_the_call(provider, model, save, saved, api):
    bot = AgnoBot(provider, api, tools=[*model.tools, agno_tool(requires_confirmation=True)(save)], options=OPTIONS)
    paused = bot.agent.run("Change it.", session_id="s")
    (requirement,) = paused.active_requirements
    requirement.confirm()
    bot.restart()
    bot.agent.continue_run(run_id=paused.run_id, requirements=paused.requirements, session_id="s")

    assert saved == ["Sound."] and "was not run" in last(provider).text and not provider.refused


@pytest.mark.parametrize("stream", [False, True])
def test_an_agno_team_stops_the_call(provider, model, save, saved, stream):
    bot = AgnoBot(provider, options=None)
    team = Team(model=bot.make_model("test-model"), members=[bot.agent], tools=[*model.tools, save], telemetry=False)
    result = agno.manage(team, **OPTIONS).run("Change it.", stream=stream)
    assert "".join(event.content or "" for event in (result if stream else [result])) == "Done."
    assert saved == ["Sound."] and "was not run" in last(provider).text
