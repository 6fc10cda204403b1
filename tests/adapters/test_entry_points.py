"""What an application does with the entry points besides running them: look at them, copy them, upgrade the host."""

import copy
import dataclasses
import inspect
import pickle

import anthropic
import openai
import pytest
from agno.agent import Agent
from agno.models.base import Model as AgnoModel
from agno.team import Team
from agno.workflow import Workflow
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
from langchain_openai import ChatOpenAI

import ctxmw
from ctxmw.integrations import agno, langchain_core
from ctxmw.integrations import anthropic as for_anthropic
from ctxmw.integrations import openai as for_openai
from ctxmw.integrations.langchain import ContextMiddleware
from ctxmw.memory import Memory
from ctxmw.testing import FakeProvider
from tests.adapters import agno_bots
from tests.adapters.sdks import long_talk
from tests.conformance.world import Model, calling, last

COPIES = [copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))]
copies = pytest.mark.parametrize("copied", COPIES, ids=["deepcopy", "pickle"])
OPTIONS = {"context_limit": 4_000, "background": False, "pinned": ["Be polite."]}


@pytest.fixture
def provider():
    with FakeProvider(Model(), window=4_000) as provider:
        yield provider


@pytest.mark.parametrize(
    "entry", [ContextMiddleware, agno.manage, langchain_core.manage, for_openai.manage, for_anthropic.manage]
)
def test_help_shows_every_option_with_its_default(entry):
    shown = inspect.signature(entry).parameters
    assert all(shown[field.name].default == field.default for field in dataclasses.fields(ctxmw.Options))
    assert ("full_history" in shown) == (entry is agno.manage)


def test_dir_shows_the_public_names():
    assert [name for name in dir(ctxmw) if not name.startswith("_")] == sorted(ctxmw.__all__)


@copies
def test_a_copy_of_the_middleware_works(provider, tmp_path, copied):
    memory = Memory(f"sqlite:///{tmp_path}/memory.db", single_user=True)
    memory.remember("The user is allergic to peanuts.", durable=True)
    middleware = copied(ContextMiddleware(memory=memory, store=f"sqlite:///{tmp_path}/plans.db", **OPTIONS))
    model = ChatOpenAI(model="m", base_url=provider.openai_url, api_key="unused")
    create_agent(model, middleware=[middleware]).invoke({"messages": long_talk()})
    assert all(text in last(provider).text for text in ("Be polite.", "[Checkpoint", "peanuts"))


@copies
@pytest.mark.parametrize("kind", ["agent", "team", "workflow"])
def test_a_copy_of_a_managed_agent_works(provider, copied, kind):
    agent = agno_bots.plain(provider)
    target = {
        "agent": lambda: agent,
        "team": lambda: Team(model=agno_bots.model(provider), members=[agent], telemetry=False),
        "workflow": lambda: Workflow(steps=[agent], telemetry=False),
    }[kind]()
    result = copied(agno.manage(target, **OPTIONS))
    result.run("Hello" if kind == "workflow" else long_talk())
    assert "Be polite." in last(provider).text and not provider.refused
    assert type(copy.copy(result)) is type(result)


class Echo(FakeListChatModel):
    def _call(self, messages, *args, **keywords):
        return "\n".join(message.text for message in messages)


@copies
def test_a_copy_of_a_managed_chat_model_works(copied):
    model = langchain_core.manage(Echo(responses=[]), **OPTIONS)
    model.invoke("Hello")
    assert "Be polite." in copied(model).invoke("Hello").text


@pytest.mark.parametrize(
    ("holder", "name"),
    [(AgnoModel, "_ainvoke_stream_with_retry"), (AgnoModel, "_get_model_cache_key"), (Agent, "initialize_agent")],
)
def test_an_agno_that_has_renamed_a_hook_is_refused(provider, monkeypatch, holder, name):
    agent = agno_bots.plain(provider)
    monkeypatch.delattr(holder, name)
    with pytest.raises(ImportError, match=rf"has no {name}\. It works with 2\.5\.4 to 3"):
        agno.manage(agent)


@pytest.mark.parametrize(("kind", "adapter"), [(openai.OpenAI, for_openai), (anthropic.Anthropic, for_anthropic)])
def test_an_sdk_that_has_renamed_a_field_is_refused(provider, kind, adapter):
    client = kind(base_url=provider.openai_url, api_key="unused")
    del client._custom_headers
    with pytest.raises(ImportError, match=r"has no _custom_headers\. It works with \d"):
        adapter.manage(client)


def test_our_tools_are_told_from_the_applications_in_every_hosts_form():
    def play(request):
        return calling(request.messages[-1].text) if request.messages[-1].role == "user" else "Done."

    with FakeProvider(play) as provider:
        chat = openai.OpenAI(base_url=provider.openai_url, api_key="unused")
        claude = anthropic.Anthropic(base_url=provider.anthropic_url, api_key="unused")
        agent = agno.manage(agno_bots.plain(provider), context_limit=4_000)
        for name in "recall", "page":
            asked = [{"role": "user", "content": name}]
            events = list(agent.run(name, stream=True, stream_events=True))
            calls = [
                chat.chat.completions.create(model="m", messages=asked).choices[0].message.tool_calls[0],
                chat.responses.create(model="m", input=asked).output[-1],
                claude.messages.create(model="m", messages=asked, max_tokens=99).content[-1],
                ChatOpenAI(model="m", base_url=provider.openai_url, api_key="unused").invoke(asked).tool_calls[0],
                next(event for event in events if event.event == "ToolCallStarted"),
            ]
            assert list(map(ctxmw.is_ctxmw_tool, calls)) == [name == "recall"] * len(calls)
    assert not ctxmw.is_ctxmw_tool(events[0])
    assert all(map(ctxmw.is_ctxmw_tool, ["remember", "find_tools", "find_more_tools", "recall_history"]))
    assert not ctxmw.is_ctxmw_tool("recall", own_tools=["recall"])
