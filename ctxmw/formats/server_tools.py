"""Signs that the provider ran tools of its own.

It then reads the prompt once for each round, and reports the sum as the input. Anthropic says so in
anthropic/types/beta/beta_usage.py; for OpenAI it was measured in github.com/turnstonelabs/turnstone/issues/1191.
"""

from collections.abc import Mapping

_COUNTERS = ("server_tool_use", "server_tool_use_details")
"""Anthropic's name, which LiteLLM passes on, and OpenRouter's."""
_USES = ("server_tool_use", "mcp_tool_use", "server_tool_call", "server_tool_call_chunk")
"""Anthropic's blocks, and LangChain's standard ones."""
_RUN_BY_THE_APPLICATION = ("tool_call", "invalid_tool_call", "function_call")


def in_usage(usage: object) -> bool:
    counters = [usage.get(name) for name in _COUNTERS] if isinstance(usage, Mapping) else ()
    return any(any(counts.values()) for counts in counters if isinstance(counts, Mapping))


def in_content(blocks: object) -> bool:
    """Given the blocks of a reply, or its items on the Responses API."""
    return type(blocks) is list and any(_is_use(block) for block in blocks if type(block) is dict)


def _is_use(block: Mapping[str, object]) -> bool:
    kind = str(block.get("type"))
    if kind.endswith("_call") and kind not in _RUN_BY_THE_APPLICATION:
        return not block.get("call_id") or block.get("execution") == "server"
    return kind in _USES
