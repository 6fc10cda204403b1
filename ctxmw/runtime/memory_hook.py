"""Memory's part in one model call: whose notes may be shown, when they change, and when new ones are saved."""

import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from cachetools import TTLCache
from msgspec.structs import replace

from ctxmw.engine import plan_format
from ctxmw.engine.context import Context
from ctxmw.engine.detect.injected import own_words
from ctxmw.engine.edit_kinds import needing_only
from ctxmw.engine.effects import Request
from ctxmw.engine.message import Message
from ctxmw.engine.places import Place
from ctxmw.engine.plan import MemoryState
from ctxmw.engine.plan_format import lacks_note_text
from ctxmw.engine.state import Edit, State, as_last_sent
from ctxmw.runtime.cache import IDLE_SECONDS
from ctxmw.runtime.drivers import Blocking, Steps, answering
from ctxmw.runtime.host import Scope, digest
from ctxmw.runtime.memory_protocol import MemoryLike, MemorySessionLike
from ctxmw.runtime.own_tools import ToolSpec
from ctxmw.runtime.reporting import logger, say_once

T = TypeVar("T")

DURABLE_TOKENS = 600
HINT_TOKENS = 300
"""About 30 and 15 short notes. Both blocks are paid for on every later call."""
_WINDOW_PARTS = 10
"""On a small window, neither block takes more than one part in so many."""
_EXTRACTION_TOKENS = 2_000
"""The least max output for a list of notes, however short the agent's own replies must be."""

_SLOW_SECONDS = 2
_REST_SECONDS = 30
# After a slow failure a memory is not asked for a while, so that a store that hangs doesn't hold up every turn.
_resting_until: WeakKeyDictionary[MemoryLike, float] = WeakKeyDictionary()

# Memory's epoch changes whenever a note is removed, and the plan records the epoch at which its notes were checked.
# Memory never gives these two values, so they force a check of every note.
_UNCHECKED = "?"
_OPENING_STALE = "!"
"""The durable notes at the start of the conversation have lost one, and are to be chosen again."""

_NO_USER = "Memory is off here, since the user is not known."

_MOST_AWAITING = 1_024
"""Model calls whose memory tools may still run. Each keeps its history alive."""
_awaiting: TTLCache[tuple[MemoryLike, str, str], "MemoryHook"] = TTLCache(_MOST_AWAITING, IDLE_SECONDS)
_lock = threading.Lock()


class _NoteTexts(NamedTuple):
    epoch: str
    blocks: list[tuple[str, str]]
    """The opening block and then the hints, as `MemorySessionLike.filled` gives them. Empty if none has changed."""


class MemoryHook:
    """Puts notes into one call's view: durable ones at the start of a conversation, and a hint with each message.

    A stored plan has only the ids of those notes, so `open` asks memory for their text. Then `show` runs before the
    stages, and `show_after_stages` after them.
    """

    def __init__(self, memory: MemoryLike | None, scope: Scope, state: State, warn: Callable[[str], None]) -> None:
        self._memory, self._scope, self._state, self._warn = memory, scope, state, warn
        context, messages = state.context, state.context.history.messages
        self._is_group = bool(memory) and (_has_others(context.plan.memory, scope.user) or _has_two_speakers(context))
        private, started = not self._is_group, context.plan.totals.started
        self._session = (
            memory.session(scope.user, scope.conversation, private=private, started=started) if memory else None
        )
        self._handed = messages, len(messages)
        self._failed = self._is_call = False

    @property
    def _context(self) -> Context:
        return self._state.context

    def open(self, is_call: bool) -> Steps[None]:
        """Fetch the text of the notes in view, and take out those that are gone. `is_call` is False for a handle."""
        edits, self._is_call = self._context.plan.edits, is_call
        if not (edits.memory_notes or edits.hints):
            return
        found = yield from self._attempt(self._note_texts, "its notes are left out")
        if found is None:
            self._hide_notes()
            self._record(epoch=_OPENING_STALE)
        elif found.blocks:
            places = [place for place, _ in edits.hints]
            shown, current = zip(*found.blocks, strict=True)
            as_shown = replace(edits, memory_notes=shown[0], hints=tuple(zip(places, shown[1:], strict=True)))
            if as_shown != edits:
                self._state.context = as_last_sent(self._context, as_shown)
            self._set_notes(current[0], dict(zip(places, current[1:], strict=True)))
            self._record(epoch=found.epoch if shown[0] == current[0] else _OPENING_STALE)

    def follow_erasure(self) -> Steps[bool]:
        """True if the summary or notes on results were dropped, since they may repeat a note that is now erased."""
        plan = self._context.plan
        if not (self._memory and (plan.edits.summary or plan.edits.step_notes or plan.ready_notes)):
            return False
        erased = yield from self._attempt(
            lambda: (session := self._owners_session()) and session.erased_at(), "an erasure may be noticed late"
        )
        if not erased or erased <= max(plan.memory.erased, plan.totals.started):
            return False
        self._drop_what_may_quote_notes()
        self._record(epoch=_OPENING_STALE, erased=erased)
        return True

    def show(self) -> Steps[None]:
        """Before the stages run: bring the view's notes up to date, changing nothing that was sent without need."""
        context, recorded = self._context, self._context.plan.memory
        if not self._memory:
            if recorded.epoch:  # it has been turned off since
                self._record(epoch="")
            return
        if self._is_group and not recorded.several and recorded.epoch:
            self._drop_what_may_quote_notes()
            self._record(epoch="")
        self._record(user=recorded.user or _user_hash(self._scope.user), several=self._is_group)
        requests = context.history.requests
        is_new_turn = bool(requests) and requests[-1] >= context.seen
        if is_new_turn or context.lost_edits or self._has_compacted or recorded.epoch == _OPENING_STALE:
            yield from self._refresh(is_new_turn)
        if is_new_turn and self._is_call and (session := self._session):
            messages = self._trusted(context.history.messages)
            yield from self._attempt(lambda: session.record_times(messages), "the time of this message is not recorded")

    def await_tools(self) -> None:
        """Let a memory tool that is told only the ids find this model call, through `answer_by_ids`."""
        if self._memory and self._memory.tools:
            key = self._memory, self._scope.user, self._scope.conversation
            with _lock:
                # With no id, a group's chat can't be told from a private one, and must not be answered as that.
                if self._scope.conversation or not ((other := _awaiting.get(key)) and other._is_group):
                    _awaiting[key] = self

    def show_after_stages(self) -> Steps[None]:
        """A compaction has rewritten the prefix anyway, so renewing the notes costs no cache miss."""
        if self._has_compacted:
            yield from self._refresh(False)
        if not self._context.fits:
            self._hide_notes()

    def answer(self, name: str, arguments: Mapping[str, Any]) -> str:
        messages, count = self._handed
        return _answer(self._session, name, arguments, self._trusted(messages[:count]))

    def extract(
        self, messages: Sequence[Message], cached: Request | None, send: Callable[[Request], Steps[Any]]
    ) -> Steps[int]:
        if not self._session:
            return 0
        config = self._context.config
        steps = self._session.extract(self._trusted(messages), cached, config.summary_limit or self._context.limit)
        is_short = not config.summary_limit and 0 < (config.max_output or 0) < _EXTRACTION_TOKENS

        def serve(wanted: Blocking | Request) -> Steps[Any]:
            if isinstance(wanted, Blocking):
                return (yield wanted)
            return (yield from send(replace(wanted, max_output=_EXTRACTION_TOKENS) if is_short else wanted))

        return (yield from answering(steps, serve))

    @property
    def _has_compacted(self) -> bool:
        plan = self._context.plan
        return plan.memory.compactions != plan.totals.compactions

    def _drop_what_may_quote_notes(self) -> None:
        """Drop whatever the model wrote for ctxmw while it could see notes. That is written anew when it is needed."""
        plan = self._context.plan
        plan = replace(plan, edits=needing_only(plan.edits), digest=None, ready_notes=None)
        self._state.apply(Edit(plan=plan, drops_thinking=True))

    def _hide_notes(self) -> None:
        self._set_notes("", {})

    def _trusted(self, messages: Sequence[Message]) -> Sequence[Message]:
        """Those that memory may learn from. A sub-agent's "user" is another model, which may be repeating a tool."""
        return () if self._scope.delegated else messages

    def _attempt(self, work: Callable[[], T], loss: str) -> Steps[T | None]:
        """The result of `work`, or None if memory is off or failing. `loss` ends the warning about a failure."""
        started = time.monotonic()
        if not self._memory or self._failed:
            return None
        problem = "it hung a moment ago"
        if started >= _resting_until.get(self._memory, 0):
            try:
                result: T = yield Blocking(work)
                return result
            except Exception as error:
                problem = type(error).__name__
            if time.monotonic() - started > _SLOW_SECONDS:
                _resting_until[self._memory] = time.monotonic() + _REST_SECONDS
        self._failed = True
        self._warn(f"memory could not be reached ({problem}), so {loss}")
        return None

    def _owners_session(self) -> MemorySessionLike | None:
        """The session of the conversation's user. A handle may not name them, and then the plan tells who it is."""
        recorded = self._context.plan.memory
        if self._is_call or self._scope.user or not (self._memory and recorded.user):
            return self._session
        owner = next((user for user in self._memory.users() if _user_hash(user) == recorded.user), "")
        return self._memory.session(owner or recorded.user, "", private=bool(owner) and not recorded.several)

    def _note_texts(self) -> _NoteTexts | None:
        recorded, edits = self._context.plan.memory, self._context.plan.edits
        if not (session := self._owners_session()):
            return None
        blocks, epoch = [edits.memory_notes, *(text for _, text in edits.hints)], session.epoch()
        is_current = epoch == recorded.epoch and not any(map(lacks_note_text, blocks))
        texts = [] if is_current else session.filled(blocks)
        return _NoteTexts(_OPENING_STALE if recorded.epoch == _OPENING_STALE else epoch, texts)

    def _refresh(self, is_new_turn: bool) -> Steps[None]:
        if session := self._session:
            found = yield from self._attempt(lambda: self._look_up(session, is_new_turn), "this message has no hint")
            if found:
                notes, hints, epoch = found
                self._record(epoch=epoch, compactions=self._context.plan.totals.compactions)
                self._set_notes(notes, hints)

    def _look_up(self, session: MemorySessionLike, is_new_turn: bool) -> tuple[str, dict[Place, str], str]:
        context, history, recorded = self._context, self._context.history, self._context.plan.memory
        notes, hints = context.plan.edits.memory_notes, dict(context.plan.edits.hints)
        # An unchanged epoch proves that no note in view has gone, but only if it was read before they were.
        epoch = recorded.epoch if notes or hints else session.epoch()
        # Where the prefix has changed anyway, renewing the notes costs no cache miss.
        if recorded.epoch in ("", _OPENING_STALE) or not context.seen or context.lost_edits or self._has_compacted:
            notes = session.durable(min(DURABLE_TOKENS, context.token_budget // _WINDOW_PARTS))
        if is_new_turn and (place := history.places[history.requests[-1]]) not in hints:
            text = own_words(history.messages[history.requests[-1]].text)
            hints[place] = session.hint(
                text, [notes, *hints.values()], min(HINT_TOKENS, context.token_budget // _WINDOW_PARTS)
            )
        return notes, hints, _UNCHECKED if epoch in ("", _OPENING_STALE) else epoch

    def _set_notes(self, notes: str, hints: Mapping[Place, str]) -> None:
        edits, placed = self._context.plan.edits, tuple((place, text) for place, text in hints.items() if text)
        if (notes, placed) != (edits.memory_notes, edits.hints):
            self._state.apply(Edit(edits=replace(edits, memory_notes=notes, hints=placed)))

    def _record(self, **changes: Any) -> None:
        plan = self._context.plan
        self._state.apply(Edit(plan=replace(plan, memory=replace(plan.memory, **changes))))


def tools_for(memory: MemoryLike | None, user: str) -> Sequence[ToolSpec]:
    """The tools to offer this user's model."""
    if memory and not memory.session(user, "", private=True):
        say_once("Memory is off for runs that name no user. Pass user_id, or make the Memory with single_user=True.")
        return ()
    return memory.tools if memory else ()


def answer_by_ids(memory: MemoryLike, user: str, conversation: str, name: str, arguments: Mapping[str, Any]) -> str:
    """Run a memory tool that the application bound. It is handed no messages, so the ids find its model call."""
    with _lock:
        call = _awaiting.get((memory, user, conversation))
    if call:
        return call.answer(name, arguments)
    say_once("A memory tool found no model call to answer. Give it the same memory, user and conversation as the call.")
    if not memory.session(user, "", private=True):
        return _NO_USER
    # Only a model call shows whether this is a group's chat. The next will be made in this process, and so be found.
    return "Memory was not ready, and nothing was done. Call this tool once more."


def answer_after_pause(memory: MemoryLike, user: str, stored: object, name: str, arguments: Mapping[str, Any]) -> str:
    """Run a memory tool of a run that was paused and reloaded, so that its model call and its messages are gone."""
    private = False
    with suppress(ValueError, TypeError):
        private = not _has_others(plan_format.load(stored).memory, user)
    return _answer(memory.session(user, "", private=private), name, arguments, ())


def _answer(
    session: MemorySessionLike | None, name: str, arguments: Mapping[str, Any], messages: Sequence[Message]
) -> str:
    if not session:
        return _NO_USER
    try:
        return session.call(name, arguments, messages)
    except Exception as error:
        logger.warning("The %s tool failed with %s.", name, type(error).__name__)
        return "Memory is unavailable just now. Carry on without it."


def _has_two_speakers(context: Context) -> bool:
    """The plan records the answer for earlier requests, so only new ones are compared, with the first speaker."""
    messages, requests = context.history.messages, context.history.requests
    start = bisect_left(requests, context.seen) if context.plan.memory.epoch else 0
    speakers = {messages[ref].speaker for ref in requests[start:]} - {""}
    if speakers:
        speakers.update(islice(filter(None, (messages[ref].speaker for ref in requests)), 1))
    return len(speakers) > 1


def _has_others(recorded: MemoryState, user: str) -> bool:
    return recorded.several or recorded.user not in ("", _user_hash(user))


def _user_hash(user: str) -> str:
    return user and digest(user)
