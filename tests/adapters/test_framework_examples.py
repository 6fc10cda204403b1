"""The LangChain and Agno examples run as they stand."""

import difflib
import re
import runpy
from pathlib import Path

import pytest
from openai import BadRequestError

from ctxmw.testing import FakeProvider
from tests.adapters.playing import NOTES, calling, page
from tests.conformance.world import is_summary
from tests.environment import point_clients_at
from tests.hosts.process import finish_background_work, forget_everything

ROOT = Path(__file__).parents[2]
PAGES = 30


def reviewer(request):
    """Hands a review on if it can, and otherwise reads every page."""
    last = request.messages[-1]
    if is_summary(request):
        return NOTES
    if last.text.endswith("Review it") and "task" in request.tools:
        return calling("task", subagent_type="reviewer", description="Review it")
    if last.text.endswith("Review it") and "delegate_task_to_member" in request.tools:
        return calling("delegate_task_to_member", member_id="reviewer", task="Review it")
    if last.text.endswith("Review it") and "transfer_to_reviewer" in request.tools:
        return calling("transfer_to_reviewer")
    if last.text == "Successfully transferred to reviewer":
        return calling("read_file", path="0.txt")
    read = re.match(r"Page (\d+)", last.text)
    number = int(read[1]) + 1 if read else 0 if last.text.endswith("Review it") else PAGES
    tool = "read_project_file" if "read_project_file" in request.tools else "read_file"
    return calling(tool, path=f"{number}.txt") if number < PAGES else "Done."


@pytest.fixture
def provider(monkeypatch, tmp_path):
    for number in range(PAGES):
        (tmp_path / f"{number}.txt").write_text(page(number))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["example", "Review it", "Thanks"])
    with FakeProvider(reviewer, window=10_000) as provider:
        point_clients_at(provider, monkeypatch)
        yield provider
        finish_background_work()


def run_example(name):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")


def test_the_langchain_bot_dies_without_ctxmw(provider):
    with pytest.raises(BadRequestError, match="context length"):
        run_example("langchain_before")


def test_the_agno_bot_dies_without_ctxmw(provider, capsys):
    run_example("agno_before")
    assert "context length" in capsys.readouterr().out and provider.refused


@pytest.mark.parametrize("name", ["langchain_after", "agno_after", "deep_agent", "agno_team"])
def test_with_ctxmw_it_reads_to_the_end(provider, capsys, name):
    run_example(name)
    assert capsys.readouterr().out.endswith("Done.\nDone.\n")
    assert any(request.messages[-1].text.startswith(f"Page {PAGES - 1}.") for request in provider.accepted)


def test_a_supervisor_and_its_worker_go_on_after_a_restart(provider, capsys, monkeypatch):
    run_example("langgraph_supervisor")
    assert any(request.messages[-1].text.startswith(f"Page {PAGES - 1}.") for request in provider.accepted)
    finish_background_work()
    forget_everything()
    monkeypatch.setattr("sys.argv", ["example", "Goodbye"])
    before = len(provider.requests)
    run_example("langgraph_supervisor")
    assert capsys.readouterr().out == "Done.\n" * 3
    assert len(provider.requests) == before + 1  # so no summary and no refusal


@pytest.mark.parametrize("host", ["langchain", "agno"])
def test_the_change_is_an_import_and_one_line(host):
    before, after = (
        (ROOT / "examples" / f"{host}_{when}.py").read_text().split('"""', 2)[2] for when in ("before", "after")
    )
    changes = [line for line in difflib.ndiff(before.split("\n"), after.split("\n")) if re.match(r"[+-] .", line)]
    assert [line[0] for line in changes] == ["+", "+"]
