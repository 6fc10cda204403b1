"""One row for each provider in docs/providers.md: how to reach it, and which tests it can take."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import anthropic
import openai


@dataclass(frozen=True)
class Row:
    needs: tuple[str, ...]
    """The environment variables without which it is skipped."""
    url: str
    """It may name a variable, in braces. Empty where the SDK works it out."""
    model: str
    family: str
    """The rules of the fake provider that stands in for it."""
    api: str = "chat"
    thinking: dict | None = None
    """The keywords that turn thinking on. None if the model has none to send back."""
    overflows: bool = False
    """It takes made-up tool calls, and refuses 450,000 tokens of them for free. A larger window would bill them."""
    caches: bool = True
    """Its cache is dependable, and shows in its usage."""
    allowance_key: str = "max_tokens"
    client: Callable | None = None
    """Takes the values of `needs`, and keywords. The default is the SDK's plain client."""

    @property
    def address(self):
        return self.url.format_map({name: os.environ[name].rstrip("/") for name in self.needs})

    def make_client(self, **keywords):
        if self.client:
            return self.client(*(os.environ[name] for name in self.needs), **keywords)
        key = next((os.environ[name] for name in self.needs if name.endswith("_KEY")), "unused")
        return (anthropic.Anthropic if self.api == "messages" else openai.OpenAI)(api_key=key, **keywords)


def _bedrock(key, region, **keywords):
    return anthropic.AnthropicBedrock(api_key=key, aws_region=region, **keywords)


def _vertex(token, project, **keywords):
    return anthropic.AnthropicVertex(access_token=token, project_id=project, region="global", **keywords)


_OPENAI = ("OPENAI_API_KEY",), "https://api.openai.com/v1"
_GPT = {"family": "openai", "overflows": True, "allowance_key": "max_completion_tokens"}
_REASONING = {"reasoning": {"effort": "low"}, "include": ["reasoning.encrypted_content"]}
_CLAUDE = {
    "family": "anthropic",
    "api": "messages",
    "thinking": {"thinking": {"type": "enabled", "budget_tokens": 1_024}},
    "overflows": True,
}
_GEMINI_URL = "https://generativelanguage.googleapis.com/v1beta/openai"

ROWS = {
    "chat": Row(*_OPENAI, "gpt-4o-mini", **_GPT),
    "responses": Row(*_OPENAI, "gpt-5-mini", api="responses", thinking=_REASONING, **_GPT),
    "azure": Row(
        ("AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY"), "{AZURE_OPENAI_ENDPOINT}/openai/v1", "gpt-4o-mini", **_GPT
    ),
    "messages": Row(("ANTHROPIC_API_KEY",), "https://api.anthropic.com", "claude-haiku-4-5", **_CLAUDE),
    "bedrock": Row(
        ("AWS_BEARER_TOKEN_BEDROCK", "AWS_REGION"),
        "",
        "global.anthropic.claude-haiku-4-5-20251001-v1:0",
        client=_bedrock,
        **_CLAUDE,
    ),
    "vertex": Row(
        ("VERTEX_ACCESS_TOKEN", "VERTEX_PROJECT_ID"), "", "claude-haiku-4-5@20251001", client=_vertex, **_CLAUDE
    ),
    "gemini": Row(("GEMINI_API_KEY",), _GEMINI_URL, "gemini-3-flash-preview", "gemini", thinking={}, caches=False),
    "openrouter": Row(
        ("OPENROUTER_API_KEY",), "https://openrouter.ai/api/v1", "anthropic/claude-haiku-4.5", "openrouter-claude"
    ),
    "litellm": Row(
        ("LITELLM_PROXY_API_BASE", "LITELLM_PROXY_API_KEY"), "{LITELLM_PROXY_API_BASE}", "gpt-4o-mini", **_GPT
    ),
    "deepseek": Row(("DEEPSEEK_API_KEY",), "https://api.deepseek.com", "deepseek-v4-flash", "deepseek", thinking={}),
    "kimi": Row(("MOONSHOT_API_KEY",), "https://api.moonshot.ai/v1", "kimi-k2.6", "kimi", thinking={}),
    "mistral": Row(("MISTRAL_API_KEY",), "https://api.mistral.ai/v1", "mistral-small-latest", "mistral"),
    # Its limit on tokens a minute refuses a huge request before its window does.
    "groq": Row(("GROQ_API_KEY",), "https://api.groq.com/openai/v1", "openai/gpt-oss-120b", "groq", caches=False),
    "xai": Row(("XAI_API_KEY",), "https://api.x.ai/v1", "grok-4", "xai", overflows=True),
    "ollama": Row(("CTXMW_LIVE_OLLAMA_URL",), "{CTXMW_LIVE_OLLAMA_URL}", "qwen3:8b", "ollama", caches=False),
    "vllm": Row(
        ("CTXMW_LIVE_VLLM_URL",), "{CTXMW_LIVE_VLLM_URL}", "Qwen/Qwen3-8B", "vllm", overflows=True, caches=False
    ),
}
