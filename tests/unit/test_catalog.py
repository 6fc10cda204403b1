import subprocess
import sys

import pytest

from ctxmw.engine.model import ModelFacts, Prices
from ctxmw.runtime.models.catalog import facts

SONNET = "claude-sonnet-4-5-20250929"


@pytest.mark.parametrize(
    ("model", "provider", "base_url", "limit", "hosted"),
    [
        ("gpt-4o", "ChatOpenAI", "", 128_000, True),
        ("gpt-4o", "", "https://api.openai.com/v1/", 128_000, True),
        ("ft:gpt-4o-mini-2024-07-18:acme::a1", "", "", 128_000, True),
        ("gpt-5-chat-latest", "", "", 128_000, True),
        ("gpt-35-turbo", "AzureChatOpenAI", "", 16_385, True),
        ("gpt-5", "ChatOpenAI", "https://acme.openai.azure.com/", 272_000, True),
        ("claude-opus-4-6", "Claude", "", 1_000_000, True),
        (f"anthropic:{SONNET}", "", "", 200_000, True),
        ("anthropic/claude-sonnet-4", "OpenRouter", "", 200_000, False),
        ("openai/gpt-5:online", "ChatOpenAI", "https://openrouter.ai/api/v1", 272_000, False),
        ("openrouter/anthropic/claude-opus-4.6", "", "", 1_000_000, False),
        (f"eu.anthropic.{SONNET}-v1:0", "ChatBedrockConverse", "", 200_000, True),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.amazon.nova-pro-v1:0", "", "", 300_000, True),
        ("bedrock_converse:us.meta.llama3-3-70b-instruct-v1:0", "", "", 128_000, True),
        ("llama-3.3-70b-versatile", "Groq", "", 131_072, True),
        ("openai/gpt-oss-120b", "ChatOpenAI", "https://api.groq.com/openai/v1", 131_072, True),
        ("claude-sonnet-4-5@20250929", "ChatAnthropicVertex", "", 200_000, True),
        ("publishers/google/models/gemini-2.5-pro", "ChatVertexAI", "", 1_048_576, True),
        ("gpt-4o", "ChatOpenAI", "https://llm.example.com/v1", 128_000, False),
        ("gpt-4o", "ChatOpenAI", "http://127.0.0.1:8000/v1", 128_000, False),
        ("claude-opus-4-6", "ChatAnthropic", "http://10.1.2.3", 1_000_000, False),
        ("gpt-4o", "", "http://[broken", 128_000, False),
        ("gpt-oss:20b", "ChatOllama", "", None, False),
        ("ollama:llama3.1:8b", "", "", None, False),
        ("deepseek-r1:8b", "OpenAILike", "http://localhost:11434/v1", None, False),
        ("ollama_chat/gpt-oss:20b", "LiteLLM", "", None, False),
        ("groq/openai/gpt-oss-120b", "ChatLiteLLM", "", 131_072, False),
        ("mistral-small-latest", "Mistral", "", 262_144, True),
        ("gpt-oss-20b", "LMStudio", "", None, False),
        ("Qwen/Qwen3-32B", "ChatOpenAI", "http://gpu:8000/v1", None, False),
    ],
)
def test_the_limit_is_found_behind_clouds_and_gateways(model, provider, base_url, limit, hosted):
    found = facts(model, provider=provider, base_url=base_url)
    assert (found.limit, found.hosted) == (limit, hosted)


def test_the_address_outranks_the_class():
    groq = facts("openai/gpt-oss-120b", provider="Groq")
    assert facts("openai/gpt-oss-120b", provider="ChatOllama", base_url="https://api.groq.com/openai/v1") == groq


def test_an_input_cap_leaves_the_output_its_own_room():
    assert (facts("gpt-6.2-sol").limit, facts("gpt-6.2-sol").output_shares_limit) == (922_000, False)
    assert facts("gpt-4o").output_shares_limit


@pytest.mark.parametrize("model", ["", "acme-9000", "a/b:c@d", "\ud800\0", "x" * 10_000_000], ids=len)
@pytest.mark.parametrize("provider", ["", "ChatOpenAI"])
def test_an_unknown_model_gets_the_defaults(model, provider):
    assert facts(model, provider=provider, base_url="https://llm.example.com") == ModelFacts()


def test_prices_are_multiples_of_the_input_price():
    assert facts("claude-haiku-4-5").prices == Prices(cache_read=0.1, cache_write=1.25, output=5, usd_per_million=1)
    assert (facts("gpt-4o").prices.cache_read, facts("gpt-4o").prices.cache_write) == (0.5, 1)
    assert facts("gpt-4").prices.cache_read == 1


def test_tiers_and_cache_lifetimes_are_known():
    prices = facts("gpt-6.2-sol").prices
    assert (prices.tier_tokens, prices.tier_factor, prices.cache_seconds) == (272_000, 2, 1_800)


@pytest.mark.parametrize(
    ("model", "binds"),
    [
        ("claude-3-7-sonnet-20250219", False),
        ("claude-opus-4-20250514", False),
        (f"us.anthropic.{SONNET}-v1:0", False),
        ("claude-opus-5", False),
        ("claude-fable-5", False),
        ("claude-fable-5-1", True),
        ("anthropic/claude-sonnet-5.5", True),
        ("claude-5-5-haiku", True),
        ("claude-opus-7", True),
        ("gpt-6-sol", False),
    ],
)
def test_only_newer_claude_models_lose_their_thinking_after_an_edit(model, binds):
    assert facts(model).binds_thinking is binds


@pytest.mark.parametrize(
    "model", ["deepseek-v4-pro", "moonshotai/kimi-k2.6", "google/gemini-3-pro-preview", "vertex_ai/gemini-2.5-pro"]
)
@pytest.mark.parametrize("provider", ["OpenAI", "OpenRouter", "ChatLiteLLM"])
def test_reasoning_that_must_come_back_is_known_behind_any_gateway(model, provider):
    assert facts(model, provider=provider, base_url="https://llm.example.com").reasoning == "required"


@pytest.mark.parametrize(
    ("model", "provider", "base_url", "caching", "key"),
    [
        ("gpt-5", "OpenAI", "https://api.openai.com/v1/", "automatic", "prompt_cache_key"),
        ("gpt-5", "ChatOpenAI", "", "automatic", "prompt_cache_key"),
        ("gpt-5", "OpenAIResponses", "", "automatic", "prompt_cache_key"),
        ("gpt-5", "AzureOpenAI", "https://acme.openai.azure.com/openai/", "automatic", ""),
        ("gpt-5", "ChatOpenAI", "https://llm.example.com/v1", "automatic", ""),
        ("gpt-5", "LangDB", "", "automatic", ""),
        ("acme-9000", "OpenAI", "https://api.openai.com/v1/", "unknown", ""),
        (SONNET, "Anthropic", "https://api.anthropic.com", "breakpoints", ""),
        (SONNET, "AzureFoundry", "", "breakpoints", ""),
        ("claude-sonnet-4-5@20250929", "VertexAI", "", "breakpoints", ""),
        (f"us.anthropic.{SONNET}-v1:0", "ChatBedrockConverse", "", "cache_point", ""),
        ("us.amazon.nova-pro-v1:0", "AwsBedrock", "", "cache_point", ""),
        ("anthropic.claude-3-haiku-20240307-v1:0", "AwsBedrock", "", "unknown", ""),
        ("us.meta.llama3-3-70b-instruct-v1:0", "AwsBedrock", "", "unknown", ""),
        ("anthropic/claude-sonnet-4.5", "OpenAI", "https://openrouter.ai/api/v1", "breakpoints", "session_id"),
        ("anthropic/claude-sonnet-4.5", "ChatOpenRouter", "", "breakpoints", "session_id"),
        ("openrouter/anthropic/claude-sonnet-4.5", "ChatOpenAI", "https://llm.example.com", "unknown", ""),
        (f"bedrock/us.anthropic.{SONNET}-v1:0", "LiteLLM", "", "breakpoints", ""),
        (SONNET, "OpenAI", "http://litellm:4000", "breakpoints", ""),
        ("gemini-2.5-pro", "ChatGoogleGenerativeAI", "", "automatic", ""),
        ("deepseek-v4-pro", "ChatDeepSeek", "https://api.deepseek.com/v1", "automatic", ""),
        ("kimi-k2.6", "Moonshot", "https://api.moonshot.ai/v1", "automatic", ""),
        ("mistral-large-latest", "ChatMistralAI", "https://api.mistral.ai/v1", "automatic", "prompt_cache_key"),
        ("grok-4", "ChatXAI", "", "automatic", "x-grok-conv-id"),
        ("grok-4", "FlexAI", "https://api.flex.ai/v1", "unknown", ""),
    ],
)
def test_a_cache_is_asked_for_only_in_terms_that_the_recipient_knows(model, provider, base_url, caching, key):
    found = facts(model, provider=provider, base_url=base_url)
    assert (found.caching, found.cache_key_field or found.cache_key_header) == (caching, key)


def test_a_client_that_the_environment_redirects_is_at_an_unknown_gateway(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://llm.example.com/v1")
    found = facts("gpt-5", provider="ChatOpenAI")
    assert (found.limit, found.hosted, found.cache_key_field) == (272_000, False, "")


@pytest.mark.parametrize(
    ("model", "provider", "most", "clashes"),
    [
        ("gpt-5.5", "ChatOpenAI", 128, ()),
        ("gpt-5.6-sol", "Azure", 128, ("chat_completions",)),
        ("openai/gpt-5.6-sol", "OpenRouter", None, ()),
        ("gemini-2.5-flash", "Google", None, ("built_in_tools", "json_mode")),
        ("gemini-3-flash-preview", "ChatVertexAI", None, ("built_in_tools",)),
        ("openai/gpt-oss-120b", "ChatGroq", 128, ("json_mode",)),
    ],
)
def test_where_a_tool_may_not_be_added_is_known(model, provider, most, clashes):
    found = facts(model, provider=provider)
    assert (found.most_tools, found.no_functions_with) == (most, clashes)


def test_the_price_data_is_loaded_only_when_needed():
    script = (
        "import sys; from ctxmw.runtime.models.catalog import facts; facts('qwen3', provider='Ollama');"
        "assert 'genai_prices' not in sys.modules; facts('gpt-4o'); assert 'genai_prices' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
