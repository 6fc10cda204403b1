"""The config of an agent's run: whose conversation it is, and whether it has storage."""

from typing import Any

from langchain_core.runnables import RunnableConfig

from ctxmw.integrations._langchain_host import parents_of, scope_of
from ctxmw.integrations.langchain._private import TOOL_NODE, checkpointer_of
from ctxmw.runtime.host import Scope

PROBE_KEY = "__ctxmw_probe"
"""Marks a run that is to stop at its model call. Its value says whether the thread has storage."""


def agent_scope(config: RunnableConfig, runtime: Any, credentials: str) -> Scope:
    scope, name = scope_of(config, runtime, credentials), config.get("metadata", {}).get("lc_agent_name")
    if not (name or scope.by_content):
        return scope
    # An agent that is a node of a larger graph talks to the real user.
    is_delegated = any(parent.startswith(f"{TOOL_NODE}:") for parent in parents_of(config))
    return scope._replace(agent=name or "", delegated=is_delegated)


def has_storage(config: RunnableConfig) -> bool:
    return checkpointer_of(config) is not None or bool(config.get("configurable", {}).get(PROBE_KEY))
