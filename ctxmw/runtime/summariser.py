"""ctxmw's own model calls, for notes, summaries and memory: made at once or in the background, reported and billed."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Generic

from msgspec.structs import replace

from ctxmw.engine import costs, prompt_cache
from ctxmw.engine.context import Context
from ctxmw.engine.effects import Reply, Request, Usage
from ctxmw.engine.events import Event
from ctxmw.engine.history import History
from ctxmw.engine.recovery.own_calls import OwnCalls
from ctxmw.engine.stages import write
from ctxmw.engine.state import Edit, State
from ctxmw.engine.summary.notes import NotesRequest, NotesResult, write_notes
from ctxmw.engine.summary.summarise import SummaryRequest, SummaryResult, summarise
from ctxmw.engine.summary.user_words import warm_caches
from ctxmw.runtime import background, cache
from ctxmw.runtime.background import Job
from ctxmw.runtime.cache import Branch
from ctxmw.runtime.drivers import Background, Blocking, Steps, answering
from ctxmw.runtime.host import Host, M, Target
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.memory_hook import MemoryHook
from ctxmw.runtime.reader import Writer
from ctxmw.runtime.reporting import Compaction, labelled, with_cost

_SLICE_SECONDS = 0.0003
_PATIENCE_SECONDS = 2
"""Background work gives way to other threads after each slice, until it has taken this long."""
_Send = Callable[[Request], Steps[Reply]]


@dataclass
class Summariser(Generic[M]):
    """Runs the engine's writing steps against the host of one call."""

    manager: Manager
    host: Host[M]
    state: State
    writer: Writer[M]
    memory: MemoryHook
    publish: Callable[[Event], None]
    warn: Callable[[str], None]
    _unreported: list[tuple[Usage, Target]] = field(default_factory=list)

    def write_now(self, wanted: SummaryRequest) -> Steps[SummaryResult]:
        job, parts = Job(), list[SummaryResult]()
        try:
            return (yield from self._write(wanted, self._sender(job), parts.append))
        except BaseException:
            if parts and wanted.compacts:  # or a caller with a timeout would start from the first part every time
                part = replace(parts[-1], reason="its summary was stopped part way")
                self.state.apply(write.adopt_summary(self.state.context, part))
            raise
        finally:
            self._account(job)

    def write_notes_now(self, wanted: NotesRequest) -> Steps[NotesResult]:
        try:
            return (yield from self._write_notes(wanted, self._sender(job := Job())))
        finally:
            self._account(job)

    def remember_now(self, wanted: SummaryRequest) -> Steps[int]:
        """Save to memory what is worth keeping of the messages that a summary would cover. Counts the new notes."""
        send = self._sender(job := Job())
        try:
            return (yield from self.memory.extract(wanted.history.messages, wanted.request, send))
        finally:
            self._account(job)
            if self._unreported:
                self._report(Event("usage", "the conversation was read into memory"))

    def start(self, wanted: SummaryRequest | NotesRequest, branch: Branch) -> Steps[None]:
        """Write it in the background, unless this conversation or the process has enough of that going on."""
        prefix = self.state.context.history.prefix_hash(wanted.history.end)
        with cache.lock:
            job = None if branch.job else background.admit(prefix)
            branch.job = branch.job or job
        if not job:
            return
        plan = self.state.context.plan
        self.state.apply(Edit(plan=replace(plan, backoff=replace(plan.backoff, unclaimed=plan.backoff.unclaimed + 1))))
        self.host.before_background()
        try:
            job.is_alive = yield Background(self._write_for(job, wanted, self._sender(job)))
        except RuntimeError:  # the process may start no more threads
            job.is_alive = lambda: False

    def adopt(self, branch: Branch, *, claim: bool) -> None:
        """Take in the summary of a job that has ended. With `claim`, the job is billed and no later call finds it."""
        with cache.lock:
            job = branch.job
            if not job or job.pending:
                return
            if claim:
                branch.job = None
                branch.loses_jobs |= not (job.outcome or job.is_alive())
        if claim:
            self._account(job)
        if isinstance(job.outcome, NotesResult):
            self.state.apply(write.adopt_notes(self.state.context, job.outcome))
        elif job.outcome:
            self.state.apply(write.adopt_summary(self.state.context, job.outcome))

    def _write_for(self, job: Job, wanted: SummaryRequest | NotesRequest, send: _Send) -> Steps[None]:
        if isinstance(wanted, NotesRequest):
            job.outcome = replace((yield from self._write_notes(wanted, send)), in_background=True)
        else:
            job.outcome = replace((yield from self._write(wanted, send)), in_background=True, cause=None)

    def _write_notes(self, wanted: NotesRequest, send: _Send) -> Steps[NotesResult]:
        started = time.monotonic()
        result = yield from answering(write_notes(wanted), send, slow=True)
        if result.notes:
            refs, seconds = tuple(ref for ref, _ in wanted.results), time.monotonic() - started
            self._report(
                Event("notes", "the model wrote notes on results that may now be cleared", refs=refs, seconds=seconds)
            )
        else:
            self._report(Event("warning", f"no notes were written, so the results stay in view: {result.problem}"))
        return result

    def _write(
        self, wanted: SummaryRequest, send: _Send, on_part: Callable[[SummaryResult], object] | None = None
    ) -> Steps[SummaryResult]:
        """A long history is summarised in parts, which `on_part` gets. It is None in the background."""
        with Compaction(self._report, self.state.context.size, self.state.context.view, wanted.end) as compaction:
            try:
                if wanted.compacts:
                    yield from self.memory.extract(wanted.history.messages, wanted.request, send)
            except Exception as error:
                self.warn(f"nothing new was saved to memory ({type(error).__name__}); the next attempt reads it again")
            steps = summarise(self._with_hook(wanted, compaction.start), on_part or bool)
            compaction.outcome = outcome = yield from answering(steps, send, slow=True)
            if outcome.summary and wanted.compacts:
                yield Blocking(partial(_warm_caches, wanted.history, gives_way=on_part is None))
        return outcome

    def _with_hook(self, wanted: SummaryRequest, start: Event) -> SummaryRequest:
        hook = self.manager.options.before_compaction
        try:
            extra = hook(labelled(start, self.host)) if hook else None
        except Exception as error:
            self.warn(f"before_compaction raised {type(error).__name__}; the summary goes ahead without it")
            return wanted
        if not isinstance(extra, str):
            return wanted
        return replace(wanted, instructions=f"{wanted.instructions}\n{extra}".strip())

    def _sender(self, job: Job) -> _Send:
        # A snapshot, since the conversation may go on while the job runs.
        send, own = partial(self._send, job, self.writer.snapshot(), self.state.context), OwnCalls(self.state.context)

        def fitted(request: Request) -> Steps[Reply]:
            return send(request) if request.bare and self.host.summary_target else answering(own.send(request), send)

        return fitted

    def _send(self, job: Job, writer: Writer[M], context: Context, request: Request) -> Steps[Reply]:
        host = self.host
        other = host.summary_target if request.bare else None
        # A bare request is the fallback, so it gets no cache key or tool of ours that a provider could reject.
        if not request.bare:
            key = prompt_cache.routing_key(context)
            request = replace(request, cache_key=key, offer_memory=context.offers_memory, toolset=context.toolset)
        reply = yield from host.send(*writer.prepare(request))
        job.unbilled.append((reply, other or host.target))
        self._unreported.append((reply.usage, other or host.target))
        return reply

    def _report(self, event: Event) -> None:
        """Publish an event with the cost of the calls that led to it."""
        while self._unreported:
            usage, target = self._unreported.pop(0)
            event = with_cost(event, target.model, self.manager.facts(target).prices, usage)
        self.publish(event)

    def _account(self, job: Job) -> None:
        while job.unbilled:
            reply, target = job.unbilled.pop()
            self.host.account(reply)
            self.state.apply(costs.extra_call(self.state.context, reply.usage, self.manager.facts(target).prices))


def _warm_caches(history: History, *, gives_way: bool) -> None:
    """Parse the user's messages now, so that the agent's call which adopts the summary doesn't have to."""
    started = paused = time.perf_counter()
    for ref in history.requests:
        warm_caches(history.messages[ref].text)
        if gives_way and (now := time.perf_counter()) - paused > _SLICE_SECONDS and now - started < _PATIENCE_SECONDS:
            time.sleep(0)  # left to itself, this thread would hold up the agent's calls for 5 ms at a time
            paused = time.perf_counter()
