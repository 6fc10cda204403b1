"""Memory's notes, as `ctxmw memory export` writes them or as bare objects with a `text`."""

from typing import BinaryIO

import msgspec

from ctxmw.cli.errors import BadInput, at
from ctxmw.cli.readers.json_file import JsonFile
from ctxmw.memory.note import Note, is_lasting


def read_notes(stream: BinaryIO) -> list[Note]:
    file, notes = JsonFile.read(stream), []
    if file.cut_line:
        raise BadInput(f"line {file.cut_line}: it is cut off. Remove it to import the rest.")
    for line, value in zip(file.lines, file.values, strict=True):
        for position, fields in enumerate(value, 1) if isinstance(value, list) else [(0, value)]:
            with at(f"note {position}" if position else f"line {line}", ValueError):
                note = msgspec.convert(fields, Note)
                durable = note.durable if "durable" in fields else is_lasting(note.text)
                notes.append(msgspec.structs.replace(note, durable=durable))
    return notes
