"""SQLite and PostgreSQL for the stores: shared engines, versioned schemas and upserts.

Importing this module imports SQLAlchemy, so import it where a store is constructed.
"""

import asyncio
import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from ctxmw.runtime.extras import needs

with needs("store"):
    import sqlalchemy as sa
    from sqlalchemy.dialects import postgresql, sqlite

Migration = Callable[[sa.Connection], None]
DatabaseError = sa.exc.SQLAlchemyError

TIMEOUT_SECONDS = 5
"""For connecting, for a lock and for a statement: a store that hangs must not hang the agent."""

_EXAMPLES = '"sqlite:///ctxmw.db" or "postgresql://user:password@host/database"'
# A host's own URL may name an async driver, and the stores are synchronous.
_DRIVERS = {
    **dict.fromkeys(("sqlite", "sqlite+pysqlite", "sqlite+aiosqlite"), "sqlite"),
    **dict.fromkeys(
        ("postgres", "postgresql", "postgresql+psycopg", "postgresql+psycopg_async", "postgresql+asyncpg"),
        "postgresql+psycopg",
    ),
    "postgresql+psycopg2": "postgresql+psycopg2",
}
_VERSIONS = sa.Table(
    "ctxmw_schema",
    sa.MetaData(),
    sa.Column("name", sa.String(64), primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
)

_engines: dict[sa.URL, sa.Engine] = {}


class SchemaTooNew(RuntimeError):
    """The database was written by a later ctxmw."""


class Database:
    """One store's tables in the database at `url`. Nothing connects until the first transaction.

    `metadata` describes the current schema, whose version is one more than the number of `migrations`;
    `migrations[0]` upgrades version 1 to 2, and so on. Stores with different `name`s can share a database.
    """

    def __init__(self, url: str, name: str, metadata: sa.MetaData, migrations: Sequence[Migration] = ()) -> None:
        self._url = url
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            self.engine = engine_for(url)
        else:  # finding the file and the driver would block the loop, so that waits for the first transaction's thread
            _parse(url)
        self._name = name
        self._metadata = metadata
        self._migrations = migrations
        self._prepared = False

    @cached_property
    def engine(self) -> sa.Engine:
        return engine_for(self._url)

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[sa.Connection]:
        """A connection to the up-to-date schema, committed on success and rolled back on an error."""
        if not self._prepared:
            self._prepare()
        try:
            with _transaction(self.engine, write=write) as connection:
                yield connection
        except (sa.exc.OperationalError, sa.exc.ProgrammingError):
            self._prepared = False  # the tables may have been dropped or migrated since
            raise

    def _prepare(self) -> None:
        current = len(self._migrations) + 1
        with _transaction(self.engine, write=False) as connection:
            stored = self._stored_version(connection) if sa.inspect(connection).has_table(_VERSIONS.name) else None
        if stored != current:
            with _transaction(self.engine, write=True) as connection:
                self._upgrade(connection, current)
        self._prepared = True

    def _upgrade(self, connection: sa.Connection, current: int) -> None:
        if connection.dialect.name == "postgresql":
            # A migration may be slow, and even CREATE TABLE IF NOT EXISTS fails when two processes race.
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(zlib.crc32(_VERSIONS.name.encode()))))
            connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
        _VERSIONS.create(connection, checkfirst=True)
        stored = self._stored_version(connection)
        for migrate in self._migrations[(stored or current) - 1 :]:
            migrate(connection)
        self._metadata.create_all(connection)
        upsert(connection, _VERSIONS, {"name": self._name, "version": current})

    def _stored_version(self, connection: sa.Connection) -> int | None:
        stored: int | None = connection.scalar(sa.select(_VERSIONS.c.version).where(_VERSIONS.c.name == self._name))
        if stored is not None and stored > len(self._migrations) + 1:
            raise SchemaTooNew(
                f"The {self._name} tables in this database have schema version {stored}, and this ctxmw reads up to "
                f"{len(self._migrations) + 1}. Upgrade ctxmw, or use another database."
            )
        return stored


def upsert(connection: sa.Connection, table: sa.Table, *rows: Mapping[str, Any]) -> None:
    """Insert `rows`, which all name the same columns, overwriting those columns where the primary key exists."""
    if not rows:
        return
    insert = postgresql.insert(table) if connection.dialect.name == "postgresql" else sqlite.insert(table)
    changes = {name: insert.excluded[name] for name in rows[0] if not table.c[name].primary_key}
    statement = (
        insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)
        if changes
        else insert.on_conflict_do_nothing()
    )
    connection.execute(statement, list(rows))


def engine_for(url: str) -> sa.Engine:
    """The process's one engine for `url`, so that a bot built anew for each request reuses its connections."""
    parsed = _parse(url)
    if parsed.drivername == "sqlite" and not (_in_memory(parsed) or "uri" in parsed.query):
        parsed = parsed.set(database=os.path.abspath(os.path.expanduser(parsed.database or "")))
    # An engine that loses a race here has opened nothing yet.
    return _engines.get(parsed) or _engines.setdefault(parsed, _create_engine(parsed))


def _parse(url: str) -> sa.URL:
    # Neither the URL nor the parser's error is shown: either may hold a password.
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = None
    if parsed is None or "@" in (parsed.host or ""):
        raise ValueError(f"The store is not a SQLAlchemy URL such as {_EXAMPLES}. Write an @ in a password as %40.")
    if parsed.drivername not in _DRIVERS:
        raise ValueError(f"The store can't use {parsed.drivername!r}. Give a URL such as {_EXAMPLES}.")
    parsed = parsed.set(drivername=_DRIVERS[parsed.drivername])
    if parsed.drivername != "sqlite":
        return parsed
    if parsed.host or parsed.username or parsed.password or parsed.port:
        raise ValueError('A SQLite URL has three slashes before its path, as in "sqlite:///ctxmw.db".')
    return parsed


def _in_memory(url: sa.URL) -> bool:
    return url.drivername == "sqlite" and url.database in (None, "", ":memory:")


def _create_engine(url: sa.URL) -> sa.Engine:
    # Errors get logged, and parameters hold what users said.
    shared: dict[str, Any] = {"hide_parameters": True, "poolclass": sa.QueuePool, "pool_timeout": TIMEOUT_SECONDS}
    if url.drivername != "sqlite":
        url = url.update_query_dict({"connect_timeout": str(TIMEOUT_SECONDS), **url.query})
        with needs("postgres"):
            return sa.create_engine(url, pool_pre_ping=True, **shared)
    if _in_memory(url):
        shared.update(pool_size=1, max_overflow=0)  # a second connection would be a second database
    # With no isolation level the driver leaves BEGIN to us, and so schema changes are transactional too.
    options = {"timeout": TIMEOUT_SECONDS, "check_same_thread": False, "isolation_level": None}
    return sa.create_engine(url, connect_args=options, **shared)


@contextmanager
def _transaction(engine: sa.Engine, *, write: bool) -> Iterator[sa.Connection]:
    with engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            # A reader that turns writer fails at once if another writer is waiting; one that starts as a writer waits.
            connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
        else:
            # Set for each transaction, since poolers reject it as a connection option.
            connection.exec_driver_sql(f"SET LOCAL statement_timeout = {TIMEOUT_SECONDS * 1000}")
        yield connection


def _forget_connections() -> None:
    for url, engine in _engines.items():
        if not _in_memory(url):
            engine.dispose(close=False)


if hasattr(os, "register_at_fork"):
    # A forked worker must not speak on its parent's sockets.
    os.register_at_fork(after_in_child=_forget_connections)
