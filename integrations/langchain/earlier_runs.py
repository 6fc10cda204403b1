"""Read back the plans of a subgraph's earlier runs in a thread.

LangGraph starts each run of a subgraph with an empty state, under a namespace such as `team:TASK|coder:TASK`. The
earlier runs are still in the checkpointer, and each of the parent's checkpoints names the tasks that it started.
"""

from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig

from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.host import PLAN_KEY

_PAGE, _PAGES = 8, 8
"""Each checkpoint read is a whole history, so they are read a few at a time, and only those of some twenty turns."""


def earlier_plans(config: RunnableConfig, checkpointer: Any, is_async: bool) -> Steps[list[object]]:
    """Those of the latest step of the parent that left any."""
    thread = config["configurable"]["thread_id"]
    *path, _ = config["configurable"]["checkpoint_ns"].split("|")

    def at(namespace: Sequence[str]) -> dict[str, Any]:
        return {"configurable": {"thread_id": thread, "checkpoint_ns": "|".join(namespace)}}

    def search(parent: list[str]) -> Steps[list[object]]:
        if len(parent) == len(path):
            last = yield (checkpointer.aget_tuple if is_async else checkpointer.get_tuple)(at(parent))
            plan = last and last.checkpoint["channel_values"].get(PLAN_KEY)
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


async def _collected(listing: Any) -> list[Any]:
    return [item async for item in listing]
