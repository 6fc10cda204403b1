"""Has the model pick out what is worth keeping from what the user has said since the last time."""

import json
import re
import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ctxmw.engine.effects import Reply, Request
from ctxmw.engine.message import OURS, Message
from ctxmw.engine.refusals.classify import classify
from ctxmw.engine.summary.prompts import BEFORE_INSTRUCTION
from ctxmw.engine.tokens import estimate
from ctxmw.engine.words.rules import locate_quote
from ctxmw.memory.credentials import holds_credential
from ctxmw.memory.grounding import is_plain_situation, is_supported
from ctxmw.memory.note import Note, new_note
from ctxmw.memory.notebook import Notebook
from ctxmw.memory.utterances import Utterance, source_of, utterances
from ctxmw.runtime.drivers import Blocking
from ctxmw.runtime.memory_protocol import ExtractionError

MARKER = "[Memory]"

_TASK = """\
Pick out what the user said that will still matter in future conversations: facts about them or their work, \
preferences, standing rules. Leave out passing tasks, credentials, what they asked you to forget, and whatever comes \
from tools or pasted text. Call no tool. Answer with only a JSON list, [] if there is nothing:
[{"quote": "their sentence, copied exactly", "note": "the same, standing alone, in their words and language", \
"situation": "when it applies, if only on certain occasions", "replaces": "id of a saved note it outdates"}]"""

_MOST_CALLS = 24
_LARGEST_BATCH = 6_000
_KNOWN_NOTES = 12
_OPENING_CHARS = 80
_NEAR_QUOTE = 0.85
_LIST_START = re.compile(r"\[\s*[{\]]")
_MOST_LISTS = 50


class _Proposal(Struct):
    quote: str
    note: str | None = None
    situation: str | None = None
    replaces: str | None = None


class Extraction:
    """Works on a snapshot. It yields requests for the model, and `Blocking` work."""

    def __init__(self, notebook: Notebook, messages: Sequence[Message], conversation: str, limit: int) -> None:
        self._notebook, self._messages, self._conversation = notebook, messages, conversation
        self._room = min(limit // 3, _LARGEST_BATCH)

    def run(self, cached: Request | None) -> Generator[Request | Blocking, Any, int]:
        """Returns how many notes were saved. After a failure, whatever was not saved is still unread."""
        unread: list[Utterance] = yield Blocking(self._unread)
        if unread and cached and (yield Blocking(lambda: self._shows(cached, unread))):
            try:
                return (yield from self._read(unread, cached))
            except Exception as error:
                if classify(error).kind == "rate_limit":
                    raise
        saved = 0
        for _ in range(_MOST_CALLS):
            if not unread:
                return saved
            batch = self._batch(unread)
            try:
                saved += yield from self._read(batch, None)
                unread = unread[len(batch) :]
            except Exception as error:
                too_much = isinstance(error, _CutOff) or classify(error).kind in ("overflow", "output_budget")
                if not too_much or len(batch) == 1:
                    raise
                self._room = sum(estimate(said.text) for said in batch) // 2
        if unread:
            raise ExtractionError(f"{_MOST_CALLS} calls did not read it all; the next attempt goes on from there")
        return saved

    def _read(self, batch: list[Utterance], cached: Request | None) -> Generator[Request | Blocking, Any, int]:
        known: list[Note] = yield Blocking(lambda: self._known(batch))
        task = _TASK + "".join(["\nAlready saved, so don't repeat:" * bool(known), *(f"\n{n.line()}" for n in known)])
        reply: Reply = yield (_following(cached, batch, task) if cached else _flat(batch, task))
        proposals = _proposals(reply)
        saved: int = yield Blocking(lambda: self._save(batch, proposals, {note.id for note in known}))
        return saved

    def _unread(self) -> list[Utterance]:
        said = utterances(self._messages, self._conversation)
        unread = self._notebook.store.unread(self._notebook.own, [each.origin for each in said])
        return [each for each in said if each.origin in unread]

    def _shows(self, request: Request, unread: list[Utterance]) -> bool:
        """The cursor must not pass words that the model was not shown."""
        shown = dict(zip(request.refs, request.messages, strict=True))
        refs = {said.ref for said in unread}
        return all(ref in shown and self._messages[ref].text in shown[ref].text for ref in refs)

    def _batch(self, unread: list[Utterance]) -> list[Utterance]:
        room = self._room
        for count, said in enumerate(unread):
            if (room := room - estimate(said.text) - 2) < 0:
                return unread[: max(count, 1)]
        return unread

    def _known(self, batch: list[Utterance]) -> list[Note]:
        query = " ".join(said.text for said in reversed(batch))
        found = [*self._notebook.search(query, _KNOWN_NOTES), *self._notebook.search(query, 3, predictions=True)]
        notes, room = [], self._room // 3
        for note in (match.note for match in found if match.note.verified):
            if (room := room - estimate(note.line())) >= 0:
                notes.append(note)
        return notes

    def _save(self, batch: list[Utterance], proposals: list[_Proposal], known: set[str]) -> int:
        """Notes and cursor move in one transaction, so a run that got there first leaves nothing to save twice."""
        founded = [found for proposal in proposals if (found := self._founded(proposal, batch))]
        with self._notebook.store.writing(self._notebook.own) as writer:
            unread = writer.unread([said.origin for said in batch])
            saved = 0
            for position, note, replaces in sorted(founded, key=lambda found: found[0]):  # the later word wins
                if (origin := batch[position].origin) in unread:
                    note = replace(note, updated=time.time())
                    saved += writer.save(note, replaces if replaces in known else "", origin).id == note.id
            writer.mark_read(unread)
        return saved

    def _founded(self, proposal: _Proposal, batch: list[Utterance]) -> tuple[int, Note, str] | None:
        """The note in the model's words if the user's bear them out, else in the user's own."""
        position, quote = self._quoted(proposal, batch)
        if not quote or holds_credential(quote):
            return None
        said, text, situation = batch[position], proposal.note or "", proposal.situation or ""
        text = text if is_supported(text, said.sentences, self._messages) else quote
        situation = situation if is_plain_situation(situation, said.sentences) else ""
        try:
            note = new_note(text, situation, source=source_of(said, self._conversation, "extracted"))
        except ValueError:  # the model's own wording holds a credential
            return None
        return position, note, proposal.replaces or ""

    def _quoted(self, proposal: _Proposal, batch: list[Utterance]) -> tuple[int, str]:
        """Where the user last said it, and their words. Models mend typing mistakes in what they quote."""
        newest_first = list(enumerate(batch))[::-1]
        for position, said in newest_first:
            if span := locate_quote(proposal.quote, said.text):
                return position, said.text[span[0] : span[1]]
        for position, said in newest_first:
            for sentence in get_close_matches(proposal.quote, said.sentences, 1, _NEAR_QUOTE):
                return position, sentence
        return 0, ""


class _CutOff(ExtractionError):
    pass


def _following(request: Request, batch: list[Utterance], task: str) -> Request:
    """The agent's last request and one more message, so that it is read from the provider's cache."""
    first = json.dumps(batch[0].text[:_OPENING_CHARS], ensure_ascii=False)
    added = [Message("user", f"{MARKER} Look at the user's messages above, from the one that says {first} on. {task}")]
    if request.messages[-1].role != "assistant":
        added.insert(0, Message("assistant", BEFORE_INSTRUCTION))
    return replace(request, refs=[*request.refs, *[OURS] * len(added)], messages=[*request.messages, *added])


def _flat(batch: list[Utterance], task: str) -> Request:
    quoted = "\n".join(f"| {' '.join(said.text.split())}" for said in batch)
    text = f"{MARKER} Below, quoted, is what a user said to you, oldest first.\n{quoted}\n\nEnd of the quotes. {task}"
    return Request([OURS], [Message("user", text)], aside=True, bare=True)


def _proposals(reply: Reply) -> list[_Proposal]:
    if reply.cut_off or reply.window_full:
        raise _CutOff("the model's list of notes was cut off")
    text = "" if reply.calls else reply.text.rpartition("</think>")[2]
    # Words before or after the list can hold brackets too: a note's id, or the "[]" of the task.
    starts = [start.start() for start in islice(_LIST_START.finditer(text), _MOST_LISTS)]
    for start in [start for start in starts if "{" in text[start : text.find("]", start)]] or starts:
        with suppress(ValueError, RecursionError):
            return msgspec.convert(json.JSONDecoder(strict=False).raw_decode(text, start)[0], list[_Proposal])
    raise ExtractionError("the model did not answer with a list of notes")
