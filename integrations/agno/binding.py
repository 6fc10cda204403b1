"""What a managed model knows of the `manage` call and the agent that it belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any
from weakref import WeakValueDictionary

from agno.db.in_memory import InMemoryDb
from agno.models.base import Model
from agno.models.message import Message

from ctxmw.integrations.agno import message_storage, session_storage
from ctxmw.integrations.agno.tool_kinds import ToolKinds
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.host import PLAN_KEY
from ctxmw.runtime.manager import Manager


@dataclass(eq=False)
class Setup:
    """One agent's share of a `manage` call. Its copies, which AgentOS makes for each request, have the same one."""

    manager: Manager
    summary_model: Model | None
    full_history: bool
    name: str = ""
    """The id or name that the application gave. Agno makes up a new id for each agent object that has neither."""
    nested: bool = False
    """It is managed as a member of a team or a step of a workflow."""
    stand_in_db: InMemoryDb | None = None
    tool_kinds: ToolKinds = field(default_factory=ToolKinds)
    sessions: WeakValueDictionary[str, Any] = field(default_factory=WeakValueDictionary)
    """The session objects of the runs that are going on, by run id."""
    uncleared: WeakValueDictionary[str, Any] = field(default_factory=WeakValueDictionary)
    """Those whose earlier runs have yet to be searched for old copies of the plan."""
    contexts: WeakValueDictionary[object, Any] = field(default_factory=WeakValueDictionary)
    """Their `RunContext`s, by run id. Some hooks get only the messages, so also by `id()` of the run's request."""
    calls: WeakValueDictionary[str, ManagedCall[Any]] = field(default_factory=WeakValueDictionary)
    """The calls whose tools are running, by session id."""

    def context_of(self, run: Any, messages: Sequence[Message]) -> Any:
        if run is not None:
            return self.contexts.get(run.run_id)
        own = takewhile(lambda message: not message.from_history, reversed(messages))
        return next(filter(None, map(self.contexts.get, map(id, own))), None)

    def __getstate__(self) -> tuple[Any, ...]:
        """The rest belongs to runs that are going on."""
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
    writes_output: bool = False
    """It is an `output_model`, which is called without the run and must leave the main model's plan alone."""

    def __deepcopy__(self, memo: object) -> "Binding":
        return self

    @property
    def is_persistent(self) -> bool:
        return self.replays_history and not (self.is_member or self.writes_output)

    def session_of(self, context: Any) -> Any:
        """The session that holds this run's plan, or None if a message does."""
        return self.setup.sessions.get(context.run_id) if context and self.is_persistent else None

    def stored_plan(self, messages: Sequence[Message], run: Any = None) -> Any:
        session = self.session_of(self.setup.context_of(run, messages))
        return (session and session_storage.read(session.session_data, messages)) or message_storage.newest(messages)


def run_options(context: Any) -> object:
    """What a run has under our name, in its dependencies or else its metadata."""
    holders = (context.dependencies, context.metadata) if context else ()
    return next((holder[PLAN_KEY] for holder in holders if holder and PLAN_KEY in holder), None)
