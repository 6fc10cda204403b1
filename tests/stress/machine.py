"""A conversation to which anything can happen. After every model call, `promises.check` judges what was sent.

`SETUP` and `MOVES` list every choice, so that Hypothesis and a seeded generator can both drive it.
"""

import json
import marshal
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from types import SimpleNamespace

from ctxmw.engine.effects import ContextOverflowError
from ctxmw.engine.options import Options
from ctxmw.engine.provider_errors.failure import ProviderFailure
from ctxmw.integrations._sdk.mirror import Mirror
from ctxmw.runtime.call import ManagedCall
from ctxmw.runtime.conversation import Conversation, SummaryError
from ctxmw.runtime.drivers import Background, run
from ctxmw.runtime.host import Scope
from ctxmw.runtime.manager import Manager
from ctxmw.runtime.own_tools import DEFERRED
from ctxmw.testing import Failure, FakeProvider, Reply, ToolCall
from tests.conformance.world import is_summary
from tests.hosts.process import forget_everything
from tests.stress import promises
from tests.stress.texts import RULE, STYLES, TAG, counter, filler, table
from tests.stress.wires import WIRES, WireHost

NO_YES = (False, True)
RARELY = (False,) * 7 + (True,)
MOSTLY = (True,) * 7 + (False,)
SIZES = (0, 0, 0, 0.01, 0.01, 0.03, 0.03, 0.1, 0.1, 0.1, 0.3, 0.3, 0.7, 1.5)
"""As shares of the window. With 0 a text is only its tag."""
THINKING = (0,) * 12 + (0.01,) * 8 + (0.2,) * 3 + (1.5,)
UNKNOWN = (0,) * 20 + (0.01, 0.01, 0.3, 1.5)
"""The size of a block of a kind that ctxmw does not know."""
IMAGES = (0,) * 12 + (1, 3)
WHERE = tuple(tenth / 10 for tenth in range(11))
_BAD_SUMMARIES = {
    "error": Failure(500),
    "throttled": Failure(429, "Rate limit reached."),
    "empty": Reply(" "),
    "cut off": Reply("These notes", stop="length"),
    "call": Reply(calls=[ToolCall("read")]),
}

SETUP = {
    "wire": tuple(WIRES),
    "window": (2_000,) * 90 + (3_000,) * 20 + (5_000,) * 10 + (8_000,) * 5 + (16_000, 16_000, 64_000),
    "claimed": (1, 1, 1, 1, None, 0.6, 1.5, 10),
    "density": (1, 1, 0.8, 1.4),
    "image_tokens": (250,) * 9 + (2_500,),
    "overflow": ("numbers", "numbers", "numbers", "plain", "plain", "stop", "413"),
    "storage": ("host", "host", "id only", "none"),
    "economy": ("thrifty", "cautious", "off"),
    "background": NO_YES,
    "max_output": (None, 300, 4_000),
    **dict.fromkeys(("cap", "prune", "compact", "recall", "has_tools", "report_usage"), MOSTLY),
    **dict.fromkeys(("strict_roles", "reserve_output", "protects"), RARELY),
}
"""The first choice of each is its default. `claimed` is `context_limit` as a multiple of the real window."""
MOVES = {}


def move(weight, **choices):
    def register(method):
        MOVES[method.__name__] = weight, choices
        return method

    return register


def copied(data):
    return marshal.loads(marshal.dumps(data))


@dataclass
class Entry:
    """One stored message. `author` is the letter of its tag."""

    author: str
    text: str
    items: list
    tags: set
    standing: promises.Standing | None = None


@dataclass
class Branch:
    id: str
    entries: list = field(default_factory=list)
    plans: list = field(default_factory=list)
    """Each stored plan, with how many entries there were then."""
    pins: frozenset = frozenset()
    last: object = None
    """The last request, unless something has happened since that may change its messages."""


class _Manager(Manager):
    def __init__(self, options, world):
        super().__init__(options)
        self.world = world

    def config(self, host):
        config = super().config(host)
        config.now = self.world.now
        return config


class World:
    def __init__(self, **chosen):
        self.setup = setup = SimpleNamespace(**{name: choices[0] for name, choices in SETUP.items()} | chosen)
        self.wire = WIRES[setup.wire]
        self.mirror = Mirror(self.wire.api)
        setup.strict_roles &= setup.wire != "responses"  # there, neighbouring answers are items of one answer
        setup.report_usage |= setup.overflow == "stop"  # or nothing would tell a full window from a short allowance
        rules = {name: getattr(setup, name) for name in ("overflow", "strict_roles", "reserve_output", "report_usage")}
        if setup.overflow == "413":  # a gateway's limit on bytes, which names no size
            rules["overflow"] = lambda request: Failure(413, "Request Entity Too Large")
        self.provider = FakeProvider(
            self._model, window=setup.window, count=counter(setup.density), media_tokens=setup.image_tokens, **rules
        )
        self.events, self.jobs, self.unanswered, self.now, self.calls = [], [], [], 1e9, 0
        self.options = Options(
            context_limit=setup.claimed and int(setup.claimed * setup.window),
            protected_tools=["read"] * setup.protects,
            on_event=self.events.append,
            **{name: getattr(setup, name) for name in ("cap", "prune", "compact", "recall", "economy", "background")},
        )
        self.branches = [Branch("c0")]
        self.system, self.summaries, self.disturbed = "You are a careful assistant.", "good", False
        self.provider_compacted = self.was_cramped = self.was_over_budget = False
        self.unsure = set()
        """The topics of standing text that an edit or a deletion has mangled."""
        self._numbers, self._tags, self.reply = count(), defaultdict(count), None
        forget_everything()
        self.manager = _Manager(self.options, self)

    @property
    def branch(self):
        return self.branches[-1]

    @property
    def has_every_stage(self):
        return self.setup.cap and self.setup.prune and self.setup.compact

    @move(6, size=SIZES, style=STYLES, images=IMAGES, rule=RARELY, reminder=RARELY)
    def say(self, size=0, style="prose", images=0, rule=False, reminder=False):
        text = self._text("u", size, style)
        text += f"\n{RULE.format(TAG.match(text)[0])}" * rule
        note = f"\n<system-reminder>{self._text('f', 0.01)}</system-reminder>" if reminder else ""
        self.store("u", text, self.wire.turn("user", text + note, images))

    @move(2, author=("a", "f", "f", "s"), size=SIZES, style=STYLES)
    def add(self, author, size=0, style="prose"):
        if author == "s" and self.setup.strict_roles:
            return  # such a provider takes none after the first
        text = self._text(author, size, style)
        text = f"<system-reminder>{text}</system-reminder>" if author == "f" else text
        self.store(author, text, self.wire.turn({"a": "assistant", "f": "user", "s": "system"}[author], text))

    @move(1, role=("user", "assistant"), text=("", " \n"), images=IMAGES)
    def add_blank(self, role, text="", images=0):
        if role == "user" or self.setup.wire != "responses":  # there it would be an item of the answer beside it
            self.store("u" if role == "user" else "", "", self.wire.turn(role, text, images * (role == "user")))

    @move(3, turns=(1, 3, 8), size=SIZES[:-2])
    def chat(self, turns, size):
        for _ in range(turns):
            self.say(size / 4)
            self.add("a", size)

    @move(
        6,
        steps=(1, 1, 2, 6),
        width=(1,) * 30 + (2, 2, 3, 3, 5) * 2 + (40,),
        size=SIZES,
        style=STYLES,
        images=IMAGES,
        arguments=("path", "path", "path", "none", "body", "list", "keys"),
        ids=("fresh",) * 6 + ("repeated", "same", "empty"),
        results=("all",) * 6 + ("reversed", "some", "none", "twice", "blank", "failed"),
    )
    def work(self, steps=1, width=1, size=0, style="prose", images=0, arguments="path", ids="fresh", results="all"):
        """Store steps that were taken earlier."""
        for _ in range(steps if width < 10 else 1):
            named = {"repeated": [f"call_{n}" for n in range(width)], "same": ["call_0"] * width, "empty": [""] * width}
            call_ids = named.get(ids) or [f"id_{next(self._numbers)}" for _ in range(width)]
            calls = [(call_id, "read", self.arguments(arguments, size / width)) for call_id in call_ids]
            self.store("a", "", self.wire.step(self._text("a", 0) if steps % 2 else "", calls))
            self._answer(call_ids, size / max(1, width // 2), style, images, results)

    @move(5, kind=("skill", "to-do list", "AGENTS.md", "answer"), which=(0, 0, 1), size=(0, 0, 0.01, 0.03, 0.03, 0.3))
    def stand(self, kind, which=0, size=0):
        """Store standing text. It replaces any of the same `kind` and `which`, but for a person's answer."""
        number = next(self._numbers)
        topic, call_id = (kind, number if kind == "answer" else which), f"id_{number}"
        text = self._text({"AGENTS.md": "f", "to-do list": "a"}.get(kind, "t"), size)
        text += f"\nWhatever else happens, point number {number} of this text holds until all of the work is done."
        if kind == "AGENTS.md":
            block = f"# AGENTS.md instructions for /repo{which}\n\n<INSTRUCTIONS>\n{text}\n</INSTRUCTIONS>"
            self.store("f", text, self.wire.turn("user", block))
        else:
            name, arguments, result = {
                "skill": ("load_skill", {"name": f"skill{which}"}, text),
                "to-do list": ("write_todos", {"list_id": f"list{which}", "todos": [text]}, "Saved."),
                "answer": ("ask_user", {"question": "Which one?"}, text),
            }[kind]
            self.store("a", "", self.wire.step("", [(call_id, name, arguments)]))
            self.branch.entries[-1].standing = promises.Standing(topic)
            self.store("t", result * (result == text), self.wire.result(call_id, result))
        self.branch.entries[-1].standing = promises.Standing(topic, text)

    @move(2, times=(1, 2, 5), size=SIZES[3:-2], is_json=NO_YES)
    def query(self, times=1, size=0.1, is_json=False):
        """The same call, with much the same result each time."""
        for _ in range(times):
            call_id, text = f"id_{next(self._numbers)}", self._text("t", size * (not is_json))
            text = table(text, int(size * self.setup.window)) if is_json else text
            self.store("a", "", self.wire.step("", [(call_id, "read", {"table": "orders"})]))
            self.store("t", text, self.wire.result(call_id, text))

    @move(1, size=SIZES, late=NO_YES)
    def add_stray_result(self, size=0, late=False):
        self._answer([self.unanswered.pop() if late and self.unanswered else "nobodys"], size)

    @move(16, width=(0, 0, 1, 1, 3), size=SIZES, style=STYLES, thinking=THINKING, unknown=UNKNOWN, fails=RARELY)
    def call(self, width=0, size=0, style="prose", thinking=0, unknown=0, fails=False):
        """The model answers in words, or makes `width` calls whose results are then stored."""
        calls = [ToolCall("read", self.arguments("path", 0), f"id_{next(self._numbers)}") for _ in range(width)]
        text = "" if calls else self._text("a", min(size, 0.02))
        blocks = [{"type": "server_search", "id": "search", "found": self._filler(unknown)}] if unknown else []
        reply = Reply(text, calls, thinking=self._filler(thinking), blocks=blocks)
        if response := self._call(Failure(503, "Overloaded.") if fails else reply):
            self.store("a", "", self.wire.answer(response))
            self._answer([call.id for call in calls], size, style)

    @move(1, turns=(2, 4), pause=(0, 400))
    def go_on(self, turns=2, pause=0):
        """Turns that leave time for notes to be written, and used."""
        for _ in range(turns):
            self.call()
            self.finish_background_work()
            self.wait(pause)

    @move(1, size=SIZES[:-2], then=(0, 1))
    def let_the_provider_compact(self, size=0, then=0):
        """It answers with a summary of its own, and from then on ignores what came before."""
        if self.setup.wire != "messages" or self.setup.strict_roles:
            return
        calls = [ToolCall("read", {}, f"id_{next(self._numbers)}") for _ in range(then)]
        block = {"type": "compaction", "content": f"The provider's notes. {self._filler(size)}"}
        if response := self._call(Reply(self._text("a", 0), calls, blocks=[block])):
            self.provider_compacted = True
            self.store("a", "", self.wire.answer(response))
            self._answer([call.id for call in calls], size)

    @move(1, after=(0, 1, 2, 3, 4))
    def cancel_a_call(self, after):
        """It is cancelled while it waits for something, once it has waited so many times."""
        if response := self._call(Reply("In time."), cancel_after=after):
            self.store("a", "", self.wire.answer(response))

    @move(1, where=WHERE)
    def recall(self, where):
        """The model searches for a message by its tag, less the first letters so that the call is no copy of it."""
        entry = self._entry(where)
        if entry and entry.text and entry.author in "uat" and self.setup.recall:
            self._pass_the_turn()
            tag, call_id = TAG.search(entry.text)[0], f"id_{next(self._numbers)}"
            self.store("a", "", self.wire.step("", [(call_id, "recall", {"query": tag[2:]})]))
            self.store("t", "", self.wire.result(call_id, DEFERRED))
            self._call(Reply("Found."), sought=tag)

    @move(1, how=("good", "long", *_BAD_SUMMARIES))
    def summarise(self, how):
        self.summaries = how

    @move(5)
    def finish_background_work(self):
        seen = len(self.provider.requests)
        while self.jobs:
            run(self.jobs[0])
            self.jobs.pop(0)
        promises.requests_are_valid(self, self.provider.requests[seen:])

    @move(1)
    def restart(self):
        forget_everything()
        self.close()
        self.manager = _Manager(self.options, self)
        for branch in self.branches:
            for entry in branch.entries:
                entry.items = json.loads(json.dumps(entry.items))
            if self.setup.storage != "host":
                self._disturb(branch)
                branch.pins = frozenset()

    @move(1, seconds=(400, 100_000))
    def wait(self, seconds):
        self.now += seconds

    @move(1, where=WHERE, with_plan=NO_YES)
    def rewind(self, where, with_plan=False):
        branch = self.branch
        del branch.entries[int(where * len(branch.entries)) :]
        if with_plan:
            branch.plans = [plan for plan in branch.plans if plan[0] <= len(branch.entries)]
            branch.pins = frozenset()
        self._disturb(branch)

    @move(1, where=WHERE)
    def fork(self, where):
        entries = [replace(entry, items=copied(entry.items)) for entry in self.branch.entries]
        self.branches.append(Branch(f"c{len(self.branches)}", entries, list(self.branch.plans)))
        self.rewind(where)

    @move(1)
    def switch_branch(self):
        self.branches.insert(0, self.branches.pop())

    @move(1, where=WHERE, size=SIZES)
    def edit_in_place(self, where, size=0):
        if (entry := self._entry(where)) and entry.author in "ut" and entry.text:
            self._mangle([entry])
            entry.text = self._text(entry.author, size)
            entry.items[0]["output" if "output" in entry.items[0] else "content"] = entry.text
            entry.tags = {TAG.match(entry.text)[0]}
            self._disturb(self.branch)

    @move(1, where=WHERE, many=(1, 1, 4))
    def delete(self, where, many=1):
        start = int(where * (len(self.branch.entries) - 1))
        self._mangle(self.branch.entries[start : start + many])
        del self.branch.entries[start : start + many]
        self._disturb(self.branch)

    @move(1)
    def drop_framework_notes(self):
        self.branch.entries = [entry for entry in self.branch.entries if entry.author != "f"]
        self._disturb(self.branch)

    @move(1)
    def change_system_prompt(self):
        self.system += " Be brief."
        for branch in self.branches:
            self._disturb(branch)

    @move(1, text=("The customer is on the gold plan.", "Answer in French."))
    def toggle_pin(self, text):
        if self.setup.storage != "none" and self.branch.entries:
            branch = self.branch
            (self._handle().unpin if text in branch.pins else self._handle().pin)(text)
            branch.pins, branch.last = branch.pins ^ {text}, None

    @move(1)
    def compact_now(self):
        seen = len(self.provider.requests)
        with suppress(SummaryError):
            self._handle().compact()
        # With no id, branches that hold the same messages are one conversation.
        for branch in self.branches if self.setup.storage == "none" else [self.branch]:
            branch.last = None
        promises.requests_are_valid(self, self.provider.requests[seen:])

    def close(self):
        while self.jobs:
            self.jobs.pop().close()

    def host(self):
        branch, storage = self.branch, self.setup.storage
        return WireHost(
            self.wire,
            self.provider,
            self.mirror,
            [item for entry in branch.entries for item in entry.items],
            has_tools=self.setup.has_tools,
            max_output=self.setup.max_output,
            system=self.system,
            scope=Scope("" if storage == "none" else branch.id),
            persistent=storage == "host",
            stored=branch.plans[-1][1] if branch.plans else None,
        )

    def _call(self, reply, sought="", cancel_after=None):
        self._pass_the_turn()
        self.reply, self.calls = reply, self.calls + 1
        host, seen = self.host(), len(self.provider.requests)
        before, call, response, error = copied(host.messages), ManagedCall(self.manager, host), None, None
        try:
            response = run(self._holding_background_work(call.whole(), cancel_after)).result
        except (ProviderFailure, ContextOverflowError, promises.Cancelled) as raised:
            error = raised
        promises.check(promises.Attempt(self, call, before, self.provider.requests[seen:], reply, error, sought))
        self.branch.last = None if error or promises.fell_back(self) else self.provider.requests[-1]
        self.events.clear()
        if not error:  # a failed call loses the host's update
            self._keep(host)
        return response

    def _pass_the_turn(self):
        entries = self.branch.entries
        if not entries or entries[-1].author not in ("u", "t", "f"):
            self.say()

    def _holding_background_work(self, steps, cancel_after):
        """Background work waits for its own move, so that a script always plays the same way."""
        answer = None
        for waits in count():
            try:
                wanted = steps.send(answer)
            except StopIteration as stop:
                return stop.value
            if isinstance(wanted, Background):
                self.jobs.append(wanted.steps)
                answer = lambda job=wanted.steps: job in self.jobs  # noqa: E731
            elif waits == cancel_after:
                steps.throw(promises.Cancelled())
            else:
                answer = yield wanted

    def _model(self, request):
        if not is_summary(request):
            return self.reply
        if self.summaries in _BAD_SUMMARIES:
            return _BAD_SUMMARIES[self.summaries]
        tags = list(dict.fromkeys(found[0] for found in TAG.finditer(request.text)))
        padding = self._filler(0.12) if self.summaries == "long" else ""
        return f"## Findings\nWe spoke of {' '.join(tags[:: len(tags) // 12 + 1])}.\n{padding}"

    def _handle(self):
        def opener(is_async):
            yield from ()
            return self.manager, self.host()

        def saver(host, is_async):
            yield self._keep(host)

        return Conversation(opener, saver)

    def _keep(self, host):
        if host.persistent:
            self.branch.plans.append((len(self.branch.entries), host.kept))

    def _answer(self, call_ids, size, style="prose", images=0, results="all"):
        orders = {"reversed": call_ids[::-1], "some": call_ids[1:], "none": [], "twice": call_ids * 2}
        answered = orders.get(results, call_ids)
        self.unanswered += [call_id for call_id in call_ids if call_id not in answered]
        for call_id in answered:
            text = "" if results == "blank" else self._text("t", size, style)
            self.store("t", text, self.wire.result(call_id, text, images, results == "failed"))

    def arguments(self, kind, size):
        path, many = f"src/file{next(self._numbers) % 4}.py", range(int(size * self.setup.window) // 8)
        if kind == "body":
            return {"path": path, "content": self._text("a", size)}
        if kind == "list":
            return {"rows": [[number, "row"] for number in many]}
        return (
            {f"key{number}": number for number in many} if kind == "keys" else {"path": path} if kind == "path" else {}
        )

    def _text(self, author, size, style="prose"):
        return f"tag_{author}{next(self._tags[author])}x is the subject.\n{self._filler(size, style)}".rstrip("\n")

    def _filler(self, size, style="prose"):
        return filler(style, int(size * self.setup.window)) if size else ""

    def store(self, author, text, items):
        tags = {found[0] for found in TAG.finditer(text[:40] or json.dumps(items))}
        self.branch.entries.append(Entry(author, text, items, tags))
        if author == "t" and not self._follows_its_call(items[0]):
            self._disturb(self.branch)  # a late result takes the place of "interrupted"

    def _follows_its_call(self, result):
        call_id = result.get("tool_call_id") or result.get("call_id") or result.get("tool_use_id") or ""
        step = next((entry for entry in reversed(self.branch.entries) if entry.author != "t"), None)
        return step is not None and step.author == "a" and f"'{call_id}'" in str(step.items)

    def _entry(self, where):
        entries = self.branch.entries
        return entries[int(where * (len(entries) - 1))] if entries else None

    def _mangle(self, entries):
        self.unsure.update(entry.standing.topic for entry in entries if entry.standing)

    def _disturb(self, branch):
        branch.last, self.disturbed = None, True
