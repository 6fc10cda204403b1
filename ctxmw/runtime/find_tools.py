"""The `find_tools` tool as the model sees it."""

from collections.abc import Collection
from typing import Any

from ctxmw.runtime.recall_tool import DEFERRED
from ctxmw.runtime.tool_spec import ToolSpec

NAMES = ("find_tools", "find_more_tools")
"""The second is for a bot that has a `find_tools` of its own."""

DESCRIPTION = (
    "You have more tools than are shown. Load those that you need, by name or by what they do, and then call them. "
    "Ask for all that the task needs at once."
)
QUERY = "Tool names, separated by commas, or a need in words."
"""The list of names is added here, since OpenAI and Azure may reject a tool's description of over 1,024 characters."""


def find_tools(query: str | None = None, **_: object) -> str:
    """Run the tool. Store what it returns as the result: the answer is put in its place when that is sent."""
    return DEFERRED


def definition(name: str, schema_key: str = "parameters", strict: bool = False) -> dict[str, Any]:
    """The tool, for a host or an application to bind."""
    if name not in NAMES:
        raise ValueError(f"The find_tools tool can't be named {name!r}. Choose {' or '.join(map(repr, NAMES))}.")
    schema = {
        "type": "object",
        "properties": {"query": {"type": "string", "description": QUERY}},
        "required": ["query"],
    }
    return ToolSpec(name, DESCRIPTION, schema).definition(schema_key, strict)


def with_listing(schema: Any, listing: str) -> Any:
    """A copy of the definition, in any provider's form, that names the deferred tools."""
    if isinstance(schema, dict):
        return {key: with_listing(value, listing) for key, value in schema.items()}
    return f"{QUERY} {listing}" if schema == QUERY else schema


def free_name(taken: Collection[str]) -> str:
    return next((name for name in NAMES if name not in taken), "")
