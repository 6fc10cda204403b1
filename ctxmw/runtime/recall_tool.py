"""The `recall` tool as the model sees it. Every word here is paid for on every call."""

from collections.abc import Collection
from typing import Any

NAMES = ("recall", "recall_history")
"""The second is for a bot that has a `recall` of its own."""

DESCRIPTION = "Search this whole conversation, hidden parts too (query), or read one message back (ref, offset)."

PARAMETERS: dict[str, Any] = {
    "type": "object",
    "properties": {"query": {"type": "string"}, "ref": {"type": "integer"}, "offset": {"type": "integer"}},
}

DEFERRED = "[ctxmw fills in this answer when it is sent to the model]"
"""What the tool returns where it can't see the messages that ctxmw was handed."""


def free_name(taken: Collection[str]) -> str:
    return next((name for name in NAMES if name not in taken), "")


def answer_budget(limit: int) -> int:
    """Characters in one answer."""
    return min(8_000, limit // 2)
