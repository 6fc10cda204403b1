"""Each framework's own class for a provider leads to that provider's facts. No model is called."""

from importlib import import_module

import openai
import pytest

from ctxmw.integrations._langchain_models import ModelReading
from ctxmw.integrations.agno.parameters import target_of
from ctxmw.runtime.models.catalog import facts

NOWHERE = "http://127.0.0.1:9"
CLAUDE = "claude-sonnet-4-5"


def build(path, **fields):
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)(**fields)


def facts_of(target):
    return facts(target.model, provider=target.provider, base_url=target.base_url)


@pytest.mark.parametrize(
    ("path", "model", "fact", "value"),
    [
        ("aws.AwsBedrock", f"us.anthropic.{CLAUDE}-20250929-v1:0", "caching", "cache_point"),
        ("azure.AzureOpenAI", "gpt-4o", "most_tools", 128),
        ("deepseek.DeepSeek", "deepseek-v4-pro", "cache_minimum", 64),
        ("google.Gemini", "gemini-2.5-pro", "hosted", True),
        ("groq.Groq", "openai/gpt-oss-120b", "no_functions_with", ("json_mode",)),
        ("moonshot.MoonShot", "kimi-k2.6", "caching", "automatic"),
        ("ollama.Ollama", "qwen3:8b", "cuts_silently", True),
        ("openai.OpenAIResponses", "gpt-5", "cache_key_field", "prompt_cache_key"),
        ("openrouter.OpenRouter", "anthropic/claude-sonnet-4.5", "caching", "breakpoints"),
        ("vertexai.claude.Claude", f"{CLAUDE}@20250929", "caching", "breakpoints"),
        ("vllm.VLLM", "openai/gpt-oss-20b", "limit", None),
        ("xai.xAI", "grok-4", "cache_key_header", "x-grok-conv-id"),
    ],
)
def test_agnos_classes(path, model, fact, value):
    """Agno makes a client only for a call, so these have none. What is read is each class's own default address."""
    made = build(f"agno.models.{path}", id=model)
    assert getattr(facts_of(target_of(made)), fact) == value
    assert not (vars(made).get("client") or vars(made).get("async_client"))


def test_an_agno_model_is_where_the_client_that_it_was_given_is():
    client = openai.OpenAI(base_url=NOWHERE, api_key="unused")
    found = facts_of(target_of(build("agno.models.openai.OpenAIChat", id="gpt-5", client=client)))
    assert not (found.hosted or found.cache_key_field)


@pytest.mark.parametrize(
    ("path", "model", "fact", "value"),
    [
        ("langchain_google_genai.ChatGoogleGenerativeAI", "gemini-3-flash-preview", "reasoning", "required"),
        ("langchain_groq.ChatGroq", "openai/gpt-oss-120b", "most_tools", 128),
        ("langchain_ollama.ChatOllama", "qwen3:8b", "cuts_silently", True),
        ("langchain_openai.ChatOpenAI", "gpt-5", "cache_key_field", ""),
    ],
)
def test_langchains_classes(path, model, fact, value):
    made = build(path, model=model, base_url=NOWHERE, api_key="unused")
    assert getattr(facts_of(ModelReading(made, {}).target), fact) == value
