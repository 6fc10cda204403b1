"""Caching behind gateways and on the clouds."""

import json

import anthropic
import openai
import pytest
from agno.models.aws import AwsBedrock
from agno.models.aws import Claude as BedrockClaude
from agno.models.openai import OpenAIChat, OpenAIResponses
from agno.models.openrouter import OpenRouter
from agno.models.vertexai.claude import Claude as VertexClaude
from langchain.agents.middleware import ModelFallbackMiddleware
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_openai import ChatOpenAI

from ctxmw.integrations import agno as for_agno
from ctxmw.integrations import langchain_core as for_core
from ctxmw.integrations import openai as for_openai
from ctxmw.testing import FAMILIES, Failure, FakeProvider, Reply, ToolCall
from tests.adapters import agno_bots, langchain_bots
from tests.adapters.playing import page
from tests.adapters.test_sdk_clouds import client_for
from tests.conformance.world import is_summary, prose
from tests.hosts.addresses import take_fake_for

OPENROUTER, OPENAI = "https://openrouter.ai/api/v1", "https://api.openai.com/v1"
CLAUDE = "anthropic/claude-sonnet-4.5"
SYSTEM, STEPS = prose("system", 1_200), 4
ROOMY = {"context_limit": 100_000, "background": False}


def reading(request):
    if is_summary(request):
        return "## Findings\nThe pages are read."
    done = sum(message.role == "tool" for message in request.messages)
    return Reply(calls=[ToolCall("page", {"number": done})]) if done < STEPS else "Done."


@pytest.fixture
def at(monkeypatch):
    return lambda url: take_fake_for(url, monkeypatch)


@pytest.fixture
def provider():
    with FakeProvider(reading, window=100_000, cache="breakpoints", check_breakpoint_order=True) as provider:
        yield provider


def on_sdk(provider, name, conversation="s", options=ROOMY, **settings):
    client = openai.OpenAI(base_url=provider.openai_url, api_key="unused", max_retries=0)
    client, tools = for_openai.manage(client, **options), [{"type": "function", "function": {"name": "page"}}]
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "Read on."}]
    settings |= {"model": name, "tools": tools, "extra_headers": for_openai.ids(conversation)}
    while calls := (
        said := client.chat.completions.create(messages=messages, **settings).choices[0].message
    ).tool_calls:
        messages += [said, {"role": "tool", "tool_call_id": calls[0].id, "content": page(len(messages))}]
    return for_openai.conversation(client, messages=[*messages, said], **settings)


def chat_openai(provider, name, **settings):
    return ChatOpenAI(model=name, base_url=provider.openai_url, api_key="unused", **settings)


def in_agent(provider, model, *inner):
    agent = langchain_bots.bot(provider, langchain_bots.context(**ROOMY), *inner, model=model, system_prompt=SYSTEM)
    assert langchain_bots.ask(agent, "Read on.") == "Done."


def in_loop(model):
    managed, messages = for_core.manage(model, **ROOMY).bind_tools([page]), [("system", SYSTEM), "Read on."]
    while calls := (said := managed.invoke(messages)).tool_calls:
        messages += [said, {"role": "tool", "tool_call_id": calls[0]["id"], "content": page(len(messages))}]


def in_agno(provider, model):
    agno_bots.run(for_agno.manage(agno_bots.plain(provider, model=model, instructions=SYSTEM), **ROOMY), "Read on.")


def agno_model(provider, name, kind=OpenAIChat, **settings):
    return kind(id=name, base_url=provider.openai_url, api_key="unused", **settings)


HOSTS = {
    "openai": lambda provider, *model, **more: on_sdk(provider, *model, **more),
    "langchain": lambda provider, *model, **more: in_agent(provider, chat_openai(provider, *model, **more)),
    "langchain_core": lambda provider, *model, **more: in_loop(chat_openai(provider, *model, **more)),
    "agno": lambda provider, *model, **more: in_agno(provider, agno_model(provider, *model, **more)),
}
every_host = pytest.mark.parametrize("play", HOSTS.values(), ids=HOSTS)


def assert_cached(provider):
    *_, before, last = provider.requests
    assert not provider.refused and len(provider.requests) == STEPS + 1
    assert last.cached_tokens == before.tokens


@every_host
@pytest.mark.parametrize("url", [OPENROUTER, "http://litellm.internal:4000/v1"])
def test_claude_behind_a_gateway_is_cached(provider, play, at, url):
    at(url)
    play(provider, CLAUDE)
    assert_cached(provider)


@every_host
def test_an_unknown_gateway_gets_no_field_of_ours(provider, play):
    play(provider, CLAUDE)
    assert not any(word in json.dumps(provider.requests[-1].body) for word in ("cache", "session"))


@pytest.mark.parametrize("host", ["langchain", "agno"])
def test_nor_does_one_that_only_the_environment_names(provider, monkeypatch, host):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.openai_url)
    if host == "agno":
        in_agno(provider, OpenAIChat(id="gpt-5", api_key="unused"))
    else:
        in_agent(provider, ChatOpenAI(model="gpt-5", api_key="unused"))
    assert "prompt_cache_key" not in provider.requests[-1].body


@every_host
@pytest.mark.parametrize(
    ("url", "name", "field"), [(OPENAI, "gpt-5", "prompt_cache_key"), (OPENROUTER, CLAUDE, "session_id")]
)
def test_the_routing_key_is_stable_and_the_applications_own_wins(provider, play, at, url, name, field):
    at(url)
    play(provider, name)
    assert len(keys := {request.body[field] for request in provider.requests}) == 1 and all(keys)
    play(provider, name, extra_body={field: "mine"})
    assert provider.requests[-1].body[field] == "mine"


@pytest.mark.parametrize("host", ["langchain", "langchain_core", "agno"])
@pytest.mark.parametrize(
    ("url", "fields"), [(OPENROUTER, {"cache_control", "session_id"}), ("http://litellm.internal:4000/v1", set())]
)
def test_on_responses_only_openrouter_gets_the_top_level_setting_and_with_its_key(provider, at, host, url, fields):
    at(url)
    HOSTS[host](provider, CLAUDE, **{"kind": OpenAIResponses} if host == "agno" else {"use_responses_api": True})
    assert provider.requests[-1].body.keys() & {"cache_control", "session_id"} == fields


@pytest.mark.parametrize("first", ["openai", "anthropic"])
@pytest.mark.parametrize("by", ["the model", "a later middleware"])
def test_a_fallback_to_another_provider_works_in_spite_of_our_fields(provider, at, first, by):
    def strictly(request):
        if request.api == ("chat" if first == "openai" else "messages"):
            return Failure(500) if len(request.messages) > STEPS else reading(request)
        return Failure(400, "Extra inputs are not permitted") if "prompt_cache_key" in request.body else "Done."

    at(OPENAI)
    provider.model = strictly
    models = [langchain_bots.model(provider, "gpt-5"), langchain_bots.model(provider, "claude-sonnet-4-5", "messages")]
    main, spare = models if first == "openai" else reversed(models)
    if by == "the model":
        in_agent(provider, main.with_fallbacks([spare]))
    else:
        in_agent(provider, main, ModelFallbackMiddleware(spare))


def test_a_fallback_at_the_same_gateway_leaves_the_cache_on(provider, at):
    at(OPENROUTER)
    in_agent(provider, chat_openai(provider, CLAUDE).with_fallbacks([chat_openai(provider, "openai/gpt-5")]))
    assert_cached(provider)


@every_host
def test_xais_routing_key_is_a_header(provider, play, at):
    at("https://api.x.ai/v1")
    play(provider, "grok-4")
    assert len({request.headers["x-grok-conv-id"] for request in provider.requests}) == 1


def test_a_summary_has_the_conversations_key_which_hides_its_id(provider, at):
    at(OPENROUTER)
    on_sdk(provider, CLAUDE, "customer-4711").compact()
    assert is_summary(provider.requests[-1])
    [key] = {request.body["session_id"] for request in provider.requests}
    on_sdk(provider, CLAUDE, "customer-4712")
    assert "4711" not in key and provider.requests[-1].body["session_id"] != key


def test_openais_key_lets_conversations_share_their_system_prompt(provider, at):
    at(OPENAI)
    provider.cache = "automatic"
    for conversation in "ab":
        on_sdk(provider, "gpt-5", conversation)
    assert provider.requests[STEPS + 1].cached_tokens


def test_agnos_own_classes_for_gateways(provider):
    in_agno(provider, agno_model(provider, CLAUDE, OpenRouter, models=["other"]))
    assert_cached(provider)
    assert provider.requests[-1].body.keys() >= {"models", "session_id"}


@pytest.mark.parametrize("cloud", ["bedrock", "vertex"])
def test_agnos_claude_on_a_cloud_is_cached(provider, cloud):
    client = client_for(cloud, provider)
    in_agno(provider, {"bedrock": BedrockClaude, "vertex": VertexClaude}[cloud](id="m", client=client))
    assert_cached(provider)


@pytest.mark.parametrize("host", ["langchain", "langchain_core", "agno"])
def test_bedrock_converse_is_cached(host):
    aws = pytest.importorskip("langchain_aws")
    from tests.testing.bedrock import bedrock_client

    with FakeProvider.like("bedrock", reading) as provider:
        client, name = bedrock_client(provider), FAMILIES["bedrock"].model
        if host == "agno":
            in_agno(provider, AwsBedrock(id=name, client=client))
        else:
            model = aws.ChatBedrockConverse(model=name, client=client, bedrock_client=client, region_name="us-east-1")
            in_agent(provider, model) if host == "langchain" else in_loop(model)
    assert_cached(provider)


def test_ours_never_precede_a_later_middlewares_one_hour_breakpoint(provider):
    in_agent(provider, langchain_bots.model(provider, api="messages"), AnthropicPromptCachingMiddleware(ttl="1h"))
    assert_cached(provider)
    assert '{"type": "ephemeral"}' not in json.dumps([request.body for request in provider.requests])


@pytest.mark.parametrize("wire", ["chat", "messages"])
def test_a_breakpoint_takes_no_text_past_an_agno_models_own_redaction(provider, at, wire):
    class Redacting(OpenAIChat if wire == "chat" else VertexClaude):
        def invoke(self, messages, **rest):
            hidden = [
                m.model_copy(update={"content": m.content.replace("4711", "[card]")}) if type(m.content) is str else m
                for m in messages
            ]
            return super().invoke(hidden, **rest)

    if wire == "chat":
        at(OPENROUTER)
        model = agno_model(provider, CLAUDE, Redacting)
    else:
        client = anthropic.Anthropic(base_url=provider.anthropic_url, api_key="unused", max_retries=0)
        model = Redacting(id="claude-sonnet-4-5", client=client)
    provider.model = "Noted."
    agent = for_agno.manage(agno_bots.plain(provider, model=model, instructions=SYSTEM), full_history=True, **ROOMY)
    for _ in range(4):
        agno_bots.run(agent, "Pay with 4711.")
    *_, before, last = provider.requests
    assert not any("4711" in request.text for request in provider.requests)
    assert last.cached_tokens == before.tokens
