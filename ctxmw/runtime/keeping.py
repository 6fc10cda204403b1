"""Find a conversation's plan, in the host's storage, the store or the cache, and put the new one back."""

import functools
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from typing import Any

from msgspec.structs import replace

from ctxmw.engine import plan as plans
from ctxmw.engine.history import History
from ctxmw.engine.message import Message
from ctxmw.engine.plan import EMPTY, Plan
from ctxmw.engine.rebase import rebase
from ctxmw.engine.summarise import Outcome
from ctxmw.runtime import cache
from ctxmw.runtime.background import Job
from ctxmw.runtime.cache import Memo
from ctxmw.runtime.drivers import Blocking, Steps
from ctxmw.runtime.host import Host, digest
from ctxmw.runtime.store import PlanStore

_CLOCK = re.compile(r"\d{4}-\d\d-\d\d|\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?")
_STEPS_BACK = 12
_ANCESTORS = 3


class Keeper:
    """A conversation with an id has one plan. One without is recognised by the messages that it begins with."""

    def __init__(self, host: Host[Any], options_key: str, store: PlanStore | None, warn: Callable[[str], None]) -> None:
        self.host, self._warn = host, warn
        self._store = None if host.persistent else store
        scope = host.scope
        self._by_content = scope.by_content or not scope.conversation
        self._owner = f"{scope.conversation!r}{scope.user!r}{scope.agent!r}"
        if self._by_content:
            self._owner += _bot(scope.credentials, host.system, options_key)
        self.key = f"{self._owner}{scope.credentials}{host.target.model!r}{options_key}"
        self.memo = Memo()
        self._found_at = self._stored_at = ""
        self._stored = host.stored
        self._found_plan = EMPTY
        self._descends = False
        """The plan goes on from the cached one, and not from one that was stored."""
        self._is_side_call = False

    def load(self, history: History, last_read: int, *, is_call: bool) -> Steps[Plan]:
        """`last_read` is how many of the messages this process has read before. `is_call` is False for a handle."""
        lengths = _earlier_lengths(history, last_read) if self._by_content else []
        self._find_memo(history, lengths)
        self._found_plan = self.memo.plan
        if store := self._store:
            anchors = [_beginning(history, length) for length in lengths] or [""]
            try:
                if row := (yield Blocking(lambda: store.load(self._owner, anchors))):
                    self._stored_at, self._stored = row
            except Exception as error:
                self._warn(f"the store could not be read ({type(error).__name__}), so the cached plan is used")
        plan = self._newest(history)
        self._descends = plan is self.memo.plan
        plan = self.with_pin_changes(plan)
        may_be_shared = is_call and not (self._by_content or self.host.persistent)
        return self._side_plan(plan, history) if may_be_shared and _is_another(history, plan) else plan

    def with_pin_changes(self, plan: Plan) -> Plan:
        """Pins can change while a run has its own copy of the plan, so changes wait here for its next call."""
        for text, pinned in self.memo.pin_changes:
            if pinned != (text in plan.pins):
                plan = replace(plan, pins=(*plan.pins, text) if pinned else tuple(p for p in plan.pins if p != text))
        return plan

    def remember(self, plan: Plan, history: History) -> dict[str, Any]:
        """Cache the plan and hand it to the host. Returns it as stored."""
        host, memo = self.host, self.memo
        dumped = plans.dump(plan if host.storable is None else self._storable(plan, history.messages[: host.storable]))
        with cache.lock:
            earlier = memo.ancestors if self._descends else ()
            memo.plan, memo.ancestors = plan, [dumped, self._stored, *earlier][:_ANCESTORS]
        if self._by_content:
            self._file_by_content(history)
        host.keep(dumped)
        return dumped

    def save(self, plan: Plan, history: History) -> Steps[None]:
        dumped = self.remember(plan, history)
        # A side call with a summary of its own has more to lose than the conversation that it may have replaced.
        if (store := self._store) and (not self._is_side_call or plan.edits.summary):
            scope, anchor = self.host.scope, history.anchor(history.end).digest if self._by_content else ""
            replaced, self._stored_at = self._stored_at if self._stored_at != anchor else "", anchor
            labels = {"conversation": scope.conversation, "user": scope.user}
            try:
                yield Blocking(lambda: store.save(self._owner, anchor, dumped, replaces=replaced or None, **labels))
            except Exception as error:
                self._warn(f"the store could not be written ({type(error).__name__}), so the plan is only cached")

    def _side_plan(self, plan: Plan, history: History) -> Plan:
        """A title or a grade is often asked for under the conversation's id, and must not cost it its plan.

        A chat that was cleared looks the same at first. It takes over when the user goes on with it.
        """
        main = self.memo
        with cache.lock:
            side = main.side
            if not (side and (last := side.plan.sent.anchor).end and history.holds(last)):
                side = main.side = Memo(replace(EMPTY, lessons=plan.lessons))
            elif history.requests[-1:] >= [history.ref(last.end)]:
                main.side, main.job, self._descends = None, side.job, False
                return replace(side.plan, pins=plan.pins)
        self._is_side_call, self.memo = True, side
        return replace(side.plan, pins=plan.pins)

    def _storable(self, plan: Plan, messages: list[Message]) -> Plan:
        """The plan less what it derives from messages that the host won't store."""
        stored_history = History(messages)
        edits = rebase(plan, stored_history).edits
        if edits is not plan.edits and not edits.summary and self._stored:
            with suppress(ValueError):
                edits = rebase(plans.load(self._stored), stored_history).edits
        digest_holds = plan.digest and stored_history.holds(plan.digest.anchor)
        sent = replace(plan.sent, anchor=stored_history.anchor(stored_history.end))
        return replace(plan, edits=edits, sent=sent, digest=plan.digest if digest_holds else None)

    def _find_memo(self, history: History, lengths: list[int]) -> None:
        if not self._by_content:
            with cache.lock:
                self.memo = cache.memos.setdefault(self.key, self.memo)
            return
        for name_of, length in product((_beginning, _ending), lengths):
            name = name_of(history, length)
            with cache.lock:
                memo = cache.memos.get(self.key + name)
            if memo:
                # A copy: another conversation may have begun the same way.
                self.memo, self._found_at = replace(memo, pin_changes=[]), name
                return

    def _file_by_content(self, history: History) -> None:
        memo, edits = self.memo, self.memo.plan.edits
        entries = {history.anchor(history.end).digest: memo}
        if edits.fold and edits.summary is not self._found_plan.edits.summary:
            # The last request may fail, or be edited, and the summary is too dear to go with it.
            ready = Job(Outcome(summary=edits.summary, cut=edits.fold.cut))
            for length in _earlier_lengths(history, 0)[1:2]:
                entries.setdefault(_beginning(history, length), replace(memo, plan=self._found_plan, job=ready))
        if memo.job or edits.fold or memo.plan.backoff != EMPTY.backoff:
            # Found by its ending alone, a plan won't hold; but it shows that the window slides.
            entries[_ending(history, len(history))] = memo
        with cache.lock:
            # Within a turn only the newest entry is needed. A turn's last one stays, for a user who edits their reply.
            if history.messages and history.messages[-1].role == "tool":
                cache.memos.pop(self.key + self._found_at, None)
            for name, entry in entries.items():
                cache.memos[self.key + name] = entry

    def _newest(self, history: History) -> Plan:
        memo, stored = self.memo, self._stored
        if stored is None:
            # Storage that has no plan means a new conversation, unless it goes on from what was cached.
            known = memo.plan.sent.anchor if memo.plan.sent.anchor.end else memo.plan.edits.anchor
            is_new = self.host.persistent and not (known.end and history.holds(known))
            return EMPTY if is_new else memo.plan
        edits = memo.plan.edits
        # The newest ancestor is the cached plan itself, less what it derives from messages that were not stored.
        usable = stored in memo.ancestors[0 if history.holds(memo.plan.sent.anchor) else 1 :]
        if usable and history.holds(edits.anchor) and history.holds((edits.summary or edits).anchor):
            return memo.plan
        try:
            return plans.load(stored)
        except (ValueError, TypeError, OverflowError, RecursionError):
            self._warn("the stored plan is damaged or from a newer version; it was dropped and will be rebuilt")
            return EMPTY


@functools.lru_cache(maxsize=64)
def _bot(credentials: str, system: str, options_key: str) -> str:
    """A summary may draw on the system prompt. A clock in it doesn't make it another bot's."""
    return digest(credentials, _CLOCK.sub("", system), options_key)


def _is_another(history: History, plan: Plan) -> bool:
    """It begins differently, and is too short to be the same conversation with its start edited or slid past."""
    return history.end <= plan.sent.anchor.end // 2 and not history.holds(plan.sent.opening)


def _earlier_lengths(history: History, last_read: int) -> list[int]:
    """How many messages the last few requests may have had, newest first."""
    messages = history.messages
    lengths = {len(messages), last_read or len(messages)}
    for ref in range(len(messages) - 1, 0, -1):
        if messages[ref].role == "assistant":
            lengths.add(ref)
            if len(lengths) > _STEPS_BACK:
                break
    return sorted(lengths, reverse=True)


def _beginning(history: History, length: int) -> str:
    return history.anchor(history.place(length) & ~1).digest


def _ending(history: History, length: int) -> str:
    return digest(*(message.text[:500] for message in history.messages[max(0, length - 4) : length]))
