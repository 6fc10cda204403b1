"""What Agno and MCP say of an agent's tools. A model call is given only their schemas, which leave that out."""

import inspect
from collections.abc import Iterator
from typing import Any

from agno.tools.function import Function
from agno.tools.toolkit import Toolkit

from ctxmw.engine.detect.declarations import NO_KIND, ToolKind
from ctxmw.integrations._tools import annotated_kind
from ctxmw.integrations.agno import _private

_SKILLS = dict.fromkeys(("get_skill_instructions", "get_skill_reference"), ToolKind.INSTRUCTIONS)
_TEAM_TASKS = dict.fromkeys(("create_task", "update_task_status", "list_tasks", "add_task_note"), ToolKind.TODO_ITEM)
# Tools that run commands or are given a file's content are left out, since their arguments tell what they do.
_OWN_TOOLKITS = {
    **dict.fromkeys(("get_user_input", "ask_user"), ToolKind.QUESTION),
    **dict.fromkeys(("think", "analyze"), ToolKind.READ),
    **dict.fromkeys(("delete_file", "move_file", "replace_file_chunk", "email_user", "send_email"), ToolKind.WRITE),
}


class ToolKinds:
    """The kinds of one agent's tools. They are read at a run's first model call, once MCP servers have connected."""

    def __init__(self) -> None:
        self._tools: object = None
        self._built_in: dict[str, ToolKind] = {}
        self._last: tuple[str | None, dict[str, ToolKind]] = None, {}

    def watch(self, agent: Any) -> None:
        has_skills, has_tasks = getattr(agent, "skills", None), getattr(agent, "mode", None) == "tasks"
        self._built_in = (_SKILLS if has_skills else {}) | (_TEAM_TASKS if has_tasks else {})
        self._tools, self._last = agent.tools, (None, {})

    def of_run(self, run_id: str, context: object) -> dict[str, ToolKind]:
        """`context` is the run's, in which Agno puts the tools that a factory makes."""
        known, kinds = self._last
        if known != run_id:
            tools = getattr(context, "tools", None) or self._tools
            kinds = self._built_in | {name: kind for name, kind in _kinds(tools) if kind}
            self._last = run_id, kinds
        return kinds


def _kinds(tools: object) -> Iterator[tuple[str, ToolKind]]:
    for tool in tools if isinstance(tools, list | tuple) else ():
        if isinstance(tool, Function):
            yield tool.name, _kind(tool)
        elif isinstance(tool, Toolkit):
            own = _OWN_TOOLKITS if type(tool).__module__.startswith("agno.tools.") else {}
            for name, function in (tool.functions | getattr(tool, "async_functions", {})).items():
                yield name, _kind(function) | own.get(name, NO_KIND)
        elif getattr(tool, _private.APPROVAL_MARK, None):  # a plain function under @approval
            yield tool.__name__, ToolKind.NEEDS_APPROVAL


def _kind(function: Function) -> ToolKind:
    kind = annotated_kind(getattr(function, "annotations", None) or _mcp_annotations(function.entrypoint))
    # A person's reason for refusing a call is stored as the tool's error, with nothing to tell the two apart.
    if function.requires_confirmation:
        kind |= ToolKind.NEEDS_APPROVAL
    return kind | ToolKind.CONSULTS if function.requires_user_input else kind


def _mcp_annotations(entrypoint: Any) -> object:
    """MCPTools keeps the server's description of a tool nowhere but in the closure that calls it."""
    if getattr(entrypoint, "__module__", "") != "agno.utils.mcp":
        return None
    function = inspect.unwrap(entrypoint)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    return getattr(cells["tool"].cell_contents, "annotations", None) if "tool" in cells else None
