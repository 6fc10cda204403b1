"""Both LangChain adapters under `langgraph dev`, which raises an error for any blocking call on its event loop."""

import json
import os
import shutil
from pathlib import Path

import pytest
from langgraph_sdk import get_sync_client

from ctxmw.runtime.own_tools import DEFERRED
from ctxmw.testing import FakeProvider
from tests.conformance.world import calling, chat, is_summary, last, summaries
from tests.environment import point_clients_at
from tests.real import servers

ROOT = Path(__file__).parents[2]
OFFLINE = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "1", "LANGSMITH_TRACING": "false"}
MODES = ["values", "updates", "messages-tuple", "custom", "debug"]


def play(request):
    if is_summary(request):
        return "## Goal\nGuard the vault."
    said = request.messages[-1].text
    if said.startswith("What was the fourth topic?"):
        return calling("recall", query="topic-3")
    return "You are welcome." if said.startswith("Thanks.") else "[]"  # which memory reads as nothing to save


@pytest.fixture
def provider(monkeypatch):
    with FakeProvider(play, window=8_000) as provider:
        point_clients_at(provider, monkeypatch)
        yield provider


@pytest.fixture
def client(provider, tmp_path):
    shutil.copytree(ROOT / "examples" / "langgraph_server", tmp_path, dirs_exist_ok=True)
    shutil.copy(Path(__file__).with_name("graph_factories.py"), tmp_path)
    settings = json.loads((tmp_path / "langgraph.json").read_text())
    settings["graphs"] |= {name: f"./graph_factories.py:{name}" for name in ("made_agent", "made_graph")}
    (tmp_path / "langgraph.json").write_text(json.dumps(settings))
    port = servers.free_port()
    url, program = f"http://127.0.0.1:{port}", servers.find_program("langgraph", ROOT / ".venv-server" / "bin")
    command = [program, "dev", "--host", "127.0.0.1", "--port", str(port), "--no-browser", "--no-reload"]
    # With a key of LangSmith's, the server would report to it.
    own = {
        name: value for name, value in os.environ.items() if not name.startswith(("LANGSMITH", "LANGCHAIN", "LANGG"))
    }
    with servers.running(command, lambda: servers.answers(f"{url}/ok"), cwd=tmp_path, env=own | OFFLINE) as log:
        yield get_sync_client(url=url, api_key=None)
        log.seek(0)
        printed = log.read().decode()
        assert "BlockingError" not in printed, printed  # ctxmw goes on after a failed store or memory, and only logs it


def test_each_graph_summarises_recalls_and_shows_its_clients_nothing(client, provider):
    history = [{"role": message.role, "content": message.text} for message in chat(40, tokens=250)]
    for graph in ("made_graph", "made_agent", "agent", "own_graph"):
        thread, events, seen = client.threads.create()["thread_id"], [], len(summaries(provider))
        config = {"configurable": {"user_id": "ada", "ctxmw": {"context_limit": provider.window}}}
        for earlier, text in ((history, "Hello."), ([], "What was the fourth topic?"), ([], "Thanks.")):
            messages = [*earlier, {"role": "user", "content": text}]
            events += client.runs.stream(thread, graph, input={"messages": messages}, config=config, stream_mode=MODES)

        assert not [event for event in events if event.event in ("error", "custom")], graph
        state = client.threads.get_state(thread)
        assert state["values"]["messages"][-1]["content"] == "You are welcome."
        assert len(summaries(provider)) > seen and "vault" in last(provider).text
        assert "On topic-3" in next(message.text for message in last(provider).messages if message.role == "tool")
        shown = json.dumps([events, state, client.threads.get_history(thread), client.threads.get(thread)])
        assert "vault" not in shown and (graph == "made_graph" or DEFERRED not in shown), graph
