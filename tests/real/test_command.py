"""The command reads what the frameworks have stored in PostgreSQL, with a role that may only read."""

import json

import pytest
from typer.testing import CliRunner

from ctxmw.cli.app import app
from ctxmw.cli.readers import open_source
from ctxmw.testing import FakeProvider
from tests.adapters.playing import chatter, reader
from tests.real import worker

TURNS = [*map(chatter, range(4)), "read 8", "Thanks"]


@pytest.fixture
def database(postgres_url, request):
    """The URLs of a new database, for its owner and for a reader."""
    import psycopg

    name = f"command_{abs(hash(request.node.name))}"
    owner = f"{postgres_url.removesuffix('postgres')}{name}"
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        connection.execute(f"CREATE ROLE {name} LOGIN IN ROLE pg_read_all_data")
    return owner, owner.replace("ctxmw@", f"{name}:hunter2@")


@pytest.mark.parametrize("turn", [worker.with_checkpointer, worker.with_agno])
def test_a_store_is_read_whole_with_its_plan(database, tmp_path, turn):
    owner, url = database
    with FakeProvider(reader, window=4_000) as provider:
        turn(owner, provider.openai_url, "short", "Hello", [])
        for text in TURNS:
            turn(owner, provider.openai_url, "long", text, [])
    messages = open_source(url).read("long").messages
    assert [m.text for m in messages if m.role == "user"] == TURNS and sum(m.role == "tool" for m in messages) == 8

    page = tmp_path / "page.html"
    commands = [["inspect", url, "--json"], ["replay", url, "--html", str(page)], ["repair", url]]
    runs = [CliRunner().invoke(app, command, catch_exceptions=False) for command in commands]
    assert [run.exit_code for run in runs] == [0, 0, 2]
    listed = json.loads(runs[0].stdout)["conversations"]
    assert sorted(listed) == ["long", "short"] and listed["long"]["stored"]["state"] == "matches the history"
    assert not any("hunter2" in text for text in (page.read_text("utf-8"), *(run.output for run in runs)))


@pytest.mark.parametrize("turns", [2, 27])
def test_a_thread_that_is_stored_as_deltas_is_put_together(database, turns):
    from deepagents import create_deep_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.postgres import PostgresSaver

    owner, url = database
    with FakeProvider("Yes.", window=10**6) as provider, PostgresSaver.from_conn_string(owner) as saver:
        saver.setup()
        model = ChatOpenAI(model="any", base_url=provider.openai_url, api_key="unused")
        agent = create_deep_agent(model, system_prompt="Be brief.", checkpointer=saver)
        for turn in range(turns):
            state = agent.invoke({"messages": [("user", f"Turn {turn}?")]}, {"configurable": {"thread_id": "t"}})
    assert [m.text for m in open_source(url).read("t").messages] == [m.text for m in state["messages"]]
