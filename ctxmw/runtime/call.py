"""One model call: read the history, run the engine's turn against the host, and keep the plan."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import aclosing
from typing import Any, Generic

from ctxmw.engine import advice
from ctxmw.engine.budget import DEFAULT_LIMIT
from ctxmw.engine.draft import Draft
from ctxmw.engine.effects import ContextOverflowError, Reply, Request
from ctxmw.engine.events import Event
from ctxmw.engine.summary.notes import NotesRequest, NotesResult
from ctxmw.engine.summary.summarise import Brief, Outcome
from ctxmw.engine.tokens import estimate
from ctxmw.engine.turn import Turn
from ctxmw.runtime import cache
from ctxmw.runtime.drivers import Steps, answering, arun, run
from ctxmw.runtime.host import Host, M
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.memory_hook import MemoryHook
from ctxmw.runtime.plans import PlanRepository
from ctxmw.runtime.reader import Reader
from ctxmw.runtime.recall_tool import answer_budget
from ctxmw.runtime.reporting import is_first_time, labelled, publish, recalled, supplied_recalls, with_cost
from ctxmw.runtime.summariser import Summariser

_SETTLED_TURNS = 3
"""So many turns in a row seldom reach one of several workers by chance."""


class ManagedCall(Generic[M]):
    """`start` makes the call and `finish` records it. A stream is read to its end between the two."""

    draft: Draft
    memory: MemoryHook
    """Both are set by `open`."""

    def __init__(self, manager: Manager, host: Host[M]) -> None:
        self.manager = manager = manager.for_run(host)
        self.host = host
        self._replies: list[Reply] = []
        """To the agent's request. All but one were thrown away, and paid for."""
        self.keeper = PlanRepository(host, manager.key, manager.options.pinned, manager.store, self._warn)
        embedder = manager.embedder and manager.embedder.name
        self._reader_key: object = self.keeper.bot, host.format, embedder, self._opening()
        self.reader: Reader[M] = self._take_reader()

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
        draft, branch = self.draft, self.keeper.branch
        if wanted := self._turn.settle(reply):
            yield from self.summariser.start(wanted, branch)
        for topic, message in () if self.keeper.is_side_call else advice.for_application(draft, self.reader.prunings):
            if is_first_time(f"{topic} {draft.setting.model}"):
                self._warn(message)
        if reply.calls and not self.host.persistent:  # an agent framework hands our tools their call itself
            self.memory.await_tools()
        self.manager.learn(self.host, draft.lesson)
        self.manager.learn_cache(self.host, self._turn.observation)
        self.manager.first_calls.record(draft.plan, draft.setting, self.host.scope.credentials)
        yield from self.keeper.save(draft.plan, draft.history)
        self.close()

    def open(self, claim: bool = False) -> Steps[None]:
        """Read the history, find its plan, and take in a summary that has arrived since the last call.

        Only the agent's own call may `claim` that summary, since its plan is the one that lasts.
        """
        host, options, reader = self.host, self.manager.options, self.reader
        setting = self.manager.setting(host)
        budget = answer_budget(setting.context_limit or setting.facts.limit or DEFAULT_LIMIT)
        known = reader.sync(host.messages, budget, self._is_injected if options.is_injected else None)
        self._handed = reader.history.messages, len(reader.history)
        plan = yield from self.keeper.load(reader.history, known, is_call=claim)
        plan = self.manager.first_calls.start(plan, setting, host.scope.credentials)
        self.draft = Draft(reader.history, self.manager.teach(plan, host), setting, options, reader.view)
        self.memory = MemoryHook(self.manager.memory, host.scope, self.draft, self._warn)
        if self.manager.memory or plan.memory.epoch:
            yield from self.memory.open(is_call=claim)
        if self.keeper.branch.job:
            self.summariser.adopt(self.keeper.branch, claim=claim)

    @property
    def summariser(self) -> Summariser[M]:
        return Summariser(
            self.manager, self.host, self.draft, self.reader.writer, self.memory, self.publish, self._warn
        )

    def turn(self) -> Turn:
        branch = self.keeper.branch
        # A job's result reaches only its own process. After one has been lost, the conversation must first settle here.
        is_passing = self.draft.plan.backoff.unclaimed > 0 and not branch.job and branch.turns_here < _SETTLED_TURNS
        is_pending = bool(branch.job and branch.job.pending)
        return Turn(self.draft, summary_pending=is_pending, loses_background=branch.loses_jobs or is_passing)

    def close(self) -> None:
        self._publish_events()
        replies, self._replies = self._replies, []
        if replies and self.manager.options.usage_events:
            event, setting = Event("usage", "the agent called its model"), self.draft.setting
            for reply in replies:
                event = with_cost(event, setting.model, setting.facts.prices, reply.usage)
            self.publish(event)
        self.reader.view = self.draft.view
        cache.return_reader(self._reader_key, self.reader)

    def recall(self, arguments: Mapping[str, Any]) -> str:
        """Answer from the messages that this call was handed, never from the host's own record of them."""
        messages, count = self._handed
        draft, tool = self.draft, self.host.recall_tool
        text = self.reader.recall.answer(messages[:count], arguments, budget=answer_budget(draft.limit), tool=tool)
        self.publish(recalled(arguments, draft.size, draft.size + estimate(text)))
        return text

    def publish(self, event: Event) -> None:
        publish(labelled(event, self.host), self.manager.options.on_event, self.host.report)

    def _serve(self, wanted: Brief | NotesRequest | Request) -> Steps[Outcome | NotesResult | Reply]:
        self._publish_events()
        if isinstance(wanted, NotesRequest):
            return (yield from self.summariser.write_notes_now(wanted))
        if isinstance(wanted, Brief):
            return (yield from self.summariser.write_now(wanted))
        self._replies.append((yield from self.host.send(wanted, self.reader.writer.write(wanted))))
        return self._replies[-1]

    def _is_injected(self, message: M) -> bool:
        try:
            return bool(self.manager.options.is_injected and self.manager.options.is_injected(message))
        except Exception as error:
            if is_first_time("is_injected"):
                self._warn(f"is_injected raised {type(error).__name__}; the message counts as the user's")
            return False

    def _opening(self) -> int:
        """Tells apart the readers of conversations that have no id of their own."""
        host = self.host
        return 0 if self.keeper.has_id else hash(tuple([host.format.read(m).text for m in host.messages[:3]]))

    def _take_reader(self) -> Reader[M]:
        host, reader = self.host, cache.take_reader(self._reader_key)
        if reader and self.keeper.has_id and not host.persistent and 2 * len(host.messages) < len(reader.history):
            # It may be a side call, and would leave the conversation to be read and indexed all over again.
            cache.return_reader(self._reader_key, reader)
            self._reader_key = self._reader_key, "side"
            reader = cache.take_reader(self._reader_key)
        return reader or Reader(host.format, self.manager.embedder)

    def _publish_events(self) -> None:
        while self.draft.events:
            self.publish(self.draft.events.pop(0))

    def _warn(self, message: str) -> None:
        self.publish(Event("warning", message))
