"""The tools that an Agno model's requests carry while they are deferred."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from agno.models.base import Model
from agno.models.message import Message

from ctxmw.engine.deferral.toolset import Toolset
from ctxmw.integrations._deferral import arranged, deferring
from ctxmw.integrations.agno import parameters
from ctxmw.runtime.own_tools import with_listing

_TOOLKIT_MODULES = ("agno.tools.", "agno.utils.mcp")


def offered(toolset: Toolset, schemas: Sequence[Any], finder: dict[str, Any]) -> list[Any]:
    return arranged(toolset, schemas, with_listing(finder, toolset.listing), _deferring)


def built_in(tools: Iterable[Any]) -> set[str]:
    """The tools that Agno itself adds, such as a team's for delegating. Its system prompt counts on them."""
    modules = ((tool, str(getattr(getattr(tool, "entrypoint", None), "__module__", ""))) for tool in tools)
    return {tool.name for tool, name in modules if name.startswith("agno.") and not name.startswith(_TOOLKIT_MODULES)}


def takes_references(model: Model) -> bool:
    return parameters.is_claude(model) and _passes_result_blocks()


@functools.cache
def _passes_result_blocks() -> bool:
    """Whether a result can hold references to tools. Older versions of Agno turn every result into a string."""
    from agno.utils.models.claude import format_messages

    blocks = [{"type": "tool_reference", "tool_name": "any"}]
    messages, _ = format_messages([Message(role="tool", tool_call_id="any", content=blocks)])
    return any(isinstance(block, dict) and block.get("content") == blocks for block in messages[0]["content"])


def _deferring(schema: dict[str, Any]) -> dict[str, Any]:
    """The tool with `defer_loading`, in Anthropic's own form. Converting its usual form, Agno would drop the flag."""
    from agno.utils.models.claude import format_tools_for_model

    return deferring((format_tools_for_model([schema]) or [schema])[0])
