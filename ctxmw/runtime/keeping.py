"""Get a conversation's plan from the host's storage, the store or the cache, and put the new one back."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from ctxmw.engine import plan as plans
from ctxmw.engine.history import History
from ctxmw.engine.message import Message
from ctxmw.engine.plan import EMPTY, Plan
from ctxmw.engine.rebase import rebase
from ctxmw.runtime import cache, side_calls
from ctxmw.runtime.cache import Memo, NewPins
from ctxmw.runtime.drivers import Blocking, Steps
from ctxmw.runtime.finding import ByContent, ById
from ctxmw.runtime.host import Host
from ctxmw.runtime.store import PlanStore

_ANCESTORS = 3


class Keeper:
    """The stored plan counts, unless the cached one is known to descend from it: a failed call loses its update."""

    def __init__(self, host: Host[Any], options_key: str, store: PlanStore | None, warn: Callable[[str], None]) -> None:
        self.host, self._warn = host, warn
        self.has_id = bool(host.scope.conversation) and not host.scope.by_content
        self.finder = (ById if self.has_id else ByContent)(host, options_key)
        self.memo = self._main = Memo()
        """They differ during a side call."""
        self._store = None if host.persistent else store
        self._stored, self._row = host.stored, ""
        self._descends = self._is_call = False

    def load(self, history: History, last_read: int, *, is_call: bool) -> Steps[Plan]:
        """`last_read` is how many of the messages this process has read before. `is_call` is False for a handle."""
        self._is_call = is_call
        self.memo = self._main = self.finder.find(history, last_read)
        if self._store:
            yield from self._read(self._store, self.finder.rows(history))
        plan = self._newest(history)
        self._descends = plan is self.memo.plan
        if self.memo.new_pins:
            plan = self._with_new_pins(plan, self.memo.new_pins)
        if is_call and self.has_id and not self.host.persistent:
            if self._store and side_calls.is_apart(history, plan, self.memo.plan):
                yield from self._read_side(self._store)
            self.memo, plan = side_calls.route(self._main, plan, history)
        return plan

    @property
    def is_side_call(self) -> bool:
        return self.memo is not self._main

    def pin(self, plan: Plan, pins: tuple[str, ...], history: History) -> Plan:
        """A run that is going on has its own copy of the plan, so the change also waits here for its next call."""
        self.memo.new_pins = NewPins(pins, plan.pin_changes + 1, plan.totals.started, before_any_message=not history)
        return replace(plan, pins=pins, pin_changes=plan.pin_changes + 1)

    def remember(self, plan: Plan, history: History) -> dict[str, Any]:
        """Cache the plan and hand it to the host. Returns it as stored."""
        if plan.edits.summary and self.is_side_call:  # no side call is that long
            self._main.job, self._descends, self.memo = self.memo.job, False, self._main
        host, memo = self.host, self.memo
        dumped = plans.dump(plan if host.storable is None else self._storable(plan, history.messages[: host.storable]))
        with cache.lock:
            earlier = memo.ancestors if self._descends else ()
            memo.plan, memo.ancestors = plan, [dumped, self._stored, *earlier][:_ANCESTORS]
        self.finder.file(memo, history)
        host.keep(dumped)
        return dumped

    def save(self, plan: Plan, history: History) -> Steps[None]:
        dumped, memo = self.remember(plan, history), self.memo
        if self._is_call and memo.new_pins and memo.new_pins.changes <= plan.pin_changes:
            memo.new_pins = None
        if store := self._store:
            owner, scope = self.finder.owner, self.host.scope
            row = side_calls.ROW if self.is_side_call else self.finder.new_row(history)
            replaces, self._row = self._row or None, row
            labels = {"conversation": scope.conversation, "user": scope.user}
            try:
                yield Blocking(lambda: store.save(owner, row, dumped, replaces=replaces, **labels))
                memo.is_in_store = self.has_id
            except Exception as error:
                self._warn(f"the store could not be written ({type(error).__name__}), so the plan is only cached")

    def _read(self, store: PlanStore, rows: list[str]) -> Steps[None]:
        memo = self.memo
        was_in_store = memo.is_in_store
        try:
            found = yield Blocking(lambda: store.load(self.finder.owner, rows))
        except Exception as error:
            self._warn(f"the store could not be read ({type(error).__name__}), so the cached plan is used")
            return
        if found:
            self._row, self._stored = found
        elif was_in_store:  # it has been deleted
            memo.forget()

    def _read_side(self, store: PlanStore) -> Steps[None]:
        with suppress(Exception):  # a failure of the store has just been reported, and a damaged row is overwritten
            if found := (yield Blocking(lambda: store.load(self.finder.owner, [side_calls.ROW]))):
                side = self.memo.side = self.memo.side or Memo()
                self._row, side.plan = found[0], plans.load(found[1])

    def _newest(self, history: History) -> Plan:
        memo, stored = self.memo, self._stored
        if stored is None:
            # Storage that has no plan means a new conversation, unless it goes on from what was cached.
            known = memo.plan.sent.anchor if memo.plan.sent.anchor.end else memo.plan.edits.anchor
            is_new = self.host.persistent and not (known.end and history.holds(known))
            return EMPTY if is_new else memo.plan
        edits = memo.plan.edits
        # The first ancestor is the cached plan as it was stored: less what it derives from messages that the host
        # left out. If those are missing now, that stored form is the better one.
        ancestors = memo.ancestors if history.holds(memo.plan.sent.anchor) else memo.ancestors[1:]
        if stored in ancestors and history.holds(edits.anchor) and history.holds((edits.summary or edits).anchor):
            return memo.plan
        try:
            return plans.load(stored)
        except (ValueError, TypeError, OverflowError, RecursionError):
            self._warn("the stored plan is damaged or from a newer version; it was dropped and will be rebuilt")
            return EMPTY

    def _with_new_pins(self, plan: Plan, new: NewPins) -> Plan:
        """They are for the conversation that they were made in: the id may since have passed to another."""
        if new.started:
            is_same = new.started == plan.totals.started
        else:
            is_same = self._descends or (new.before_any_message and self._stored is None)
        if not is_same:
            self.memo.new_pins = None
        elif new.changes > plan.pin_changes:
            return replace(plan, pins=new.pins, pin_changes=new.changes)
        return plan

    def _storable(self, plan: Plan, messages: list[Message]) -> Plan:
        """The plan less what it derives from messages that the host won't store."""
        stored_history = History(messages)
        rebased = rebase(plan, stored_history)
        edits = rebased.edits
        if edits is not plan.edits and not edits.summary and self._stored:
            with suppress(ValueError):
                edits = rebase(plans.load(self._stored), stored_history).edits
        sent = replace(plan.sent, anchor=stored_history.anchor(stored_history.end))
        return replace(plan, edits=edits, sent=sent, digest=rebased.digest, ready_notes=rebased.ready_notes)
