"""Memory's notes, as `ctxmw memory export` writes them, as other memory tools do, or as people type them."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, BinaryIO

import msgspec

from ctxmw.cli.errors import BadInput, at
from ctxmw.cli.readers.json_file import JsonFile
from ctxmw.memory.note import LATEST_DATE, Note, is_lasting

_OTHER_NAMES = {
    "text": ("memory", "note", "content"),
    "id": ("memory_id",),
    "created": ("created_at",),
    "updated": ("updated_at",),
    "user": ("user_id",),
}
"""What other tools, such as Agno and mem0, call our fields."""


def read_notes(stream: BinaryIO) -> list[Note]:
    file, notes, users = JsonFile.read(stream, takes_strings=True), [], set()
    if file.cut_line:
        raise BadInput(f"line {file.cut_line}: it is cut off. Remove it to import the rest.")
    for line, value in zip(file.lines, file.values, strict=True):
        for position, entry in _entries(value):
            with at(f"note {position}" if position else f"line {line}", ValueError):
                fields = _fields(entry)
                users |= {str(fields["user"])} if "user" in fields else set()
                notes.append(_note(fields))
    if len(users) > 1:
        raise BadInput(f"it holds notes of {len(users):,} users, who would see each other's. Import one at a time.")
    return notes


def _entries(value: Any) -> Iterator[tuple[int, Any]]:
    """Each note with its number in a list, or 0. The list may be wrapped, as in {"notes": [...]}."""
    if isinstance(value, dict) and "text" not in _fields(value):
        lists = [item for item in value.values() if isinstance(item, list)]
        with_text = [item for item in lists if any(isinstance(i, dict) and "text" in _fields(i) for i in item)]
        lists = with_text or lists * (len(value) == 1)
        value = lists[0] if len(lists) == 1 else value
    return enumerate(value, 1) if isinstance(value, list) else iter([(0, value)])


def _fields(entry: Any) -> dict[str, Any]:
    """Under our names. A null or an empty cell counts as left out."""
    if not isinstance(entry, dict):
        return {"text": entry}
    fields = {key.strip().lower(): value for key, value in entry.items() if value not in (None, "")}
    for name, others in _OTHER_NAMES.items():
        for other in others:
            if other in fields:
                fields.setdefault(name, fields[other])
    return fields


def _note(fields: dict[str, Any]) -> Note:
    if "role" in fields and "memory" not in fields:  # mem0 records who said it
        raise ValueError("it is a message of a conversation, not a note")
    if isinstance(fields.get("id"), int):
        fields["id"] = str(fields["id"])
    for name in fields.keys() & {"created", "updated", "checked"}:
        fields[name] = _seconds(fields[name], name)
    if dates := [fields[name] for name in ("created", "updated") if name in fields]:
        fields = {"created": dates[0], "updated": dates[-1], **fields}
    note = msgspec.convert(fields, Note, strict=False)
    return (
        note if "durable" in fields else msgspec.structs.replace(note, durable=note.important or is_lasting(note.text))
    )


def _seconds(date: object, name: str) -> object:
    """A date with no time zone is taken as UTC."""
    if isinstance(date, int | float) and date >= LATEST_DATE:
        return date // 1000
    if not isinstance(date, str) or date.replace(".", "", 1).isdigit():
        return date
    try:
        parsed = datetime.fromisoformat(date.strip())
    except ValueError:
        raise ValueError(f"its {name}, {date!r:.40}, is not a date such as 2026-01-31 or seconds since 1970") from None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
