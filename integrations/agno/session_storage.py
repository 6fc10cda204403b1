"""The plans of a session whose history Agno replays. They are in `session_data`, which no reply or event holds.

Agno saves that with every run, so they cost no write of their own. Each agent has one entry, or two if its last run
changed the view: a run that fails is left out of the history, and the next one needs the plan from before it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from agno.models.message import Message
from agno.run.base import RunStatus

from ctxmw.runtime.host import PLAN_KEY

Entry = dict[str, Any]
"""A plan, and the id of the user's message in the run that made it."""


class SessionPlans(NamedTuple):
    session: Any
    member: str = ""
    """Empty for the agent or team whose session it is."""

    def read(self, messages: Sequence[Message]) -> Any:
        return plan_in(self.session.session_data, self.member, messages)

    def write(self, plan: dict[str, Any], request: Message, messages: Sequence[Message] = ()) -> list[Message]:
        """Store the plan, beside that of an earlier run among `messages`. Returns the user messages of those runs."""
        for entry in self._entries:
            if (earlier := _message_of(entry, messages)) and earlier.from_history:
                self._set([{"message": request.id, "plan": plan}, entry])
                return [earlier, request]
        self._set([{"message": request.id, "plan": plan}])
        return [request]

    def covers_other_runs(self, messages: Sequence[Message]) -> bool:
        """Whether a plan is for a run that these messages lack, and that is neither deleted nor failed."""
        others = [entry for entry in self._entries if not _message_of(entry, messages)]
        runs = [run for run in self.session.runs or () if run.status == RunStatus.completed]
        return any(_message_of(entry, run.messages or ()) for entry in others for run in runs)

    def drop_previous(self) -> None:
        """Once a run has its answer, the plan from before it is of use only if it gives another view."""
        entries = self._entries
        if len(entries) > 1 and _edits(entries[0].get("plan")) == _edits(entries[1].get("plan")):
            self._set(entries[:1])

    def clear(self) -> None:
        """A summary must not outlive a deleted run. A team's history holds its members' runs, so theirs go too."""
        if self.member:
            self._set([])
        elif self.session.session_data:
            self.session.session_data.pop(PLAN_KEY, None)

    @property
    def _entries(self) -> list[Entry]:
        return _entries(self.session.session_data, self.member)

    def _set(self, entries: list[Entry]) -> None:
        if self.session.session_data is None:
            self.session.session_data = {}
        data = self.session.session_data
        if not isinstance(data.get(PLAN_KEY), dict):
            data[PLAN_KEY] = {}
        data[PLAN_KEY][self.member] = entries


def plan_in(session_data: object, member: str, messages: Sequence[Message]) -> Any:
    """The newest plan that was made for one of these messages, or else the newest."""
    entries = _entries(session_data, member)
    return next((entry for entry in entries if _message_of(entry, messages)), entries[0] if entries else {}).get("plan")


def _entries(session_data: object, member: str) -> list[Entry]:
    """What is stored may be damaged."""
    plans = session_data.get(PLAN_KEY) if isinstance(session_data, dict) else None
    stored = plans.get(member) if isinstance(plans, dict) else None
    return [entry for entry in stored if isinstance(entry, dict)] if isinstance(stored, list) else []


def _edits(plan: object) -> object:
    return plan.get("edits") if isinstance(plan, dict) else None


def _message_of(entry: Entry, messages: Sequence[Message]) -> Message | None:
    return next((message for message in reversed(messages) if message.id == entry.get("message")), None)
