"""Each provider's rules under one name. They are written from the sources cited, not from ctxmw's own table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ctxmw.testing.request import ApiName

_MINUTE = 60


@dataclass(frozen=True, slots=True)
class Family:
    model: str
    """The id of a model that has these rules."""
    apis: tuple[ApiName, ...]
    """The APIs that the rules are written for."""
    rules: Mapping[str, Any]
    """Keywords of `FakeProvider`."""


# https://platform.claude.com/docs/en/build-with-claude/prompt-caching
_CLAUDES_CACHE = {"cache": "breakpoints", "cache_lifetime": 5 * _MINUTE, "check_breakpoint_order": True}

# mistralai/client/models/chatcompletionrequest.py. The refusal of others: partITech/php-mistral#76.
_MISTRALS_PARAMETERS = """model messages temperature top_p max_tokens stream stop random_seed metadata response_format
tools tool_choice presence_penalty frequency_penalty n prediction parallel_tool_calls reasoning_effort prompt_mode
guardrails prompt_cache_key safe_prompt min_tokens repetition_penalty top_k logprobs top_logprobs prompt_logprobs
top_prompt_logprobs service_tier watermarking"""
# groq/types/chat/completion_create_params.py, which also has the cap on tools.
_GROQS_PARAMETERS = """messages model citation_options compound_custom disable_tool_validation documents exclude_domains
frequency_penalty function_call functions include_domains include_reasoning logit_bias logprobs max_completion_tokens
max_tokens metadata n parallel_tool_calls presence_penalty reasoning_effort reasoning_format response_format
search_settings seed service_tier stop store stream temperature tool_choice tools top_logprobs top_p user"""
# In neither SDK, but let through: this provider streams usage only when asked.
_STREAM_OPTIONS = "stream_options"

FAMILIES: Mapping[str, Family] = {
    "anthropic": Family(
        "claude-opus-5-5",
        ("messages",),
        {
            **_CLAUDES_CACHE,
            # The sources are in blocks.py and apis/messages.py.
            "check_system_position": True,
            "check_tool_references": True,
            "check_citations": True,
            "usage_iterations": True,
        },
    ),
    "bedrock": Family(  # Claude through Converse
        "us.anthropic.claude-opus-5-5",
        ("converse",),
        {**_CLAUDES_CACHE, "require_tools": True},  # langgenius/dify#17545
    ),
    "openai": Family(
        "gpt-5.6",
        ("chat", "responses"),
        {
            "require_reasoning": True,  # continuedev/continue#12620
            "require_following_item": True,  # openai/openai-node#1567, vercel/ai#7099
            "reasoning_field": None,  # openai/types/chat/chat_completion_message.py has none
            "max_tools": 128,  # julep-ai/julep#330
            "cache_lifetime": 30 * _MINUTE,  # the minimum: openai/types/chat/completion_create_params.py
        },
    ),
    "gemini": Family(  # through its OpenAI-compatible endpoint
        "gemini-3-flash-preview",
        ("chat",),
        {
            "thought_signatures": True,  # Google's own error, quoted in massgen/MassGen#624
            "reasoning_field": None,
            "refuse_mixed_tools": True,  # symfony/ai#803
            "refuse_tools_in_json_mode": True,  # googleapis/python-genai#867, which is about models before Gemini 3
        },
    ),
    "openrouter-claude": Family(  # https://openrouter.ai/docs/prompt-caching
        "anthropic/claude-sonnet-4.5",
        ("chat",),
        {**_CLAUDES_CACHE, "reasoning_field": "reasoning", "reserve_output": True},
    ),
    "openrouter-gemini": Family(  # microsoft/agent-framework#2947; the entry's form: RooCodeInc/Roo-Code#10640
        "google/gemini-3-flash-preview",
        ("chat",),
        {"reasoning_details": True, "reasoning_field": "reasoning", "reserve_output": True},
    ),
    "deepseek": Family(  # https://api-docs.deepseek.com/guides/thinking_mode
        "deepseek-v4-pro",
        ("chat",),
        {"require_reasoning_content": True, "reserve_output": True},
    ),
    "kimi": Family("kimi-k2.6", ("chat",), {"require_reasoning_content": True}),  # MoonshotAI/kimi-agent-sdk#169
    "mistral": Family(
        "mistral-large-latest",
        ("chat",),
        {
            "mistral_roles": True,  # mistral_common/protocol/instruct/validator.py
            "short_call_ids": True,  # the same, and avante-corp/avante.nvim#2951
            "known_parameters": (*_MISTRALS_PARAMETERS.split(), _STREAM_OPTIONS),
            "reasoning_field": None,
            "reserve_output": True,
        },
    ),
    "groq": Family(
        "openai/gpt-oss-120b",
        ("chat",),
        {
            "known_parameters": (*_GROQS_PARAMETERS.split(), _STREAM_OPTIONS),
            "max_tools": 128,
            "reasoning_field": "reasoning",  # groq/types/chat/chat_completion_assistant_message_param.py
            "refuse_tools_in_json_mode": True,  # vercel/ai#16540
            "x_groq_usage": True,  # groq/types/chat/chat_completion_chunk.py
            "overflow": "plain",  # thepersonalaicompany/amurex-backend#51
        },
    ),
    "xai": Family("grok-4", ("chat", "responses"), {"bind_thinking": False}),  # no rule of its own was found
    "ollama": Family(  # through its OpenAI-compatible endpoint
        "qwen3:32b",
        ("chat",),
        {"overflow": "truncate", "cache": "none", "reasoning_field": "reasoning"},  # ollama/ollama#14259
    ),
    "vllm": Family(
        "Qwen/Qwen3-32B",
        ("chat",),
        {
            "reserve_output": True,  # vllm-project/vllm#20409
            "strict_roles": True,  # the strictest of the chat templates: charmbracelet/crush#279
            "cache": "none",  # it has one, but bills nothing less
        },
    ),
}
