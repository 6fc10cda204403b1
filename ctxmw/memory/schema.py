"""The tables. To change one, edit it here and append the step that upgrades existing databases to `MIGRATIONS`."""

import json

import sqlalchemy as sa

from ctxmw.memory.duplicates import claim
from ctxmw.runtime.database import Migration, upsert
from ctxmw.runtime.host import digest

BATCH = 500
"""The most notes in one statement or transaction: more would keep a live agent waiting."""

METADATA = sa.MetaData()

SCOPES = sa.Table(
    "ctxmw_memory_scopes",
    METADATA,
    sa.Column("scope", sa.Text, primary_key=True),
    # Each changed note takes the next revision, so that an index in another process can catch up.
    sa.Column("revision", sa.BigInteger, nullable=False),
    # A new epoch, after the scope was erased, tells every process to throw its index away.
    sa.Column("epoch", sa.Text, nullable=False),
    # How many notes have been forgotten or superseded.
    sa.Column("removals", sa.BigInteger, nullable=False, server_default="0"),
)
NOTES = sa.Table(
    "ctxmw_memory_notes",
    METADATA,
    sa.Column("scope", sa.Text, primary_key=True),
    # A note that supersedes another takes over its slot.
    sa.Column("slot", sa.BigInteger, primary_key=True),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("id", sa.Text, nullable=False),
    # A hash of its words without their negations, which finds a repeat or an opposite.
    sa.Column("gist", sa.Text, nullable=False),
    # A hash of the message that it came from, if any.
    sa.Column("origin", sa.Text, nullable=False),
    sa.Column("note", sa.Text, nullable=False),
    sa.Index("ctxmw_memory_by_revision", "scope", "revision"),
    sa.Index("ctxmw_memory_by_id", "scope", "id"),
    sa.Index("ctxmw_memory_by_gist", "scope", "gist"),
)
VECTORS = sa.Table(
    "ctxmw_memory_vectors",
    METADATA,
    sa.Column("scope", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("vector", sa.LargeBinary, nullable=False),
)
MODELS = sa.Table(
    "ctxmw_memory_models",
    METADATA,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("probe", sa.LargeBinary, nullable=False),
)
# The extraction cursor: fingerprints of what users said, not positions, so that it survives forks and rewinds.
# A mark names no user, so it can outlast an erasure and keep what was erased from being extracted again.
MARKS = sa.Table("ctxmw_memory_marks", METADATA, sa.Column("mark", sa.Text, primary_key=True))
# See `journal.py`.
JOURNAL = sa.Table(
    "ctxmw_memory_journal",
    METADATA,
    sa.Column("mark", sa.Text, primary_key=True),
    # Empty for an entry that must outlast an erasure, and so may not name its user.
    sa.Column("scope", sa.Text, nullable=False, index=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("detail", sa.Text, nullable=False),
)


def journal_row(scope: str, key: str, at: float, detail: str = "", *, lasting: bool = False) -> dict[str, object]:
    return {"mark": digest(scope, key), "scope": "" if lasting else scope, "at": at, "detail": detail}


def replaced_key(text: str, situation: str) -> str:
    said = claim(text, situation)
    return f"replaced {said.gist} {said.denials}"


def mark(scope: str, origin: str) -> str:
    return digest(scope, origin)


def _to_version_2(connection: sa.Connection) -> None:
    connection.exec_driver_sql(f"ALTER TABLE {SCOPES.name} ADD COLUMN removals BIGINT NOT NULL DEFAULT 0")
    MARKS.create(connection)
    read = connection.exec_driver_sql("SELECT scope, origin FROM ctxmw_memory_read")
    upsert(connection, MARKS, *({"mark": mark(*row)} for row in read))
    connection.exec_driver_sql("DROP TABLE ctxmw_memory_read")
    notes = [(row, json.loads(row["note"])) for row in connection.execute(NOTES.select()).mappings()]
    upsert(connection, NOTES, *({**row, "gist": claim(note["text"], note["situation"]).gist} for row, note in notes))


def _to_version_3(connection: sa.Connection) -> None:
    JOURNAL.create(connection, checkfirst=True)
    journal = {}
    for scope, stored in connection.execute(sa.select(NOTES.c.scope, NOTES.c.note)).all():
        if (note := json.loads(stored)).get("previous"):
            key = replaced_key(note["previous"], note["situation"])
            journal[scope, key] = journal_row(scope, key, note["updated"])
    upsert(connection, JOURNAL, *journal.values())


MIGRATIONS: list[Migration] = [_to_version_2, _to_version_3]
