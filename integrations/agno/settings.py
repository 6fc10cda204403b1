"""An agent's own settings, where they meet ours."""

from typing import Any

from agno.db.in_memory import InMemoryDb

from ctxmw.integrations.agno.binding import Binding, Setup
from ctxmw.runtime.reporting import say_once

_ALL_RUNS = 10**6  # None would be turned back into Agno's default of 3
_PROMPT_PARTS = (
    *("system_message", "description", "role", "instructions", "expected_output", "additional_context", "members"),
    *("markdown", "add_datetime_to_context", "add_memories_to_context"),
)
"""With any of these, Agno writes a system message."""
_CONFLICTS = {
    "compaction": "it would summarise messages before ctxmw sees them, out of recall's reach",
    "compress_tool_results": "its compressed text would be sent in place of ctxmw's view",
    "compression_manager": "its compressed text would be sent in place of ctxmw's view",
}


def refuse_conflicts(agent: Any) -> None:
    for name, why in _CONFLICTS.items():
        if getattr(agent, name, None):
            owner = repr(agent.name) if agent.name else f"the {type(agent).__name__}"
            raise ValueError(f"ctxmw can't run beside Agno's {name}: {why}. Remove {name}= from {owner}.")


def advise(agent: Any, setup: Setup) -> None:
    """Settings that work, but drop history before ctxmw sees it."""
    if not agent.add_history_to_context:
        return
    if not (replays_everything(agent) or setup.full_history):
        say_once("Agno replays only the end of a session. Pass full_history=True to manage() to keep all of it.")
    if agent.max_tool_calls_from_history is not None:
        say_once(
            "max_tool_calls_from_history drops old tool calls before ctxmw sees them, so recall can't reach them, "
            "and each run empties the prompt cache and discards the summary. Remove it: ctxmw prunes them."
        )


def replays_everything(agent: Any) -> bool:
    return bool(agent.add_history_to_context) and (agent.num_history_runs or 0) >= _ALL_RUNS


def replay_everything(agent: Any, setup: Setup) -> None:
    agent.num_history_runs, agent.num_history_messages = _ALL_RUNS, None
    # A member that starts each task afresh is meant to.
    agent.add_history_to_context = agent.add_history_to_context or not setup.nested


def provide_for_run(agent: Any, setup: Setup) -> None:
    # Not before the first run: AgentOS gives its own db only to an agent that has none.
    if setup.full_history and agent.db is None and not (setup.nested or is_member(agent)):
        say_once("full_history=True was given without a db, so sessions last only as long as this agent object.")
        agent.db = setup.stand_in_db = setup.stand_in_db or InMemoryDb()  # type: ignore[no-untyped-call]


def bind(agent: Any, setup: Setup) -> Binding:
    member = is_member(agent)
    db = None if member else agent.db  # a team or workflow stores its members' runs itself
    replays = bool(agent.add_history_to_context and (member or db is not None))
    examples = sum(_role(message) not in ("system", "developer") for message in agent.additional_input or ())
    role = agent.system_message_role if any(map(vars(agent).get, _PROMPT_PARTS)) else "system"
    return Binding(setup, db, member, replays, agent.store_tool_messages, agent.store_media, examples, role)


def _role(message: Any) -> object:
    return message.get("role") if isinstance(message, dict) else getattr(message, "role", "system")


def is_member(agent: Any) -> bool:
    return any(map(vars(agent).get, ("team_id", "parent_team_id", "workflow_id")))
