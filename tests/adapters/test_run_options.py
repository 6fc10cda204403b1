"""Options for one run or tenant, given in each host's usual way."""

from dataclasses import dataclass

import anthropic
import openai
import pytest
from agno.team import Team
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_openai import ChatOpenAI

from ctxmw import RunOptions
from ctxmw.integrations import agno, langchain_core
from ctxmw.integrations import anthropic as for_anthropic
from ctxmw.integrations import openai as for_openai
from ctxmw.integrations.langchain import ContextMiddleware
from ctxmw.testing import FakeProvider
from tests.adapters import agno_bots
from tests.adapters.sdks import long_talk
from tests.conformance.world import Model, calling, last, summaries

BOT = {"context_limit": 100_000, "background": False, "pinned": ["Be polite."]}
HELLO = [{"role": "user", "content": "Hello"}]


@dataclass
class Context:
    ctxmw: RunOptions | None = None


@pytest.fixture
def provider():
    with FakeProvider(Model(), window=100_000) as provider:
        yield provider


def chat_model(provider, **settings):
    return ChatOpenAI(model="m", base_url=provider.openai_url, api_key="unused", **settings)


def langchain_context(provider):
    agent = create_agent(chat_model(provider), middleware=[ContextMiddleware(**BOT)], context_schema=Context)
    return lambda messages, options: agent.invoke({"messages": messages}, context=Context(options))


def langchain_configurable(provider):
    agent = create_agent(chat_model(provider), middleware=[ContextMiddleware(**BOT)])
    return lambda messages, options: agent.invoke({"messages": messages}, {"configurable": {"ctxmw": options}})


def managed_chat_model(provider):
    model = langchain_core.manage(chat_model(provider), **BOT)
    return lambda messages, options: model.invoke(messages, {"configurable": {"ctxmw": options}})


def agno_with(holder, provider, **settings):
    agent = agno.manage(agno_bots.plain(provider, **settings), **BOT)

    def ask(messages, options):
        run = agent.run(messages, **{holder: {"ctxmw": options}})
        if run.status == "ERROR":
            raise ValueError(run.content)

    return ask


def agno_dependencies(provider):
    return agno_with("dependencies", provider)


def agno_metadata(provider):
    return agno_with("metadata", provider)


def openai_headers(provider):
    client = for_openai.manage(openai.OpenAI(base_url=provider.openai_url, api_key="unused"), **BOT)
    return lambda messages, options: client.chat.completions.create(
        model="m", messages=messages, extra_headers=for_openai.run_options(**options or {})
    )


def anthropic_client_per_tenant(provider):
    client = for_anthropic.manage(anthropic.Anthropic(base_url=provider.anthropic_url, api_key="unused"), **BOT)
    return lambda messages, options: client.with_options(
        default_headers=for_anthropic.run_options(**options or {})
    ).messages.create(model="m", messages=messages, max_tokens=300)


@pytest.fixture(
    params=[
        *(langchain_context, langchain_configurable, managed_chat_model, agno_dependencies, agno_metadata),
        *(openai_headers, anthropic_client_per_tenant),
    ]
)
def ask(request, provider):
    return request.param(provider)


def test_one_tenants_options_never_reach_another(ask, provider):
    ask(long_talk(), {"context_limit": 4_000, "economy": "off", "pinned": ["You work for Ørsted."]})
    theirs, summary = last(provider), f"notes number {len(summaries(provider))}."
    assert theirs.tokens < 4_000 and all(text in theirs.text for text in ("Be polite.", "Ørsted", summary))

    ask(long_talk(), None)
    assert last(provider).tokens > 6_000 and "Be polite." in last(provider).text
    assert "Ørsted" not in last(provider).text and "notes number" not in last(provider).text

    ask(long_talk(), {"context_limit": 4_000, "economy": "off", "pinned": ["You work for Acme."]})
    assert "Acme" in last(provider).text and "Ørsted" not in last(provider).text
    assert summary not in last(provider).text
    assert not any(name.startswith("ctxmw") for request in provider.requests for name in request.headers)


@pytest.mark.parametrize(
    ("options", "said"),
    [({"context_limt": 5_000}, "Did you mean context_limit"), ({"pinned": "Hi"}, "list of strings")],
)
def test_a_wrong_option_is_named_before_anything_is_sent(ask, provider, options, said):
    with pytest.raises((TypeError, ValueError), match=said):
        ask(HELLO, options)
    assert not provider.requests


def test_a_conversation_with_an_id_keeps_its_summary_when_its_options_change(provider):
    client = for_openai.manage(openai.OpenAI(base_url=provider.openai_url, api_key="unused"), **BOT)
    for economy in "thrifty", "off":
        headers = for_openai.ids("c") | for_openai.run_options(context_limit=4_000, economy=economy)
        client.chat.completions.create(model="m", messages=long_talk(), extra_headers=headers)
        if economy == "thrifty":
            bought = len(summaries(provider))
    assert len(summaries(provider)) == bought > 0 and last(provider).tokens < 4_000


def test_agnos_output_model_has_the_runs_options(provider):
    agno_with("dependencies", provider, output_model=agno_bots.model(provider, "writer"))(HELLO, {"pinned": ["Acme"]})
    assert last(provider).model == "writer" and "Acme" in last(provider).text


def test_a_teams_members_have_the_runs_options():
    with FakeProvider([calling("delegate_task_to_member", member_id="a", task="Go."), "Went.", "Done."]) as provider:
        team = Team(model=agno_bots.model(provider), members=[agno_bots.plain(provider, id="a")], telemetry=False)
        agno.manage(team, **BOT).run("Hello", dependencies={"ctxmw": {"pinned": ["Acme"]}})
    assert ["Acme" in request.text for request in provider.requests] == [True] * 3


def test_a_cached_answer_is_not_given_to_a_tenant_with_other_pins(provider, tmp_path):
    model = langchain_core.manage(chat_model(provider, cache=InMemoryCache()), **BOT)
    cached = agno_bots.model(provider, cache_response=True, cache_dir=str(tmp_path))
    ask_agno = agno_with("dependencies", provider, model=cached)
    for tenant in "Acme", "Ørsted", "Acme":
        model.invoke(HELLO, {"configurable": {"ctxmw": {"pinned": [tenant]}}})
        ask_agno(HELLO, {"pinned": [tenant]})
    assert len(provider.requests) == 4
