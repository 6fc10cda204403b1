"""What LangChain, deepagents and MCP say of a tool. It is read from the object, so an application's tool that only
has the same name is not taken for theirs."""

import inspect
from typing import Any

from langchain_core.tools import BaseTool

from ctxmw.engine.detect.declarations import NO_KIND, ToolKind
from ctxmw.integrations._tools import annotated_kind

_PACKAGES = ("langchain", "langchain_anthropic", "deepagents")
# Tools that run commands or write files are left out, since their arguments tell more than their names.
_OWN_TOOLS = {
    **dict.fromkeys(("ls", "read_file", "glob", "grep", "glob_search", "grep_search"), ToolKind.READ),
    **dict.fromkeys(("check_async_task", "list_async_tasks"), ToolKind.READ),
    **dict.fromkeys(("task", "start_async_task", "update_async_task", "memory"), ToolKind.UNKNOWN),
    "delete": ToolKind.WRITE,
    "write_todos": ToolKind.TODO_LIST,
}


def kind_of(tool: BaseTool) -> ToolKind:
    metadata: dict[str, Any] = tool.metadata or {}
    if metadata.get("langchain_tool_search"):  # the application may rename the search, but not its dispatcher
        return NO_KIND if tool.name == "call_tool" else ToolKind.INSTRUCTIONS | ToolKind.SEARCHES_TOOLS
    function = _function(tool)
    # langchain.mcp nests the annotations, and langchain-mcp-adapters spreads them over the metadata.
    if kind := annotated_kind(_nested(metadata, "mcp", "tool", "annotations") or metadata):
        return kind | _consults(function)
    return _OWN_TOOLS.get(tool.name, NO_KIND) if is_built_in(tool) else _consults(function)


def is_built_in(tool: BaseTool) -> bool:
    """Whether one of the frameworks' own middleware brought it."""
    module = str(getattr(_function(tool), "__module__", ""))
    return module.partition(".")[0] in _PACKAGES and ".middleware" in module


def _function(tool: BaseTool) -> object:
    return inspect.unwrap(getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run)


def _consults(function: object) -> ToolKind:
    """Calling `interrupt` is how a tool waits for a person in LangGraph."""
    names = getattr(getattr(function, "__code__", None), "co_names", ())
    return ToolKind.CONSULTS if "interrupt" in names else NO_KIND


def _nested(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
