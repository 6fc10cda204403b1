"""A memory's tools as LangChain's."""

from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain.tools import ToolRuntime
from langchain_core.runnables.config import ensure_config
from langchain_core.tools import BaseTool, StructuredTool

from ctxmw.integrations._langchain_host import ids_of
from ctxmw.integrations._langchain_models import is_forced
from ctxmw.integrations.langchain import state
from ctxmw.runtime.memory_hook import answer_after_pause, tools_for
from ctxmw.runtime.memory_protocol import MemoryLike
from ctxmw.runtime.own_tools import ToolSpec


class MemoryTool(StructuredTool):
    """One of ours, as opposed to an application's tool of the same name."""


class MemoryTools:
    def __init__(self, memory: MemoryLike | None) -> None:
        self._memory = memory
        self.tools = [_tool(memory, spec) for spec in memory.tools] if memory else []

    def offer(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        """The request, without these tools if they can't be used in it."""
        if not self.tools:
            return request
        user = ids_of(ensure_config(), request.runtime)[1]
        if tools_for(self._memory, user) and not is_forced(request.tool_choice):
            return request
        ours = set(map(id, self.tools))
        return request.override(tools=[tool for tool in request.tools if id(tool) not in ours])


def _tool(memory: MemoryLike, spec: ToolSpec) -> BaseTool:
    def use(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
        if call := state.find_call(runtime):
            return call.memory.answer(spec.name, arguments)
        user = ids_of(runtime.config, runtime)[1]
        return answer_after_pause(memory, user, state.read(runtime.state), spec.name, arguments)

    return MemoryTool(name=spec.name, description=spec.description, args_schema=spec.parameters, func=use)
