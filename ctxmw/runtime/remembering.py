"""Memory's part in one model call: whose notes may be shown, when they change, and when new ones are saved."""

import time
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from ctxmw.engine import plan as plans
from ctxmw.engine.draft import Draft
from ctxmw.engine.effects import Request
from ctxmw.engine.message import Message
from ctxmw.engine.plan import Remembered
from ctxmw.engine.rebase import cleared_of_history
from ctxmw.engine.words.injected import own_words
from ctxmw.runtime.drivers import Blocking, Steps, answering
from ctxmw.runtime.host import Scope, digest
from ctxmw.runtime.memory_protocol import MemoryLike, ToolSpec, VisitLike
from ctxmw.runtime.reporting import logger, say_once

DURABLE_TOKENS = 600
HINT_TOKENS = 300

_SLOW_SECONDS = 2
_REST_SECONDS = 30
# A store that hangs may hold up one turn, but not every turn.
_resting_until: WeakKeyDictionary[MemoryLike, float] = WeakKeyDictionary()


class Remembering:
    def __init__(self, memory: MemoryLike | None, scope: Scope, draft: Draft, warn: Callable[[str], None]) -> None:
        self._memory, self._scope, self._draft, self._warn = memory, scope, draft, warn
        messages = draft.history.messages
        self._several = bool(memory) and (_has_others(draft.plan.remembered, scope.user) or _has_two_speakers(draft))
        self._visit = memory.visit(scope.user, scope.conversation, private=not self._several) if memory else None
        self._handed = messages, len(messages)
        self._failed = False

    def show(self) -> Steps[None]:
        """Before the stages run: bring the view's notes up to date, changing nothing that was sent without need."""
        draft, known = self._draft, self._draft.plan.remembered
        if not self._memory:
            if known.epoch:  # it has been turned off since
                self._hide()
                self._record(epoch="")
            return
        if self._several and not known.several and known.epoch:
            # A summary was written with the private notes in view, so it goes too.
            draft.restore(
                replace(draft.plan, edits=cleared_of_history(draft.plan.edits), digest=None, ready_notes=None)
            )
            draft.drop_thinking()
            self._record(epoch="")
        self._record(user=known.user or _tag(self._scope.user), several=self._several)
        requests = draft.history.requests
        is_new_turn = bool(requests) and requests[-1] >= draft.seen
        if is_new_turn or draft.lost_edits or self._has_folded:
            yield from self._guarded(lambda visit: self._refresh(visit, is_new_turn))

    def show_after_stages(self) -> Steps[None]:
        """A compaction has rewritten the prefix anyway, so the notes can be renewed for nothing."""
        if self._has_folded:
            yield from self._guarded(lambda visit: self._refresh(visit, False))
        if not self._draft.fits:
            self._hide()

    def answer(self, name: str, arguments: Mapping[str, Any]) -> str:
        messages, count = self._handed
        return _answer(self._visit, name, arguments, self._trusted(messages[:count]))

    def extract(
        self, messages: Sequence[Message], cached: Request | None, send: Callable[[Request], Steps[Any]]
    ) -> Steps[int]:
        if not self._visit:
            return 0
        steps = self._visit.extract(
            self._trusted(messages), cached, self._draft.setting.summary_limit or self._draft.limit
        )

        def serve(wanted: Blocking | Request) -> Steps[Any]:
            return (yield wanted) if isinstance(wanted, Blocking) else (yield from send(wanted))

        return (yield from answering(steps, serve))

    @property
    def _has_folded(self) -> bool:
        plan = self._draft.plan
        return plan.remembered.compactions != plan.totals.compactions

    def _hide(self) -> None:
        if self._draft.plan.edits.notes or self._draft.plan.edits.asides:
            self._draft.edit(None, "", notes="", asides=())

    def _trusted(self, messages: Sequence[Message]) -> Sequence[Message]:
        """A sub-agent's "user" is another model, which may be repeating what a tool told it."""
        return () if self._scope.delegated else messages

    def _guarded(self, look_up: Callable[[VisitLike], tuple[str, dict[int, str], str]]) -> Steps[None]:
        draft, visit, started = self._draft, self._visit, time.monotonic()
        if not (visit and self._memory) or self._failed or started < _resting_until.get(self._memory, 0):
            return
        try:
            notes, hints, epoch = yield Blocking(lambda: look_up(visit))
        except Exception as error:
            self._failed = True
            if time.monotonic() - started > _SLOW_SECONDS:
                _resting_until[self._memory] = time.monotonic() + _REST_SECONDS
            self._warn(f"memory could not be read ({type(error).__name__}), so this message has no hint")
            return
        self._record(epoch=epoch, compactions=draft.plan.totals.compactions)
        asides = tuple((place, text) for place, text in hints.items() if text)
        if (notes, asides) != (draft.plan.edits.notes, draft.plan.edits.asides):
            draft.edit(None, "", notes=notes, asides=asides)

    def _refresh(self, visit: VisitLike, is_new_turn: bool) -> tuple[str, dict[int, str], str]:
        draft, history, known = self._draft, self._draft.history, self._draft.plan.remembered
        notes, hints, epoch = draft.plan.edits.notes, dict(draft.plan.edits.asides), visit.epoch()
        if epoch != known.epoch and (notes or hints):
            notes, *kept = visit.still_known([notes, *hints.values()])
            hints = dict(zip(hints, kept, strict=True))
        # Where the prefix has changed anyway, the notes are renewed for nothing.
        if not (known.epoch and draft.seen) or draft.lost_edits or self._has_folded or notes != draft.plan.edits.notes:
            notes = visit.durable(min(DURABLE_TOKENS, draft.space // 10))
        if is_new_turn and (place := history.places[history.requests[-1]]) not in hints:
            text = own_words(history.messages[history.requests[-1]].text)
            hints[place] = visit.hint(text, [notes, *hints.values()], min(HINT_TOKENS, draft.space // 10))
        return notes, hints, epoch

    def _record(self, **changes: Any) -> None:
        plan = self._draft.plan
        self._draft.plan = replace(plan, remembered=replace(plan.remembered, **changes))


def tools_for(memory: MemoryLike | None, user: str) -> Sequence[ToolSpec]:
    """The tools to offer this user's model."""
    if memory and not memory.visit(user, "", private=True):
        say_once("Memory is off for runs that name no user. Pass user_id, or make the Memory with single_user=True.")
        return ()
    return memory.tools if memory else ()


def answer_after_pause(memory: MemoryLike, user: str, stored: object, name: str, arguments: Mapping[str, Any]) -> str:
    """For a run that was loaded anew between a call and its tools: the messages that ctxmw was handed are gone."""
    private = False
    with suppress(ValueError, TypeError):
        private = not _has_others(plans.load(stored).remembered, user)
    return _answer(memory.visit(user, "", private=private), name, arguments, ())


def _answer(visit: VisitLike | None, name: str, arguments: Mapping[str, Any], messages: Sequence[Message]) -> str:
    if not visit:
        return "Memory is off here, since the user is not known."
    try:
        return visit.call(name, arguments, messages)
    except Exception as error:
        logger.warning("The %s tool failed with %s.", name, type(error).__name__)
        return "Memory is unavailable just now. Carry on without it."


def _has_two_speakers(draft: Draft) -> bool:
    """The plan answers for what memory has seen, so only a new request can make a difference."""
    messages, requests = draft.history.messages, draft.history.requests
    start = bisect_left(requests, draft.seen) if draft.plan.remembered.epoch else 0
    speakers = {messages[ref].speaker for ref in requests[start:]} - {""}
    if speakers:
        speakers.update(islice(filter(None, (messages[ref].speaker for ref in requests)), 1))
    return len(speakers) > 1


def _has_others(known: Remembered, user: str) -> bool:
    return known.several or known.user not in ("", _tag(user))


def _tag(user: str) -> str:
    return user and digest(user)
