"""`manage`: check an agent's settings against ours, and give it managed models."""

from typing import Any, TypeVar

from agno.agent import Agent
from agno.models.base import Model
from agno.models.utils import get_model

from ctxmw.engine.options import Options, takes_options
from ctxmw.integrations.agno.host import Binding
from ctxmw.integrations.agno.models import managed
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.reporting import say_once

A = TypeVar("A")

_ALL_RUNS = 10**6  # None would be turned back into Agno's default of 3
_CONFLICTS = {
    "compaction": "it would fold messages before ctxmw sees them, out of recall's reach",
    "compress_tool_results": "its compressed text would be sent in place of ctxmw's view",
    "compression_manager": "its compressed text would be sent in place of ctxmw's view",
}


def manage(agent: A, /, *, full_history: bool = False, **options: Any) -> A:
    """Keep every model call of an agent within the model's context. It takes the keywords of `ctxmw.Options`.

    With `full_history`, Agno replays all of a session's runs rather than the last three.
    """
    if not isinstance(agent, Agent):
        raise TypeError(f"manage() takes an Agno Agent, Team or Workflow, not {type(agent).__name__}.")
    _manage((agent, full_history), **options)
    return agent


@takes_options
def _manage(target: tuple[Any, bool], options: Options) -> None:
    agent, full_history = target
    for name, why in _CONFLICTS.items():
        if getattr(agent, name, None):
            raise ValueError(f"ctxmw can't run beside Agno's {name}: {why}. Remove {name}= from the agent.")
    if full_history:
        agent.add_history_to_context, agent.num_history_runs, agent.num_history_messages = True, _ALL_RUNS, None
    elif agent.add_history_to_context and (agent.num_history_runs or 0) < _ALL_RUNS:
        say_once(
            "Agno replays only the last few runs of a session. Pass full_history=True to manage() to keep them all."
        )
    summary_model = None if options.summary_model is None else get_model(options.summary_model)
    binding = Binding(
        Manager(options), summary_model, agent.db is not None, agent.add_history_to_context, agent.store_tool_messages
    )
    if isinstance(agent.model, Model):
        agent.model = managed(agent.model, binding)
