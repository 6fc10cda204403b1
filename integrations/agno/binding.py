"""What a managed model knows of the `manage` call and the agent that it belongs to."""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from agno.db.in_memory import InMemoryDb
from agno.models.base import Model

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
    contexts: WeakValueDictionary[object, Any] = field(default_factory=WeakValueDictionary)
    """Their `RunContext`s, by run id. An `output_model` isn't given the run, so also by `id()` of the run's request."""
    calls: WeakValueDictionary[str, ManagedCall[Any]] = field(default_factory=WeakValueDictionary)
    """The calls whose tools are running, by session id."""

    def run_options(self, key: object) -> object:
        """What the run with this key in `contexts` has under our name, in its dependencies or else its metadata."""
        context = self.contexts.get(key)
        holders = (context.dependencies, context.metadata) if context else ()
        return next((holder[PLAN_KEY] for holder in holders if holder and PLAN_KEY in holder), None)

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
