"""Where a provider is known to take no more functions, ours are left out without a refusal."""

import pytest
from agno.agent import Agent
from agno.models.anthropic import Claude
from agno.models.message import Message
from agno.models.openai import OpenAIChat, OpenAIResponses
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from ctxmw.integrations import agno
from ctxmw.integrations.langchain import ContextMiddleware
from ctxmw.memory import Memory
from ctxmw.testing import FakeProvider
from tests.adapters import langchain_bots
from tests.conformance.world import Model, chat, last
from tests.hosts.addresses import take_fake_for

HOSTS = ["langchain", "agno"]


def tools(count):
    def make(number):
        def tool() -> str:
            """Do it."""
            return "Done."

        tool.__name__ = f"tool_{number}"
        return tool

    return [make(number) for number in range(count)]


@pytest.fixture
def as_openai(monkeypatch):
    take_fake_for("api.openai.com", monkeypatch)


def ask(host, provider, model, own_tools):
    """One turn of a bot with memory."""
    client = {"base_url": provider.openai_url, "api_key": "unused", "max_retries": 0}
    memory = Memory("sqlite://", single_user=True)
    if host == "langchain":
        agent = create_agent(
            ChatOpenAI(model=model, **client), own_tools, middleware=[ContextMiddleware(memory=memory)]
        )
        return agent.invoke({"messages": ["Hello."]})["messages"][-1].text
    agent = Agent(model=OpenAIChat(id=model, **client), tools=own_tools, telemetry=False)
    return agno.manage(agent, memory=memory).run("Hello.").content


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize(("own", "ours"), [(128, []), (127, ["recall"])])
def test_a_known_cap_on_tools_is_kept_and_recall_comes_before_memory(host, own, ours, as_openai):
    with FakeProvider(max_tools=128, window=100_000) as provider:
        assert ask(host, provider, "gpt-5", tools(own)) == "OK"
    assert [[name for name in request.tools if "tool_" not in name] for request in provider.requests] == [ours]


@pytest.mark.parametrize("host", HOSTS)
def test_a_model_known_to_take_no_functions_on_chat_completions_is_sent_none(host, as_openai):
    with FakeProvider(refuse_tools=True) as provider:
        assert ask(host, provider, "gpt-5.6", []) == "OK"
    assert len(provider.requests) == 1


@pytest.mark.parametrize("host", HOSTS)
def test_memorys_tools_go_in_the_retry_where_nothing_is_known(host):
    with FakeProvider(max_tools=2) as provider:
        assert ask(host, provider, "house-model", tools(2)) == "OK"
    assert [request.tools for request in provider.accepted] == [["tool_0", "tool_1"]]


RAW_TOOLS = {"tools": [{"type": "web_search"}]}
WRAPPED = {
    "settings": (lambda model: model.bind(temperature=0.3), True),
    # The SDK then takes only strict tools, so the retry leaves ours out.
    "JSON mode": (lambda model: model.bind(response_format={"type": "json_object"}), False),
    "built-in tool": (lambda model: model.bind_tools([{"type": "web_search"}]), False),
    "raw tools": (lambda model: model.model_copy(update={"model_kwargs": RAW_TOOLS}), False),
    "retry": (lambda model: model.with_retry(), False),
    "fallbacks": (lambda model: model.with_fallbacks([model]), True),
    "bound, with fallbacks": (lambda model: model.bind(temperature=0.3).with_fallbacks([model]), False),
}


@pytest.mark.parametrize(("wrap", "has_recall"), WRAPPED.values(), ids=WRAPPED)
def test_an_agent_without_tools_keeps_what_is_bound_to_its_model(wrap, has_recall):
    def settings(request):
        return {key: value for key, value in request.body.items() if key not in ("messages", "input", "tools")}

    history = [(message.role, message.text) for message in chat(30)]
    with FakeProvider(Model(), window=100_000) as provider:
        model = wrap(langchain_bots.model(provider))
        for middleware in [], [langchain_bots.context()]:
            create_agent(model, middleware=middleware).invoke({"messages": [*history, "In JSON, please."]})
    plain, managed = provider.requests[0], last(provider)
    assert "[Checkpoint" in managed.text
    assert settings(managed) == settings(plain)
    assert managed.tools == plain.tools + ["recall"] * has_recall


@pytest.mark.parametrize("kind", [OpenAIResponses, Claude])
def test_tools_among_an_agno_models_raw_parameters_stay_and_recall_is_not_promised(kind):
    with FakeProvider(Model(), window=100_000) as provider:
        url = provider.anthropic_url if kind is Claude else provider.openai_url
        raw = {"tools": [{"type": "web_search_20250305", "name": "web_search"}]} if kind is Claude else RAW_TOOLS
        model = kind(id="m", api_key="unused", client_params={"base_url": url}, request_params=raw)
        agent = agno.manage(Agent(model=model, telemetry=False), context_limit=12_000, background=False)
        agent.run([Message(role=message.role, content=message.text) for message in chat(90)][:-1])
    assert last(provider).tools == ["web_search"]
    assert "[Checkpoint" in last(provider).text and "recall" not in last(provider).text
