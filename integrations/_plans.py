"""Old copies of the plan, which stay behind in hosts that store it on messages."""

from typing import Any

import msgspec

from ctxmw.engine.edit_kinds import QUOTING_KEYS
from ctxmw.engine.plan import PrefixHash

_QUOTING_PARTS = {"digest", "ready_notes"}
TEXT_PARTS = ("edits", *sorted(_QUOTING_PARTS))


def quotes(plan: object) -> bool:
    """Whether a stored plan holds any of the conversation's text."""
    if not isinstance(plan, dict):
        return False
    edits = plan.get("edits")
    return bool(any(map(plan.get, _QUOTING_PARTS)) or (isinstance(edits, dict) and edits.keys() & QUOTING_KEYS))


def without_quotes(plan: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in plan.items() if key not in TEXT_PARTS}


def last_request(plan: object) -> dict[str, Any]:
    """What a stored plan says of the request that it was made for. It may be damaged."""
    sent = plan.get("sent") if isinstance(plan, dict) else None
    return sent if isinstance(sent, dict) else {}


def last_prefix(plan: object) -> PrefixHash | None:
    """The history that a stored plan was made for, or None if that is damaged."""
    try:
        return msgspec.convert(last_request(plan).get("anchor", ()), PrefixHash)
    except msgspec.ValidationError:
        return None
