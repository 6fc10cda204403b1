"""What tools returned, as a source of facts. Whatever is taken from here is unverified."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ctxmw.engine.message import Message
from ctxmw.runtime.host import digest
from ctxmw.runtime.own_tools import MEMORY_TOOL_NAMES, RECALL

_OUR_TOOLS = frozenset([*MEMORY_TOOL_NAMES, *RECALL.names])
"""Their results repeat notes and earlier messages, forgotten ones among them."""


class Result(NamedTuple):
    ref: int
    tool: str
    text: str
    origin: str
    at: float
    """When the request that led to it was made."""


def results(messages: Sequence[Message], name: str, times: Mapping[int, float]) -> list[Result]:
    """Oldest first. `name` is the conversation's, and `times` says by ref when each of the user's messages was said."""
    tools: dict[str, str] = {}
    found, at = [], 0.0
    for ref, message in enumerate(messages):
        at = times.get(ref, at)
        tools |= {id: call.name for call in message.calls for id in (call.id, call.alias) if id}
        tool = tools.get(message.call_id, "") if message.role == "tool" else ""
        if at and tool and tool not in _OUR_TOOLS and message.text.strip() and not message.failed:
            found.append(Result(ref, tool, message.text, digest(name, "result", tool, message.text), at))
    return found
