"""What a file records of a call's tokens and price, in the spelling of any host."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ctxmw.cli.errors import WRONG_SHAPE
from ctxmw.cli.readers.fields import find
from ctxmw.cli.transcript import Spent
from ctxmw.engine.effects import Usage
from ctxmw.formats import anthropic_messages, openai_chat, openai_responses

_PLACES = (
    *("usage", "usageMetadata", "metrics"),
    *("message.usage", "kwargs.usageMetadata", "data.usageMetadata"),  # pi's entries, and LangChain's dumps
)
_INPUT = ("inputTokens", "promptTokens", "promptTokenCount", "input")
_OUTPUT = ("outputTokens", "completionTokens", "candidatesTokenCount", "output")
_CACHED = ("inputTokenDetails.cacheRead", "cachedInputTokens", "cachedContentTokenCount", "cacheReadTokens")
_WRITTEN = ("inputTokenDetails.cacheCreation", "cacheWriteTokens")
# pi and Bedrock count these beside the input, not as a part of it.
_CACHED_APART = ("cacheRead", "cacheReadInputTokens")
_WRITTEN_APART = ("cacheWrite", "cacheWriteInputTokens")
_MOST = 10**9
"""No call has this many tokens or costs this many dollars."""


def spent_on(fields: object) -> Spent | None:
    """Of a stored reply. Logs use these names for all sorts of things, so a value that is no count is passed over."""
    counts = find(fields, *_PLACES)
    if isinstance(counts, Mapping):
        with suppress(*WRONG_SHAPE):
            return spent(_read_usage(counts), find(counts, "cost.total", "cost"))
    return None


def spent(usage: Usage, usd: Any = None) -> Spent | None:
    """None for counts that can't be a call's."""
    passes = (usage, *usage.other_passes)
    counts = [count for each in passes for count in (each.input, each.cached, each.output, each.cache_written)]
    if not (usage.input and all(isinstance(count, int) and 0 <= count < _MOST for count in counts)):
        return None
    with suppress(*WRONG_SHAPE):
        if 0 < float(usd) < _MOST:
            return Spent(usage, float(usd))
    return Spent(usage)


def _read_usage(counts: Mapping[str, Any]) -> Usage:
    if "prompt_tokens" in counts:
        return openai_chat.read_usage(counts)
    if "input_tokens_details" in counts:
        return openai_responses.read_usage(counts)
    if "cache_read_input_tokens" in counts or "cache_creation_input_tokens" in counts:
        return anthropic_messages.read_usage(counts)
    size, output, cached, written, cached_apart, written_apart = (
        int(find(counts, *names) or 0) for names in (_INPUT, _OUTPUT, _CACHED, _WRITTEN, _CACHED_APART, _WRITTEN_APART)
    )
    if cached + written > size:  # Agno passes on Claude's counts, which are apart too
        size += cached + written
    output += int(find(counts, "thoughtsTokenCount") or 0)
    return Usage(size + cached_apart + written_apart, cached + cached_apart, output, written + written_apart)
