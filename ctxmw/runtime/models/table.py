"""What differs between providers and models, each row with its source. A later row overrides an earlier one.

Windows and prices come from genai-prices, and are here only where it lacks them or has them wrong. No row has been
tried against the live provider: docs/providers.md says how each was checked.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple, TypedDict

from ctxmw.engine.model import Caching, Feature, Reasoning
from ctxmw.runtime.models.providers import OLLAMA, UNKNOWN


class Facts(TypedDict, total=False):
    """Those without a description are fields of `ModelFacts`."""

    window: int
    """It overrides the window that genai-prices lists."""
    unlisted_window: int
    """It counts only where genai-prices lists none."""
    window_is_input: bool
    """The output has room of its own."""
    input_caps: Mapping[int, int]
    """By window, the part of it that input may use."""
    refuses_overflow: bool
    """An oversized request is answered with an error, never cut or compressed."""
    cuts_silently: bool
    reasoning: Reasoning
    most_tools: int
    loads_by_reference: bool
    no_functions_with: tuple[Feature, ...]
    caching: Caching
    responses_caching: Caching
    cache_minimum: int
    cache_seconds: float
    """The lifetime when the application asks for none."""
    cache_key_field: str
    cache_key_header: str


class Row(NamedTuple):
    facts: Facts
    source: str
    """A public address, a GitHub issue, a file of a package, or the provider's own error."""
    model: str = ""
    """A pattern for the start of the model's bare id. Empty for any model."""
    since: tuple[int, int] = (0, 0)
    """The first version that the row holds for. An alias that names no version is taken for the newest."""
    at: str = ""
    """The providers that the request must go straight to. Empty for any. `UNKNOWN` is any other address."""


_MINUTES, _HOURS = 60.0, 3_600.0
_ANTHROPIC = "platform.claude.com/docs/en/build-with-claude/"
_TOOL_SEARCH = "platform.claude.com/docs/en/agents-and-tools/tool-use/tool-search-tool"
_OPENAI = "developers.openai.com/api/docs/"
_OPENAI_SDK = "openai/types/chat/completion_create_params.py"
_OPENROUTER = "openrouter.ai/docs/guides/best-practices/prompt-caching"
_BEDROCK = "docs.aws.amazon.com/bedrock/latest/userguide/prompt-caching.html"
_UNCONFIRMED = "unconfirmed"
"""A source that is allowed only for windows, since the provider's rejection corrects a wrong one."""
_GATEWAYS = f"openrouter litellm {UNKNOWN}"
"""They most likely pass a maker's own id on to the maker, whose cache then serves it."""
_CLAUDE = r"claude-(?!instant|v?[12]\b)"
_GPT = r"gpt-\d"

ROWS = (
    # Claude, wherever it is served
    Row({"unlisted_window": 200_000}, _ANTHROPIC + "context-windows", _CLAUDE),
    Row({"reasoning": "harmless"}, _ANTHROPIC + "preserved-thinking", "claude"),
    Row({"reasoning": "bound"}, _ANTHROPIC + "preserved-thinking", "claude", since=(5, 5)),
    Row({"reasoning": "bound"}, _ANTHROPIC + "preserved-thinking", "claude.*(fable|mythos)", since=(5, 1)),
    Row({"cache_minimum": 4_096}, _ANTHROPIC + "prompt-caching", r"claude-(opus-4[.-][56]|haiku-4[.-]5)"),
    Row({"cache_minimum": 2_048}, _ANTHROPIC + "prompt-caching", r"claude-opus-4[.-]7"),
    Row({"cache_minimum": 512}, _ANTHROPIC + "prompt-caching", "claude-(opus|fable|mythos)", since=(5, 0)),
    Row({"caching": "breakpoints"}, _ANTHROPIC + "prompt-caching", _CLAUDE, at="anthropic google azure"),
    # The clouds want a beta header for it.
    Row({"loads_by_reference": True}, _TOOL_SEARCH, "claude", since=(4, 5), at=f"anthropic {UNKNOWN}"),
    # OpenAI and Azure
    Row({"unlisted_window": 128_000}, "langchain_openai/data/_profiles.py", r"gpt-4o|gpt-4\.5"),
    Row({"window": 128_000}, _UNCONFIRMED, r"gpt-5(\.\d+)?-chat"),
    Row(
        {"input_caps": {400_000: 272_000, 1_000_000: 922_000, 1_050_000: 922_000}},
        _OPENAI + "models/gpt-6.2-sol",
        _GPT,
        since=(5, 0),
    ),
    # Newer models drop the reasoning that follows an edit themselves, and answer as usual.
    Row({"reasoning": "harmless"}, _OPENAI + "guides/preserved-reasoning", r"gpt-\d|o\d"),
    Row({"caching": "automatic"}, _OPENAI + "guides/prompt-caching", r"gpt-(4o|4\.|[5-9])|o\d"),
    Row({"cache_key_field": "prompt_cache_key"}, _OPENAI_SDK, at="openai"),
    # The longest that it is kept. An organisation with zero data retention has minutes, which only usage can show.
    Row({"cache_seconds": 24 * _HOURS}, _OPENAI_SDK, r"gpt-(4\.1|5)(?!-mini|-nano)", at=f"openai {_GATEWAYS}"),
    Row({"cache_seconds": 30 * _MINUTES}, _OPENAI_SDK, _GPT, since=(5, 6)),
    Row({"most_tools": 128}, "julep-ai/julep#330", at="openai azure"),
    Row({"no_functions_with": ("chat_completions",)}, "BerriAI/litellm#34569", _GPT, since=(5, 6), at="openai azure"),
    # Gemini, on its own API, on Vertex and behind gateways
    Row({"window_is_input": True}, "langchain_google_genai/data/_profiles.py", "gemini"),
    Row(
        {"unlisted_window": 1_048_576},
        "langchain_google_genai/data/_profiles.py",
        r"gemini-((2\.5|[3-9][.\d]*)-(pro|flash)(?!.*(image|tts|live))|(pro|flash)(-lite)?-latest)",
    ),
    Row({"reasoning": "required"}, "ai.google.dev/gemini-api/docs/thought-signatures", "gemini"),
    Row({"caching": "automatic"}, _OPENROUTER, "gemini", since=(2, 5)),
    Row({"no_functions_with": ("built_in_tools", "json_mode")}, "googleapis/python-genai#867", "gemini"),
    Row({"no_functions_with": ("built_in_tools",)}, "googleapis/go-genai#323", "gemini", since=(3, 0)),
    # Bedrock
    Row({"caching": "cache_point"}, _BEDROCK, r"claude-3-(7|5-haiku)|nova-", at="aws"),
    Row({"caching": "cache_point"}, _BEDROCK, "claude", since=(4, 0), at="aws"),
    # Gateways
    Row({"caching": "breakpoints"}, _OPENROUTER, _CLAUDE, at="openrouter"),
    Row({"responses_caching": "top_level"}, "openrouter/components/responsesrequest.py", _CLAUDE, at="openrouter"),
    Row({"cache_key_field": "session_id"}, _OPENROUTER, at="openrouter"),
    Row({"caching": "breakpoints"}, "docs.litellm.ai/docs/completion/prompt_caching", _CLAUDE, at="litellm"),
    # DeepSeek and Kimi
    Row({"window": 128_000}, _UNCONFIRMED, "deepseek-(chat|reasoner)$"),
    Row({"reasoning": "required"}, "api-docs.deepseek.com/guides/thinking_mode", "deepseek"),
    Row({"caching": "automatic", "cache_minimum": 64}, "api-docs.deepseek.com/guides/kv_cache", at="deepseek"),
    # The low end of "a few hours to a few days".
    Row({"cache_seconds": 3 * _HOURS}, "api-docs.deepseek.com/guides/kv_cache", "deepseek", at=f"deepseek {_GATEWAYS}"),
    Row({"reasoning": "required"}, "agno/models/moonshot/moonshot.py", "kimi"),
    Row({"caching": "automatic"}, _OPENROUTER, at="moonshotai"),
    # Mistral
    Row({"unlisted_window": 32_768}, _UNCONFIRMED, "mixtral-8x7b"),
    Row({"unlisted_window": 128_000}, _UNCONFIRMED, "pixtral-large-latest"),
    Row({"window": 262_144}, "genai_prices/data.py, for the dated ids", "mistral-(large|medium|small)-latest"),
    Row(
        {"caching": "automatic", "cache_minimum": 64, "cache_key_field": "prompt_cache_key"},
        "docs.mistral.ai/studio-api/conversations/advanced/prompt-caching",
        at="mistral",
    ),
    # Groq
    Row(
        {"unlisted_window": 131_072},
        "langchain_groq/data/_profiles.py",
        r"llama-3\.[13]-\d+b-(versatile|instant|instruct)|llama-4-",
    ),
    Row({"unlisted_window": 8_192}, _UNCONFIRMED, "llama3-.*8192|gemma2-9b-it"),
    Row({"most_tools": 128}, "groq/types/chat/completion_create_params.py", at="groq"),
    Row({"no_functions_with": ("json_mode",)}, "its error: json mode cannot be combined with tool", at="groq"),
    # xAI
    Row(
        {"caching": "automatic", "cache_key_header": "x-grok-conv-id"},
        "docs.x.ai/developers/advanced-api-usage/prompt-caching/maximizing-cache-hits",
        at="x-ai",
    ),
    # Servers that the user runs
    Row({"cuts_silently": True}, "ollama/ollama#3839", at=OLLAMA),
    # OpenRouter may compress an oversized request, Z.ai may accept it, and Ollama cuts it.
    Row(
        {"refuses_overflow": True},
        "their errors, which engine/provider_errors reads",
        at="anthropic openai azure aws google groq cerebras deepseek mistral x-ai",
    ),
)

_VERSION = re.compile(r"\D*(\d)(?!\d)(?:[.-](\d)(?!\d))?")
_NEWEST = (99, 0)


def look_up(provider: str, names: list[str]) -> Facts:
    """All that holds for a model, given every spelling of its id and who receives the request, if that is known."""
    known: Facts = {}
    for row in ROWS:
        is_there = not row.at or provider in row.at.split()
        if is_there and any(re.match(row.model, name) and _version(name) >= row.since for name in names):
            known |= row.facts
    return known


def _version(name: str) -> tuple[int, int]:
    if match := _VERSION.match(name):
        return int(match[1]), int(match[2] or 0)
    return (0, 0) if re.search(r"\d", name) else _NEWEST
