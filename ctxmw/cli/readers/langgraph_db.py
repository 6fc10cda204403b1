"""LangGraph's checkpoints, decoded as plain data: its own loader builds whatever class a row names."""

import functools
import json
import uuid
from contextlib import suppress
from typing import Any

import msgspec

from ctxmw.cli.errors import BadInput
from ctxmw.cli.readers import langchain
from ctxmw.cli.readers.json_file import check_depth
from ctxmw.cli.readers.tables import Connection, Readers, Schema
from ctxmw.cli.transcript import Transcript
from ctxmw.integrations import _merge_patch as merge_patch
from ctxmw.runtime.host import PLAN_KEY

_OBJECTS = range(6)
"""Extension types that hold a module, a class and then the object's data."""
_REMOVE_ALL = "__remove_all__"
_ROOT = "checkpoint_ns = ''"
_THREAD = f"thread_id = ? AND {_ROOT}"
_WRITES = {"writes": "value", "checkpoint_writes": "blob"}
"""The table of writes and its column, in SQLite and in PostgreSQL."""


def conversations(db: Connection, schema: Schema) -> Readers:
    if "checkpoint_ns" not in schema.tables.get("checkpoints", ()) or schema.tables.keys().isdisjoint(_WRITES):
        return {}
    threads = db.execute(f"SELECT DISTINCT thread_id FROM {schema.quoted('checkpoints')} WHERE {_ROOT} ORDER BY 1")
    return {str(thread): functools.partial(_read, schema, thread) for (thread,) in threads}


def _read(schema: Schema, thread: str, db: Connection) -> Transcript:
    writes = {
        checkpoint: [record for value in values for record in _messages_in(value)]
        for checkpoint, values in _writes(db, schema, thread, "messages").items()
    }
    snapshot, since = _snapshot(db, schema, thread, "messages")
    records = _merged([*_messages_in(snapshot), *(record for each in since for record in writes.get(each, ()))])
    if not records:
        raise BadInput('its state has no "messages"')
    written = {_id_of(record): checkpoint for checkpoint, records in writes.items() for record in records}
    for record in records:
        if (key := _id_of(record)) and key in written:
            record["timestamp"] = _time_of(written[key])
    transcript = langchain.from_dumps(records)
    transcript.kind, transcript.plan, transcript.original = "LangGraph thread", _plan(db, schema, thread), None
    return transcript


def _plan(db: Connection, schema: Schema, thread: str) -> object:
    if not (writes := _writes(db, schema, thread, PLAN_KEY)):
        return _snapshot(db, schema, thread, PLAN_KEY, look_back=False)[0]
    snapshot, since = _snapshot(db, schema, thread, PLAN_KEY)
    return merge_patch.apply(snapshot, [write for each in since for write in writes.get(each, ())])


def _writes(db: Connection, schema: Schema, thread: str, channel: str) -> dict[str, list[Any]]:
    """By the checkpoint that they follow."""
    writes: dict[str, list[Any]] = {}
    table = next(name for name in _WRITES if name in schema.tables)
    order = "task_path, task_id, idx" if "task_path" in schema.tables[table] else "task_id, idx"
    query = f"SELECT checkpoint_id, type, {_WRITES[table]} FROM {schema.quoted(table)} WHERE {_THREAD}"
    for checkpoint, kind, value in db.execute(f"{query} AND channel = ? ORDER BY {order}", [thread, channel]):
        writes.setdefault(checkpoint, []).append(_decode(kind, value))
    return writes


def _snapshot(
    db: Connection, schema: Schema, thread: str, channel: str, look_back: bool = True
) -> tuple[Any, list[str]]:
    """A channel's last whole value, and the checkpoints since. Some graphs store only writes in between."""
    query = f"SELECT parent_checkpoint_id, type, checkpoint FROM {schema.quoted('checkpoints')} WHERE {_THREAD}"
    (row,) = db.execute(f"{query} ORDER BY checkpoint_id DESC LIMIT 1", [thread])
    state = _state(db, schema, thread, *row[1:])
    ancestors: dict[str, None] = {}
    while look_back and channel not in state and (parent := row[0]) not in ancestors:
        if not (row := next(iter(db.execute(f"{query} AND checkpoint_id = ?", [thread, parent])), ())):
            break
        ancestors[parent], state = None, _state(db, schema, thread, *row[1:])
    return state.get(channel), list(reversed(ancestors))


def _merged(records: list[Any]) -> list[Any]:
    merged: dict[object, Any] = {}
    for record in records:
        key = _id_of(record) or object()
        if key == _REMOVE_ALL:
            merged.clear()
        elif isinstance(record, dict) and record.get("type") == "remove":
            merged.pop(key, None)
        else:
            merged[key] = record
    return list(merged.values())


def _state(db: Connection, schema: Schema, thread: str, kind: str, checkpoint: Any) -> dict[str, Any]:
    """SQLite holds a state whole. PostgreSQL holds its larger values apart, each version once."""
    if not isinstance(checkpoint, dict):
        return dict(_decode(kind, checkpoint)["channel_values"])
    state = dict(checkpoint.get("channel_values", {}))
    query = f"SELECT type, blob FROM {schema.quoted('checkpoint_blobs')} WHERE {_THREAD} AND type != 'empty'"
    for channel in ("messages", PLAN_KEY):
        version = str(checkpoint["channel_versions"].get(channel))
        for blob in db.execute(f"{query} AND channel = ? AND version = ?", [thread, channel, version]):
            state[channel] = _decode(*blob)
    return state


def _messages_in(value: Any) -> list[Any]:
    if isinstance(value, dict) and (overwrite := value.get("__overwrite__", value.get("value"))) is not None:
        return [{"id": _REMOVE_ALL}, *_messages_in(overwrite)]
    return value if isinstance(value, list) else [] if value is None else [value]


def _id_of(record: object) -> str | None:
    return found if isinstance(record, dict) and isinstance(found := record.get("id"), str) else None


def _decode(kind: str, blob: bytes) -> Any:
    if kind not in ("msgpack", "json", "null"):
        raise BadInput(
            f"it is stored as {kind!r}, and only msgpack and JSON are read: others can run code or need a key"
        )
    value = None if kind == "null" else json.loads(blob) if kind == "json" else _unpack(blob)
    check_depth(value)
    return value


def _unpack(blob: bytes | memoryview) -> Any:
    return msgspec.msgpack.decode(blob, ext_hook=_data_of)


def _data_of(code: int, blob: memoryview) -> Any:
    value = _unpack(blob)
    return value[2] if code in _OBJECTS else value


def _time_of(checkpoint: str) -> float | None:
    """A checkpoint's id is a version 6 UUID, which begins with the time in steps of 100 ns since 1582."""
    with suppress(ValueError):
        high = uuid.UUID(checkpoint).int >> 64
        return ((high >> 16 << 12) | (high & 0xFFF)) / 1e7 - 12_219_292_800
    return None
