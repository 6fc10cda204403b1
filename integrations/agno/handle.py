"""A `Conversation` for a session of an agent or a team."""

import copy
import functools
import uuid
from collections.abc import Sequence
from typing import Any, cast

from agno.agent import Agent
from agno.db.base import AsyncBaseDb
from agno.metrics import SessionMetrics
from agno.models.message import Message
from agno.run.base import RunStatus
from agno.team import Team

from ctxmw.integrations.agno import _private, message_storage, settings
from ctxmw.integrations.agno.agents import setup_of
from ctxmw.integrations.agno.binding import Setup
from ctxmw.integrations.agno.host import PROBE, AgnoHost
from ctxmw.integrations.agno.session_storage import SessionPlans
from ctxmw.runtime.conversation import Conversation, Probe
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.host import Host
from ctxmw.runtime.manager import Manager

# What would act, or call a model, before a run reaches its own model call.
_SIDE_EFFECTS = (
    *("pre_hooks", "reasoning", "reasoning_model", "reasoning_agent", "add_knowledge_to_context", "telemetry"),
    *("update_memory_on_run", "enable_user_memories", "update_cultural_knowledge", "learning", _private.LEARNING),
)


def conversation(
    agent: Agent | Team,
    session_id: str | None = None,
    user_id: str | None = None,
    messages: Sequence[Message | dict[str, Any]] | None = None,
    dependencies: dict[str, Any] | None = None,
) -> Conversation:
    """A handle on one session of a managed agent or team, between runs or from one of its tools.

    Give `messages` if the application keeps the history and passes it to each run, and `dependencies` if its runs
    get any: they may shape the prompt, or hold options for ctxmw.
    """
    setup = setup_of(agent)
    if setup is None:
        raise TypeError("conversation() takes an Agent or a Team that has been given to manage().")
    if not isinstance(agent, Agent | Team):
        raise TypeError("A workflow has no conversation of its own. Give the Agent or Team of one of its steps.")
    if not (session_id or agent.session_id) and messages is None:
        raise ValueError("Give the session_id (in a tool, run_context.session_id), or the history as messages=[...].")
    given = {"session_id": session_id or agent.session_id, "user_id": user_id, "dependencies": dependencies}
    return _Session(agent, setup, given, messages)


class _Session(Conversation):
    def __init__(self, agent: Any, setup: Setup, given: dict[str, Any], messages: Sequence[Any] | None) -> None:
        """`given` are the keywords of the session's runs."""
        super().__init__(self._open, self._save)
        self._agent, self._setup, self._given, self._messages = agent, setup, given, messages

    def end(self) -> int:
        return sum(part.end() for part in self._whole_session())

    async def aend(self) -> int:
        return sum([await part.aend() for part in self._whole_session()])

    def _open(self, is_async: bool) -> Steps[tuple[Manager, Host[Any]]]:
        if host := self._running_host():
            return self._setup.manager, host.for_tool(is_async)
        return (yield from self._probe(self._copy_without_side_effects(), is_async))

    def _whole_session(self) -> list[Conversation]:
        """Handles that between them reach all of the session, though the agent may replay only its end."""
        usual = Conversation(self._open, self._save)
        if self._messages is not None or self._agent.db is None or settings.replays_everything(self._agent):
            return [usual]
        copied = self._copy_without_side_effects()
        settings.replay_everything(copied, self._setup)
        save = functools.partial(self._save, keeps_plan=False)  # the agent's own plan is for fewer runs
        stored = Conversation(functools.partial(self._probe, copied), save)
        return [stored, usual] if self._running_host() else [stored]

    def _save(self, host: Host[Any], is_async: bool, keeps_plan: bool = True) -> Steps[None]:
        """Store the plan and the usage of ctxmw's calls. During a run there is no need, since the run stores both."""
        agent, host = self._agent, cast(AgnoHost, host)
        last = next((m for m in reversed(host.messages) if m.role == "user" and m.from_history), None)
        if not (host.is_probe and last and (session := (yield self._get_session(is_async)))):
            return
        if keeps_plan and host.plan:
            plans = SessionPlans(session)
            if host.history_changed:
                plans.clear()
            plans.write(host.plan, last)
        if (spent := host.run.metrics).total_tokens:
            yield from _add_metrics(agent.db, session, spent)
        yield agent.db.upsert_session(session)
        if keeps_plan and host.history_changed:
            yield from message_storage.drop_old_quotes(agent.db, session, "", keep_last=False)

    def _get_session(self, is_async: bool) -> Any:
        return (self._agent.aget_session if is_async else self._agent.get_session)(self._given["session_id"])

    def _probe(self, copied: Any, is_async: bool) -> Steps[tuple[Manager, Host[Any]]]:
        """Only a run makes the system prompt and the tools, so a copy of the agent is run as far as its model call."""
        if isinstance(copied.db, AsyncBaseDb) and not is_async:
            raise TypeError("The db is async, so use the method that begins with an a, such as astatus().")
        given = [Message.model_validate(message) for message in self._messages or ()]
        last = Message(role="user", content=".")
        start = copied.arun if is_async else copied.run
        try:
            run = yield start(
                [*given, last] if given else last, run_id=f"{PROBE}{uuid.uuid4()}", stream=False, **self._given
            )
        except Probe as probe:
            return probe.manager, probe.host
        raise LookupError(f"The run never reached its model call: {run.content}")

    def _running_host(self) -> AgnoHost | None:
        call = self._setup.calls.get(self._given["session_id"] or "")
        host = cast(AgnoHost, call.host) if call and self._messages is None else None
        is_running = (
            host and host.run.status == RunStatus.running and self._given["user_id"] in (None, host.run.user_id)
        )
        return host if is_running else None

    def _copy_without_side_effects(self) -> Any:
        agent = self._agent
        (agent.initialize_team if isinstance(agent, Team) else agent.initialize_agent)()
        if agent.model._ctxmw.is_member:
            raise ValueError("A member's history is known only while it runs. Between runs, give its team.")
        copied = copy.copy(agent)
        vars(copied).update(dict.fromkeys(vars(copied).keys() & _SIDE_EFFECTS), retries=0, input_schema=None)
        return copied


def _add_metrics(db: Any, session: Any, spent: Any) -> Steps[None]:
    """Agno has no place for usage between runs, and adds up a session's from its runs. So it goes to the last one."""

    def add(run: Any) -> None:
        run.metrics = run.metrics + spent if run.metrics else spent

    spent.duration = spent.time_to_first_token = None
    data = session.session_data = session.session_data or {}
    totals = SessionMetrics.from_dict(data.get("session_metrics") or {})
    totals.accumulate_from_run(spent)
    data["session_metrics"] = totals.to_dict()
    last = next(run for run in reversed(session.runs) if not run.parent_run_id)
    yield from message_storage.rewrite_run(db, session, last, add)
