"""What an agent's request says of its model and tools. That seldom changes, so it is read again only when it does."""

from collections.abc import Sequence
from operator import is_
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.tools import BaseTool

from ctxmw.integrations._langchain_messages import format_with
from ctxmw.integrations._langchain_models import ModelReading, is_forced, measure_tool
from ctxmw.integrations._summary_request import constrains_answer
from ctxmw.integrations.langchain import deferral
from ctxmw.integrations.langchain.features import features_of, is_lost_by_binding
from ctxmw.integrations.langchain.memory_tools import MemoryTool
from ctxmw.integrations.langchain.structured import answering_tools
from ctxmw.runtime.own_tools import RECALL
from ctxmw.runtime.reporting import say_once
from ctxmw.runtime.snapshot import freeze

_WRAPPED = (
    "The agent has no tools, and LangChain would drop what is bound to its model in order to add ctxmw's, so they are "
    "left out. Give create_agent the plain model, and its built-in tools as tools=."
)


class RequestReading:
    def __init__(self, request: ModelRequest[Any], recall_tools: Sequence[BaseTool]) -> None:
        self._objects = _objects_in(request)
        # Copies, so that an edit in place shows as a difference.
        self._tools: list[Any] = [freeze(tool) if type(tool) is dict else tool for tool in request.tools]
        self._settings = freeze(request.model_settings), freeze(request.tool_choice)
        self.model = ModelReading(request.model, dict(request.model_settings))
        self._is_model_unchanged = self.model.watch()
        self.answering_tools = answering_tools(request)
        self.format = format_with(self.answering_tools)
        asked = {**request.model_settings, "tool_choice": request.tool_choice}
        self.constrains_answer = bool(request.response_format) or constrains_answer(asked)

        ours = set(map(id, recall_tools))
        offered: list[Any] = [tool for tool in request.tools if type(tool) is not deferral.FindTool]
        self.is_unbound = not request.response_format and all(
            id(tool) in ours or type(tool) is MemoryTool for tool in offered
        )
        """Without any tool or schema, LangChain calls the model as it was given."""
        if offered and self.is_unbound and is_lost_by_binding(request.model):
            say_once(_WRAPPED)
            offered = []
        self.own_tools = [tool for tool in offered if id(tool) not in ours]
        self.schemas = [schema for tool in self.own_tools if (schema := tool if type(tool) is dict else tool.extras)]
        """The parts of those that may carry a cache breakpoint."""
        self.measured = tuple(map(measure_tool, self.own_tools))
        self.memory_tools = list(map(type, self.own_tools)).count(MemoryTool)
        self.features = tuple(features_of(request, self.model)) if len(self.measured) == self.memory_tools else ()
        self.finder = deferral.finder_in(request.tools, self.measured)
        # An allow-list may have removed ours. The spare stands in only for a name that the application took.
        name = "" if is_forced(request.tool_choice) else RECALL.free_name([tool.name for tool in self.measured])
        self.recall: BaseTool | None = next((tool for tool in offered if id(tool) in ours and tool.name == name), None)

    def holds_for(self, request: ModelRequest[Any]) -> bool:
        """Equal objects won't do: those held here are sent on, and may have been edited for another conversation."""
        return (
            all(map(is_, _objects_in(request), self._objects))
            and request.tools == self._tools
            and (request.model_settings, request.tool_choice) == self._settings
            and self._is_model_unchanged()
        )


def _objects_in(request: ModelRequest[Any]) -> tuple[object, ...]:
    return request.model, request.response_format, *request.tools, *request.model_settings.values()
