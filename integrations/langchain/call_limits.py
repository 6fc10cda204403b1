"""LangChain's limit on tool calls is set for the application's own tools, so ours are taken off its counts.

A step of nothing but our tools is taken off before it is counted, and so runs even when a limit is just spent. Where
that could let a call of the application's through, ours are taken off a step later, once they are known to have run.
A limit on model calls is left alone: it caps what is spent, and our steps are paid for too.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import islice, takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from ctxmw.integrations.langchain._private import ALL_TOOLS, RUN_TOOL_CALLS, THREAD_TOOL_CALLS

_FREE_STEPS = 3
"""In a row. A limit must still stop a model that does nothing but search."""


def discount(state: Mapping[str, Any], reply: Sequence[BaseMessage], ours: Collection[str]) -> dict[str, Any]:
    """The update to the counts. An agent without limits has no such keys, and LangGraph drops it."""
    messages = state["messages"]
    replies = (message for part in (reply, messages) for message in reversed(part) if isinstance(message, AIMessage))
    steps = [[call["name"] in ours for call in each.tool_calls] for each in islice(replies, _FREE_STEPS + 2)]
    if not any(map(any, steps[:2])):
        return {}
    only_ours = [bool(step) and all(step) for step in steps] + [False]
    now = len(steps[0]) if only_ours[0] and not all(only_ours[: _FREE_STEPS + 1]) else 0
    ran = 0 if all(only_ours[1 : _FREE_STEPS + 2]) else _answered(messages, ours)
    update: dict[str, Any] = {}
    # The thread's count leaves out a call that the run's limit blocks. The run's count is lost at an interrupt.
    mixed = ran if RUN_TOOL_CALLS in state and not only_ours[1] else 0
    for key, calls in (THREAD_TOOL_CALLS, ran if THREAD_TOOL_CALLS in state else 0), (RUN_TOOL_CALLS, now + mixed):
        if calls:
            counts = state.get(key, {})
            update[key] = {**counts, ALL_TOOLS: counts.get(ALL_TOOLS, 0) - calls}
    return update


def _answered(messages: Sequence[Any], ours: Collection[str]) -> int:
    """How many of our calls ran in the last step."""
    results = takewhile(lambda message: not isinstance(message, AIMessage), reversed(messages))
    return sum(message.type == "tool" and message.name in ours and message.status != "error" for message in results)
