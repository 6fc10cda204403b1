"""The scripted model, its tools, and conversations to start from."""

import io
import random
import re
import threading
from itertools import pairwise

from PIL import Image

from ctxmw.testing import Message, Reply, ToolCall

WINDOW = 4_000
NOTES = "The ferry to the island leaves at dawn."
_VOCABULARY = """river stone market window garden letter engine harbour winter candle bridge forest copper meadow signal
the a of and to in with from over near was had kept found made took left saw"""
_ORDER = re.compile(r"read (\w+) x(\d+)(?: by (\d+))?")


def prose(seed, tokens):
    """About that many tokens, in lines, the same for the same seed."""
    words = random.Random(seed).choices(_VOCABULARY.split(), k=tokens * 5 // 6)
    return "\n".join(" ".join(words[start : start + 12]) + "." for start in range(0, len(words), 12))


def is_summary(request):
    """Whether ctxmw asks for a summary, or for notes."""
    return any(last.role == "user" and last.text.startswith("[Context checkpoint]") for last in request.messages[-1:])


def is_for_notes(request):
    return is_summary(request) and "are about to be cleared" in request.messages[-1].text[:120]


def summaries(provider):
    return [request for request in provider.requests if is_summary(request) and not is_for_notes(request)]


def asked_for_notes(provider):
    return [request for request in provider.requests if is_for_notes(request)]


def answered(provider):
    """The agent's own requests that the provider took."""
    return [request for request in provider.accepted if not is_summary(request)]


def last(provider):
    return answered(provider)[-1]


def said_by(role, request):
    return "\n".join(message.text for message in request.messages if message.role == role)


def breaks(requests):
    """How many requests did not extend the one before."""
    return sum(not later.extends(earlier) for earlier, later in pairwise(requests))


def kinds(events):
    return [event.kind for event in events]


def chat(turns, tokens=150, topic="topic"):
    """Stored talk. Turn 3 can be recognised by "topic-3"."""
    messages = []
    for turn in range(turns):
        messages.append(Message("user", f"Tell me about {topic}-{turn}."))
        messages.append(Message("assistant", f"On {topic}-{turn}:\n{prose(turn, tokens)}"))
    return messages


def exchange(*names, tokens=300, tool="read"):
    """One step of parallel calls with their results."""
    calls = tuple(ToolCall(tool, {"name": name}, f"call_{name}") for name in names)
    results = [Message("tool", page(name, tokens), call_id=f"call_{name}") for name in names]
    return [Message("assistant", calls=calls), *results]


def work(steps, tokens=300, request="Go through the archive."):
    """A stored turn that read old0, old1 and so on."""
    read = [message for step in range(steps) for message in exchange(f"old{step}", tokens=tokens)]
    return [Message("user", request), *read, Message("assistant", "I have been through it.")]


def page(name, tokens):
    return (
        f"start of {name}\n{prose(name, tokens // 2)}\nmiddle of {name}\n{prose(name * 2, tokens // 2)}\nend of {name}"
    )


def png(seed, side):
    """Noise, so that it takes about three bytes a pixel."""
    file = io.BytesIO()
    Image.frombytes("RGB", (side, side), random.Random(seed).randbytes(side * side * 3)).save(file, "PNG")
    return file.getvalue()


def calling(tool, **arguments):
    return Reply(calls=[ToolCall(tool, arguments)])


def grow(bot, until, tokens=200, most=60):
    """Chat on until a condition holds."""
    for turn in range(most):
        bot.ask(f"Here is part {len(bot.provider.requests)}:\n{prose(turn, tokens)}")
        if until():
            return
    raise AssertionError(f"it did not happen in {most} turns")


def ask_until(bot, condition, wait=True, most=20):
    """Ask questions until a condition holds. Some are long, since only growth starts a search for spent text."""
    for turn in range(1, most + 1):
        more = "" if turn % 6 else prose(turn, 1_300)
        assert bot.ask(f"Question {len(bot.provider.requests)}?{more}", wait=wait) == "Done."
        if condition():
            return
    raise AssertionError(f"it did not happen in {most} turns")


class Model:
    """Answers "Done.". Told "read doc x6 by 2", it first reads doc0 to doc5, two a step."""

    def __init__(self):
        self.page_tokens = 300
        self.pages = {}
        self.answer = "Done."
        self.thinking = ""
        self.script = []
        """Replies, or functions of the request, to play before anything else."""
        self.summary = self.numbered_summary
        """A reply to a request for a summary, or a function of that request."""
        self.notes = f"## Notes\n{NOTES}"
        """The same for a request for notes."""
        self.gate = threading.Event()
        """Summaries and notes wait until it is set."""
        self.gate.set()
        self.ran = []
        self._summaries, self._orders, self._steps = 0, set(), []

        def read(name: str) -> str:
            """Read a page."""
            self.ran.append(name)
            return self.pages.get(name) or page(name, self.page_tokens)

        self.tools = [read]

    def numbered_summary(self, request):
        self._summaries += 1
        return f"## Goal\nHelp the user.\n## Findings\nThese are notes number {self._summaries}.\n## Next step\nGo on."

    def __call__(self, request):
        if is_summary(request):
            assert self.gate.wait(60), "the agent waited for a summary"
            reply = self.notes if is_for_notes(request) else self.summary
            return reply(request) if callable(reply) else reply
        if self.script:
            step = self.script.pop(0)
            return step(request) if callable(step) else step
        order = _ORDER.search(request.messages[-1].text) if request.messages[-1].role == "user" else None
        if order and order[0] not in self._orders:
            self._orders.add(order[0])
            names, width = [f"{order[1]}{number}" for number in range(int(order[2]))], int(order[3] or 1)
            self._steps = [names[start : start + width] for start in range(0, len(names), width)]
        while self._steps and self._steps[0][0] in self.ran:  # a reply that was thrown away is given again
            del self._steps[0]
        if self._steps:
            return Reply(calls=[ToolCall("read", {"name": name}) for name in self._steps[0]], thinking=self.thinking)
        return Reply(self.answer, thinking=self.thinking)
