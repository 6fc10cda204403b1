"""The `recall` tool as the model sees it. Every word here is paid for on every call."""

from collections.abc import Collection
from typing import Any

from ctxmw.runtime.tool_spec import ToolSpec

NAMES = ("recall", "recall_history")
"""The second is for a bot that has a `recall` of its own."""

DESCRIPTION = "Search this whole conversation, hidden parts too (query), or read one message back (ref, offset)."

PARAMETERS: dict[str, Any] = {
    "type": "object",
    "properties": {"query": {"type": "string"}, "ref": {"type": "integer"}, "offset": {"type": "integer"}},
}

DEFERRED = "[ctxmw fills in this answer when it is sent to the model]"
"""What the tool returns where it can't see the messages that ctxmw was handed."""


def recall(query: str | None = None, ref: int | None = None, offset: int | None = None, **_: object) -> str:
    """Run the `recall` tool. Store what it returns as the result: the answer is put in its place when that is sent."""
    return DEFERRED


def definition(name: str, schema_key: str = "parameters", strict: bool = False) -> dict[str, Any]:
    """The tool, for an application to bind. A strict schema requires every argument, so each may be null."""
    if name not in NAMES:
        raise ValueError(f"The recall tool can't be named {name!r}. Choose {' or '.join(map(repr, NAMES))}.")
    return ToolSpec(name, DESCRIPTION, PARAMETERS).definition(schema_key, strict)


def free_name(taken: Collection[str]) -> str:
    return next((name for name in NAMES if name not in taken), "")


def answer_budget(limit: int) -> int:
    """The most characters in one answer: about a quarter of the window, as prose. A search uses few of them.

    A small window gets half as much, since the system prompt and tools take more of it.
    """
    return max(500, limit - min(limit // 2, 8_000))
