"""A handle on one conversation: look at it, compact it, or pin text to it, without making the agent's call."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from ctxmw.engine import cuts, layout
from ctxmw.engine.effects import Request
from ctxmw.engine.places import count_lasting
from ctxmw.engine.plan import Plan, Summary
from ctxmw.engine.stages import compact, defer, write
from ctxmw.engine.state import Edit
from ctxmw.engine.status import Status, status_of
from ctxmw.engine.summary import prompts
from ctxmw.engine.summary.notes import NotesRequest, NotesResult
from ctxmw.engine.summary.prompts import Digest
from ctxmw.engine.summary.summarise import SummaryRequest, SummaryResult
from ctxmw.runtime import pins
from ctxmw.runtime.background import Job
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.drivers import Blocking, Steps, answering, arun, run
from ctxmw.runtime.host import Host
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.memory_protocol import MemoryLike
from ctxmw.runtime.single_flight import SingleFlight

T = TypeVar("T")

Opener = Callable[[bool], Steps[tuple[Manager, Host[Any]]]]
"""Given whether the caller is async, gets the host that the next model call would have."""
Saver = Callable[[Host[Any], bool], Steps[None]]
"""Writes what the host was given to `keep` to its storage, outside a run."""

_TAIL_OF_BUDGET, _TAIL_OF_ALL = 20, 8
"""`compact()` leaves the latest messages, up to one part in so many of the token budget and of the history."""

_digests = SingleFlight[Plan]()


class SummaryError(Exception):
    """A summary that the application asked for could not be had. Nothing was changed."""


class Probe(BaseException):
    """An `Opener` may start a run to get the next call's host. This ends that run at the call, and carries the host.

    It is no `Exception`, so that no retry or fallback catches it.
    """

    def __init__(self, manager: Manager, host: Host[Any]) -> None:
        self.manager, self.host = manager, host


class Conversation:
    """Get one from your adapter's `conversation()`. Each method has a twin for async hosts, named with an `a`."""

    def __init__(self, opener: Opener, saver: Saver | None = None) -> None:
        self._opener, self._saver = opener, saver

    def status(self) -> Status:
        """What fills the context, and what the conversation has cost."""
        return run(self._using(_status, False))

    async def astatus(self) -> Status:
        return await arun(self._using(_status, True))

    def view(self) -> list[Any]:
        """The messages that the model would be sent next, in the host's own form, without the system prompt."""
        return run(self._using(_view, False))

    async def aview(self) -> list[Any]:
        return await arun(self._using(_view, True))

    def is_visible(self, message: object) -> bool:
        """Whether the model was last shown a message whole. Give the message, its ref, or a tool call's id."""
        return run(self._using(lambda call: _is_visible(call, message), False))

    async def ais_visible(self, message: object) -> bool:
        return await arun(self._using(lambda call: _is_visible(call, message), True))

    def compact(self, instructions: str = "") -> bool:
        """Summarise now, optionally saying what to keep. False if there was nothing to compact."""
        return run(self._using(lambda call: _compact(call, instructions), False, saving=True))

    async def acompact(self, instructions: str = "") -> bool:
        return await arun(self._using(lambda call: _compact(call, instructions), True, saving=True))

    def digest(self) -> Digest:
        """Where the conversation stands. The model reads only what is new since the last digest, if anything is.

        Calls that overlap in one process share a model call. The next summary is told to keep what the digest says.
        """
        return run(self._using(partial(_digest, since=time.monotonic(), is_async=False), False, saving=True))

    async def adigest(self) -> Digest:
        return await arun(self._using(partial(_digest, since=time.monotonic(), is_async=True), True, saving=True))

    def end(self) -> int:
        """Say that the conversation is over, so that what is worth keeping goes to memory. Counts the new notes."""
        return run(self._using(_end, False, saving=True))

    async def aend(self) -> int:
        return await arun(self._using(_end, True, saving=True))

    def use_memory(self, name: str, arguments: Mapping[str, Any]) -> str:
        """Run one of `memory.tools` for a loop that binds its own tools. Returns the result for the model."""
        return run(self._using(lambda call: _use_memory(call, name, arguments), False))

    async def ause_memory(self, name: str, arguments: Mapping[str, Any]) -> str:
        return await arun(self._using(lambda call: _use_memory(call, name, arguments), True))

    def pin(self, text: str) -> None:
        """Show this text word for word in every request of the conversation."""
        run(self._using(lambda call: _set_pin(call, text, True), False, saving=True))

    async def apin(self, text: str) -> None:
        await arun(self._using(lambda call: _set_pin(call, text, True), True, saving=True))

    def unpin(self, text: str) -> None:
        run(self._using(lambda call: _set_pin(call, text, False), False, saving=True))

    async def aunpin(self, text: str) -> None:
        await arun(self._using(lambda call: _set_pin(call, text, False), True, saving=True))

    def _using(self, action: Callable[[ManagedCall[Any]], Steps[T]], is_async: bool, saving: bool = False) -> Steps[T]:
        manager, host = yield from self._opener(is_async)
        call = ManagedCall(manager, host)
        yield from call.open()
        try:
            result = yield from action(call)
            if saving:
                yield from call.plans.save(call.context.plan, call.context.history)
                if self._saver:
                    yield from self._saver(host, is_async)
            return result
        finally:
            call.close(reports=saving)  # looking changes nothing, so there is nothing to report


def _status(call: ManagedCall[Any]) -> Steps[Status]:
    yield from ()
    call.state.apply(defer.defer_tools(call.context))
    return status_of(call.context)


def _view(call: ManagedCall[Any]) -> Steps[list[Any]]:
    # A handle that names no user must not be taken for a second one.
    if call.host.scope.user or not call.context.plan.memory.user:
        yield from call.memory.show()
    yield from answering(call.prepare(), _unwritten)
    return call.reader.writer.write(Request(call.context.view.refs, call.context.view.messages))


def _unwritten(wanted: SummaryRequest | NotesRequest) -> Steps[SummaryResult | NotesResult]:
    """Looking makes no model call, so a summary that is still to be written shows as a checkpoint without one."""
    yield from ()
    return (NotesResult if isinstance(wanted, NotesRequest) else SummaryResult)(problem="not written yet")


def _is_visible(call: ManagedCall[Any], wanted: object) -> Steps[bool]:
    yield from ()
    history, view = call.context.history, call.context.unedited
    if isinstance(wanted, int):
        ref = wanted
    else:
        message = None if isinstance(wanted, str) else call.host.format.read(wanted)
        newest_first = reversed(list(enumerate(call.reader.writer.readings)))
        ref = next((ref for ref, m in newest_first if (m.call_id == wanted if message is None else m == message)), -1)
    if ref < 0 or ref not in view.refs[view.floor :]:
        return False
    shown, whole = view.messages[view.refs.index(ref)], history.messages[ref]
    same_calls = [c.arguments for c in shown.calls] == [c.arguments for c in whole.calls]
    has_text = whole.text in shown.text or shown.text in (layout.of_data(whole), layout.of_file(whole))
    return has_text and shown.media == whole.media and same_calls


def _compact(call: ManagedCall[Any], instructions: str) -> Steps[bool]:
    context = call.context
    if not context.options.compact:
        raise SummaryError("Compaction is turned off. Remove compact=False to use compact().")
    cut = cuts.cut_keeping(context, min(context.token_budget // _TAIL_OF_BUDGET, context.history.total // _TAIL_OF_ALL))
    if cut <= context.view.cut and not (compact.lacks_summary(context) or (instructions and context.view.cut)):
        return False
    wanted = write.summary_request(context, cut, context.seen, "room", instructions, "the application asked for it")
    outcome = yield from _summary(call, wanted)
    # A run that is going on has its own copy of the plan. It finds the summary here on its next call.
    branch = call.plans.branch
    branch.job = Job(
        outcome, branch.job.unbilled if branch.job else [], context.history.prefix_hash(context.history.end)
    )
    call.state.apply(write.adopt_summary(call.context, outcome))
    return True


def _digest(call: ManagedCall[Any], since: float, is_async: bool) -> Steps[Digest]:
    history, plans = call.context.history, call.plans
    key = plans.key, None if plans.has_id else history.prefix_hash(history.end)
    plan = yield from _digests.run(key, partial(_update_digest, call), since=since, is_async=is_async)
    latest = _latest_summary(plan)
    return prompts.read_digest(latest.text if latest else "")


def _update_digest(call: ManagedCall[Any], other: Plan | None) -> Steps[Plan]:
    """`other` is the plan as an overlapping call left it, perhaps after this one had loaded its own."""
    plan, history = call.context.plan, call.context.history
    if other and other.digest and history.starts_with(other.digest.prefix):
        totals = max(other.totals, plan.totals, key=lambda totals: totals.input)  # it has that call's cost
        call.state.apply(Edit(plan=replace(plan, digest=other.digest, totals=totals)))
    latest = _latest_summary(call.context.plan)
    start = history.ref(latest.prefix.end) if latest else 0
    if count_lasting(history.end) > count_lasting(history.boundary(start)):
        wanted = write.summary_request(call.context, len(history), 0)
        wanted = replace(wanted, previous=latest, start=start, request=None, compacts=False, digest="")
        outcome = yield from _summary(call, wanted)
        call.state.apply(Edit(plan=replace(call.context.plan, digest=outcome.summary)))
    return call.context.plan


def _latest_summary(plan: Plan) -> Summary | None:
    return max(filter(None, (plan.digest, plan.edits.summary)), key=lambda summary: summary.prefix.end, default=None)


def _end(call: ManagedCall[Any]) -> Steps[int]:
    if not _memory_of(call).session(call.host.scope.user, "", private=True):
        raise ValueError("Whose conversation is this? Give its user_id, or make the Memory with single_user=True.")
    return (yield from call.summariser.remember_now(write.summary_request(call.context, len(call.context.history), 0)))


def _use_memory(call: ManagedCall[Any], name: str, arguments: Mapping[str, Any]) -> Steps[str]:
    _memory_of(call)
    answer: str = yield Blocking(lambda: call.memory.answer(name, arguments))
    return answer


def _memory_of(call: ManagedCall[Any]) -> MemoryLike:
    if not call.manager.memory:
        raise ValueError("There is no memory. Pass memory=Memory(...) where ctxmw is set up.")
    return call.manager.memory


def _summary(call: ManagedCall[Any], wanted: SummaryRequest) -> Steps[SummaryResult]:
    outcome = yield from call.summariser.write_now(wanted)
    if outcome.problem:
        call.plans.remember(call.context.plan, call.context.history)
        detail = f" {outcome.cause}" if outcome.cause and str(outcome.cause) != outcome.problem else ""
        raise SummaryError(f"No summary was written: {outcome.problem}.{detail}") from outcome.cause
    return outcome


def _set_pin(call: ManagedCall[Any], text: str, pinned: bool) -> Steps[None]:
    if not isinstance(text, str) or not text.strip() or not text.replace("\n", "").replace("\t", "").isprintable():
        raise ValueError(f"{text!r} can't be pinned: give a string of printable text.")
    if not call.plans.has_id:
        raise ValueError("Only a conversation with an id of its own can have pins. For all of them, use pinned=[...].")
    context = call.context
    texts = tuple(pin for pin in dict.fromkeys([*context.plan.pins, text]) if pinned or pin != text)
    call.state.apply(
        Edit(plan=pins.change(call.plans.bot, context.plan, texts, before_any_message=not context.history))
    )
    yield from ()
