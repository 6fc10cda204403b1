import re
import subprocess
import sys
from pathlib import Path

from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware

from benchmarks.__main__ import NAMES
from benchmarks.harness import contenders, scores
from benchmarks.harness.bots import langchain_agent
from benchmarks.harness.replay import UNLIMITED, Replay
from benchmarks.harness.synthetic import session


def test_every_benchmark_runs_and_prints_a_table(tmp_path):
    command = [sys.executable, "-m", "benchmarks", "--quick", "--output", tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    sections = re.split(r"^## ", done.stdout, flags=re.MULTILINE)[1:]
    assert [section.split()[0] for section in sections if "|---|" in section] == list(NAMES)
    assert "deepagents" in (tmp_path / "bill.svg").read_text()


def test_a_bot_is_blind_only_if_it_hides_what_an_edit_quotes():
    def forgetful(replay):
        return langchain_agent(
            replay, lambda _: [ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=0, keep=0)])]
        )

    transcript = session("json", 2)
    assert scores.blind([Replay(transcript, UNLIMITED).play(contenders.unmanaged)]) == 0
    assert scores.blind([Replay(transcript, UNLIMITED).play(forgetful)]) > 0
