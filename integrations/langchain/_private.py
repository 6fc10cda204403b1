"""Every private name of LangChain, LangGraph and deepagents that this adapter relies on, and the checks of them."""

import inspect
import sys
from collections.abc import Mapping
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from langchain.agents import factory
from langchain_core.runnables import RunnableConfig

from ctxmw.runtime.extras import require_names

_LANGCHAIN = "langchain", "1.3", "1.7.1"
_LANGGRAPH = "langgraph", "1.2", "1.3.6"
_DEEPAGENTS = "deepagents", "0.7", "0.7.59"

MODEL_NODE, TOOL_NODE = "model", "tools"
THREAD_TOOL_CALLS, RUN_TOOL_CALLS, ALL_TOOLS = "thread_tool_call_count", "run_tool_call_count", "__all__"
_MODEL_HANDLERS = "_execute_model_sync", "_execute_model_async"
_RUN_PREFIX, _CHECKPOINTER = "__pregel", "__pregel_checkpointer"
_SUMMARISER = "SummarizationMiddleware"
_FRAMES_TO_CREATE_AGENT = 3
"""Our property, and on Python 3.11 a list comprehension, lie between."""


def check_langchain() -> None:
    require_names(factory, ["_supports_provider_strategy"], *_LANGCHAIN)
    code = inspect.unwrap(factory.create_agent).__code__
    spelled = [getattr(constant, "co_name", constant) for constant in code.co_consts]
    wanted = [*_MODEL_HANDLERS, MODEL_NODE, TOOL_NODE, "state_schema"]
    require_names(_having("create_agent", [*spelled, *code.co_varnames, *code.co_cellvars]), wanted, *_LANGCHAIN)
    constants = vars(sys.modules.get("langgraph._internal._constants", SimpleNamespace()))
    require_names(_having("config", [*constants.values()]), [_CHECKPOINTER], *_LANGGRAPH)


def is_the_model(handler: object) -> bool:
    """Whether no middleware stands between us and the model."""
    return getattr(handler, "__name__", "") in _MODEL_HANDLERS


def checkpointer_of(config: RunnableConfig) -> Any:
    return config.get("configurable", {}).get(_CHECKPOINTER)


def is_inside_run(configurable: Mapping[str, Any]) -> bool:
    return any(key.startswith(_RUN_PREFIX) for key in configurable)


def has_native_output(model: Any, tools: list[Any]) -> bool:
    return factory._supports_provider_strategy(model, tools=tools)


def makes_tools_strict(model: Any) -> bool:
    is_openai = getattr(factory, "_is_openai_compatible_model", None)  # older versions make every model's strict
    return not is_openai or (is_openai(model) and not getattr(model, "use_responses_api", False))


def summariser_name_if_deepagents_asks() -> str:
    """For a property to call. Were the name another, both summarisers would run."""
    if not sys._getframe(2).f_globals.get("__name__", "").startswith("deepagents."):
        return ""
    built_in = getattr(import_module("deepagents.middleware"), _SUMMARISER, None)
    require_names(_having("middleware", [built_in and object.__new__(built_in).name]), [_SUMMARISER], *_DEEPAGENTS)
    return _SUMMARISER


def schema_given_to_create_agent() -> type | None:
    """For a property to call while `create_agent` reads it. A middleware is told nothing of its agent."""
    frame: Any = sys._getframe(1)
    for _ in range(_FRAMES_TO_CREATE_AGENT):
        if frame and frame.f_code is inspect.unwrap(factory.create_agent).__code__:
            return frame.f_locals.get("state_schema")  # type: ignore[no-any-return]
        frame = frame and frame.f_back
    return None


def _having(owner: str, values: list[object]) -> object:
    """Names that are values in the host's code, as attributes that can be checked."""
    return SimpleNamespace(**{value: True for value in values if isinstance(value, str)} | {"__name__": owner})
