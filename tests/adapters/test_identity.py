"""Sub-agents and sessions whose identity a framework leaves unclear keep their summaries, and keep them apart."""

import copy
import uuid

import pytest
from agno.models.message import Message
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from ctxmw.integrations.agno import manage
from ctxmw.testing import FakeProvider
from tests.adapters import agno_bots
from tests.adapters.langchain_bots import THREAD, WINDOW, bot, context
from tests.adapters.playing import NOTES, chatter, reader, summaries
from tests.hosts.process import forget_everything, on_the_loop


@pytest.fixture
def provider():
    with FakeProvider(reader, window=WINDOW) as provider:
        yield provider


def around(node, checkpointer=None):
    graph = StateGraph(MessagesState).add_node("part", node).add_edge(START, "part")
    return graph.compile(checkpointer=checkpointer)


def answer_only(agent):
    """As a supervisor does, it keeps the sub-agent's answer and drops its steps."""
    return lambda state: {"messages": agent.invoke(state)["messages"][-1:]}


@pytest.mark.parametrize("kind", ["node", "async", "nested", "answer only", "answer only, store"])
def test_a_sub_agent_keeps_its_summary_across_restarts_and_changes_of_its_prompt(provider, tmp_path, kind):
    saver, options = InMemorySaver(), {"store": f"sqlite:///{tmp_path}/plans.db"} if "store" in kind else {}

    def ask(text, day):
        forget_everything()
        agent = bot(provider, context(**options), checkpointer=None, system_prompt=f"It is day {day}.")
        graph = around(around(agent) if kind == "nested" else answer_only(agent) if "only" in kind else agent, saver)
        on_the_loop(graph.ainvoke(text, THREAD)) if kind == "async" else graph.invoke(text, THREAD)

    ask({"messages": [(role, chatter(turn)) for turn in range(4) for role in ("user", "ai")] + ["Hello."]}, 0)
    paid = len(summaries(provider))
    for day in 1, 2:
        if "store" in kind:
            for namespace in [name for name in saver.storage["t"] if name]:
                del saver.storage["t"][namespace]
        ask({"messages": ["call page"]}, day)
        assert NOTES in provider.requests[-1].text and len(summaries(provider)) == paid


def long_history():
    turns = [Message(role=role, content=chatter(turn)) for turn in range(4) for role in ("user", "assistant")]
    return [*turns, Message(role="user", content="Hello.")]


def agno_bot(provider):
    return manage(agno_bots.plain(provider), **agno_bots.OPTIONS)


def test_a_session_id_that_is_assigned_after_manage_counts(provider):
    paid = []
    for day in range(2):
        agent = agno_bot(provider)
        agent.session_id, agent.instructions = str(uuid.UUID(int=7, version=4)), f"It is day {day}."
        agent.run(long_history())
        paid.append(len(summaries(provider)))
    assert paid[0] == paid[1] > 0


@pytest.mark.parametrize("has_db", [False, True], ids=["no db", "db"])
def test_the_session_that_agno_makes_up_does_not_join_the_users_of_one_agent(provider, tmp_path, has_db):
    agent = agno_bot(provider)
    agent.db = agno_bots.database(tmp_path) if has_db else None
    for name in "ann", "bob", "eve":
        agent = copy.copy(agent) if name == "eve" else agent
        agent.instructions = f"The word is SECRET-{name}."
        provider.model = lambda request, name=name: f"{NOTES} of {name}"
        agent.run(long_history())
        assert f"{NOTES} of {name}" in provider.requests[-1].text
    assert uuid.UUID(agent.session_id).version == 4
