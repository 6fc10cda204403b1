"""A seeded state machine: two users and a project say, correct, forget, end, erase, import and restart in any order.

A failure prints the steps. For a long run:

    CTXMW_MEMORY_SEEDS=50 CTXMW_MEMORY_STEPS=200 pytest tests/memory/test_machine.py
"""

import json
import os
import random
import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count

import pytest

from ctxmw.memory import Memory, note_index
from ctxmw.runtime import cache
from tests.memory.bots import HOSTS, call, is_extraction
from tests.memory.durability import dump

SEEDS = int(os.environ.get("CTXMW_MEMORY_SEEDS", "1"))
STEPS = int(os.environ.get("CTXMW_MEMORY_STEPS", "60"))
USERS, PROJECT = ("ana", "bo"), "the project"
# Each scope has words of its own, so that a leak shows.
LIKED = {"ana": ("quince", "sorrel"), "bo": ("tamarind", "yuzu"), PROJECT: ("espresso", "matcha")}
HOME = "home"


@dataclass(eq=False)
class Statement:
    """A home has a new name each time, so that only an id can say which note it replaces."""

    scope: str
    subject: str
    text: str
    at: int


@dataclass
class Expected:
    """What one scope should hold."""

    newest: dict[str, Statement] = field(default_factory=dict)
    forgotten: dict[str, int] = field(default_factory=dict)
    erased: int = -1

    def learn(self, said):
        known = self.newest.get(said.subject)
        if not known or known.at < said.at or (said.subject == HOME and not self.stands(known) and self.stands(said)):
            self.newest[said.subject] = said

    def stands(self, said):
        return self.forgotten.get(said.text, -1) < said.at

    @property
    def standing(self):
        return {said.text: said for said in self.newest.values() if self.stands(said)}


class Machine:
    def __init__(self, host, seed, url, provider, script):
        self.random, self.clock, self.url, self.provider = random.Random(seed), count(), url, provider
        self.memory = Memory(url, project="atlas", shared_writes=True)
        options = {"store": url} if host in ("chat", "responses", "anthropic") else {}
        self.bot = HOSTS[host](provider.openai_url, memory=self.memory, context_limit=200_000, **options)
        self.expected = defaultdict(Expected)
        self.unread, self.exports, self.proposals = defaultdict(list), [], []
        script.append(lambda request: is_extraction(request) and self._extraction(request))

    def step(self):
        weights = {"say": 6, "correct": 3, "share": 2, "forget": 3, "end": 4, "erase": 0.5, "export": 1.5}
        weights |= {"import_": 1.5, "restart": 1, "ask": 2}
        (action,) = self.random.choices(list(weights), list(weights.values()))
        user = self.random.choice(USERS)
        thread = f"{user}-{self.random.randrange(3)}"
        print(action, thread)
        getattr(self, action)(user, thread)
        self._check_stores()

    def say(self, user, thread):
        """Two facts in one message, which reach memory when the conversation is ended."""
        facts = [self._statement(user, subject) for subject in self.random.sample([*LIKED[user], HOME], 2)]
        self._send(" ".join(said.text for said in facts), user, thread)
        self.unread[thread] += facts

    def correct(self, user, thread, scope=""):
        """The model saves it at once, and may extract it again later."""
        said = self._statement(scope or user, self.random.choice([*LIKED[scope or user], HOME]))
        replaces = self._home(said.scope) if said.subject == HOME else ""
        self._send(said.text + call("remember", text=said.text, replaces=replaces, shared=bool(scope)), user, thread)
        self._learn(said)
        self.unread[thread] += [] if scope else [said]

    def share(self, user, thread):
        self.correct(user, thread, PROJECT)

    def forget(self, user, thread):
        scope = self.random.choice([user, user, PROJECT])
        if notes := sorted(self._notes(scope), key=lambda note: note.text):
            note = self.random.choice(notes)
            print(note.text)
            if self.random.random() < 0.5:
                self.memory.forget(note.id, **_reach(scope))
            else:
                self._send("Forget that." + call("forget", id=note.id), user, thread)
                assert note.text not in _blocks(self.provider.requests[-1])
            self.expected[scope].forgotten[note.text] = next(self.clock)

    def end(self, user, thread):
        if facts := self.unread.pop(thread, []):
            # As the model is told to, it leaves out what the conversation itself went on to correct.
            self.proposals = list({said.subject: said for said in facts}.values())
            self.bot.conversation(user, thread).end()
            for said in self.proposals:
                if said.at > self.expected[user].erased:
                    self._learn(said)

    def erase(self, user, thread):
        scope = self.random.choice([user, user, PROJECT])
        print(scope)
        self.memory.erase(**_reach(scope))
        self.expected[scope] = Expected(erased=next(self.clock))
        assert scope == PROJECT or f"user:{scope}" not in str(dump(self.url))

    def export(self, user, thread):
        scope = self.random.choice([user, PROJECT])
        self.exports.append((scope, self._notes(scope), self.expected[scope].standing, next(self.clock)))

    def import_(self, user, thread):
        if self.exports:
            scope, notes, statements, at = self.random.choice(self.exports)
            if at < self.expected[scope].erased:  # which home replaced which was erased too
                notes = [note for note in notes if statements[note.text].subject != HOME]
            print([note.text for note in notes])
            self.memory.restore(notes, **_reach(scope))
            for note in notes:
                if statements[note.text].subject != HOME:  # an exported home still stands, or has gone for good
                    self._learn(statements[note.text])

    def restart(self, user, thread):
        cache.clear()
        note_index._cached.clear()

    def ask(self, user, thread):
        """A new conversation opens with every note that stands, and no other."""
        self._send("Good morning!", user, f"new-{next(self.clock)}")
        assert _blocks(self.provider.requests[-1]) == self._visible(user)

    def _statement(self, scope, subject):
        at = next(self.clock)
        liking = self.random.choice(["I always like", "I never like"])
        text = f"I live in {scope[0].upper()}ville{at}." if subject == HOME else f"{liking} {subject}."
        print(text)
        return Statement(scope, subject, text, at)

    def _learn(self, said):
        expected = self.expected[said.scope]
        old = expected.newest.get(said.subject)
        expected.learn(said)
        if said.subject == HOME and old and expected.newest[HOME] is not old:
            expected.forgotten[old.text] = next(self.clock)

    def _extraction(self, request):
        """It names the saved home as replaced, even when told that that one was said later."""
        home = re.search(r'\[(\w+)\] "I live in', request.messages[-1].text)
        proposals = [
            {"quote": said.text, "note": said.text, "replaces": home[1] if home and said.subject == HOME else ""}
            for said in self.proposals
        ]
        return json.dumps(self.random.sample(proposals, len(proposals)))

    def _send(self, text, user, thread):
        self.provider.requests.clear()
        self.bot.ask(text, user, thread)
        assert _blocks(self.provider.requests[0]) <= self._visible(user)
        (other,) = set(USERS) - {user}
        private = "|".join([*LIKED[other], f"{other[0].upper()}ville"])
        assert not any(re.search(private, request.text) for request in self.provider.requests)

    def _visible(self, user):
        return {*self.expected[user].standing, *self.expected[PROJECT].standing}

    def _notes(self, scope):
        return self.memory.notes(**_reach(scope))

    def _home(self, scope):
        return next((note.id for note in self._notes(scope) if "live in" in note.text), "")

    def _check_stores(self):
        allowed = set()
        for scope in LIKED:
            notes = self._notes(scope)
            assert sorted(note.text for note in notes) == sorted(self.expected[scope].standing)
            allowed.update(text for note in notes for text in (note.text, note.previous))
        assert set(re.findall(r"I (?:live|always|never) [\w ]+\.", str(dump(self.url)))) <= allowed

    def check_plans(self):
        """No plan holds a note's text, so none can keep a forgotten one."""
        first_notes = re.findall(r'(?:comes first|is weak)\.\]\\n\[\w+\](?: \(project\))? \\?"(I?)', self.bot.stored())
        assert first_notes and not any(first_notes)


def _reach(scope):
    return {"shared": True} if scope == PROJECT else {"user": scope}


def _blocks(request):
    """The notes in the blocks that ctxmw added."""
    added = (message.text for message in request.messages if message.role in ("user", "system"))
    return set(re.findall(r'(?m)^\[\w+\](?: \(project\))? "(.*)"', "\n".join(added)))


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("host", HOSTS)
def test_memory_stays_true_after_any_order_of_events(host, seed, url, provider, script):
    machine = Machine(host, f"{host} {seed}", url, provider, script)
    for _ in range(STEPS):
        machine.step()
    machine.check_plans()
