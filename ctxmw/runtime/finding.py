"""Find a conversation's memo in the process's cache: by its id, or else by the messages that it begins with."""

import functools
import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from ctxmw.engine.history import History
from ctxmw.engine.plan import EMPTY, Plan, Totals
from ctxmw.engine.rebase import after_loss
from ctxmw.engine.summary.summarise import Outcome
from ctxmw.runtime import cache
from ctxmw.runtime.background import Job
from ctxmw.runtime.cache import Memo
from ctxmw.runtime.host import Host, Scope, digest

_CLOCK = re.compile(r"\d{4}-\d\d-\d\d|\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?")
_STEPS_BACK = 12


class ById:
    """One memo and one row of the store, whatever the history."""

    def __init__(self, host: Host[Any], options_key: str) -> None:
        scope = host.scope
        self.owner = _ids(scope)
        # Where the host stores nothing the memo stands in for its storage, which a change of model would not empty.
        bot = f"{scope.credentials}{host.target.model if host.persistent else ''!r}{options_key}"
        self.key = self.owner + bot
        self._userless = _ids(scope._replace(user="")) + bot if host.persistent and scope.user else ""

    def find(self, history: History, last_read: int) -> Memo:
        with cache.lock:
            memo = cache.memos.get(self.key) or cache.memos.setdefault(self.key, Memo())
            # Such a host finds a conversation by its id alone, so a handle need not have named the user.
            if self._userless in cache.memos and (handles := cache.memos[self._userless]).new_pins:
                memo.new_pins, handles.new_pins = handles.new_pins, None
        return memo

    def file(self, memo: Memo, history: History) -> None:
        """It is changed in place."""

    def rows(self, history: History) -> list[str]:
        """The names under which the store may have the plan, the best first."""
        return [""]

    def new_row(self, history: History) -> str:
        return ""


class ByContent:
    """A memo for each state of a conversation. Two that began alike share those of their common beginning."""

    def __init__(self, host: Host[Any], options_key: str) -> None:
        scope = host.scope
        ids = _ids(scope)
        self.owner = ids + _bot(scope.credentials, host.system, options_key)
        self.key = f"{self.owner}{host.target.model!r}"
        self._any_prompt = f"{ids}{scope.credentials}{host.target.model!r}{options_key}"
        self._lengths: list[int] = []
        self._found_at, self._found_plan = "", EMPTY

    def find(self, history: History, last_read: int) -> Memo:
        """`last_read` is how many of the messages this process has read before."""
        others = filter(None, (last_read, *history.requests[-2:]))
        self._lengths = sorted({*_earlier_lengths(history), *others}, reverse=True)
        for name, memo in self._candidates(history):
            self._found_at, self._found_plan = name, memo.plan
            return replace(memo)
        return Memo()

    def file(self, memo: Memo, history: History) -> None:
        plan, edits = memo.plan, memo.plan.edits
        entries = {self.key + self.new_row(history): memo}
        if edits.fold and edits.summary and edits.summary is not self._found_plan.edits.summary:
            # The last request may fail, or be edited, and the summary is too dear to go with it.
            outcome = Outcome(summary=edits.summary, cut=edits.fold.cut, several=plan.remembered.several)
            ready = replace(memo, plan=self._found_plan, job=Job(outcome))
            for length in _earlier_lengths(history)[1:2]:
                entries.setdefault(self.key + _beginning(history, length), ready)
        if memo.job or edits.anchor.end or plan.backoff != EMPTY.backoff:
            if request := history.request_before(len(history)):
                entries[f"{self.key}~{_beginning(history, request)}"] = memo
            ending = _ending(history, len(history))
            entries[self.key + ending] = memo
            if not self._found_at.startswith(self.key):
                entries[self._any_prompt + ending] = Memo(_after_losing(plan, bool(memo.job or edits.summary)))
        with cache.lock:
            # Within a turn only the newest entry is needed. A turn's last one stays, for a user who edits their reply.
            if history.messages and history.messages[-1].role == "tool":
                cache.memos.pop(self._found_at, None)
            for name, entry in entries.items():
                cache.memos[name] = entry

    def rows(self, history: History) -> list[str]:
        return [_beginning(history, length) for length in self._lengths]

    def new_row(self, history: History) -> str:
        return history.anchor(history.end).digest

    def _candidates(self, history: History) -> Iterator[tuple[str, Memo]]:
        """The likeliest first."""
        doubtful = []
        for length in self._lengths:
            beginning = _beginning(history, length)
            yield from _cached(self.key + beginning)
            # Its request here was another. That is a fork, unless the application adds to each request as it sends it.
            for found in _cached(f"{self.key}~{beginning}") if length in history.requests[-2:] else ():
                if found[1].plan.sent.rewrites:
                    yield found
                doubtful.append(found)
        yield from doubtful
        # These plans won't hold, but they show that the window slides or that the system prompt keeps changing.
        endings = [_ending(history, length) for length in self._lengths]
        for name in [*(self.key + ending for ending in endings), *(self._any_prompt + end for end in endings[1:])]:
            yield from _cached(name)


def _ids(scope: Scope) -> str:
    return f"{scope.conversation!r}{scope.user!r}{scope.agent!r}"


def _cached(name: str) -> list[tuple[str, Memo]]:
    with cache.lock:
        return [(name, cache.memos[name])] if name in cache.memos else []


def _after_losing(plan: Plan, had_summary: bool) -> Plan:
    """What a bot with another system prompt may know of a plan: no text, only when to stop paying for summaries."""
    backoff = after_loss(plan.backoff, plan.totals.calls) if had_summary else plan.backoff
    return replace(EMPTY, backoff=backoff, lessons=plan.lessons, totals=Totals(calls=plan.totals.calls))


@functools.lru_cache(maxsize=64)
def _bot(credentials: str, system: str, options_key: str) -> str:
    """A summary may draw on the system prompt. A clock in it doesn't make it another bot's."""
    return digest(credentials, _CLOCK.sub("", system), options_key)


def _earlier_lengths(history: History) -> list[int]:
    """How many messages this request has, and how many the last few had."""
    messages, lengths = history.messages, [len(history)]
    for ref in range(len(messages) - 1, 0, -1):
        if messages[ref].role == "assistant":
            lengths.append(ref)
            if len(lengths) == _STEPS_BACK:
                break
    return lengths


def _beginning(history: History, length: int) -> str:
    return history.anchor(history.boundary(length)).digest


def _ending(history: History, length: int) -> str:
    return digest(*(message.text[:500] for message in history.messages[max(0, length - 4) : length]))
