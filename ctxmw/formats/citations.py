"""Citations in a text block: Anthropic's and Bedrock's `citations`, and OpenAI's and LangChain's `annotations`."""

from typing import Any

SOURCES = frozenset(
    {
        *("search_result", "web_search_tool_result", "web_fetch_tool_result"),
        *("server_tool_result", "text-plain"),  # LangChain's names for a server tool's result and a text document
    }
)
"""The kinds of block, beside documents, that a citation may point at."""


def has_any(block: Any) -> bool:
    """OpenAI's own annotations name a file or an address, so they hold whatever else is in view."""
    if not isinstance(block, dict):
        return False
    annotations = block.get("annotations") or ()
    is_standard = any(isinstance(each, dict) and each.get("type") == "citation" for each in annotations)
    return is_standard or bool(block.get("citations"))


def removed(block: dict[str, Any]) -> dict[str, Any]:
    return {key: [] if key == "annotations" else value for key, value in block.items() if key != "citations"}
