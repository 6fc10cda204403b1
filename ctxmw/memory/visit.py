"""Memory in one conversation: the notes that open it, hints, tools and extraction."""

import re
from collections.abc import Generator, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from ctxmw.engine.effects import Request
from ctxmw.engine.message import Message
from ctxmw.engine.tokens import estimate
from ctxmw.memory.extraction import Extraction
from ctxmw.memory.note import Note
from ctxmw.memory.notebook import Notebook
from ctxmw.memory.tools import Tools
from ctxmw.runtime.drivers import Blocking
from ctxmw.runtime.host import digest

SHORTEST_HINTED = 10
HINTED_NOTES = 5
HINTED_PREDICTIONS = 2

_OPENING = "[Memory from earlier conversations. What the user says now comes first.]"
_HINT = "[Memory that may bear on this message. Follow a confident prediction; ask if it is weak.]"
_ID = re.compile(r"^\[([\w-]+)\]", re.MULTILINE)
_MOST_DURABLE = 200


class Visit:
    def __init__(self, notebook: Notebook, conversation: str, shared_writes: bool) -> None:
        self._notebook, self._conversation, self._shared_writes = notebook, conversation, shared_writes

    def durable(self, budget: int) -> str:
        notes = self._notebook.notes(attrgetter("durable"))
        return _block(_OPENING, map(Note.line, notes[:_MOST_DURABLE]), budget)

    def hint(self, message: str, shown: Iterable[str], budget: int) -> str:
        if len(message.strip()) < SHORTEST_HINTED:
            return ""
        seen = set(_ID.findall("\n".join(shown)))
        notes = [*self._notebook.predict(message, HINTED_PREDICTIONS), *self._notebook.related(message, HINTED_NOTES)]
        return _block(_HINT, (_hinted(note) for note in notes if note.id not in seen), budget)

    def epoch(self) -> str:
        return digest(*self._notebook.each_shelf(lambda shelf: (shelf.version.epoch, shelf.version.removals)))[:8]

    def still_known(self, blocks: Sequence[str]) -> list[str]:
        shown = set(_ID.findall("\n".join(blocks)))
        known = {note.id for note in self._notebook.notes(lambda note: note.id in shown)}
        kept = []
        for heading, *lines in (block.split("\n") for block in blocks):
            lines = [line for line in lines if (found := _ID.match(line)) and found[1] in known]
            kept.append("\n".join([heading, *lines]) if lines else "")
        return kept

    def call(self, name: str, arguments: Mapping[str, Any], messages: Sequence[Message]) -> str:
        try:
            return Tools(self._notebook, self._shared_writes, messages, self._conversation).call(name, arguments)
        except (ValueError, LookupError) as error:
            return str(error)

    def extract(
        self, messages: Sequence[Message], cached: Request | None, limit: int
    ) -> Generator[Request | Blocking, Any, int]:
        if not self._notebook.own:
            return 0
        own = Notebook(self._notebook.library, self._notebook.own, "")
        return (yield from Extraction(own, messages, self._conversation, limit).run(cached))


def _hinted(note: Note) -> str:
    """A hint is part of the user's message, so what the user never said is only pointed to."""
    return note.line() if note.verified else f"[{note.id}] A note of your own; read it with search_memory."


def _block(heading: str, lines: Iterable[str], budget: int) -> str:
    kept, room = [], budget - estimate(heading)
    for line in lines:
        if (size := estimate(line) + 1) <= room:
            kept.append(line)
            room -= size
    return "\n".join([heading, *kept]) if kept else ""
