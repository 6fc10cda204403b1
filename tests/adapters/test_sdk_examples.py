"""The examples of the hosts that have no agent framework, run as they stand."""

from pathlib import Path

import anthropic
import openai
import pytest

from ctxmw.testing import FakeProvider, Reply, ToolCall
from tests.conformance.world import answered, is_summary
from tests.environment import point_clients_at
from tests.hosts.process import finish_background_work

ROOT = Path(__file__).parents[2]
EXAMPLES = ["openai_loop.py", "anthropic_runner.py", "langchain_core_loop.py"]


@pytest.fixture
def provider(monkeypatch):
    days = iter(range(1, 31))

    def model(request):
        if is_summary(request):
            return "## Notes\nJob 96 is the slowest so far."
        day = next(days, None) if request.tools else None
        return Reply(calls=[ToolCall("read_log", {"day": day})]) if day else "Job 96."

    with FakeProvider(model, window=16_000) as provider:
        point_clients_at(provider, monkeypatch)
        yield provider
        finish_background_work()


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_finishes(provider, name, capsys):
    exec((ROOT / "examples" / name).read_text("utf-8"), {"__name__": "__main__"})

    assert capsys.readouterr().out == "Job 96.\n"
    assert "day 30, job 0" in answered(provider)[-1].text


@pytest.mark.parametrize("name", EXAMPLES)
def test_without_its_marked_lines_it_dies_of_its_context(provider, name):
    lines = (ROOT / "examples" / name).read_text("utf-8").splitlines()

    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError)):
        exec("\n".join(line for line in lines if not line.endswith("# ctxmw")), {"__name__": "__main__"})

    assert provider.requests[-1].refusal.startswith("overflow")
