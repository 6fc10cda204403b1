"""Version 0.1.0 stored rows by keys that were not all sound. None of them reaches another user."""

import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from ctxmw.runtime.store import PlanStore
from tests.engine.agent import NOTES
from tests.stored.keys import DATED, KINDS, NO_ID, PLAIN, overlong

ROWS = json.loads((Path(__file__).parent / "keys-0.1.0.json").read_text("utf-8"))


def next_turn(tmp_path, kind, *setup):
    path = tmp_path / "plans.db"
    PlanStore(f"sqlite:///{path}").expire()  # makes the table
    with closing(sqlite3.connect(path)) as store, store:
        store.execute("INSERT INTO ctxmw_plans VALUES (?, ?, ?, ?, ?, ?)", [*ROWS[kind], time.time()])
    agent = overlong(path, *setup)
    with agent.earlier():
        agent.say("Hello again.")
        agent.answer()
    agent.say("And now?")
    return agent


@pytest.mark.parametrize("kind", ["no id", "id, pins, date", "sub-agent", "sub-agent, pins, date"])
def test_a_conversation_goes_on_without_a_new_summary(tmp_path, kind):
    agent = next_turn(tmp_path, kind, *KINDS[kind])
    assert NOTES in agent.text and not agent.summaries


@pytest.mark.parametrize(
    ("kind", "system", "pinned"),
    [
        ("no id, pins", PLAIN, ["The tenant is Zenith."]),
        ("no id, pins", PLAIN, []),
        ("no id, date", DATED.replace("03-01", "04-02"), []),
    ],
    ids=["other pins", "no pins", "another date"],
)
def test_a_row_that_left_pins_or_dates_out_of_its_key_reaches_no_other_user(tmp_path, kind, system, pinned):
    assert next_turn(tmp_path, kind, NO_ID, system, pinned).summaries
