"""Other middleware can take `recall` from the model out of our sight. What was seen of that is stored with the plan."""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from ctxmw.runtime.reporting import say_once

_KEY = "recall_blocked"
_CALLS = 100
"""For how long one sighting counts. A spent tool-call limit looks like an allow-list, but passes."""
_SHOW_THEIR_TOOLS = ("openai-chat", "azure-openai-chat", "anthropic-chat")


class Block(NamedTuple):
    cause: Literal["filtered", "refused"]
    calls_left: int = _CALLS


class RecallFiltered(BaseException):
    """Stops a request that counts on recall and goes without it. No retry or fallback middleware catches it."""


def load(stored: object) -> tuple[object, Block | None]:
    """The plan, and the block that was stored with it."""
    if not isinstance(stored, dict) or _KEY not in stored:
        return stored, None
    plan = {key: value for key, value in stored.items() if key != _KEY}
    match stored[_KEY]:
        case ["filtered" | "refused" as cause, int(calls)] if 0 < calls <= _CALLS:
            return plan, Block(cause, calls - 1)
    return plan, None


def dump(plan: dict[str, Any] | None, block: Block | None) -> dict[str, Any] | None:
    return {**plan, _KEY: list(block)} if plan and block else plan


def report(block: Block) -> None:
    say_once(
        f"Another middleware {block.cause} ctxmw's recall tool, so nothing is hidden just to save money, and what must "
        'be hidden is out of the model\'s reach. Allow the tool "recall" there, or pass recall=False.'
    )


def is_filtered(parameters: dict[str, Any], recall: str, others: Collection[str]) -> bool:
    """Whether these are the parameters of the agent's own call, less recall. Each model class spells tools its way."""
    tools = parameters.get("tools") or []
    if not isinstance(tools, list) or any(repr(recall) in repr(tool) for tool in reversed(tools)):
        return False
    if not others:
        return not tools and parameters.get("_type") in _SHOW_THEIR_TOOLS
    spelled = repr(tools)
    return any(repr(name) in spelled for name in others)
