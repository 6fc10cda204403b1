"""SQLite files and PostgreSQL servers, opened so that nothing in them changes."""

import functools
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ctxmw.cli.errors import WRONG_SHAPE, BadInput, at
from ctxmw.cli.readers import agno_db, langgraph_db
from ctxmw.cli.readers.json_file import MOST_BYTES
from ctxmw.cli.readers.tables import Connection, Schema
from ctxmw.cli.transcript import Transcript

if TYPE_CHECKING:
    import sqlalchemy as sa

_SQLITE_COLUMNS = (
    "SELECT 'main', t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
    "WHERE t.type = 'table' AND t.rootpage > 0"
)
_POSTGRES_COLUMNS = (
    "SELECT table_schema, table_name, column_name FROM information_schema.columns "
    "WHERE table_schema NOT IN ('pg_catalog', 'information_schema') ORDER BY 1, 2"
)


def in_sqlite(path: Path) -> dict[str, Callable[[], Transcript]]:
    return _conversations(functools.partial(_sqlite, path), _SQLITE_COLUMNS)


def in_postgres(url: "sa.URL") -> dict[str, Callable[[], Transcript]]:
    return _conversations(functools.partial(_postgres, url), _POSTGRES_COLUMNS)


def parse_url(text: str) -> "sa.URL":
    """No error shows any part of the text, since the password could be anywhere in one that is malformed."""
    from ctxmw.runtime.database import engine_for

    if text.count("@") > 1:
        raise BadInput("the URL has more than one @. Write an @ in a password as %40.")
    with at("the URL", ValueError):
        return engine_for(text).url


def _conversations(
    connect: Callable[[], AbstractContextManager[Connection]], columns: str
) -> dict[str, Callable[[], Transcript]]:
    def load(read: Callable[[Connection], Transcript]) -> Transcript:
        with connect() as db:
            return read(db)

    schemas: dict[str, Schema] = {}
    with connect() as db:
        for name, table, column in db.execute(columns):
            schemas.setdefault(name, Schema(name, {})).tables.setdefault(table, set()).add(column)
        stores = [(s.name, kind.conversations(db, s)) for s in schemas.values() for kind in (langgraph_db, agno_db)]
    loaders: dict[str, Callable[[], Transcript]] = {}
    for schema, readers in stores:
        for name, read in readers.items():
            loaders[f"{schema}.{name}" if name in loaders else name] = functools.partial(load, read)
    if not loaders:
        raise BadInput("this database holds neither Agno sessions nor LangGraph checkpoints")
    return loaders


@contextmanager
def _sqlite(path: Path) -> Iterator[Connection]:
    path = path.resolve()
    # Even a read-only connection creates the write-ahead log's files, unless it is told that nobody is writing.
    in_use = any(path.with_name(path.name + suffix).exists() for suffix in ("-wal", "-journal"))
    address = f"{path.as_uri()}?mode=ro{'' if in_use else '&immutable=1'}"
    with at("it can't be read", sqlite3.Error, *WRONG_SHAPE), closing(sqlite3.connect(address, uri=True)) as db:
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MOST_BYTES)
        db.execute("PRAGMA trusted_schema = OFF")
        yield db


class _Postgres(NamedTuple):
    connection: "sa.Connection"

    def execute(self, query: str, parameters: Sequence[Any] = (), /) -> Iterable[Sequence[Any]]:
        return self.connection.exec_driver_sql(query.replace("%", "%%").replace("?", "%s"), tuple(parameters)).all()


@contextmanager
def _postgres(url: "sa.URL") -> Iterator[Connection]:
    from ctxmw.runtime.database import DatabaseError, engine_for

    try:
        with at("it can't be read", *WRONG_SHAPE), engine_for(url.render_as_string(False)).connect() as connection:
            # One snapshot, so that a turn which is being written is seen whole or not at all.
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield _Postgres(connection)
    except DatabaseError as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise BadInput(f"it can't be read: {cause}") from None
