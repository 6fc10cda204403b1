"""One model call: read the history, run the engine's pipeline against the host, and keep the plan."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import aclosing
from functools import cached_property
from typing import Any, Generic

from msgspec.structs import replace

from ctxmw.engine import advice, pipeline
from ctxmw.engine.attempts import Attempts
from ctxmw.engine.budget import DEFAULT_LIMIT
from ctxmw.engine.context import Context
from ctxmw.engine.deferral import answers
from ctxmw.engine.effects import ContextOverflowError, Reply, Request
from ctxmw.engine.events import Event
from ctxmw.engine.finish import finish
from ctxmw.engine.placeholders import PlaceholderError
from ctxmw.engine.recovery import withhold
from ctxmw.engine.state import State, begin
from ctxmw.engine.summary.notes import NotesRequest, NotesResult
from ctxmw.engine.summary.summarise import SummaryRequest, SummaryResult
from ctxmw.engine.tokens import estimate
from ctxmw.runtime import cache
from ctxmw.runtime.drivers import Blocking, Steps, answering, arun, run
from ctxmw.runtime.host import Host, M
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.memory_hook import MemoryHook
from ctxmw.runtime.models import listings
from ctxmw.runtime.own_tools import answer_budget
from ctxmw.runtime.plans import PlanRepository
from ctxmw.runtime.reader import Reader
from ctxmw.runtime.reporting import is_first_time, labelled, publish, recalled, supplied_recalls, with_cost
from ctxmw.runtime.search.tools import catalog_in
from ctxmw.runtime.summariser import Summariser

_SETTLED_TURNS = 3
"""So many turns in a row seldom reach one of several workers by chance."""
_OPENING = 3
"""Messages. Many conversations begin with the same greeting and the same answer."""
_LOST_TO_GIVE_UP = 2
"""Background jobs in a row that never came back, as in a process that ends with each turn."""


class ManagedCall(Generic[M]):
    """`start` makes the call and `finish` records it. A stream is read to its end between the two."""

    state: State
    """It is set by `open`."""

    def __init__(self, manager: Manager, host: Host[M], previous: "ManagedCall[M] | None" = None) -> None:
        """`previous` is the call whose tools have just run, if the host knows it. It only saves time."""
        self.manager = manager = manager.for_run(host)
        self.host = host
        self._published = 0
        """How many of the context's events."""
        self._replies: list[Reply] = []
        """To the agent's request. All but one were thrown away, and paid for."""
        self.plans = PlanRepository(host, manager.key, manager.options.pinned, manager.store, self._warn)
        embedder = manager.embedder and manager.embedder.name
        self._opening: int = 0 if self.plans.has_id else self._hash_opening(previous)
        self._reader_key: object = self.plans.bot, host.format, embedder, self._opening
        self.reader: Reader[M] = self._take_reader()

    @property
    def context(self) -> Context:
        return self.state.context

    @cached_property
    def memory(self) -> MemoryHook:
        return MemoryHook(self.manager.memory, self.host.scope, self.state, self._warn)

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
        for event in supplied_recalls(self.context):
            self.publish(event)
        self._attempts = Attempts(self.state)
        try:
            if self._has_memory:
                yield from self.memory.show()
            yield from answering(self.prepare(), self._serve)
            if self._has_memory:
                yield from self.memory.show_after_stages()
            reply = yield from answering(self._attempts.send(), self._serve)
        except BaseException as error:
            self.abandon(error)
            raise
        if reply.delivered:  # the caller may never read the stream to its end
            yield from self.plans.save(self.context.plan, self.context.history)
        return reply

    def ask_again(self, reply: Reply) -> Steps[Reply]:
        """Discard a streamed reply that turned out to hold a placeholder, and get another."""
        if (yield from answering(self._attempts.accepts(reply), self._serve)):
            raise PlaceholderError
        return (yield from answering(self._attempts.send(), self._serve))

    def abandon(self, error: BaseException) -> None:
        """The call has failed. An overflow is raised in the host's own form."""
        # The host will lose its update, so this process must hold on to any summary that was paid for.
        self.plans.remember(self.context.plan, self.context.history)
        self.close()
        if isinstance(error, ContextOverflowError):
            raise self.host.overflow(error) from error.__cause__

    def finish(self, reply: Reply) -> Steps[None]:
        finished = finish(self.state, self._attempts.last, reply)
        if finished.to_write:
            yield from self.summariser.start(finished.to_write, self.plans.branch)
        self.state.apply(withhold.count_call(self.context))
        context = self.context
        for topic, message in () if self.plans.is_side_call else advice.for_application(context, self.reader.prunings):
            if is_first_time(f"{topic} {context.config.model}"):
                self._warn(message)
        # An agent framework hands our tools their call itself.
        if self._has_memory and reply.calls and not self.host.persistent:
            self.memory.await_tools()
        self._setup.learn(context, finished.observation)
        yield from self.plans.save(context.plan, context.history)
        self.close()

    def open(self, claim: bool = False) -> Steps[None]:
        """Read the history, find its plan, and take in a summary that has arrived since the last call.

        Only the agent's own call may `claim` that summary, since its plan is the one that lasts.
        """
        host, options, reader = self.host, self.manager.options, self.reader
        if not listings.load.cache_info().currsize:
            yield Blocking(listings.load)
        self._setup = self.manager.setup(host)
        config = self._setup.config(host, self.manager.clock())
        budget = answer_budget(config.context_limit or config.facts.limit or DEFAULT_LIMIT)
        reader.catalog = catalog_in(config.tool_choices) if config.tool_choices else None
        known = yield from reader.read(host.messages, budget, self._is_injected if options.is_injected else None)
        self._handed = reader.history.messages, len(reader.history)
        plan = yield from self.plans.load(reader.history, known, is_call=claim)
        self.state = State(begin(reader.history, self._setup.rejections.added_to(plan), config, options, reader.view))
        self._has_memory = bool(self.manager.memory or plan.memory.epoch)
        if self._has_memory:
            yield from self.memory.open(is_call=claim)
        if self.plans.branch.job:
            self.summariser.adopt(self.plans.branch, claim=claim)
        if self._has_memory and (yield from self.memory.follow_erasure()):
            self.plans.branch.job = None  # it began from what was dropped

    @property
    def summariser(self) -> Summariser[M]:
        return Summariser(
            self.manager, self.host, self.state, self.reader.writer, self.memory, self.publish, self._warn
        )

    def prepare(self) -> pipeline.Running:
        """Run the engine's stages, having told them whether the model can write in the background."""
        context, branch = self.context, self.plans.branch
        lost, is_writing = context.plan.backoff.unclaimed, bool(branch.job and branch.job.pending)
        # A job's result reaches only its own process. After one has been lost, the conversation must first settle here.
        is_passing = lost > 0 and not branch.job and branch.turns_here < _SETTLED_TURNS
        inline = not context.options.background or branch.loses_jobs or is_passing or lost >= _LOST_TO_GIVE_UP
        if is_writing or inline:
            self.state.context = replace(context, is_writing=is_writing, writes_inline=inline)
        return pipeline.prepare(self.state)

    def close(self, *, reports: bool = True) -> None:
        if reports:
            self._publish_events()
        replies, self._replies = self._replies, []
        if replies and self.manager.options.usage_events:
            event, config = Event("usage", "the agent called its model"), self.context.config
            for reply in replies:
                event = with_cost(event, config.model, config.facts.prices, reply.usage)
            self.publish(event)
        self.reader.view = self.context.view
        cache.return_reader(self._reader_key, self.reader)

    def recall(self, arguments: Mapping[str, Any]) -> str:
        """Answer from the messages that this call was handed, never from the host's own record of them."""
        messages, count = self._handed
        context, tool = self.context, self.host.recall_tool
        text = self.reader.recall.answer(messages[:count], arguments, budget=answer_budget(context.limit), tool=tool)
        self.publish(recalled(arguments, context.size, context.size + estimate(text)))
        return text

    def find_tools(self, arguments: Mapping[str, Any]) -> str:
        choices = self.context.config.tool_choices
        return catalog_in(choices).answer(arguments, self.manager.embedder) if choices else answers.NO_MATCH

    def publish(self, event: Event) -> None:
        publish(labelled(event, self.host), self.manager.options.on_event, self.host.report)

    def _serve(self, wanted: SummaryRequest | NotesRequest | Request) -> Steps[SummaryResult | NotesResult | Reply]:
        self._publish_events()
        if isinstance(wanted, NotesRequest):
            return (yield from self.summariser.write_notes_now(wanted))
        if isinstance(wanted, SummaryRequest):
            return (yield from self.summariser.write_now(wanted))
        self._replies.append((yield from self.host.send(*self.reader.writer.prepare(wanted))))
        return self._replies[-1]

    def _is_injected(self, message: M) -> bool:
        try:
            return bool(self.manager.options.is_injected and self.manager.options.is_injected(message))
        except Exception as error:
            if is_first_time("is_injected"):
                self._warn(f"is_injected raised {type(error).__name__}; the message counts as the user's")
            return False

    def _hash_opening(self, previous: "ManagedCall[M] | None") -> int:
        """Tells apart the readers of conversations that have no id of their own."""
        if previous and previous._handed[1] >= _OPENING:
            return previous._opening
        return hash(tuple([self.host.format.read(message).text for message in self.host.messages[:_OPENING]]))

    def _take_reader(self) -> Reader[M]:
        host, reader = self.host, cache.take_reader(self._reader_key)
        if reader and self.plans.has_id and not host.persistent and 2 * len(host.messages) < len(reader.history):
            # It may be a side call, and would leave the conversation to be read and indexed all over again.
            cache.return_reader(self._reader_key, reader)
            self._reader_key = self._reader_key, "side"
            reader = cache.take_reader(self._reader_key)
        return reader or Reader(host.format, self.manager.embedder)

    def _publish_events(self) -> None:
        for event in self.context.events[self._published :]:
            self._published += 1
            self.publish(event)

    def _warn(self, message: str) -> None:
        self.publish(Event("warning", message))
