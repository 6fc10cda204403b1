"""What a managed model knows of the `manage` call and the agent that it belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any
from weakref import WeakValueDictionary

from agno.db.in_memory import InMemoryDb
from agno.models.base import Model
from agno.models.message import Message

from ctxmw.integrations.agno.tool_kinds import ToolKinds
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.host import PLAN_KEY, digest
from ctxmw.runtime.manager import Manager


@dataclass(eq=False)
class Setup:
    """What ctxmw keeps for one managed agent. The agent's copies, which AgentOS makes for each request, share it."""

    manager: Manager
    summary_model: Model | None
    full_history: bool
    name: str = ""
    """The id or name that the application gave. Agno makes up a new id for each agent object that has neither."""
    nested: bool = False
    """It is managed as a member of a team or a step of a workflow."""
    stand_in_db: InMemoryDb | None = None
    """For `full_history=True` on an agent that has no db."""
    tool_kinds: ToolKinds = field(default_factory=ToolKinds)
    built_in_tools: set[str] = field(default_factory=set)
    sessions: WeakValueDictionary[str, Any] = field(default_factory=WeakValueDictionary)
    """By run id, the session objects that Agno saves as the current runs end. A member's is its team's."""
    with_old_plans: WeakValueDictionary[str, Any] = field(default_factory=WeakValueDictionary)
    """The same sessions, until their earlier runs have been searched for old copies of the plan."""
    team_sessions: WeakValueDictionary[str, Any] = field(default_factory=WeakValueDictionary)
    """For a member: its team's current sessions, by session id."""
    team_db_name: str | None = None
    """Where `team_sessions` are stored. Empty once there have been two dbs, since a session id may then be in both."""
    contexts: WeakValueDictionary[object, Any] = field(default_factory=WeakValueDictionary)
    """The current `RunContext`s, by run id. Some hooks get only messages, so also by `id()` of the user's message."""
    calls: WeakValueDictionary[str, ManagedCall[Any]] = field(default_factory=WeakValueDictionary)
    """The model calls whose tools are running, by session id."""

    def start_run(self, context: Any, own_session: Any, db: Any, is_member: bool) -> tuple[Any, str]:
        """Returns the session that will be saved, if there is one, and its db's name."""
        self.contexts[context.run_id] = context
        if is_member:
            session, db_name = self.team_sessions.get(context.session_id), self.name and self.team_db_name
        else:
            session, db_name = own_session, db and name_of_db(db)
        if not (session and db_name):
            return None, ""
        self.sessions[context.run_id] = self.with_old_plans[context.run_id] = session
        return session, db_name

    def join_team_run(self, session: Any, db_name: str) -> None:
        self.team_db_name = db_name if self.team_db_name in (None, db_name) else ""
        if session:
            self.team_sessions[session.session_id] = session

    def context_of(self, run: Any, messages: Sequence[Message]) -> Any:
        if run is not None:
            return self.contexts.get(run.run_id)
        own = takewhile(lambda message: not message.from_history, reversed(messages))
        return next(filter(None, map(self.contexts.get, map(id, own))), None)

    def __getstate__(self) -> tuple[Any, ...]:
        """For `pickle`. The other fields belong to runs that are going on."""
        return self.manager, self.summary_model, self.full_history, self.name, self.nested, self.stand_in_db

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        Setup.__init__(self, *state)


@dataclass(frozen=True)
class Binding:
    """The agent's settings as its last run began. Copies of the agent share one model while these are equal."""

    setup: Setup
    db: Any
    is_member: bool
    replays_history: bool
    stores_tool_messages: bool
    stores_media: bool
    examples: int = 0
    """How many messages of `additional_input` follow the system prompt."""
    prompt_role: str = "system"
    is_output_model: bool = False
    """Agno calls an `output_model` without the run, and it must leave the main model's plan alone."""

    def __deepcopy__(self, memo: object) -> "Binding":
        return self


def name_of_db(db: Any) -> str:
    return digest(db.id, getattr(db, "db_url", ""), getattr(db, "db_file", ""))


def run_options(context: Any) -> object:
    """What a run has under our name, in its dependencies or else its metadata."""
    holders = (context.dependencies, context.metadata) if context else ()
    return next((holder[PLAN_KEY] for holder in holders if holder and PLAN_KEY in holder), None)
