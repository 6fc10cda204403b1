"""Every read and write of the database. A scope's writers take turns, in whatever process they run."""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from ctxmw.memory import schema
from ctxmw.memory.note import Note
from ctxmw.memory.schema import MODELS, NOTES, READ, SCOPES, VECTORS
from ctxmw.memory.wording import claim
from ctxmw.runtime.database import Database, upsert

_BATCH = 500
_decode = msgspec.json.Decoder(Note).decode
# Built once: a bulk import would spend most of its time building them.
_SELECT = sa.select(NOTES.c.slot, NOTES.c.origin, NOTES.c.note).where(NOTES.c.scope == sa.bindparam("scope"))
_BY_ID = _SELECT.where(NOTES.c.id == sa.bindparam("key"))
_BY_GIST = _SELECT.where(NOTES.c.gist == sa.bindparam("key"))
_INSERT = NOTES.insert()


class Version(NamedTuple):
    epoch: str = ""
    revision: int = 0


class _Row(NamedTuple):
    slot: int
    origin: str
    note: Note


class Store:
    def __init__(self, url: str) -> None:
        self.database = Database(url, "memory", schema.METADATA, schema.MIGRATIONS)

    @contextmanager
    def writing(self, scope: str) -> Iterator["Writer"]:
        """One transaction: it is durable when the block ends, or else leaves no trace."""
        with self.database.transaction() as connection:
            is_sqlite = connection.dialect.name == "sqlite"
            if is_sqlite:  # on every write, since moving a row leaves a copy behind too
                connection.exec_driver_sql("PRAGMA secure_delete = ON")
            yield (writer := Writer(connection, scope))
            writer.finish()
        if is_sqlite and writer.deleted:
            with self.database.engine.connect() as connection, suppress(sa.exc.OperationalError):
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")  # if the host's database has a log

    def changes(self, scope: str, since: Version) -> tuple[Version, dict[int, Note]]:
        """The scope's version and the notes changed since, by slot: all of them if the epoch is another."""
        with self.database.transaction(write=False) as connection:
            row = connection.execute(sa.select(SCOPES.c.epoch, SCOPES.c.revision).filter_by(scope=scope)).first()
            version = Version(*row) if row else Version()
            if version == since:
                return version, {}
            if version.revision < since.revision:  # restored from a backup
                since = Version()
            after = since.revision if since.epoch == version.epoch else 0
            rows = connection.execute(_SELECT.where(NOTES.c.revision > after), {"scope": scope})
            return version, {slot: _decode(note) for slot, _, note in rows}

    def unread(self, scope: str, origins: Sequence[str]) -> set[str]:
        with self.database.transaction(write=False) as connection:
            return _unread(connection, scope, origins)

    def vectors(self, scope: str, model: str, ids: Sequence[str]) -> dict[str, bytes]:
        select = sa.select(VECTORS.c.id, VECTORS.c.vector).filter_by(scope=scope, model=model)
        with self.database.transaction(write=False) as connection:
            rows = connection.execute(select.where(VECTORS.c.id.in_(ids)) if len(ids) <= _BATCH else select)
            return {row.id: row.vector for row in rows}

    def models(self) -> dict[str, bytes]:
        with self.database.transaction(write=False) as connection:
            return {row.model: row.probe for row in connection.execute(sa.select(MODELS).order_by(MODELS.c.model))}

    def add_model(self, model: str, probe: bytes) -> None:
        with self.database.transaction() as connection:
            upsert(connection, MODELS, {"model": model, "probe": probe})


class Writer:
    def __init__(self, connection: sa.Connection, scope: str) -> None:
        self._connection, self._scope = connection, scope
        self.deleted = False
        upsert_lock = sa.text(
            f"INSERT INTO {SCOPES.name} (scope, revision, epoch) VALUES (:scope, 0, :epoch) "
            "ON CONFLICT (scope) DO UPDATE SET scope = excluded.scope RETURNING epoch, revision"
        )
        self._epoch, self._revision = connection.execute(upsert_lock, {"scope": scope, "epoch": _new_epoch()}).one()

    def finish(self) -> None:
        epoch = _new_epoch() if self.deleted else self._epoch
        self._connection.execute(
            SCOPES.update().filter_by(scope=self._scope), {"epoch": epoch, "revision": self._revision}
        )

    def get(self, id: str) -> Note | None:
        row = self._find(_BY_ID, id)
        return row.note if row else None

    def save(self, note: Note, replaces: str = "", origin: str = "") -> Note:
        """Merge the note into one that says the same, or put it in the place of its opposite, or add it.

        Returns the note that now stands, which is the old one if that is newer or better founded.
        """
        said = claim(note.text, note.situation)
        same, named = self._find(_BY_GIST, said.gist), self._find(_BY_ID, replaces) if replaces else None
        for row in filter(None, (same, named)):
            if row.note.verified > note.verified or (row is same and row.note.updated > note.updated):
                return row.note
        if same and named and same.slot != named.slot:
            self._delete(named)
        if same and claim(same.note.text).denials == said.denials:
            note = _merged(same.note, note)
        elif old := same or named:
            self._drop_vectors(old.note.id)
            note = replace(note, previous=old.note.text)
        self._put(same or named, note, said.gist, origin)
        return note

    def update(self, note: Note) -> None:
        """Change a note's figures, leaving its words."""
        self._put(self._find(_BY_ID, note.id), note, claim(note.text, note.situation).gist, "")

    def forget(self, id: str) -> bool:
        if row := self._find(_BY_ID, id):
            self._delete(row)
            self.mark_read(filter(None, [row.origin]))  # or the next extraction would bring it back
        return row is not None

    def erase(self) -> int:
        self.deleted = True
        counts = [
            self._connection.execute(t.delete().filter_by(scope=self._scope)) for t in (NOTES, VECTORS, READ, SCOPES)
        ]
        return counts[0].rowcount

    def unread(self, origins: Sequence[str]) -> set[str]:
        return _unread(self._connection, self._scope, origins)

    def mark_read(self, origins: Iterable[str]) -> None:
        upsert(self._connection, READ, *({"scope": self._scope, "origin": origin} for origin in origins))

    def keep_vectors(self, model: str, vectors: Mapping[str, bytes]) -> None:
        """Only those of notes that are still there: a vector gives its text away."""
        present = self._connection.scalars(
            sa.select(NOTES.c.id).filter_by(scope=self._scope).where(NOTES.c.id.in_(vectors))
        )
        rows = [{"scope": self._scope, "id": id, "model": model, "vector": vectors[id]} for id in present]
        upsert(self._connection, VECTORS, *rows)

    def _find(self, select: sa.Executable, key: str) -> _Row | None:
        if not key.isprintable():
            return None
        row = self._connection.execute(select, {"scope": self._scope, "key": key}).first()
        return _Row(row.slot, row.origin, _decode(row.note)) if row else None

    def _put(self, old: _Row | None, note: Note, gist: str, origin: str) -> None:
        self._revision += 1
        row = {"revision": self._revision, "id": note.id, "gist": gist, "note": msgspec.json.encode(note).decode()}
        if old:
            update = NOTES.update().filter_by(scope=self._scope, slot=old.slot)
            self._connection.execute(update, {**row, "origin": origin or old.origin})
        else:
            self._connection.execute(_INSERT, {**row, "scope": self._scope, "slot": self._revision, "origin": origin})

    def _delete(self, row: _Row) -> None:
        self.deleted = True
        self._connection.execute(NOTES.delete().filter_by(scope=self._scope, slot=row.slot))
        self._drop_vectors(row.note.id)

    def _drop_vectors(self, id: str) -> None:
        self._connection.execute(VECTORS.delete().filter_by(scope=self._scope, id=id))


def _merged(old: Note, new: Note) -> Note:
    """The old wording stays, and so do its id and its vector. A prediction made again is confirmed."""
    return replace(
        old,
        durable=old.durable or new.durable,
        verified=new.verified,
        source=old.source if old.verified == new.verified else new.source,
        confirmations=old.confirmations + bool(old.situation and new.updated > old.updated),
        updated=new.updated,
    )


def _unread(connection: sa.Connection, scope: str, origins: Sequence[str]) -> set[str]:
    unread = set(origins)
    for start in range(0, len(origins), _BATCH):
        batch = READ.c.origin.in_(origins[start : start + _BATCH])
        unread.difference_update(connection.scalars(sa.select(READ.c.origin).filter_by(scope=scope).where(batch)))
    return unread


def _new_epoch() -> str:
    return secrets.token_hex(8)
