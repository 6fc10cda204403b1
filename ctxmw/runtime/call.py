"""One model call: read the history, run the engine's turn against the host, and keep the plan."""

import functools
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import aclosing
from typing import Any, Generic

from msgspec.structs import replace

from ctxmw.engine import accounts, advice, compact
from ctxmw.engine.budget import DEFAULT_LIMIT
from ctxmw.engine.draft import Draft
from ctxmw.engine.effects import ContextOverflowError, Reply, Request
from ctxmw.engine.events import Event
from ctxmw.engine.summarise import Brief, Outcome, summarise
from ctxmw.engine.tokens import estimate
from ctxmw.engine.turn import Turn
from ctxmw.runtime import background, cache
from ctxmw.runtime.background import Job
from ctxmw.runtime.drivers import Background, Blocking, Steps, answering, arun, run
from ctxmw.runtime.host import Host, M
from ctxmw.runtime.keeping import Keeper
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.reader import Reader, Writer
from ctxmw.runtime.recall_tool import answer_budget
from ctxmw.runtime.remembering import Remembering
from ctxmw.runtime.reporting import Compaction, is_first_time, publish, recalled, supplied_recalls


class ManagedCall(Generic[M]):
    """`start` makes the call and `finish` records it. A stream is read to its end between the two."""

    draft: Draft

    def __init__(self, manager: Manager, host: Host[M]) -> None:
        self.manager, self.host = manager, host
        self.keeper = Keeper(host, manager.key, manager.store, self._warn)
        self._reader_key = self.keeper.key, host.format, manager.embedder and manager.embedder.name, self._opening()
        self.reader: Reader[M] = cache.take_reader(self._reader_key) or Reader(host.format, manager.embedder)

    def whole(self) -> Steps[Reply]:
        reply = yield from self.start()
        yield from self.finish(reply)
        return reply

    def stream(self) -> Iterator[Any]:
        """The chunks of a streamed call."""
        yield from run(self.start()).result.relay(self.finish)

    async def astream(self) -> AsyncIterator[Any]:
        async with aclosing((await arun(self.start())).result.arelay(self.finish)) as chunks:
            async for chunk in chunks:
                yield chunk

    def start(self) -> Steps[Reply]:
        yield from self.open(claim=True)
        self.draft.events[:0] = supplied_recalls(self.draft)
        self._turn = self.turn()
        try:
            yield from self.memory.show()
            yield from answering(self._turn.prepare(), self._serve)
            yield from self.memory.show_after_stages()
            reply = yield from answering(self._turn.send(), self._serve)
        except BaseException as error:
            # The host will lose its update, so this process must hold on to any summary that was paid for.
            self.keeper.remember(self.draft.plan, self.draft.history)
            self.close()
            if isinstance(error, ContextOverflowError):
                raise self.host.overflow(error) from error.__cause__
            raise
        if reply.delivered:  # the caller may never read the stream to its end
            yield from self.keeper.save(self.draft.plan, self.draft.history)
        return reply

    def finish(self, reply: Reply) -> Steps[None]:
        draft, memo = self.draft, self.keeper.memo
        brief = self._turn.settle(reply)
        if brief:
            yield from self._start_job(brief)
        for topic, message in advice.for_application(draft):
            if is_first_time(f"{topic} {draft.setting.model}"):
                self._warn(message)
        self.manager.learn(draft.setting.model, draft.lesson)
        del memo.pin_changes[: self._pin_changes]
        yield from self.keeper.save(draft.plan, draft.history)
        self.close()

    def open(self, claim: bool = False) -> Steps[None]:
        """Read the history, find its plan, and take in a summary that has arrived since the last call."""
        host, options, reader = self.host, self.manager.options, self.reader
        setting = self.manager.setting(host)
        budget = answer_budget(setting.context_limit or setting.facts.limit or DEFAULT_LIMIT)
        known = reader.sync(host.messages, budget, self._is_injected if options.is_injected else None)
        self._handed = reader.history.messages, len(reader.history)
        plan = yield from self.keeper.load(reader.history, known)
        self._pin_changes = len(self.keeper.memo.pin_changes)
        self.draft = Draft(reader.history, self.manager.teach(plan, setting.model), setting, options, reader.view)
        self.memory = Remembering(self.manager.memory, host.scope, self.draft, self._warn)
        with cache.lock:
            job = self.keeper.memo.job
            if not job or job.pending:
                return
            if claim:  # only the agent's call takes it, since its plan is the one that lasts
                self.keeper.memo.job = None
                self.keeper.memo.loses_jobs |= not (job.outcome or job.is_alive())
        if claim:
            self.account(job)
        if job.outcome:
            compact.adopt(self.draft, job.outcome, "its summary was ready")

    def turn(self) -> Turn:
        memo = self.keeper.memo
        return Turn(self.draft, summary_pending=bool(memo.job and memo.job.pending), loses_background=memo.loses_jobs)

    def close(self) -> None:
        self._publish_events()
        self.reader.view = self.draft.view
        cache.return_reader(self._reader_key, self.reader)

    def recall(self, arguments: Mapping[str, Any]) -> str:
        """Answer from the messages that this call was handed, never from the host's own record of them."""
        messages, count = self._handed
        draft, tool = self.draft, self.host.recall_tool
        text = self.reader.recall.answer(messages[:count], arguments, budget=answer_budget(draft.limit), tool=tool)
        self.publish(recalled(arguments, draft.size, draft.size + estimate(text)))
        return text

    def summarise(self, brief: Brief, job: Job, writer: Writer[M]) -> Steps[Outcome]:
        with Compaction(self.publish, self.draft.size, self.draft.view, brief.end) as compaction:
            try:
                yield from self.extract(brief, job, writer) if brief.folds else ()
            except Exception as error:
                self._warn(f"nothing new was saved to memory ({type(error).__name__}); the next attempt reads it again")
            steps = summarise(self._with_hook(brief, replace(compaction.start, conversation=self._conversation)))
            advance = functools.partial(_advance, steps.send, None)
            while isinstance(wanted := (yield Blocking(advance)), Request):
                try:
                    advance = functools.partial(_advance, steps.send, (yield from self._aside(job, writer, wanted)))
                except Exception as error:
                    advance = functools.partial(_advance, steps.throw, error)
            outcome: Outcome = wanted
            compaction.outcome = outcome
        return outcome

    def extract(self, brief: Brief, job: Job, writer: Writer[M]) -> Steps[int]:
        """Save to memory what is worth keeping of the messages that a summary would cover."""
        return self.memory.extract(brief.history.messages, brief.request, functools.partial(self._aside, job, writer))

    def account(self, job: Job) -> None:
        draft = self.draft
        while job.unbilled:
            reply, target = job.unbilled.pop()
            self.host.account(reply)
            totals = accounts.spend(draft.plan.totals, self.manager.facts(target).prices, reply.usage)
            draft.plan = replace(draft.plan, totals=totals)

    def publish(self, event: Event) -> None:
        event = replace(event, conversation=self._conversation)
        publish(event, self.manager.options.on_event, self.host.report)

    @property
    def _conversation(self) -> str:
        return self.host.scope.conversation

    def _serve(self, wanted: Brief | Request) -> Steps[Outcome | Reply]:
        self._publish_events()
        if isinstance(wanted, Request):
            return (yield from self.host.send(wanted, self.reader.writer.write(wanted)))
        outcome = yield from self.summarise(wanted, job := Job(), self.reader.writer.snapshot())
        self.account(job)
        return outcome

    def _aside(self, job: Job, writer: Writer[M], request: Request) -> Steps[Reply]:
        host = self.host
        reply = yield from host.send(request, writer.write(request))
        job.unbilled.append((reply, host.summary_target if request.bare and host.summary_target else host.target))
        return reply

    def _start_job(self, brief: Brief) -> Steps[None]:
        memo, draft = self.keeper.memo, self.draft
        with cache.lock:
            job = None if memo.job else background.admit()
            memo.job = memo.job or job
        if job:
            draft.plan = replace(
                draft.plan, backoff=replace(draft.plan.backoff, unclaimed=draft.plan.backoff.unclaimed + 1)
            )
            self.host.before_background()
            try:
                job.is_alive = yield Background(self._run_job(brief, job, self.reader.writer.snapshot()))
            except RuntimeError:  # the process may start no more threads
                job.is_alive = lambda: False

    def _run_job(self, brief: Brief, job: Job, writer: Writer[M]) -> Steps[None]:
        outcome = yield from self.summarise(brief, job, writer)
        job.outcome = replace(outcome, in_background=True, cause=None)

    def _with_hook(self, brief: Brief, start: Event) -> Brief:
        try:
            extra = hook(start) if (hook := self.manager.options.before_compaction) else None
        except Exception as error:
            self._warn(f"before_compaction raised {type(error).__name__}; the summary goes ahead without it")
            return brief
        return (
            replace(brief, instructions=f"{brief.instructions}\n{extra}".strip()) if isinstance(extra, str) else brief
        )

    def _is_injected(self, message: M) -> bool:
        try:
            return bool(self.manager.options.is_injected and self.manager.options.is_injected(message))
        except Exception as error:
            if is_first_time("is_injected"):
                self._warn(f"is_injected raised {type(error).__name__}; the message counts as the user's")
            return False

    def _opening(self) -> int:
        """Tells apart the readers of conversations that have no id of their own."""
        scope, host = self.host.scope, self.host
        if scope.conversation and not scope.by_content:
            return 0
        return hash(tuple(host.format.read(message).text for message in host.messages[:3]))

    def _publish_events(self) -> None:
        while self.draft.events:
            self.publish(self.draft.events.pop(0))

    def _warn(self, message: str) -> None:
        self.publish(Event("warning", message))


def _advance(resume: Any, value: object) -> Request | Outcome:
    """One stretch of the summariser's own work, which is linear in the history and so is kept off an event loop."""
    try:
        return resume(value)  # type: ignore[no-any-return]
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
