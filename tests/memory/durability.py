"""Checks that hold on every database."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from ctxmw.memory import Memory, note_index, schema
from ctxmw.runtime.database import SchemaTooNew, engine_for
from tests.embedders import by_topic

_WRITER = """
import itertools, sys
from ctxmw.memory import Memory
memory = Memory(sys.argv[1])
for number in itertools.count():
    print(memory.remember(f"Note {number} of run {sys.argv[2]}", user="killed").id, flush=True)
"""
_BACK_TO_VERSION_1 = """
DROP TABLE ctxmw_memory_marks;
DROP TABLE ctxmw_memory_journal;
ALTER TABLE ctxmw_memory_scopes DROP COLUMN removals;
CREATE TABLE ctxmw_memory_read (scope TEXT, origin TEXT);
INSERT INTO ctxmw_memory_read VALUES ('user:early', 'read');
UPDATE ctxmw_memory_notes SET gist = 'made another way';
UPDATE ctxmw_schema SET version = 1
"""
_WITHOUT_NEW_FIELDS = """replace(replace(note, '"important":false,', ''), ',"checked":0.0', '')"""


def dump(url):
    with engine_for(url).connect() as connection:
        return {name: connection.execute(table.select()).all() for name, table in schema.METADATA.tables.items()}


def killing_a_writer_loses_no_acknowledged_note(url):
    acknowledged = set()
    for run in range(3):
        with subprocess.Popen(
            [sys.executable, "-c", _WRITER, url, str(run)], stdout=subprocess.PIPE, text=True
        ) as child:
            lines = [child.stdout.readline() for _ in range(10 + run)]
            child.kill()
            acknowledged.update("".join([*lines, child.stdout.read()]).split())
    assert len(acknowledged) >= 33
    assert acknowledged <= {note.id for note in Memory(url).notes(user="killed")}


def forgetting_leaves_no_row_and_no_index_entry(url):
    memory, other = Memory(url, embedder=by_topic), Memory(url)
    memory.remember("Likes the puppy Xylophagus.", user="forgetful")
    note = memory.remember("No longer likes the puppy Xylophagus.", user="forgetful")
    assert memory.recall("dog", user="forgetful") == other.recall("Xylophagus", user="forgetful") == [note]
    assert memory.forget(note.id, user="forgetful")
    assert memory.recall("dog", user="forgetful") == other.recall("Xylophagus", user="forgetful") == []
    assert "Xylophagus" not in str(dump(url))
    assert not [row for row in dump(url)[schema.VECTORS.name] if "forgetful" in row.scope]


def parallel_writers_neither_duplicate_a_note_nor_lose_a_signal(url):
    memory = Memory(url)
    guess = memory.remember("short answers", situation="on a phone", user="busy")

    def write(_):
        memory.rate(guess.id, confirmed=True, user="busy")
        return memory.remember("Works in Lisbon.", user="busy").id

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(write, range(24)))) == 1
    assert memory.get(guess.id, user="busy").confirmations == 24


def any_text_and_user_name_can_be_stored(url):
    memory, users = Memory(url), ["a\0b", "a\\x00b", "\ud800", "'; DROP TABLE x; --", "project:atlas", 0, "é" * 5_000]
    for number, user in enumerate(users):
        memory.remember(f"odd \0 \ud800 %s ' text {number}", user=user)
    for number, user in enumerate(users):
        assert [note.text[-1] for note in memory.recall('"odd* NEAR(\0', user=user)] == [str(number)]
        assert not memory.forget("\0\ud800", user=user)


def a_migration_runs_once_keeps_the_notes_and_shuts_out_older_versions(url):
    note = Memory(url).remember("Written before the upgrade.", user="veteran")
    with pytest.MonkeyPatch.context() as patch:
        step = sa.text(f"ALTER TABLE {schema.NOTES.name} ADD COLUMN added TEXT")  # would fail if run twice
        patch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, lambda connection: connection.execute(step)])
        assert Memory(url).notes(user="veteran") == Memory(url).notes(user="veteran") == [note]
    assert "added" in [column["name"] for column in sa.inspect(engine_for(url)).get_columns(schema.NOTES.name)]
    with pytest.raises(SchemaTooNew, match="Upgrade ctxmw"):
        Memory(url).notes(user="veteran")


def the_first_schema_keeps_what_was_read_and_still_merges(url):
    note = Memory(url).remember("Likes tea.", user="early")
    with engine_for(url).begin() as connection:
        for statement in _BACK_TO_VERSION_1.split(";"):
            connection.exec_driver_sql(statement)
    memory = Memory(url)
    assert memory.remember("I like tea.", user="early").id == note.id
    assert memory.notebook("early").store.unread("user:early", ["read", "new"]) == {"new"}
    assert memory.forget(note.id, user="early")


def the_schema_of_0_1_0_keeps_every_note_and_what_it_replaced(url):
    before = Memory(url, project="atlas", embedder=by_topic)
    exported = before.remember("Likes tea.", user="early")
    for text in ("No longer likes tea.", "Has a puppy.", "猫が好き"):
        before.remember(text, user="early")
    before.remember("Squash commits.", shared=True)
    with engine_for(url).begin() as connection:
        connection.exec_driver_sql("DROP TABLE ctxmw_memory_journal")
        connection.exec_driver_sql("UPDATE ctxmw_schema SET version = 2")
        connection.exec_driver_sql(f"UPDATE ctxmw_memory_notes SET note = {_WITHOUT_NEW_FIELDS}")
    notes = before.notes(user="early")
    note_index.discard(before.notebook("early").store, "user:early")
    memory = Memory(url, project="atlas", embedder=by_topic)
    assert memory.notes(user="early") == notes and len(notes) == 3 and len(memory.notes(shared=True)) == 1
    assert memory.recall("dog", user="early")[0].text == "Has a puppy."
    assert memory.forget(notes[-1].id, user="early") and memory.restore([exported], user="early") == 0


def duplicates_are_reviewed_merged_and_checked(url):
    memory = Memory(url, project="atlas")
    tuesday, friday = (memory.remember(f"Deploys go out on {day}.", user="tidy") for day in ("Tuesdays", "Fridays"))
    memory.remember("Deploys go out on Mondays.", shared=True)
    assert memory.review(user="tidy").duplicates == [(friday, tuesday)]
    memory.mark_checked(friday.id, tuesday.id, user="tidy")
    assert Memory(url).review(user="tidy").duplicates == []
    assert [memory.merge(friday.id, tuesday.id, user="tidy")] == memory.notes(user="tidy")
    assert memory.scopes() == [("project", "atlas", 1), ("user", "tidy", 1)]


CHECKS = [
    the_schema_of_0_1_0_keeps_every_note_and_what_it_replaced,
    duplicates_are_reviewed_merged_and_checked,
    the_first_schema_keeps_what_was_read_and_still_merges,
    killing_a_writer_loses_no_acknowledged_note,
    forgetting_leaves_no_row_and_no_index_entry,
    parallel_writers_neither_duplicate_a_note_nor_lose_a_signal,
    any_text_and_user_name_can_be_stored,
    a_migration_runs_once_keeps_the_notes_and_shuts_out_older_versions,
]
