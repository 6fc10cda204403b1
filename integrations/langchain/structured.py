"""A summary's request has no output schema, but it keeps the tools that the schema brought, for the prompt cache."""

from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain.agents.structured_output import AutoStrategy, ProviderStrategy, ToolStrategy
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from ctxmw.integrations.langchain import _private


def without_schema(request: ModelRequest[Any]) -> ModelRequest[Any]:
    answer, tools, settings = request.response_format, request.tools, request.model_settings
    if answer is not None and not isinstance(answer, ToolStrategy | ProviderStrategy):
        schema = answer.schema if isinstance(answer, AutoStrategy) else answer
        is_native = _private.has_native_output(request.model, tools)
        answer = ProviderStrategy(schema) if is_native else ToolStrategy(schema)
    if isinstance(answer, ToolStrategy):
        tools = [*tools, *map(_as_tool, answer.schema_specs)]  # declared as ordinary tools, they force nothing
    elif answer and tools and _private.makes_tools_strict(request.model):
        settings = {**settings, "strict": True}
    return request.override(tools=tools, model_settings=settings, response_format=None, tool_choice=None)


def answering_tools(request: ModelRequest[Any]) -> frozenset[str]:
    """The names of the tools whose result ends a run."""
    answer = request.response_format
    if isinstance(answer, AutoStrategy):
        answer = ToolStrategy(answer.schema)
    direct = [tool for tool in request.tools if isinstance(tool, BaseTool) and tool.return_direct]
    return frozenset(tool.name for tool in (*direct, *getattr(answer, "schema_specs", ())))


def _as_tool(spec: Any) -> dict[str, Any]:
    tool = StructuredTool(args_schema=spec.json_schema, name=spec.name, description=spec.description)
    return convert_to_openai_tool(tool)
