"""Find the plan for a history, in the host's storage, the store or the cache, and put the new one back.

There is one lookup: within an exact scope, the plan with the longest prefix hash that the history still matches.

- The scope is the ids, the credentials, the options and `pinned`. With no conversation id it is also the whole system
  prompt, since a summary may quote it. Storage that is asked by id needs only the ids.
- A scope has a plan for each branch: a side call such as a title, a fork, or with no id another user's conversation.
- An id has few branches, so all are compared. Without one there may be thousands, so they are filed by hash.
- With a store, the host is given only a pointer, since its clients may see what it holds.
- Whichever plan is found, `rebase` then drops the parts that the history doesn't match.
"""

import re
import secrets
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from msgspec.structs import replace

from ctxmw.engine import plan_format
from ctxmw.engine.history import History
from ctxmw.engine.places import START, Place
from ctxmw.engine.plan import EMPTY, Plan, PrefixHash
from ctxmw.engine.rebase import rebase
from ctxmw.engine.summary.summarise import SummaryResult
from ctxmw.runtime import cache, losses, pins, pointers
from ctxmw.runtime.background import Job
from ctxmw.runtime.cache import Branch
from ctxmw.runtime.drivers import Blocking, Steps
from ctxmw.runtime.host import Host, Scope, digest
from ctxmw.runtime.store import PlanStore

T = TypeVar("T")

_ROWS = ("", "side", "third", "fourth")
"""The store's names for the branches of an id: room for a conversation, a critic, a title and a grade."""
_TURNS_ALONE = 3
"""A branch that has had so many turns in a row ends the others, so that a cleared chat's summary leaves the store."""
_STEPS_BACK = 12
"""How many earlier requests are looked for by hash, in case the latest went to other workers or other agents."""
_EARLIER_RUNS = 32
"""How many plans of a thread's sub-agents are compared when no hash finds one."""
_WORTH_A_SEARCH = 2_000
"""Tokens. A shorter history is as quickly summarised again."""
_ANCESTORS = 3
_DAMAGE = ValueError, TypeError, OverflowError, RecursionError
_VERSION_1_CLOCK = re.compile(r"\d{4}-\d\d-\d\d|\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?")


class PlanRepository:
    """For one call. The stored plan counts, unless the cached one descends from it: a failed call loses its update."""

    def __init__(
        self, host: Host[Any], options: str, pinned: Iterable[str], store: PlanStore | None, warn: Callable[[str], None]
    ) -> None:
        """`options` is a digest of those that shape a plan."""
        scope = host.scope
        self._host, self._options, self._pinned, self._warn = host, options, tuple(pinned), warn
        self._store = store
        self.has_id = bool(scope.conversation) and not scope.by_content
        self._ids = _ids(scope)
        self.bot = f"{self._ids}{scope.credentials}{options}"
        """The scope less the prompt and pins. Nothing that a model wrote may be kept under it."""
        if self.has_id:
            self._owner, self.key = self._ids, f"{self.bot}{self._pinned!r}"
        else:
            self.key = self._owner = self._owner_under("" if scope.conversation else host.system, self._pinned)
        self.branch, self.is_side_call = Branch(), False
        self._stored = self._inline = None if pointers.place_of(host.stored) else host.stored
        self._descends = self._is_call = False
        self._row = ""
        if store and host.persistent and self.has_id:
            # The host's pointer names the row. So every user of a thread finds it, and a reused id does not.
            self._owner, self._row = repr(scope.conversation), pointers.row_of(host.stored) or secrets.token_urlsafe(9)
        self._found_at, self._ended = "", list[str]()

    def load(self, history: History, last_read: int, *, is_call: bool) -> Steps[Plan]:
        """`last_read` is how many of the messages this process has read before. `is_call` is False for a handle."""
        self._is_call = is_call
        if self.has_id:
            plan = self._with_new_pins((yield from self._by_id(history)))
        else:
            plan = yield from self._by_hash(history, last_read)
        if is_call and plan is not EMPTY and history.requests[-1:] >= [history.ref(plan.sent.prefix.end)]:
            self.branch.turns_here = self.branch.turns_here + 1 if self._descends else 0
        return losses.plan_after_loss(self.bot, history) if plan is EMPTY and not self._host.persistent else plan

    def remember(self, plan: Plan, history: History) -> dict[str, Any]:
        """Cache the plan and hand it to the host. Returns it as stored."""
        host, branch = self._host, self.branch
        dumped = plan_format.dump(plan if host.storable is None else self._storable(plan, history, host.storable))
        with cache.lock:
            earlier = branch.ancestors if self._descends else ()
            branch.plan, branch.ancestors = plan, [dumped, self._stored, *earlier][:_ANCESTORS]
            if self.has_id:
                branch.first_reply = _first_reply(history)
                others = [b for b in cache.branches.get(self.key, []) if b.row not in (branch.row, *self._ended)]
                cache.branches.put(self.key, [branch, *others])
            else:
                self._file_by_hash(plan, history)
        if not self.has_id or (self._pinned and not (host.persistent or self._store)):
            losses.leave_trace(self.bot, history, plan, has_job=bool(branch.job))
        if not self._store:
            host.keep(dumped)
        return dumped

    def save(self, plan: Plan, history: History) -> Steps[None]:
        dumped, branch, scope = self.remember(plan, history), self.branch, self._host.scope
        if self._is_call and self.has_id and (self._store or self._host.persistent):
            pins.drop(self.bot, up_to=plan.pin_changes)
        if store := self._store:
            row = self._row or branch.row if self.has_id else history.prefix_hash(history.end).digest
            labels = {"conversation": scope.conversation, "user": scope.user}
            try:
                yield Blocking(lambda: store.save(self._owner, row, dumped, replaces=self._ended, **labels))
                branch.is_in_store, self._inline = True, None
            except Exception as error:
                self._warn(f"the store could not be written ({type(error).__name__}), so the plan is only cached")
            # A plan from before there was a store stays with the host until the store has it.
            inline = self._inline if isinstance(self._inline, dict) else None
            self._host.keep(inline or pointers.pointer(dumped, "store", self._row))

    def _by_id(self, history: History) -> Steps[Plan]:
        branches = cache.branches.get(self.key, [])
        if self._host.persistent:  # its storage has chosen the branch
            self.branch = branches[0] if branches else self.branch
            if pointers.row_of(self._host.stored):
                row = yield from self._read(lambda store: store.load(self._owner, [self._row]))
                self._stored = row and row[1]
            return self._newest(history)
        rows = yield from self._read(lambda store: store.load_all(self._owner, _ROWS))
        if rows is not None:
            branches = self._as_stored(branches, rows)
        if not branches:
            return self._newest(history)
        plans = {b.row: self._newer(b, rows and rows.get(b.row), history) for b in branches}
        best = max(branches, key=lambda branch: _matched(history, plans[branch.row]))
        plan, self.branch = plans[best.row], best
        if rows and best.row in rows:
            self._stored, self._descends = rows[best.row], plan is best.plan
        else:
            plan = self._newest(history)
        if not _continues(history, plans[best.row], best):
            # When no row is free, the branch used longest ago makes way, unless it is the longest.
            longest = max(plans, key=lambda row: plans[row].sent.prefix.end)
            spare = [row for row in _ROWS if row not in plans] or [row for row in reversed(plans) if row != longest]
            self.is_side_call = 2 * int(history.end) <= int(plans[longest].sent.prefix.end)
            job = None if self.is_side_call else best.job
            self.branch = replace(best, row=spare[0], job=job, is_in_store=False)
        if self.branch is not branches[0]:
            plan = replace(plan, side_since=len(history.requests))
        elif self._is_call and len(history.requests) + 1 >= plan.side_since + _TURNS_ALONE:
            self._ended = [branch.row for branch in branches[1:]]
        latest = max(plans.values(), key=lambda plan: plan.pin_changes)  # pins belong to the id
        return pins.newer(plan, latest.pins, latest.pin_changes)

    def _as_stored(self, branches: list[Branch], rows: dict[str, Any]) -> list[Branch]:
        """The store's branches, the latest first, and then those that could not be written to it."""
        cached = {branch.row: branch for branch in branches}
        kept = [cached.pop(row, Branch(row=row)) for row in rows]
        kept += [branch for branch in cached.values() if not branch.is_in_store]
        if branches and not kept:  # the application has deleted them
            with cache.lock:
                cache.branches.pop(self.key, None)
            pins.drop(self.bot)
        return kept

    def _by_hash(self, history: History, last_read: int) -> Steps[Plan]:
        lengths = _earlier_lengths(history, last_read)
        self._find_cached(history, lengths)
        if self._store:
            prefixes = [_prefix(history, length) for length in lengths]
            row = yield from self._read(lambda store: store.load(self._owner, prefixes))
            if row and self._is_ours(row[1]):
                self._ended, self._stored = [row[0]], row[1]
        if self._stored is None and self._host.scope.conversation and history.total > _WORTH_A_SEARCH:
            yield from self._search_earlier_runs(history)
        return self._newest(history)

    def _find_cached(self, history: History, lengths: list[int]) -> None:
        """The branch is copied, since others may go on from it too."""
        fork = None
        for length in lengths:
            if not (found := cache.branches.get(name := self.key + _prefix(history, length))):
                continue
            plan, job = found[0].plan, found[0].job
            if history.starts_with(_tip(plan)):
                self.branch, self._found_at = replace(found[0]), name
                # A fork's edits would empty this branch's prompt cache, so only its summary is offered.
                if (
                    fork
                    and (edits := fork.edits).summary
                    and edits.checkpoint
                    and history.starts_with(edits.summary.prefix)
                ):
                    outcome = SummaryResult(
                        reason="another branch of the conversation had a summary",
                        summary=edits.summary,
                        cut=edits.checkpoint.cut,
                        multi_user=fork.memory.several,
                    )
                    self.branch.job = job or Job(outcome, prefix=edits.summary.prefix)
                return
            # A stranger who only began alike has no use for it, and must not take on its bill or its failures.
            if not fork and (_has_edits_for(history, plan) or (job and history.starts_with(job.prefix))):
                self.branch, self._found_at, fork = replace(found[0]), name, plan
                if plan.sent.rewrites:  # it is no fork: the application stores each request in another form
                    return

    def _search_earlier_runs(self, history: History) -> Steps[None]:
        """A sub-agent's own steps may not be in the history that it is next handed, so no hash finds its plan."""
        owners = self._owner, self._owner_under(_VERSION_1_CLOCK.sub("", self._host.system), ())
        found: Sequence[Any] | None = yield from self._read(lambda store: store.latest(owners, _EARLIER_RUNS))
        if not (found or self._found_at) and history.replies:
            with suppress(Exception):  # at worst a summary is written again
                found = yield from self._host.earlier_plans()
        longest = _matched(history, self.branch.plan)
        for stored in reversed(found or ()):
            with suppress(*_DAMAGE):
                plan = plan_format.load(stored)
                if _has_edits_for(history, plan) and self._is_ours(stored) and _matched(history, plan) >= longest:
                    self._stored, self._ended, longest = stored, [plan.sent.prefix.digest], _matched(history, plan)

    def _file_by_hash(self, plan: Plan, history: History) -> None:
        # Within a turn only the newest entry is needed. A turn's last one stays, for whoever else began alike.
        if history.messages and history.messages[-1].role == "tool":
            cache.branches.pop(self._found_at, None)
        cache.branches.put(self.key + history.prefix_hash(history.end).digest, [self.branch])
        # The current request may be edited, or stored without what the application added to it.
        if (self.branch.job or plan.edits.prefix.end) and (request := history.request_before(len(history))):
            cache.branches.put(self.key + _prefix(history, request), [self.branch])

    def _owner_under(self, system: str, pinned: tuple[str, ...]) -> str:
        """With no pins, and no date in the prompt, this is also the key of version 1's rows."""
        return self._ids + digest(self._host.scope.credentials, system, self._options, *map(repr, pinned))

    def _is_ours(self, stored: Any) -> bool:
        """Version 1 stored plans that were made under different pins by one key."""
        edits = stored.get("edits")
        return not isinstance(edits, dict) or edits.get("pins", list(self._pinned)) == list(self._pinned)

    def _read(self, query: Callable[[PlanStore], T]) -> Steps[T | None]:
        if store := self._store:
            try:
                found: T = yield Blocking(lambda: query(store))
                return found
            except Exception as error:
                self._warn(f"the store could not be read ({type(error).__name__}), so the cached plan is used")
        return None

    def _newest(self, history: History) -> Plan:
        plan = self._newer(self.branch, self._stored, history)
        self._descends = plan is self.branch.plan
        return plan

    def _newer(self, branch: Branch, stored: object, history: History) -> Plan:
        plan, edits = branch.plan, branch.plan.edits
        if not stored:
            # Storage that has no plan means a new conversation, unless it goes on from what was cached.
            return EMPTY if self._host.persistent and not (_tip(plan).end and history.starts_with(_tip(plan))) else plan
        # The first ancestor is the cached plan as it was stored: less what it derives from messages that the host
        # left out. If those are missing now, that stored form is the better one.
        ancestors = branch.ancestors if history.starts_with(plan.sent.prefix) else branch.ancestors[1:]
        if (
            stored in ancestors
            and history.starts_with(edits.prefix)
            and history.starts_with((edits.summary or edits).prefix)
        ):
            return plan
        try:
            return plan_format.load(stored)
        except _DAMAGE:
            self._warn("the stored plan is damaged or from a newer version; it was dropped and will be rebuilt")
            return EMPTY

    def _with_new_pins(self, plan: Plan) -> Plan:
        # A host with storage finds a conversation by its id alone, so a handle need not have named the user.
        scope, persistent = self._host.scope, self._host.persistent
        userless = self.bot.replace(self._ids, _ids(scope._replace(user="")), 1) if persistent and scope.user else ""
        if not (new := pins.waiting(self.bot, userless)):
            return plan
        is_first = self._descends or (new.before_any_message and self._stored is None)
        if persistent and not (new.started == plan.totals.started if new.started else is_first):
            pins.drop(self.bot)  # the id has passed to another conversation
            return plan
        return pins.newer(plan, new.pins, new.changes)

    def _storable(self, plan: Plan, history: History, length: int) -> Plan:
        """The plan less what it derives from messages that the host won't store."""
        stored_history = History(history.messages[:length])
        rebased = rebase(plan, stored_history)
        edits = rebased.edits
        if edits is not plan.edits and not edits.summary and self._stored:
            with suppress(ValueError):
                edits = rebase(plan_format.load(self._stored), stored_history).edits
        sent = replace(plan.sent, prefix=stored_history.prefix_hash(stored_history.end))
        return replace(plan, edits=edits, sent=sent, digest=rebased.digest, ready_notes=rebased.ready_notes)


def _ids(scope: Scope) -> str:
    return f"{scope.conversation!r}{scope.user!r}{scope.agent!r}"


def _tip(plan: Plan) -> PrefixHash:
    """The last request that the plan is known to have been made for."""
    return plan.sent.prefix if plan.sent.prefix.end else plan.edits.prefix


def _edit_anchors(plan: Plan) -> list[PrefixHash]:
    edits = plan.edits
    return [part.prefix for part in (edits, edits.summary, edits.earlier and edits.earlier[0]) if part]


def _longest(history: History, anchors: Iterable[PrefixHash]) -> Place:
    return next((prefix.end for prefix in anchors if prefix.end and history.starts_with(prefix)), START)


def _matched(history: History, plan: Plan) -> Place:
    """The end of the longest of the plan's prefix hashes that the history matches."""
    return _longest(history, [plan.sent.prefix]) or _longest(history, [*_edit_anchors(plan), plan.sent.opening])


def _first_reply(history: History) -> Place | None:
    return history.places[history.replies[0]] if history.replies else None


def _continues(history: History, plan: Plan, branch: Branch) -> bool:
    """A history that begins alike and is no shorter is this branch, edited. What was removed must not stay stored."""
    if history.starts_with(_tip(plan)):
        return True
    has_same_roles = branch.first_reply in (None, _first_reply(history))
    return has_same_roles and history.end >= _tip(plan).end and _matched(history, plan) > START


def _has_edits_for(history: History, plan: Plan) -> bool:
    return bool(_longest(history, _edit_anchors(plan)))


def _earlier_lengths(history: History, last_read: int) -> list[int]:
    """How many messages this request has, and where earlier requests and turns ended, the longest first."""
    earlier = *history.replies[1 - _STEPS_BACK :], *history.requests[-2:], last_read, history.request_before(last_read)
    return sorted({len(history), *filter(None, earlier)}, reverse=True)


def _prefix(history: History, length: int) -> str:
    return history.prefix_hash(history.boundary(length)).digest
