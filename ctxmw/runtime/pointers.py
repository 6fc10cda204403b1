"""What a host's key holds in place of a plan that is kept where its clients can't see it."""

from itertools import compress
from typing import Any, Literal

_KEY = "kept_in"


def pointer(plan: dict[str, Any], place: Literal["store", "checkpoint"], row: str = "") -> dict[str, Any]:
    """It holds no text. It loads as a plan that knows whose conversation this is, which memory's tools ask."""
    fields = {"version": plan.get("version"), "remembered": plan.get("remembered"), _KEY: place, "row": row}
    return dict(compress(fields.items(), fields.values()))


def place_of(stored: object) -> object:
    """None unless it is a pointer."""
    return stored.get(_KEY) if isinstance(stored, dict) else None


def row_of(stored: Any) -> str:
    return str(stored.get("row") or "") if place_of(stored) == "store" else ""
