"""A memory's tools as LangChain's."""

from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain.tools import ToolRuntime
from langchain_core.runnables.config import ensure_config
from langchain_core.tools import BaseTool, StructuredTool

from ctxmw.integrations._langchain_messages import last_reply
from ctxmw.integrations._langchain_models import is_forced
from ctxmw.integrations.langchain.config import user_of
from ctxmw.runtime import awaiting
from ctxmw.runtime.host import PLAN_KEY
from ctxmw.runtime.memory_hook import answer_after_pause, tools_for
from ctxmw.runtime.memory_protocol import MemoryLike, ToolSpec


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
        user = user_of(request.runtime, ensure_config().get("configurable", {}))
        if tools_for(self._memory, user) and not is_forced(request.tool_choice):
            return request
        ours = set(map(id, self.tools))
        return request.override(tools=[tool for tool in request.tools if id(tool) not in ours])


def _tool(memory: MemoryLike, spec: ToolSpec) -> BaseTool:
    def use(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
        if call := awaiting.find(last_reply(runtime.state["messages"])):
            return call.memory.answer(spec.name, arguments)
        user = user_of(runtime, runtime.config.get("configurable", {}))
        return answer_after_pause(memory, user, runtime.state.get(PLAN_KEY), spec.name, arguments)

    return MemoryTool(name=spec.name, description=spec.description, args_schema=spec.parameters, func=use)
