"""Read back the plans of a subgraph's earlier runs in a thread.

LangGraph starts each run of a subgraph with an empty state, under a namespace such as `team:TASK|coder:TASK`. The
earlier runs are still in the checkpointer, and each of the parent's checkpoints names the tasks that it started.
"""

from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig

from ctxmw.integrations._langchain_host import parents_of
from ctxmw.integrations.langchain import state
from ctxmw.runtime import pointers
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.host import PLAN_KEY

_PAGE, _PAGES = 8, 8
"""Each checkpoint read is a whole history, so they are read a few at a time, and only those of some twenty turns."""


def earlier_plans(config: RunnableConfig, checkpointer: Any, is_async: bool) -> Steps[list[object]]:
    """The subgraph's plans from the latest step of its parent in which it left any."""
    thread = config["configurable"]["thread_id"]
    path = parents_of(config)

    def at(namespace: Sequence[str]) -> dict[str, Any]:
        return {"configurable": {"thread_id": thread, "checkpoint_ns": "|".join(namespace)}}

    def search(parent: list[str]) -> Steps[list[object]]:
        if len(parent) == len(path):
            last = yield (checkpointer.aget_tuple if is_async else checkpointer.get_tuple)(at(parent))
            plan = last and (yield from _plan_in(last, checkpointer, is_async))
            return [plan] if plan else []
        node, _, task = path[len(parent)].partition(":")
        if not task:  # the number of one among several subgraphs that a node calls
            return (yield from search([*parent, node]))
        before, plans = None, list[object]()
        for _ in range(_PAGES):
            listing = (checkpointer.alist if is_async else checkpointer.list)(at(parent), before=before, limit=_PAGE)
            page = yield _collected(listing) if is_async else list(listing)
            for step in page:
                for task in {write[0] for write in step.pending_writes or ()}:
                    plans += yield from search([*parent, f"{node}:{task}"])
                if plans:
                    return plans
            if len(page) < _PAGE:
                break
            before = page[-1].config
        return plans

    return (yield from search([]))


def _plan_in(saved: Any, checkpointer: Any, is_async: bool) -> Steps[object]:
    value, writes = saved.checkpoint["channel_values"].get(PLAN_KEY), []
    if value is None and PLAN_KEY in saved.checkpoint["channel_versions"]:  # it is stored as changes
        read = checkpointer.aget_delta_channel_history if is_async else checkpointer.get_delta_channel_history
        found = (yield read(config=saved.config, channels=[PLAN_KEY]))[PLAN_KEY]
        value, writes = found.get("seed"), found["writes"]
    channel = state.DELTA_CHANNEL.from_checkpoint(value or {})
    channel.replay_writes(writes)
    plan = state.read({PLAN_KEY: channel.get()})
    return None if pointers.place_of(plan) else plan


async def _collected(listing: Any) -> list[Any]:
    return [item async for item in listing]
