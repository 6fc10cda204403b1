"""`Memory`: what an application calls, and what it passes as `memory=`."""

import logging
from collections.abc import Iterable
from functools import partial
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ctxmw.memory import note_index
from ctxmw.memory.credentials import holds_credential
from ctxmw.memory.note import MAX_NOTE_CHARS, Note, checked, new_note
from ctxmw.memory.note_index import NoteIndex
from ctxmw.memory.notebook import Backend, Notebook, Thresholds
from ctxmw.memory.review import Review
from ctxmw.memory.schema import BATCH
from ctxmw.memory.session import MemorySession
from ctxmw.memory.tools import specs
from ctxmw.runtime.host import digest
from ctxmw.runtime.search.embedding import as_embedder

logger = logging.getLogger("ctxmw")

User = str | int | None
_LONGEST_NAME = 1_000
"""PostgreSQL can't index a key of several kilobytes, so a longer name is hashed."""
_MOST_NAMED = 30
"""Bad notes that one error message lists."""


class Scope(NamedTuple):
    kind: Literal["user", "project"]
    name: str
    """Empty for the single user. Of a name that is too long to store, a digest."""
    notes: int


class Memory:
    """Notes about each user, and optionally about a project, in SQLite or PostgreSQL. Safe to share among threads.

    `project` names a scope that every user reads; the model may write to it only with `shared_writes`.
    `single_user` declares that a call which names no user belongs to the only one.
    Without `tools`, the model gets hints but no way to call memory.
    A note is hinted when it is as close to a message as `word_threshold` or, with an `embedder`, `meaning_threshold`.
    """

    def __init__(
        self,
        url: str,
        *,
        embedder: object = None,
        project: str | None = None,
        shared_writes: bool = False,
        single_user: bool = False,
        tools: bool = True,
        word_threshold: float = 0.33,
        meaning_threshold: float = 0.55,
    ) -> None:
        for name, value in (("word_threshold", word_threshold), ("meaning_threshold", meaning_threshold)):
            if not (isinstance(value, int | float) and 0 < value <= 1):
                raise ValueError(f"{name}={value!r} is not valid: give a number above 0 and up to 1.")
        if shared_writes and not project:
            raise ValueError('shared_writes=True needs a scope to write to. Add project="name".')
        thresholds = Thresholds(word_threshold, meaning_threshold)
        self._backend = Backend(url, None if embedder is None else as_embedder(embedder), thresholds)
        self._project = _scope("project", project) if project else ""
        self._single_user = single_user
        self.shared_writes = shared_writes
        self.tools = specs(shared_writes) if tools else []
        self._reopen = partial(
            Memory,
            url,
            embedder=embedder,
            project=project,
            shared_writes=shared_writes,
            single_user=single_user,
            tools=tools,
            word_threshold=word_threshold,
            meaning_threshold=meaning_threshold,
        )

    def __reduce__(self) -> tuple[object, ...]:
        return self._reopen, ()  # a connection can't be pickled

    def __deepcopy__(self, memo: object) -> "Memory":
        return self  # hosts copy their agents

    def remember(
        self,
        text: str,
        *,
        user: User = None,
        situation: str = "",
        durable: bool | None = None,
        important: bool = False,
        shared: bool = False,
        replaces: str = "",
        source: str = "application",
    ) -> Note:
        """Save a note, or with `situation` a prediction. It is on disk when this returns.

        A note that says the same as an older one is merged into it, and one that says the opposite supersedes it.
        Raises ValueError if it is empty, too long or holds a credential.
        """
        if holds_credential(str(source)[:MAX_NOTE_CHARS]):
            raise ValueError("A note's source looks like it holds a credential, so it was not saved. Leave that out.")
        notebook = self._reach(user, shared)
        note = new_note(text, situation, durable, important=bool(important), shared=shared, source=source)
        saved = notebook.save(note, replaces, inherits=durable is not False)
        try:
            if self._backend.model:
                notebook.each_index(NoteIndex.embed)
        except Exception as error:
            logger.warning("A note was saved but not yet embedded (%s).", type(error).__name__)
        return saved

    def recall(self, query: str, *, user: User = None, limit: int = 5) -> list[Note]:
        """The user's and the project's notes and predictions that match, best first."""
        return self.notebook(user).find(query, _positive(limit))

    def predict(self, situation: str, *, user: User = None, limit: int = 5) -> list[Note]:
        """The predictions that fire in this situation, by similarity times faded confidence."""
        return self.notebook(user).predict(situation, _positive(limit))

    def rate(self, id: str, *, confirmed: bool, soft: bool = False, user: User = None) -> Note:
        """Count a signal for or against a prediction. A soft one counts a quarter."""
        return self.notebook(user).signal(id, confirmed, soft)

    def get(self, id: str, *, user: User = None) -> Note | None:
        return self.notebook(user).get(id)

    def notes(self, *, user: User = None, shared: bool = False) -> list[Note]:
        """All of the user's own notes and predictions, or with `shared` the project's, newest first."""
        return self._reach(user, shared).notes()

    def forget(self, id: str, *, user: User = None, shared: bool = False) -> bool:
        """Delete a note of the user's, or with `shared` of the project's, and the text it superseded. False if none."""
        return self._reach(user, shared).forget(id)

    def review(self, *, user: User = None, shared: bool = False) -> Review:
        """The likely duplicates and the stale notes of the user, or with `shared` of the project."""
        return self._reach(user, shared).review()

    def merge(self, keep: str, *others: str, user: User = None, shared: bool = False) -> Note:
        """Delete the others in favour of one note, which is durable or important if any of them was."""
        return self._reach(user, shared).merge(keep, others)

    def mark_checked(self, *ids: str, user: User = None, shared: bool = False) -> None:
        """Say that these notes are still true and differ from one another, so that `review` leaves them out."""
        self._reach(user, shared).mark_checked(ids)

    def scopes(self) -> list[Scope]:
        """Every user and project that has notes in the database. The model is never shown this."""
        return sorted(_named(scope, count) for scope, count in self._backend.store.sizes().items())

    def users(self) -> list[str]:
        """Everyone who has notes."""
        return [scope.name for scope in self.scopes() if scope.kind == "user"]

    def erase(self, *, user: User = None, shared: bool = False) -> int:
        """Delete everything kept for the user, or with `shared` for the project. Returns the number of notes."""
        store, (scope,) = self._backend.store, self._reach(user, shared).scopes
        with store.writing(scope) as writer:
            count = writer.erase()
        note_index.discard(store, scope)
        return count

    def restore(self, notes: Iterable[Note], *, user: User = None, shared: bool = False) -> int:
        """Add exported notes with their dates and figures, all checked first. Returns how many of them were new.

        A note that has been corrected or forgotten here since its date is left out, with a warning.
        """
        (scope,) = self._reach(user, shared).scopes
        oldest_first = sorted(checked_notes(notes, shared), key=lambda note: note.updated)
        added = left_out = 0
        for start in range(0, len(oldest_first), BATCH):
            with self._backend.store.writing(scope) as writer:
                added += writer.restore(oldest_first[start : start + BATCH])
                left_out += writer.left_out
        if left_out:
            logger.warning("Notes that were corrected or forgotten after their date were left out: %d.", left_out)
        self.reindex(user=user, shared=shared)
        return added

    def reindex(self, *, user: User = None, shared: bool = False) -> None:
        """Embed every note that this embedder has not. Otherwise each search catches up on a few."""
        notebook = self._reach(user, shared)
        while self._backend.model and any(notebook.each_index(NoteIndex.embed)):
            pass

    def notebook(self, user: User) -> Notebook:
        """The scopes that this user can read: their own and the project's."""
        if user in (None, "") and not self._single_user:
            raise ValueError("Whose notes? Pass user=, or make the Memory with single_user=True.")
        return Notebook(self._backend, _scope("user", "" if user is None else user), self._project)

    def session(self, user: str, conversation: str, *, private: bool, started: float = 0.0) -> MemorySession | None:
        """What the runtime may do in one conversation: nothing, if it doesn't know whose it is."""
        if not user and not self._single_user:
            return None
        notebook = self.notebook(user) if private else Notebook(self._backend, "", self._project)
        return MemorySession(notebook, conversation, started, self.shared_writes, has_tools=bool(self.tools))

    def _reach(self, user: User, shared: bool) -> Notebook:
        """One scope alone."""
        if shared and not self._project:
            raise ValueError('There is no shared scope. Make the Memory with project="name".')
        own, project = ("", self._project) if shared else (self.notebook(user).own, "")
        return Notebook(self._backend, own, project)


def _scope(kind: str, name: object) -> str:
    """Escaped, so that any name can be stored and no two are stored alike."""
    text = str(name).encode("unicode_escape").decode()
    return f"{kind}:{text}" if len(text) <= _LONGEST_NAME else f"{kind}#{digest(text)}"


def _named(scope: str, notes: int) -> Scope:
    kind: Literal["user", "project"] = "user" if scope.startswith("user") else "project"
    return Scope(kind, scope[len(kind) + 1 :].encode().decode("unicode_escape"), notes)


def _positive(limit: int) -> int:
    if not isinstance(limit, int) or limit < 1:
        raise ValueError(f"limit={limit!r} is not valid: give a whole number from 1 up.")
    return limit


def checked_notes(notes: Iterable[Note], shared: bool) -> list[Note]:
    """Names every bad note at once, so that a long export is mended in one go."""
    good, bad = [], {}
    for number, note in enumerate(notes, 1):
        try:
            good.append(checked(replace(note, shared=shared)))
        except ValueError as error:
            bad[number] = error
    if bad:
        first, *others = bad
        also = f" Also not valid: {', '.join(map(str, others[:_MOST_NAMED]))}." if others else ""
        raise ValueError(f"note {first}: {bad[first]}{also}")
    return good
