import json

import pytest

from ctxmw.cli.demo.scripted import ScriptedModel
from ctxmw.cli.demo.task import make_task
from ctxmw.testing import Failure, FakeProvider
from tests.conformance.world import prose


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "notes").mkdir()
    for number in range(14):
        detail = f"The code of locker {number} is kept under tag_{number:02}x."
        (folder / f"{number:02}.txt").write_text(f"{prose(number, 300)}\n{detail}\n{prose(-number, 300)}")
    (folder / ".env").write_text("SECRET=1\n" * 100)
    (folder / "image.png").write_bytes(b"\x89PNG\xff" * 400)
    return folder


def test_both_agents_die_without_ctxmw_and_recall_the_detail_with_it(ctxmw, tmp_path):
    run = ctxmw("demo", "--json", "--html", "demo.html")
    found = json.loads(run.stdout)
    assert run.exit_code == 0 and list(found["agents"]) == ["LangChain", "Agno"]
    for agent in found["agents"].values():
        assert "maximum context length" in agent["without_ctxmw"]["error"]
        assert agent["with_ctxmw"]["answer"] == found["line"]
        assert {"prune", "checkpoint", "recall"} <= {edit["kind"] for edit in agent["record"]["edits"]}
        assert agent["record"]["with_ctxmw"]["peak"] < agent["record"]["limit"]
        assert abs(agent["record"]["without_ctxmw"]["dies_at_call"] - agent["without_ctxmw"]["calls"]) <= 1
    assert "[Checkpoint" in (tmp_path / "demo.html").read_text(encoding="utf-8")


def test_it_reads_a_given_folder_and_says_that_the_model_is_scripted(ctxmw, folder):
    shown = ctxmw("demo", folder, "--context-limit", 4_500).stdout
    assert "14 files" in shown and "scripted" in shown and str(folder) not in shown
    assert shown.count("model: The code of locker 0 is kept under tag_00x.") == 2


def test_a_real_model_is_stopped_once_it_passes_the_demos_window(ctxmw, folder, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    task, models = make_task(folder, 4_500), []

    def model(request):
        if len(request.messages) == 2:
            models.append(ScriptedModel(task))
        return models[-1](request)

    with FakeProvider(model, window=10**6) as provider:
        run = ctxmw("demo", folder, "--context-limit", 4_500, "--model", "big", "--base-url", provider.openai_url)
    assert run.stdout.count("so it was stopped") == run.stdout.count("character for character") == 2
    assert "scripted" not in run.stdout and sum(request.tokens > 4_500 for request in provider.requests) == 2


def test_a_failing_endpoint_is_not_passed_off_as_an_overflow(ctxmw, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with FakeProvider(Failure(401, "Wrong key.")) as provider:
        run = ctxmw("demo", "--model", "big", "--base-url", provider.openai_url)
    assert run.exit_code == 2 and "Wrong key." in run.stderr and "dies" not in run.stdout


def test_a_folder_too_small_to_overflow_is_refused(ctxmw, folder):
    run = ctxmw("demo", folder)
    assert run.exit_code == 2 and "too few to overflow" in run.stderr
