"""The config of a graph's run: whose conversation it is, and what the runnables called from here inherit."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config

from ctxmw.runtime.host import Scope

PROBE_KEY = "__ctxmw_probe"
"""Marks a run that is to stop at its model call. Its value says whether the thread has storage."""


def scope_of(config: RunnableConfig, runtime: Any, credentials: str) -> Scope:
    configurable = config.get("configurable", {})
    *parents, _ = configurable.get("checkpoint_ns", "").split("|")
    return Scope(
        conversation=str(configurable.get("thread_id") or ""),
        user=user_of(runtime, configurable),
        agent=config.get("metadata", {}).get("lc_agent_name") or "",
        credentials=credentials,
        by_content=bool(parents),  # several subgraphs can run at once in one thread
        # An agent that is a node of a larger graph talks to the real user.
        delegated=any(parent.startswith("tools:") for parent in parents),
    )


def user_of(runtime: Any, configurable: dict[str, Any]) -> str:
    user = from_run("user_id", runtime, configurable)
    return "" if user is None else str(user)


def from_run(name: str, runtime: Any, configurable: dict[str, Any]) -> object:
    """A value of the run's `context`, or else of its `configurable`."""
    context = runtime.context if runtime else None
    value = context.get(name) if isinstance(context, dict) else getattr(context, name, None)
    return configurable.get(name) if value is None else value


def checkpointer_of(config: RunnableConfig) -> Any:
    return config.get("configurable", {}).get("__pregel_checkpointer")


def has_storage(config: RunnableConfig) -> bool:
    return checkpointer_of(config) is not None or bool(config.get("configurable", {}).get(PROBE_KEY))


@contextmanager
def configured(config: RunnableConfig | None) -> Iterator[None]:
    """Set the config that LangChain's runnables inherit."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        with suppress(ValueError):  # an abandoned task is closed in another context
            var_child_runnable_config.reset(token)
