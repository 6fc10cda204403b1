"""LangChain's limits on calls are set for the application's own work, so what our tools took of them is given back.

That is done one step later, when it is known which calls ran. So no call of the application's ever passes its limit.
"""

from collections.abc import Collection, Mapping
from itertools import islice
from typing import Any

from langchain_core.messages import AIMessage

from ctxmw.integrations.langchain import _private

_FREE_STEPS = 3
"""In a row. A limit must still stop a model that does nothing but search."""


def refund(state: Mapping[str, Any], ours: Collection[str]) -> dict[str, Any]:
    """The update to the limits' counts for the step that has just run. `ours` are the names of our tools."""
    if _private.CALL_COUNTS.isdisjoint(state):
        return {}
    messages = state["messages"]
    positions = (at for at in reversed(range(len(messages))) if isinstance(messages[at], AIMessage))
    if not (replies := list(islice(positions, _FREE_STEPS + 1))):
        return {}
    steps = [[call["name"] for call in messages[at].tool_calls] for at in replies]
    if len(steps) > _FREE_STEPS and all(names and set(names).issubset(ours) for names in steps):
        return {}
    ran = sum(m.type == "tool" and m.name in ours and m.status != "error" for m in messages[replies[0] :])
    update: dict[str, Any] = {}
    for key in _private.TOOL_CALL_COUNTS:
        if ran and (count := state.get(key, {}).get(_private.ALL_TOOLS)):
            update[key] = {**state[key], _private.ALL_TOOLS: max(count - ran, 0)}
    for key in _private.MODEL_CALL_COUNTS:
        if 0 < ran == len(steps[0]) and state.get(key):
            update[key] = state[key] - 1
    return update
