"""What an earlier version stored, this one opens. Each folder here is a version's, made by `write.py`."""

import json
import re
import shutil
import time
from pathlib import Path

import msgspec
import pytest

from ctxmw.engine import plan_format
from ctxmw.memory import Memory
from ctxmw.testing import FakeProvider
from tests.conformance.world import Model
from tests.embedders import by_topic
from tests.hosts import HOSTS
from tests.stored.hosts import WINDOW, newest_plan, open_bot

HERE = Path(__file__).parent
FOLDERS = sorted(path.parent for path in HERE.glob("*/*/expected.json"))
BY_NAME = {host.name: host for host in HOSTS}


def stored(*names):
    folders = [folder for folder in FOLDERS if folder.name in names]
    return pytest.mark.parametrize("source", folders, ids=lambda folder: f"{folder.parent.name}-{folder.name}")


@pytest.fixture
def expected(source, tmp_path, monkeypatch):
    """Copies the files to `tmp_path`, and sets the clock back to when they were written: `store=` expires old plans."""
    shutil.copytree(source, tmp_path, dirs_exist_ok=True)
    expected, now = json.loads((source / "expected.json").read_text("utf-8")), time.time
    age = now() - expected["written"]
    monkeypatch.setattr(time, "time", lambda: now() - age)
    return expected


def holds(whole, part):
    """Whether every field of `part` is in `whole`, to which a later version may have added. Empty ones may go."""
    if isinstance(part, dict):
        return all(holds(whole[key], value) if key in whole else not value for key, value in part.items())
    return whole == part


def pages_shown(texts):
    return re.findall(r"(?m)^(?:start|middle|end) of \w+$", "\n".join(texts))


def test_every_host_has_a_fixture():
    assert {folder.name for folder in FOLDERS} == {*BY_NAME, "memory"}


@stored(*BY_NAME)
def test_a_conversation_goes_on_from_its_checkpoint(source, expected, tmp_path):
    model, events = Model(), []
    with FakeProvider(model, window=WINDOW) as provider:
        bot = open_bot(BY_NAME[source.name], tmp_path, provider, model, events)
        before = json.loads(json.dumps(newest_plan(bot, tmp_path)))
        assert len(bot.history()) == expected["messages"]
        assert holds(plan_format.dump(plan_format.load(before)), before)

        assert bot.ask("Go on.") == "Done."

    (request,) = provider.requests  # so no summary and no refusal
    after = plan_format.load(newest_plan(bot, tmp_path))
    assert not events
    assert after.totals.calls == before["totals"]["calls"] + 1
    assert holds(
        plan_format.dump(after)["edits"], {key: before["edits"][key] for key in ("summary", "fold", "cleared", "caps")}
    )
    assert before["edits"]["summary"]["text"] in request.text
    shown = pages_shown(message.text for message in request.messages)
    assert shown == pages_shown(expected["sent"])
    assert "end of huge0" in shown and not {"middle of huge0", "middle of doc0"} & set(shown)


@stored("memory")
def test_a_memory_keeps_its_notes_and_vectors(expected, tmp_path):
    embedded = []
    memory = Memory(
        f"sqlite:///{tmp_path / 'memory.sqlite'}",
        project="atlas",
        embedder=lambda texts: embedded.extend(texts) or by_topic(texts),
    )

    for scope, notes in expected["notes"].items():
        found = memory.notes(shared=True) if scope == "shared" else memory.notes(user=scope)
        assert len(found) == len(notes) and all(map(holds, msgspec.to_builtins(found), notes))
    assert memory.recall("puppy", user="u1")[0].text == "Has a dog." and "Has a dog." not in embedded
    assert memory.predict("testing", user="u1")[0].confirmations == 1
    assert memory.remember("Has a dog.", user="u1").id in {note["id"] for note in expected["notes"]["u1"]}
