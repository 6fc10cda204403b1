"""What ctxmw uses of Agno beyond its documented API. `manage` checks it, since a renamed hook would fail silently."""

import sys
from traceback import walk_stack
from typing import Any

from ctxmw.runtime.extras import require_names

LOWEST = "2.5.4"
"""The first to count a run's usage by model."""
NEWEST_TESTED = "3.3.7"

# Overridden on a model.
INVOKE, AINVOKE = "_invoke_with_retry", "_ainvoke_with_retry"
STREAM, ASTREAM = "_invoke_stream_with_retry", "_ainvoke_stream_with_retry"
LOOPS = ("response", "aresponse", "response_stream", "aresponse_stream")
PARSERS = ("_parse_provider_response", "_parse_provider_response_delta")
CACHE_KEY = "_get_model_cache_key"
CALLS_TO_RUN = "get_function_calls_to_run"

# Overridden on an agent, a team or a workflow, each of which has some of them.
STARTS = ("initialize_agent", "initialize_team", "initialize_workflow")
AFTER_PRE_HOOKS = ("get_tools", "aget_tools", "get_system_message", "aget_system_message")

# Only some classes or versions have these, so they can't be checked.
FORMAT_MESSAGE = "_format_message"
FORMAT_MESSAGES = "_format_messages"
FORMAT_TOOLS = "_format_tool_params"
IS_REASONING_MODEL = "_using_reasoning_model"
FIND_INTERACTION = "_find_previous_interaction"
APPROVAL_MARK = "_agno_approval_type"
LEARNING = "_learning"
_RUN_MODULES = ("agno.agent._run", "agno.team._run")
_RUN_LOCALS = (("agent", "team"), ("run_context",), ("session", "agent_session", "team_session"))


def runs_on_stack() -> list[tuple[Any, ...]]:
    """The agent or team, the context and the session of each run that led to this call, the outermost first.

    They are read off the stack because a team that continues a run passes its session to no method that we can hook.
    """
    frames = [frame for frame, _ in walk_stack(sys._getframe()) if frame.f_globals.get("__name__") in _RUN_MODULES]
    found = [tuple(next(filter(None, map(f.f_locals.get, names)), None) for names in _RUN_LOCALS) for f in frames]
    return list(filter(all, reversed(found)))


def check() -> None:
    # Imported late, so that `LOWEST` can be read before a version that is too old fails to import.
    from agno.agent import Agent
    from agno.models.base import Model
    from agno.team import Team

    needed = {
        Model: (INVOKE, AINVOKE, STREAM, ASTREAM, *LOOPS, *PARSERS, CACHE_KEY, CALLS_TO_RUN),
        Agent: ("initialize_agent", *AFTER_PRE_HOOKS),
        Team: ("initialize_team", "get_system_message", "aget_system_message"),
    }
    for kind, names in needed.items():
        require_names(kind, names, "agno", LOWEST, NEWEST_TESTED)
