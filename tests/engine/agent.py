"""A scripted agent on the real runtime, with no sockets, threads or clock, for conversations of hundreds of steps."""

import dataclasses
import functools
import uuid
from contextlib import contextmanager
from itertools import pairwise

from msgspec.structs import replace

from ctxmw import Prices
from ctxmw.cli.simulation import ClockedManager
from ctxmw.cli.transcript import NEUTRAL
from ctxmw.engine.budget import RECALL_TOKENS
from ctxmw.engine.effects import Reply, Usage
from ctxmw.engine.history import tokens_of
from ctxmw.engine.message import Call, Message
from ctxmw.engine.options import Options
from ctxmw.engine.tokens import estimate
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.conversation import Conversation
from ctxmw.runtime.drivers import Background, answering, run
from ctxmw.runtime.host import Host, Scope, Target, Tool
from tests.conformance import world

NOTES = "## Findings\nThe work goes well."
STATED = "prompt is too long: {size} tokens > {window} maximum"
UNSTATED = "Your input exceeds the context window of this model."
_size = functools.lru_cache(5_000)(estimate)
page = functools.lru_cache(1_000)(world.page)


class Agent(Host):
    """Plays the host and its provider. Each action is stored, and then the model is called."""

    format, persistent, recall_tool = NEUTRAL, True, "recall"
    tools = (Tool.of("shell", {"name": "shell"}),)

    def __init__(self, context_limit=200_000, **options):
        # With prices given, its usage, which shows no cache, is not taken for a provider that has none.
        self.manager = ClockedManager(Options(context_limit=context_limit, **{"prices": Prices(), **options}))
        self.target, self.scope = Target("test-model"), Scope(uuid.uuid4().hex)
        self.messages, self.events = [], []
        self.requests, self.summaries = [], []
        """The agent's own requests that were answered, and all requests for a summary."""
        self.notes, self.notes_script = [], []
        """Requests for notes, and errors or replies to give to them before the usual one."""
        self.script, self.summary_script = [], []
        """Errors to raise or replies to give, before the usual ones."""
        self.window, self.refusal = float("inf"), STATED
        self.density = 1
        """How many tokens the provider counts for each that is estimated."""
        self.tried = []
        """The size of each of the agent's own requests, answered or not."""
        self.thinking = 0
        self._calls_model = True

    def say(self, text, **fields):
        self._store(Message("user", text, **fields))

    def answer(self, text="Done."):
        self.messages.append(Message("assistant", text, thinking=self.thinking))

    def use(self, tool, *results, failed=False, **arguments):
        """One step, with a parallel call for each result."""
        calls = tuple(Call(f"call_{len(self.messages)}_{n}", tool, arguments, n) for n in range(len(results)))
        answers = [Message("tool", text, call_id=c.id, failed=failed) for c, text in zip(calls, results, strict=True)]
        self._store(Message("assistant", calls=calls, thinking=self.thinking), *answers)

    def shell(self, name, tokens=1_000):
        self.use("shell", page(name, tokens), command=f"show {name}")

    def read(self, name, tokens=1_000):
        self.use("open", page(name, tokens), path=f"src/{name}.py")

    def write(self, name, text=None):
        self.use("put", "Saved.", path=f"src/{name}.py", text=text or page(f"new {name}", 100))

    def work(self, steps, tokens=1_000):
        """Commands whose output is of no further use."""
        for _ in range(steps):
            self.shell(f"log{len(self.messages)}", tokens)

    def chat(self, turns, tokens=1_000):
        for _ in range(turns):
            self.say("Tell me more.")
            self.answer(page(f"talk{len(self.messages)}", tokens))

    def work_until(self, condition, tokens=1_000, most=150):
        """How many steps it took."""
        for steps in range(1, most + 1):
            self.work(1, tokens)
            if condition():
                return steps
        raise AssertionError(f"it did not happen in {most} steps")

    def wait(self, seconds=3_600):
        self.manager.now += seconds

    def come_back(self, result=None):
        """One more step, after a pause, on which notes are free and written at once. Whatever is spent goes now."""
        usual, free = self.manager, Prices(cache_read=0, cache_write=10, output=0)
        self.wait()
        self.manager = ClockedManager(dataclasses.replace(usual.options, prices=free, background=False))
        self.manager.now = usual.now
        self.use("shell", result) if result else self.work(1, 3_000)
        self.manager = usual

    def get_busy(self):
        """Act often enough that nothing in this turn counts as evidence."""
        with self.earlier():
            for number in range(3):
                self.use("put", "Saved.", path=f"scratch{number}.txt", text="")

    @contextmanager
    def earlier(self):
        """What is done here is only stored."""
        self._calls_model = False
        yield
        self._calls_model = True

    @property
    def sent(self):
        return self.requests[-1].messages

    @property
    def text(self):
        return "\n".join(message.text for message in self.sent)

    @property
    def size(self):
        return self._count(self.requests[-1])

    @property
    def edits(self):
        """How many requests did not extend the one before."""
        return sum(b.messages[: len(a.messages)] != a.messages for a, b in pairwise(self.requests))

    @property
    def conversation(self):
        def opener(is_async):
            yield from ()
            return self.manager, self

        return Conversation(opener)

    def shows(self, name):
        return f"middle of {name}\n" in self.text

    def call_model(self):
        run(answering(ManagedCall(self.manager, self).whole(), self._serve))

    def in_background(self, steps):
        """It is done at once. Returns a function that tells whether it is still running."""
        run(steps)
        return lambda: False

    def send(self, request, messages):
        yield from ()
        request = replace(request, messages=list(messages))
        size = self._count(request)
        is_for_notes = request.aside and '"## Notes"' in messages[-1].text
        if request.aside:
            (self.notes if is_for_notes else self.summaries).append(request)
        else:
            self.tried.append(size)
        if size > self.window:
            raise ValueError(self.refusal.format(size=size, window=self.window))
        script = self.notes_script if is_for_notes else self.summary_script if request.aside else self.script
        text = f"## Notes\nBatch {len(self.notes)} held nothing new." if is_for_notes else NOTES
        reply = script.pop(0) if script else Reply(text=text, usage=Usage(size, output=10))
        if isinstance(reply, Exception):
            raise reply
        if not request.aside:
            self.requests.append(request)
        return reply

    def keep(self, plan):
        self.stored = plan

    def report(self, event):
        self.events.append(event)

    def _serve(self, wanted):
        return self.in_background(wanted.steps) if isinstance(wanted, Background) else (yield wanted)

    def _store(self, *messages):
        self.messages += messages
        if self._calls_model:
            self.call_model()

    def _count(self, request):
        sizes = (_size(m.text) + tokens_of(replace(m, text="")) for m in request.messages)
        return _size(self.system) + 25 + RECALL_TOKENS * request.offer_recall + int(self.density * sum(sizes))


def busy(**options):
    """An agent in a turn that keeps changing files, after an earlier one long enough for there to be money to save."""
    agent = Agent(**options)
    with agent.earlier():
        agent.say("Look at the logs.")
        agent.shell("first", 20_000)
        agent.shell("second", 20_000)
        agent.answer()
        agent.say("Now fix it.")
    agent.get_busy()
    agent.shell("third", 3_000)
    return agent
