"""SQLite files, opened so that neither the file nor its folder changes."""

import functools
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ctxmw.cli.errors import WRONG_SHAPE, BadInput, at
from ctxmw.cli.readers import agno_db, langgraph_db
from ctxmw.cli.readers.json_file import MOST_BYTES
from ctxmw.cli.transcript import Transcript


def conversations(path: Path) -> dict[str, Callable[[], Transcript]]:
    def load(read: Callable[[sqlite3.Connection], Transcript]) -> Transcript:
        with _connected(path) as db:
            return read(db)

    with _connected(path) as db:
        names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0").fetchall()
        columns = "SELECT name FROM pragma_table_info(?)"
        tables = {name: {column for (column,) in db.execute(columns, [name])} for (name,) in names}
        readers = {**langgraph_db.conversations(db, tables), **agno_db.conversations(db, tables)}
    if not readers:
        raise BadInput("this database holds neither Agno sessions nor LangGraph checkpoints")
    return {name: functools.partial(load, read) for name, read in readers.items()}


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    path = path.resolve()
    # Even a read-only connection creates the write-ahead log's files, unless it is told that nobody is writing.
    in_use = any(path.with_name(path.name + suffix).exists() for suffix in ("-wal", "-journal"))
    address = f"{path.as_uri()}?mode=ro{'' if in_use else '&immutable=1'}"
    with at("it can't be read", sqlite3.Error, *WRONG_SHAPE), closing(sqlite3.connect(address, uri=True)) as db:
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MOST_BYTES)
        db.execute("PRAGMA trusted_schema = OFF")
        yield db
