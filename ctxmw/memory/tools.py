"""The model's tools, the same in every host and over MCP. Every word of a description is paid for on every call."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ctxmw.engine.detect.rules.locate import locate_quote
from ctxmw.engine.message import Message
from ctxmw.memory.grounding import (
    is_continued,
    is_plain_situation,
    is_supported,
    reads_as_order,
    with_question,
    with_standing,
)
from ctxmw.memory.note import Note, checked, ids_in, new_note
from ctxmw.memory.notebook import Notebook
from ctxmw.memory.review import NEAR_IN_MEANING
from ctxmw.memory.utterances import Utterance, source_of, times_said, utterances
from ctxmw.runtime.own_tools import ToolSpec

ANSWER_CHARS = 4_000
"""About 1,000 tokens, since an answer stays in the history."""

_PAGE, _LISTED, _SIMILAR = 10, 30, 4
"""The most notes in a search or a review, in a listing, and in the search for duplicates of a new note."""
_RECENT_MESSAGES = 20
"""How far back `remember` looks for the user's words. Older ones are left to extraction."""
_NEAR_IN_WORDS = 0.6
"""The overlap at which a saved note is offered as one that the new note may replace."""
_COPY_THEIR_WORDS = "If they said it, copy their words."


class _Arguments(Struct):
    text: str = ""
    situation: str = ""
    replaces: str = ""
    important: bool = False
    shared: bool = False
    from_tool: bool = False
    merge: str | list[str] = ""
    checked: str | list[str] = ""
    query: str = ""
    id: str = ""
    offset: int = 0
    confirmed: bool | None = None
    soft: bool = False


def specs(shared_writes: bool, sees_conversation: bool = True) -> list[ToolSpec]:
    """Where the conversation can't be checked, as over MCP, the model has to say where a fact came from."""
    sharing = {"shared": "boolean"} if shared_writes else {}
    source = {} if sees_conversation else {"from_tool": "boolean"}
    return [
        _spec(
            "remember",
            "Save one fact for future conversations. Before your final answer, call it if the user stated a lasting "
            "fact, preference or correction (use their words), or a tool showed a fact worth keeping. situation: when "
            "a preference applies, if not always. replaces: id of the note it outdates. important: missing it could "
            "do harm. Never save a password."
            + " shared: for everyone on the project." * shared_writes
            + " from_tool: a tool or document said it, not the user." * bool(source),
            "text",
            **{
                "text": "string",
                "situation": "string",
                "replaces": "string",
                "important": "boolean",
                **sharing,
                **source,
            },
        ),
        _spec(
            "search_memory",
            "Notes from earlier conversations: search (query), show one (id), or list (offset).",
            query="string",
            id="string",
            offset="integer",
        ),
        _spec("forget", "Delete a note from memory.", "id", id="string"),
        _spec(
            "rate_prediction",
            "Record whether a predicted preference proved right. soft: the user only implied it.",
            "id",
            "confirmed",
            id="string",
            confirmed="boolean",
            soft="boolean",
        ),
        _spec(
            "review_memory",
            "List likely duplicates and stale notes, or settle some by their ids, spaces between. merge: keep the "
            "first, delete the rest. checked: all are true and distinct.",
            merge="string",
            checked="string",
        ),
    ]


class Tools:
    """Runs the tools. A note counts as the user's only if they say it in `messages`, which is None over MCP."""

    def __init__(
        self,
        notebook: Notebook,
        shared_writes: bool,
        messages: Sequence[Message] | None,
        conversation: str = "",
        started: float = 0.0,
    ) -> None:
        self._started = started
        self._notebook, self._messages, self._conversation = notebook, messages, conversation
        self._writable = notebook if shared_writes else Notebook(notebook.backend, notebook.own, "")

    def call(self, name: str, arguments: Mapping[str, Any]) -> str:
        """Raises ValueError or LookupError, worded for the model, if the call can't be carried out."""
        actions = {
            "remember": self._remember,
            "search_memory": self._search,
            "forget": self._forget,
            "rate_prediction": self._rate,
            "review_memory": self._review,
        }
        if name not in actions:
            raise LookupError(f"There is no tool {name!r:.40}.")
        given = {key: value for key, value in arguments.items() if value is not None}
        return actions[name](msgspec.convert(given, _Arguments, strict=False))

    def _remember(self, given: _Arguments) -> str:
        if not (self._writable.project if given.shared else self._writable.own):
            raise ValueError(f"Not saved: {'shared' if given.shared else 'private'} notes can't be written here.")
        note, origin = self._grounded(given)
        saved = self._writable.save(note, _bare(given.replaces), origin)
        if saved.verified > note.verified and given.replaces:
            return f"Not saved, since only the user can change what they said: {saved.line()} {_COPY_THEIR_WORDS}"
        if saved.id != note.id and saved.updated > note.updated:
            return f"Not saved, since the user has said this more recently: {saved.line()}"
        if saved.id != note.id:
            return f"Already in memory: {saved.line()}"
        answer = f"Saved as [{saved.id}]." + " It replaces an older note." * bool(saved.previous)
        if given.replaces and not saved.previous:
            answer += " The note to replace was not found among those that you may change."
        if not saved.verified and self._messages:  # a rewording would outlive the correction of what they did say
            answer += " It is unverified. If the user said it, copy their words, with that id as replaces."
        matches = self._writable.search(saved.subject, _SIMILAR, predictions=bool(saved.situation))
        near = (match.note for match in matches if match.words >= _NEAR_IN_WORDS or match.meaning >= NEAR_IN_MEANING)
        if similar := [note for note in near if note.id != saved.id]:
            answer += (
                f" If it outdates one of these, call remember again with that id as replaces:\n{_lines(similar)[0]}"
            )
        return answer

    def _grounded(self, given: _Arguments) -> tuple[Note, str]:
        """The note, and the fingerprint of the user's words that it restates."""
        note = new_note(
            given.text, given.situation, important=given.important, shared=given.shared, source="an MCP client"
        )
        if self._messages is None and not given.from_tool:
            return with_standing(note, [note.text], given.replaces), ""
        messages = self._messages or ()
        for said, text in self._sources(note.text, messages, self._writable.get(_bare(given.replaces))):
            if not is_plain_situation(note.situation, said.sentences):
                raise ValueError("Not saved: describe the situation in a few plain words, or leave it out.")
            source = source_of(said.ref, self._conversation, "the remember tool")
            at = times_said(self._notebook, messages, self._conversation, self._started)[said.ref]
            note = with_standing(checked(replace(note, text=text)), said.sentences, given.replaces)
            return replace(note, source=source, created=at, updated=at), said.origin
        if note.situation or reads_as_order(note.text):
            advice = "What they said is saved later." if self._messages == () else _COPY_THEIR_WORDS
            raise ValueError(f"Not saved: a preference or rule must come from the user. {advice}")
        source = "the remember tool" + (f": conversation {self._conversation!a:.200}" if self._conversation else "")
        return new_note(given.text, shared=given.shared, source=source, verified=False), ""

    def _sources(self, note: str, messages: Sequence[Message], old: Note | None) -> Iterator[tuple[Utterance, str]]:
        """Where the user said it, and the text to save, best first."""
        recent = utterances(messages, self._conversation, _RECENT_MESSAGES)[::-1]
        yield from ((said, note) for said in recent if is_supported(note, said.sentences, messages))
        for said in recent:
            if is_continued(note, said.sentences, messages, said.ref, old):
                yield said, note
            # The whole sentence is saved, since the rest of it may deny the note or qualify it.
            if span := locate_quote(note.rstrip(".。"), said.text):
                yield said, said.text[span[0] : span[1]]
            text = with_question(note, said.sentences, messages, said.ref)
            if text and is_supported(note, [text], messages):
                yield said, text

    def _search(self, given: _Arguments) -> str:
        if given.id:
            note = self._notebook.get(_bare(given.id))
            return note.details() if note else "There is no such note."
        if given.query.strip():
            return _lines(self._notebook.find(given.query, _PAGE))[0] or "No note matches."
        notes, start = self._notebook.notes(), max(given.offset, 0)
        text, shown = _lines(notes[start : start + _LISTED])
        more = f"\n{len(notes)} in all; continue with offset={start + shown}." if start + shown < len(notes) else ""
        return text + more or (f"There are only {len(notes)} notes." if notes else "There are no notes.")

    def _forget(self, given: _Arguments) -> str:
        if not self._writable.forget(_bare(given.id)):
            raise LookupError("There is no such note that you may delete. Find its id with search_memory.")
        return "Forgotten."

    def _rate(self, given: _Arguments) -> str:
        if given.confirmed is None:
            raise ValueError("Pass confirmed: true or false.")
        return self._writable.signal(_bare(given.id), given.confirmed, given.soft).line()

    def _review(self, given: _Arguments) -> str:
        merged, sound, done = ids_in(given.merge), ids_in(given.checked), []
        if merged:
            done.append(f"Merged into {self._writable.merge(merged[0], merged[1:]).line()}")
        if sound:
            self._writable.mark_checked(sound)
            done.append("Marked as checked.")
        if done:
            return "\n".join(done)
        duplicates, stale = self._writable.review()
        lines = [f"{len(duplicates)} likely duplicates (the newer first) and {len(stale)} stale notes."]
        for pair in duplicates[:_PAGE]:
            if sum(map(len, lines)) < ANSWER_CHARS // 2:
                lines.append(f"Alike: {pair[0].line()} and {pair[1].line()}")
        return "\n".join([*lines, *(["Stale:", _lines(stale[:_PAGE])[0]] if stale else [])])


def _spec(name: str, description: str, /, *required: str, **types: str) -> ToolSpec:
    properties = {field: {"type": kind} for field, kind in types.items()}
    return ToolSpec(name, description, {"type": "object", "properties": properties, "required": list(required)})


def _lines(notes: Sequence[Note]) -> tuple[str, int]:
    """As many whole notes as fit, at least one, and their number."""
    lines: list[str] = []
    for line in map(Note.line, notes):
        if lines and sum(map(len, lines)) + len(line) > ANSWER_CHARS:
            break
        lines.append(line)
    return "\n".join(lines), len(lines)


def _bare(id: str) -> str:
    return id.strip("[] ")
