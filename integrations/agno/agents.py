"""`manage`: keep managed models on an agent, a team or a workflow, whatever is assigned to it later.

The object gets a subclass of the same name, which `deep_copy` keeps, and which looks at it again as each run starts.
"""

import copy
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from agno.agent import Agent
from agno.models.base import Model
from agno.models.utils import get_model
from agno.team import Team

from ctxmw.engine.options import Options, taking
from ctxmw.integrations._subclass import overriding, picklable
from ctxmw.integrations.agno import _private, session_ids, settings
from ctxmw.integrations.agno.binding import Binding, Setup
from ctxmw.integrations.agno.models import managed
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.reporting import say_once

if TYPE_CHECKING:
    from agno.workflow import Workflow

A = TypeVar("A", bound="Agent | Team | Workflow")

_RUNS = ("run", "arun")
_PARTS = ("members", "steps", "else_steps", "choices", "agent", "team", "workflow")
_FALLBACKS = ("on_error", "on_rate_limit", "on_context_overflow")


@dataclass(frozen=True, kw_only=True)
class AgnoOptions(Options):
    full_history: bool = False
    """Have Agno replay all of a session's runs rather than the last three."""


@taking(AgnoOptions)
def manage(target: A, options: AgnoOptions) -> A:
    """Keep every model call of an agent, a team or a workflow within the model's context.

    It takes the keywords of `ctxmw.Options`. With `full_history=True`, Agno replays all of a session's runs
    rather than the last three. The object is changed in place, members and steps included, and returned.
    """
    if not (isinstance(target, Agent | Team) or _is_workflow(target)):
        raise TypeError(f"manage() takes an Agno Agent, Team or Workflow, not {type(target).__name__}.")
    _private.check()
    if not isinstance(options.full_history, bool):
        raise ValueError(f"full_history={options.full_history!r} is not valid: give True or False.")
    if not isinstance(options.summary_model, Model | str | None):
        raise ValueError(f"summary_model takes an Agno model or its name, not {type(options.summary_model).__name__}.")
    _manage_in_place(target, Setup(Manager(options), get_model(options.summary_model), options.full_history))
    return target


def setup_of(target: object) -> Setup | None:
    return getattr(type(target), "_ctxmw", None)


def _manage_in_place(target: Any, setup: Setup) -> None:
    settings.refuse_conflicts(target)
    earlier = setup_of(target)
    setup.name = earlier.name if earlier else target.id or target.name or ""
    if setup.full_history and not _is_workflow(target):
        settings.replay_everything(target, setup)
    plain: Any = type(target).__base__ if "_ctxmw" in vars(type(target)) else type(target)
    target.__class__ = _managed_class(plain, setup)
    _refresh(target)


def _managed_class(plain: type, setup: Setup) -> type:
    hooks = dict.fromkeys(_private.STARTS, _at_start) | dict.fromkeys(_private.AFTER_PRE_HOOKS, _after_pre_hooks)
    kind = overriding(plain, hooks | dict.fromkeys(_RUNS, _before_run), _ctxmw=setup, _ctxmw_begin=_begin)
    return picklable(kind, _managed_class, plain, setup)


def _before_run(run: Callable[..., Any]) -> Callable[..., Any]:
    def prepare_and_run(self: Any, *args: Any, **keywords: Any) -> Any:
        # A workflow also takes its session by position.
        if not self.session_id and keywords.get("session_id") is None and len(args) <= 1:
            self.session_id = session_ids.make_up()
        if not _is_workflow(self):
            settings.provide_for_run(self, self._ctxmw)
        return run(self, *args, **keywords)

    return prepare_and_run


def _at_start(initialize: Callable[..., None]) -> Callable[..., None]:
    def initialize_and_refresh(self: Any, *args: Any, **keywords: Any) -> None:
        initialize(self, *args, **keywords)  # this is where an agent without a model gets the default one
        _refresh(self)

    return initialize_and_refresh


def _after_pre_hooks(method: Callable[..., Any]) -> Callable[..., Any]:
    """Refresh again: a pre-hook may have switched the model, and by now a team's factory has made its members."""

    def refresh_and_go_on(self: Any, *args: Any, **keywords: Any) -> Any:
        if (context := keywords.get("run_context")) and (session := keywords.get("session")):
            _begin(self, context, session)
        return method(self, *args, **keywords)

    return refresh_and_go_on


def _begin(target: Any, context: Any, session: Any) -> None:
    session, db_name = target._ctxmw.start_run(context, session, target.db, settings.is_member(target))
    for part in _refresh(target, context):
        part._ctxmw.join_team_run(session, db_name)


def _refresh(target: Any, context: object = None) -> list[Any]:
    """Manage the models, members and steps that it has now. Returns the members and steps."""
    setup: Setup = target._ctxmw
    run_members = getattr(context, "members", None)
    if not _is_workflow(target):
        settings.refuse_conflicts(target)
        settings.advise(target, setup)
        setup.tool_kinds.watch(target)
        _manage_models(target, settings.bind(target, setup))
    parts = list(_agents_in([run_members, *(getattr(target, name, None) for name in _PARTS if name in vars(target))]))
    for part in parts:
        own = setup_of(part)
        if not own or (own.nested and own.manager is not setup.manager):  # one given to manage() keeps its options
            _manage_in_place(part, Setup(setup.manager, setup.summary_model, setup.full_history, nested=True))
    return parts


def _agents_in(part: Any) -> Iterator[Any]:
    if isinstance(part, Agent | Team) or _is_workflow(part):
        yield part
    elif isinstance(part, list | tuple):
        for item in part:
            yield from _agents_in(item)
    elif type(part).__name__.startswith("Remote"):
        say_once(f"A {type(part).__name__} calls its model on another server. Use manage() there too.")
    elif part is not None and not callable(part):
        yield from _agents_in([getattr(part, name, None) for name in _PARTS])


def _manage_models(agent: Any, binding: Binding) -> None:
    agent.model = managed(agent.model, binding)
    agent.output_model = managed(agent.output_model, replace(binding, is_output_model=True))
    if fallbacks := getattr(agent, "fallback_config", None):
        agent.fallback_config = copy.copy(fallbacks)  # other agents may have the same one
        for name in _FALLBACKS:
            setattr(agent.fallback_config, name, [managed(model, binding) for model in getattr(fallbacks, name)])


def _is_workflow(target: object) -> bool:
    """Agno 2's workflows import FastAPI, which a bot without one may lack."""
    workflows = sys.modules.get("agno.workflow")
    return workflows is not None and isinstance(target, workflows.Workflow)
