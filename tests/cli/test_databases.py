"""The databases here are written by the real frameworks."""

import json
import pickle
import socket
import sqlite3
import time
from contextlib import closing

import msgspec
import pytest
from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat
from agno.workflow import Step, Workflow
from deepagents import create_deep_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver

from ctxmw.cli.readers import open_source
from ctxmw.testing import FakeProvider
from tests.cli.samples import answer, user
from tests.conformance.world import Model
from tests.hosts import AgnoBot, LangChainBot


@pytest.fixture(params=[LangChainBot, AgnoBot], ids=lambda host: host.name)
def bot(request, tmp_path):
    model = Model()
    with FakeProvider(model, window=4_000) as provider:
        common = {"tools": model.tools, "database": tmp_path / "bot.db", "options": {"context_limit": 4_000}}
        request.param(provider, conversation_id="short", **common).ask("Hello.")
        bot = request.param(provider, conversation_id="long", **common)
        bot.ask("Please read doc x12")
        bot.conversation().compact()
        bot.ask("Thanks.")
        yield bot


def test_conversations_are_listed_and_read_whole_with_their_plan(ctxmw, bot, inspected, replayed):
    listed = json.loads(ctxmw("inspect", bot.database, "--json").stdout)["conversations"]
    assert sorted(listed) == ["long", "short"]
    transcript = open_source(bot.database).read("long")
    assert [(m.role, m.text) for m in transcript.messages] == [(m.role, m.text) for m in bot.history()]
    stored = inspected(bot.database, "-c", "long")["stored"]
    assert stored["state"] == "matches the history" and stored["folded"]
    assert stored["checkpoint"].split("\n\n")[-1] in bot.provider.requests[-1].text
    assert "These are notes number" in ctxmw("inspect", bot.database, "-c", "long").stdout
    assert replayed(bot.database, "-c", "long")["calls"] == 14
    assert "never written to" in ctxmw("repair", bot.database, "--in-place").stderr


def test_reading_changes_nothing_in_the_folder(ctxmw, bot, tmp_path):
    (folder := tmp_path / "copy").mkdir()
    with closing(sqlite3.connect(bot.database)) as live, closing(sqlite3.connect(folder / "odd name?#.db")) as copy:
        live.backup(copy)
        copy.execute("PRAGMA journal_mode = WAL")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert ctxmw("replay", folder / "odd name?#.db").exit_code == 0
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("turns", [2, 27])
def test_a_thread_that_is_stored_as_deltas_is_put_together(tmp_path, turns):
    with FakeProvider("Yes.", window=10**6) as provider, SqliteSaver.from_conn_string(tmp_path / "deep.db") as saver:
        model = ChatOpenAI(model="any", base_url=provider.openai_url, api_key="unused")
        agent = create_deep_agent(model, system_prompt="Be brief.", checkpointer=saver)
        for turn in range(turns):
            state = agent.invoke({"messages": [("user", f"Turn {turn}?")]}, {"configurable": {"thread_id": "t"}})
    transcript = open_source(tmp_path / "deep.db").read("t")
    assert [m.text for m in transcript.messages] == [m.text for m in state["messages"]]
    assert len(transcript.times) == turns and all(abs(when - time.time()) < 600 for when in transcript.times.values())


def test_the_steps_of_an_agno_workflow_are_its_conversations(tmp_path):
    with FakeProvider(["Drafted.", "Checked."]) as provider:
        model = OpenAIChat(id="any", base_url=provider.openai_url, api_key="unused")
        steps = [Step(name=name, agent=Agent(id=name, model=model, telemetry=False)) for name in ("writer", "judge")]
        db = SqliteDb(db_file=str(tmp_path / "flow.db"))
        Workflow(steps=steps, db=db, telemetry=False).run("Write.", session_id="s")
    texts = {name: [m.text for m in each.messages] for name, each in open_source(tmp_path / "flow.db").each()}
    assert texts == {"s/judge": ["Drafted.", "Checked."], "s/writer": ["Write.", "Drafted."]}


@pytest.mark.parametrize("command", ["inspect", "replay"])
def test_a_thread_that_is_no_conversation_does_not_hide_the_others(ctxmw, tmp_path, command):
    states = {"chat": {"messages": [user("a"), answer("b")]}, "counter": {"n": 1}, "numbers": {"messages": [1]}}
    with SqliteSaver.from_conn_string(tmp_path / "mixed.db") as saver, saver.cursor() as cursor:
        for thread, state in states.items():
            blob = msgspec.msgpack.encode({"channel_values": state})
            cursor.execute("INSERT INTO checkpoints VALUES (?, '', '1', NULL, 'msgpack', ?, NULL)", [thread, blob])
    run = ctxmw(command, "mixed.db")
    assert run.exit_code == 2 and "mixed.db: chat" in run.stdout
    assert [line.split(": ")[2] for line in run.stderr.splitlines()] == ["conversation counter", "conversation numbers"]


def test_an_agno_2_session_row_is_read(tmp_path):
    first = {"status": "COMPLETED", "messages": [user("a"), answer("b")]}
    second = {"status": "COMPLETED", "messages": [user("a") | {"from_history": True}, user("c"), answer("d")]}
    runs = [first, {"status": "ERROR", "messages": [user("lost")]}, second]
    with closing(sqlite3.connect(tmp_path / "old.db")) as db, db:
        db.execute('CREATE TABLE "my ""own"" sessions" (session_id, runs)')
        db.execute('INSERT INTO "my ""own"" sessions" VALUES (?, ?)', ["s", json.dumps(json.dumps(runs))])
    assert [m.text for m in open_source(tmp_path / "old.db").read("s").messages] == list("abcd")


@pytest.mark.parametrize("kind", ["msgpack", "pickle"])
def test_an_object_named_in_a_checkpoint_is_never_built(ctxmw, tmp_path, kind):
    class Folder:
        def __reduce__(self):
            return (tmp_path / "made").mkdir, ()

    named = msgspec.msgpack.Ext(0, msgspec.msgpack.encode(["os", "mkdir", str(tmp_path / "made")]))
    state = {"channel_values": {"messages": [user("hello")], "other": named}}
    blob = msgspec.msgpack.encode(state) if kind == "msgpack" else pickle.dumps(Folder())
    with SqliteSaver.from_conn_string(tmp_path / "odd.db") as saver, saver.cursor() as cursor:
        cursor.execute("INSERT INTO checkpoints VALUES ('t', '', '1', NULL, ?, ?, NULL)", [kind, blob])
    run = ctxmw("inspect", "odd.db")
    assert "hello" in run.stdout if kind == "msgpack" else "stored as 'pickle'" in run.stderr
    assert not (tmp_path / "made").exists()


def test_another_database_is_refused(ctxmw, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.execute("CREATE TABLE orders (id)")
    assert "neither Agno sessions nor LangGraph checkpoints" in ctxmw("inspect", "shop.db").stderr


@pytest.mark.parametrize("command", ["inspect", "replay", "repair"])
@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ana:hunter2@127.0.0.1:{port}/bot",
        "postgresql+asyncpg://127.0.0.1:{port}/bot?password=hunter2",
        "postgresql://ana:x@hunter2/y@127.0.0.1:{port}/bot",
        "postgresql://ana:hunter2/bot",
        "postgresql:/ana:hunter2@127.0.0.1:{port}/bot",
        "mysql://ana:hunter2@127.0.0.1:{port}/bot",
        "host=127.0.0.1 port={port} password=hunter2",
    ],
)
def test_a_urls_password_is_never_printed(ctxmw, command, url):
    with socket.socket() as unanswered:  # bound, so that the port is ours, but not listening
        unanswered.bind(("127.0.0.1", 0))
        run = ctxmw(command, url.format(port=unanswered.getsockname()[1]))
    assert run.exit_code == 2 and len(run.stderr.splitlines()) == 1 and "hunter2" not in run.output
