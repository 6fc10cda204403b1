"""A memory's tools as Agno's."""

import copy
from collections.abc import Callable
from typing import Any

from agno.tools.function import Function

from ctxmw.integrations.agno import stamps
from ctxmw.runtime import awaiting
from ctxmw.runtime.memory_protocol import MemoryLike, ToolSpec
from ctxmw.runtime.remembering import answer_after_pause, tools_for


def with_memory_tools(memory: MemoryLike, keywords: dict[str, Any], last_reply: Callable[[], Any]) -> list[Any]:
    """The tools of a model's loop, plus ours. One of the application's keeps its name."""
    tools, user = keywords.get("tools") or [], keywords["run_response"].user_id or ""
    if keywords.get("tool_choice") not in (None, "auto"):
        return tools

    def function(spec: ToolSpec) -> Function:
        def use(**arguments: Any) -> str:
            if call := awaiting.find(last_reply()):
                return call.memory.answer(spec.name, arguments)
            stored = next(filter(None, map(stamps.read, reversed(keywords["messages"]))), None)
            return answer_after_pause(memory, user, stored, spec.name, arguments)

        return Function(
            name=spec.name,
            description=spec.description,
            parameters=copy.deepcopy(spec.parameters),
            entrypoint=use,
            skip_entrypoint_processing=True,
        )

    taken = {getattr(tool, "name", "") for tool in tools}
    return [*tools, *(function(spec) for spec in tools_for(memory, user) if spec.name not in taken)]
