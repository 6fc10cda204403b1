"""Every read and write of the database. A scope's writers take turns, in whatever process they run."""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from ctxmw.memory import schema
from ctxmw.memory.duplicates import claim
from ctxmw.memory.journal import Journal
from ctxmw.memory.note import Note, new_id
from ctxmw.memory.schema import BATCH, MARKS, MODELS, NOTES, SCOPES, VECTORS
from ctxmw.runtime.database import Database, upsert

_decode = msgspec.json.Decoder(Note).decode
_SELECT = sa.select(NOTES.c.slot, NOTES.c.origin, NOTES.c.note).where(NOTES.c.scope == sa.bindparam("scope"))
_BY_ID = _SELECT.where(NOTES.c.id == sa.bindparam("key"))
_BY_GIST = _SELECT.where(NOTES.c.gist == sa.bindparam("key"))
_VERSION = sa.select(SCOPES.c.epoch, SCOPES.c.revision, SCOPES.c.removals)
_REMOVALS = sa.select(SCOPES.c.scope, SCOPES.c.epoch, SCOPES.c.removals).where(
    sa.or_(SCOPES.c.scope == sa.bindparam("own"), SCOPES.c.scope == sa.bindparam("project"))
)
_MOST_SUCCESSORS = 16
"""How far a chain of corrections is followed. Imported ids could make it a circle."""
_LOCK = sa.text(
    f"INSERT INTO {SCOPES.name} (scope, revision, epoch) VALUES (:scope, 0, :epoch) "
    "ON CONFLICT (scope) DO UPDATE SET scope = excluded.scope RETURNING revision"
)


class Version(NamedTuple):
    """How far a scope has changed. `schema.SCOPES` explains the fields."""

    epoch: str = ""
    revision: int = 0
    removals: int = 0

    def follows(self, earlier: "Version") -> bool:
        """False if the scope has since been erased, or restored from a backup."""
        return self.epoch == earlier.epoch and self.revision >= earlier.revision and self.removals >= earlier.removals


class Changes(NamedTuple):
    version: Version
    notes: dict[int, Note]
    """By slot, those that are new or changed: all of them, unless the version follows the one asked about."""
    slots: set[int] | None = None
    """Every slot that is still in use, if a note has been removed."""


class _Row(NamedTuple):
    slot: int
    origin: str
    note: Note


class Store:
    """Reads go straight to the database. Writes go through `writing`."""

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
        if is_sqlite and writer.removals:
            with self.database.engine.connect() as connection, suppress(sa.exc.OperationalError):
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")  # if the host's database has a log

    @contextmanager
    def journal(self, scope: str, *, write: bool = False) -> Iterator[Journal]:
        with self.database.transaction(write=write) as connection:
            yield Journal(connection, scope)

    def removals(self, own: str, project: str) -> list[tuple[str, int]]:
        """For each scope that is given, a value that changes whenever one of its notes goes."""
        with self.database.transaction(write=False) as connection:
            rows = connection.execute(_REMOVALS, {"own": own, "project": project})
            found = {scope: (epoch, removals) for scope, epoch, removals in rows}
        return [found.get(scope, ("", 0)) for scope in (own, project) if scope]

    def sizes(self) -> dict[str, int]:
        """The number of notes in each scope that has any."""
        with self.database.transaction(write=False) as connection:
            rows = connection.execute(sa.select(NOTES.c.scope, sa.func.count()).group_by(NOTES.c.scope))
            return {scope: count for scope, count in rows}  # noqa: C416 (dict() would take it for a mapping)

    def changes(self, scope: str, since: Version) -> Changes:
        with self.database.transaction(write=False) as connection:
            version = Version(*connection.execute(_VERSION.filter_by(scope=scope)).first() or ())
            if version == since:
                return Changes(version, {})
            follows = version.follows(since)
            select = sa.select(NOTES.c.slot, NOTES.c.note).filter_by(scope=scope)
            rows = connection.execute(select.where(NOTES.c.revision > since.revision) if follows else select)
            notes = {slot: _decode(note) for slot, note in rows}
            if not follows or version.removals == since.removals:
                return Changes(version, notes)
            return Changes(version, notes, set(connection.scalars(select.with_only_columns(NOTES.c.slot)).all()))

    def get(self, scope: str, id: str) -> Note | None:
        with self.database.transaction(write=False) as connection:
            row = _find(connection, _BY_ID, scope, id)
        return row.note if row else None

    def get_all(self, scope: str, ids: Sequence[str]) -> dict[str, Note]:
        with self.database.transaction(write=False) as connection:
            return _by_id(connection, scope, ids)

    def unread(self, scope: str, origins: Sequence[str]) -> set[str]:
        with self.database.transaction(write=False) as connection:
            return _unread(connection, scope, origins)

    def vectors(self, scope: str, model: str, ids: Sequence[str]) -> dict[str, bytes]:
        select = sa.select(VECTORS.c.id, VECTORS.c.vector).filter_by(scope=scope, model=model)
        with self.database.transaction(write=False) as connection:
            rows = connection.execute(select.where(VECTORS.c.id.in_(ids)) if len(ids) <= BATCH else select)
            return {row.id: row.vector for row in rows}

    def models(self) -> dict[str, bytes]:
        with self.database.transaction(write=False) as connection:
            return {row.model: row.probe for row in connection.execute(sa.select(MODELS).order_by(MODELS.c.model))}

    def add_model(self, model: str, probe: bytes) -> None:
        with self.database.transaction() as connection:
            upsert(connection, MODELS, {"model": model, "probe": probe})


class Writer:
    """One transaction on one scope, which it holds locked."""

    def __init__(self, connection: sa.Connection, scope: str) -> None:
        self._connection, self._scope = connection, scope
        self.removals = 0
        self.left_out = 0
        """How many notes `restore` has passed over because they have a tombstone."""
        self.journal = Journal(connection, scope)
        self._revision: int = connection.execute(_LOCK, {"scope": scope, "epoch": secrets.token_hex(8)}).scalar_one()

    def finish(self) -> None:
        counts = {"revision": self._revision, "removals": SCOPES.c.removals + self.removals}
        self._connection.execute(SCOPES.update().filter_by(scope=self._scope).values(counts))

    def get(self, id: str) -> Note | None:
        row = self._find(_BY_ID, id)
        return row.note if row else None

    def current_id(self, id: str) -> str:
        """The id of that note, or of the one that now stands in its place. Empty if there is none."""
        for _ in range(_MOST_SUCCESSORS):
            if not id or self.get(id):
                return id
            id = self.journal.successor(id)
        return ""

    def revives(self, note: Note, replaces: str) -> bool:
        """Whether it may bring back a note whose correction is forgotten. While that stands, the model can judge."""
        return not all(map(self.current_id, self.journal.replaced_since(note, replaces)))

    def save(self, note: Note, replaces: str = "", origin: str = "", *, inherits: bool = True) -> Note:
        """Merge the note into one that says the same, or put it in the place of its opposite, or add it.

        Returns the note that now stands, which is the old one if that was said later or is verified and this is not.
        Unless `inherits` is off, a note is durable or important if the one that it replaces was.
        """
        named = self._find(_BY_ID, replaces) if replaces else None
        if named and inherits and note.verified and not (note.situation or note.durable):
            note = replace(note, situation=named.note.situation)  # "aisle seats" means nothing without its occasion
        said = claim(note.text, note.situation)
        same = self._find(_BY_GIST, said.gist)
        agrees = same is not None and claim(same.note.text).denials == said.denials
        if named and named.note.verified > note.verified:
            return named.note
        if named and origin and _rank(named.note) > _rank(note):
            if named.note.verified and not agrees:  # it arrives already replaced, and must stay so
                self.journal.add_tombstone(note, "", named.note)
            return named.note
        if same and (same.note.verified > note.verified or (not agrees and _rank(same.note) > _rank(note))):
            return same.note
        outdated = {row.slot: row for row in (named, same) if row}
        if same and agrees:
            origin = origin if note.updated >= same.note.updated else ""
            note = _merged(outdated.pop(same.slot).note, note)
        for row in outdated.values():
            note = replace(_inheriting(row.note, note) if inherits else note, previous=row.note.text)
            self._delete(row, note)
        upsert(self._connection, NOTES, self._row(same or named, note, said.gist, origin))
        return note

    def discard(self, note: Note, replaces: str) -> None:
        """A statement with a tombstone is not stored, but an older one that it corrects is still wrong."""
        if not note.verified or self.journal.is_erased(note):
            return
        said = claim(note.text, note.situation)
        for select, key in ((_BY_ID, replaces), (_BY_GIST, said.gist)):
            row = self._find(select, key)
            if row and row.note.updated < note.updated and claim(row.note.text, row.note.situation) != said:
                self._delete(row, note)
        self.journal.outdate_subject(note)

    def merge(self, keep: str, others: Sequence[str]) -> Note:
        """Fold the others into one note, which keeps its words and is durable or important if any was."""
        rows = []
        for id in dict.fromkeys([keep, *others]):
            if not (row := self._find(_BY_ID, id)):
                raise LookupError(f"There is no note {id!r:.40}.")
            rows.append(row)
        note = rows[0].note
        for row in rows[1:]:
            if row.note.verified > note.verified:
                raise ValueError(f"{keep!r} is unverified, so it can't take the place of {row.note.id!r}.")
            note = replace(_inheriting(row.note, note), updated=max(note.updated, row.note.updated))
            self._delete(row, note)
        self.update(note)
        return note

    def restore(self, notes: Sequence[Note]) -> int:
        """As `save` for each note that is not yet there, in a few statements for those that conflict with none."""
        buried = self.journal.have_tombstones(notes)
        self.left_out += sum(buried)
        notes = [note for note, is_buried in zip(notes, buried, strict=True) if not is_buried]
        known = _by_id(self._connection, self._scope, [note.id for note in notes])
        gists = [claim(note.text, note.situation).gist for note in notes]
        taken = self._present(NOTES.c.gist, gists)
        rows, conflicting = [], []
        for note, gist in zip(notes, gists, strict=True):
            if (holder := known.get(note.id)) and holder.wording == note.wording and holder.updated >= note.updated:
                continue
            note = replace(note, id=new_id()) if holder else note  # other tools number their notes from 1
            known[note.id] = note
            if gist in taken or note.previous:
                conflicting.append(note)
            else:
                rows.append(self._row(None, note, gist, ""))
            taken.add(gist)
        upsert(self._connection, NOTES, *rows)
        return len(rows) + sum(self._restore_one(note).id == note.id for note in conflicting)

    def _restore_one(self, note: Note) -> Note:
        """A note that was corrected elsewhere corrects the copy here too."""
        if not note.previous:
            return self.save(note)
        earlier = claim(note.previous, note.situation)
        row = self._find(_BY_GIST, earlier.gist)
        is_older = row and row.note.updated <= note.updated and claim(row.note.text).denials == earlier.denials
        if note.verified:
            self.journal.outdate(note.previous, note.situation, note.updated)
        return self.save(note, row.note.id if row and is_older else "")

    def update(self, note: Note) -> None:
        """Change a note's figures, leaving its words."""
        gist = claim(note.text, note.situation).gist
        upsert(self._connection, NOTES, self._row(self._find(_BY_ID, note.id), note, gist, ""))

    def forget(self, id: str) -> bool:
        if row := self._find(_BY_ID, id):
            self._delete(row, None)
        return row is not None

    def erase(self) -> int:
        origins = self._connection.scalars(sa.select(NOTES.c.origin).filter_by(scope=self._scope)).all()
        self.mark_read(origins)
        self.journal.erase()
        for table in (NOTES, VECTORS, SCOPES):
            self._connection.execute(table.delete().filter_by(scope=self._scope))
        self.removals += len(origins)
        return len(origins)

    def unread(self, origins: Sequence[str]) -> set[str]:
        return _unread(self._connection, self._scope, origins)

    def mark_read(self, origins: Iterable[str]) -> None:
        upsert(self._connection, MARKS, *({"mark": schema.mark(self._scope, each)} for each in origins if each))

    def keep_vectors(self, model: str, vectors: Mapping[str, bytes]) -> None:
        """Only those of notes that are still there: a vector gives its text away."""
        present = self._present(NOTES.c.id, list(vectors))
        rows = [{"scope": self._scope, "id": id, "model": model, "vector": vectors[id]} for id in present]
        upsert(self._connection, VECTORS, *rows)

    def _find(self, select: sa.Executable, key: str) -> _Row | None:
        return _find(self._connection, select, self._scope, key)

    def _present(self, column: sa.Column[str], values: Sequence[str]) -> set[str]:
        return set(self._connection.scalars(sa.select(column).filter_by(scope=self._scope).where(column.in_(values))))

    def _row(self, old: _Row | None, note: Note, gist: str, origin: str) -> dict[str, object]:
        self._revision += 1
        return {
            "scope": self._scope,
            "slot": old.slot if old else self._revision,
            "revision": self._revision,
            "id": note.id,
            "gist": gist,
            "origin": origin or (old.origin if old else ""),
            "note": msgspec.json.encode(note).decode(),
        }

    def _delete(self, row: _Row, successor: Note | None) -> None:
        self._connection.execute(NOTES.delete().filter_by(scope=self._scope, slot=row.slot))
        self.journal.add_tombstone(row.note, row.origin, successor)
        self.removals += 1
        self._connection.execute(VECTORS.delete().filter_by(scope=self._scope, id=row.note.id))


def _rank(note: Note) -> tuple[bool, float]:
    """The user's word outranks a tool's, however much later that came."""
    return note.verified, note.updated


def _merged(old: Note, new: Note) -> Note:
    """The old wording stays, and so do its id and its vector. A prediction made again is confirmed."""
    return replace(
        old,
        durable=old.durable or new.durable,
        important=old.important or new.important,
        verified=new.verified,
        source=old.source if old.verified == new.verified else new.source,
        confirmations=old.confirmations + bool(old.situation and new.updated > old.updated),
        updated=max(old.updated, new.updated),
    )


def _inheriting(old: Note, new: Note) -> Note:
    durable = new.durable or (old.durable and new.verified and not new.situation)
    return replace(new, durable=durable, important=new.important or old.important)


def _by_id(connection: sa.Connection, scope: str, ids: Sequence[str]) -> dict[str, Note]:
    select, found = sa.select(NOTES.c.id, NOTES.c.note).filter_by(scope=scope), dict[str, Note]()
    for start in range(0, len(ids), BATCH):
        rows = connection.execute(select.where(NOTES.c.id.in_(ids[start : start + BATCH])))
        found |= {id: _decode(note) for id, note in rows}
    return found


def _unread(connection: sa.Connection, scope: str, origins: Sequence[str]) -> set[str]:
    unread = set(origins)
    for start in range(0, len(origins), BATCH):
        marks = {schema.mark(scope, origin): origin for origin in origins[start : start + BATCH]}
        unread.difference_update(map(marks.get, connection.scalars(MARKS.select().where(MARKS.c.mark.in_(marks)))))
    return unread


def _find(connection: sa.Connection, select: sa.Executable, scope: str, key: str) -> _Row | None:
    row = connection.execute(select, {"scope": scope, "key": key}).first() if key.isprintable() else None
    return _Row(row.slot, row.origin, _decode(row.note)) if row else None
