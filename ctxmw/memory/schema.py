"""The tables. To change one, edit it here and append the step that upgrades existing databases to `MIGRATIONS`."""

import sqlalchemy as sa

from ctxmw.runtime.database import Migration

METADATA = sa.MetaData()
MIGRATIONS: list[Migration] = []

SCOPES = sa.Table(
    "ctxmw_memory_scopes",
    METADATA,
    sa.Column("scope", sa.Text, primary_key=True),
    # Each changed note takes the next revision, so that an index in another process can catch up.
    sa.Column("revision", sa.BigInteger, nullable=False),
    # A new epoch, after a deletion, tells every process to throw its index away.
    sa.Column("epoch", sa.Text, nullable=False),
)
NOTES = sa.Table(
    "ctxmw_memory_notes",
    METADATA,
    sa.Column("scope", sa.Text, primary_key=True),
    # A note that supersedes another takes over its slot.
    sa.Column("slot", sa.BigInteger, primary_key=True),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("gist", sa.Text, nullable=False),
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
READ = sa.Table(
    "ctxmw_memory_read",
    METADATA,
    sa.Column("scope", sa.Text, primary_key=True),
    sa.Column("origin", sa.Text, primary_key=True),
)
