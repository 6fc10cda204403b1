"""Memory in one conversation: the notes that open it, hints, tools and extraction."""

import json
import re
from collections.abc import Generator, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from ctxmw.engine.effects import Request
from ctxmw.engine.message import Message
from ctxmw.engine.plan_format import without_note_text
from ctxmw.engine.tokens import estimate
from ctxmw.memory.extraction import Extraction
from ctxmw.memory.note import Note
from ctxmw.memory.notebook import Notebook
from ctxmw.memory.opening import by_priority
from ctxmw.memory.tools import Tools
from ctxmw.memory.utterances import record_times
from ctxmw.runtime.drivers import Blocking
from ctxmw.runtime.host import digest

SHORTEST_HINTED = 10
"""Letters. A shorter message, such as "yes" or "go on", has no subject to search for."""
HINTED_NOTES = 5
HINTED_PREDICTIONS = 2
"""The most in one hint. Further matches are seldom relevant, and are paid for on every later call."""

_OPENING = "[Memory from earlier conversations. What the user says now comes first.]"
_HINT = "[Memory that may bear on this message. Follow a confident prediction; ask if it is weak.]"
_SHARED = " (project)"
_LINE_START = re.compile(rf"^\[([\w-]+)\]({re.escape(_SHARED)})?", re.MULTILINE)
# From Thai on in Unicode, most scripts write a word in a character or two, so each counts as several letters.
_FIRST_WIDE, _WIDE = "\u0e00", 5


class MemorySession:
    """Implements `MemorySessionLike`, which documents its methods."""

    def __init__(
        self, notebook: Notebook, conversation: str, started: float, shared_writes: bool, *, has_tools: bool
    ) -> None:
        self._notebook, self._conversation, self._shared_writes = notebook, conversation, shared_writes
        self._started, self._has_tools = started, has_tools

    def durable(self, budget: int) -> str:
        return _block(_OPENING, map(Note.line, by_priority(self._notebook.notes(attrgetter("durable")))), budget)

    def hint(self, message: str, shown: Iterable[str], budget: int) -> str:
        if sum(_WIDE if char >= _FIRST_WIDE else 1 for char in message.strip()[:SHORTEST_HINTED]) < SHORTEST_HINTED:
            return ""
        seen = set(_LINE_START.findall("\n".join(shown)))
        notes = [*self._notebook.predict(message, HINTED_PREDICTIONS), *self._notebook.related(message, HINTED_NOTES)]
        readable = (note for note in notes if note.verified or self._has_tools)
        return _block(_HINT, (_hinted(note) for note in readable if _label(note) not in seen), budget)

    def record_times(self, messages: Sequence[Message]) -> None:
        if self._notebook.own or self._shared_writes:
            record_times(self._notebook, messages, self._conversation)

    def epoch(self) -> str:
        return digest(*self._notebook.store.removals(self._notebook.own, self._notebook.project))[:8]

    def erased_at(self) -> float:
        times = []
        for scope in self._notebook.scopes:
            with self._notebook.store.journal(scope) as journal:
                times.append(journal.erased_at())
        return max(times, default=-1)

    def filled(self, blocks: Sequence[str]) -> list[tuple[str, str]]:
        notebook, ids = self._notebook, [id for id, _ in _LINE_START.findall("\n".join(blocks))]
        known = {
            _label(note): note for scope in notebook.scopes for note in notebook.store.get_all(scope, ids).values()
        }
        versions = []
        for heading, *lines in (without_note_text(block).split("\n") for block in blocks):
            filled = [_filled(line, known) for line in lines]
            as_shown = "\n".join([heading, *(new or old for new, old in zip(filled, lines, strict=True))])
            versions.append((as_shown, "\n".join([heading, *filter(None, filled)]) if any(filled) else ""))
        return versions

    def call(self, name: str, arguments: Mapping[str, Any], messages: Sequence[Message]) -> str:
        try:
            return Tools(self._notebook, self._shared_writes, messages, self._conversation, self._started).call(
                name, arguments
            )
        except (ValueError, LookupError) as error:
            return str(error)

    def extract(
        self, messages: Sequence[Message], cached: Request | None, limit: int
    ) -> Generator[Request | Blocking, Any, int]:
        if not self._notebook.own:
            return 0
        own = Notebook(self._notebook.backend, self._notebook.own, "")
        return (yield from Extraction(own, messages, self._conversation, self._started, limit).run(cached))


def _hinted(note: Note) -> str:
    """A hint is part of the user's message, so what the user never said is only pointed to."""
    return (
        note.line()
        if note.verified
        else f"[{note.id}]{_SHARED * note.shared} A note of your own; read it with search_memory."
    )


def _label(note: Note) -> tuple[str, str]:
    """Imported ids can be the same in two scopes."""
    return note.id, _SHARED * note.shared


def _filled(line: str, known: Mapping[tuple[str, str], Note]) -> str:
    """The line with its note's words put back, or "" if that note is gone.

    An id's words never change. Its figures do, so those stay as the line has them, and the prefix holds.
    """
    start, (head, *rest) = _LINE_START.match(line), line.split('""')
    if not (note := start and known.get((start[1], start[2] or ""))):
        return ""
    texts = [json.dumps(text, ensure_ascii=False) for text in (note.situation, note.text) if text]
    if rest and (len(rest) != len(texts) or not note.verified):  # an import has given its id to another note
        return ""
    return head + "".join(text + after for text, after in zip(texts, rest, strict=False))


def _block(heading: str, lines: Iterable[str], budget: int) -> str:
    kept, tokens_left = [], budget - estimate(heading)
    for line in lines:
        if (size := estimate(line) + 1) <= tokens_left:
            kept.append(line)
            tokens_left -= size
    return "\n".join([heading, *kept]) if kept else ""
