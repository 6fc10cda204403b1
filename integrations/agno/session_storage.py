"""The plan of a session whose history Agno replays. It is in `session_data`, which no reply, event or stream holds.

Agno saves that with every run, so it costs no write of its own. It has one entry, or two while a run is changing the
view: a run that fails is left out of the history, and the next one needs the plan from before it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from agno.models.message import Message

from ctxmw.runtime.host import PLAN_KEY


def read(session_data: object, messages: Sequence[Message]) -> Any:
    """The newest plan that was made for one of these messages, or else the newest."""
    entries = _entries(session_data)
    entry = next((entry for entry in entries if _is_for(entry, messages)), entries[0] if entries else {})
    return entry.get("plan")


def write(session: Any, plan: dict[str, Any], request: Message, messages: Sequence[Message] = ()) -> None:
    """`request` is the run's user message. The plan of an earlier run among `messages` is kept beside this one."""
    earlier = [entry for entry in _entries(session.session_data) if _is_for(entry, messages, replayed=True)]
    if session.session_data is None:
        session.session_data = {}
    session.session_data[PLAN_KEY] = [{"message": request.id, "plan": plan}, *earlier[:1]]


def drop_spare(session: Any) -> None:
    """Once a run has its answer, the plan from before it is of use only if it gives another view."""
    entries = _entries(session.session_data)
    if len(entries) > 1 and _edits(entries[0].get("plan")) == _edits(entries[1].get("plan")):
        session.session_data[PLAN_KEY] = entries[:1]


def _edits(plan: object) -> object:
    return plan.get("edits") if isinstance(plan, dict) else None


def _entries(session_data: object) -> list[dict[str, Any]]:
    stored = session_data.get(PLAN_KEY) if isinstance(session_data, Mapping) else None
    return [entry for entry in stored if isinstance(entry, dict)] if isinstance(stored, list) else []


def _is_for(entry: dict[str, Any], messages: Sequence[Message], *, replayed: bool = False) -> bool:
    found = next((message for message in reversed(messages) if message.id == entry.get("message")), None)
    return found is not None and (found.from_history or not replayed)
