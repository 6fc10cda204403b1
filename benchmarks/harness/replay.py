"""Play a transcript through a real bot. The provider gives the recorded replies and the tools the recorded results."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from unittest.mock import patch

from benchmarks.harness.blindness import borrowed, without_index
from benchmarks.harness.scores import USUAL, Call, Run
from benchmarks.harness.summarisers import Summariser, fact_free
from benchmarks.harness.tokens import cached_o200k
from benchmarks.harness.transcripts import Transcript, arguments_of, calls_of, with_calls
from ctxmw.cli.blindness import missing, values_in
from ctxmw.cli.simulation import summary_tokens
from ctxmw.runtime import background
from ctxmw.testing import FakeProvider, Reply, Request, ToolCall

UNLIMITED = 10**9

Ask = Callable[[list[dict]], object]
"""Adds messages to a bot's conversation, and runs it until it has answered."""
Bot = Callable[["Replay"], Ask]


def asks_for_summary(request: Request) -> bool:
    """Or for notes. The peers send no tools with theirs. ctxmw does, to keep the cache."""
    return not request.tools or bool(instruction_in(request))


def tokens_asked_for(request: Request) -> int:
    """The peers state no length, so any that their requests hold is the conversation's and not theirs."""
    return summary_tokens(instruction_in(request))


def instruction_in(request: Request) -> str:
    """What ctxmw asks for, if this is its own request for a summary or notes."""
    last = request.messages[-1]
    return last.text if last.role == "user" and last.text.startswith("[Context checkpoint]") else ""


def wait_for_summaries() -> None:
    """So that a background summary is always ready for the next call, and every run gives the same figures."""
    while background.pending():
        time.sleep(0.001)


class Replay:
    def __init__(
        self,
        transcript: Transcript,
        window: int,
        count: Callable[[str], int] = cached_o200k,
        summariser: Summariser = fact_free,
    ) -> None:
        self.transcript, self.window = transcript, window
        self.system = transcript.system or "You are an assistant."
        self.model = f"replay-{uuid.uuid4().hex}"  # ctxmw remembers what it learns of a model
        self.provider = FakeProvider(self._answer, window=window, count=count, max_bytes=UNLIMITED)
        self.run = Run(transcript.source)
        self.resources = ExitStack()
        """Closed when the run ends."""
        self._count, self._summariser = count, summariser
        self._results = {m["tool_call_id"]: m["content"] for m in transcript.messages if m["role"] == "tool"}
        self._next = 0
        """The position of the first message that has not been played."""
        self._awaited = 0
        """The reply that the bot is calling for. Unlike `_next`, it stays put while a background summary is written."""
        self._previous: Request | None = None
        self._skipped, self._is_cold, self._is_paused = 0.0, False, False
        self._lock = threading.Lock()

    def play(self, bot: Bot, *, preloaded: int = 0) -> Run:
        """The first `preloaded` messages are handed over as history. An error ends the run, and is recorded."""
        messages, now = self.transcript.messages, time.time
        with self.provider, self.resources, patch("time.time", lambda: now() + self._skipped):
            ask = bot(self)
            try:
                while self._next < len(messages):
                    start, self._next = self._next, self._reply_from(max(self._next, preloaded))
                    self._pause()
                    ask(messages[start : self._next])
                    if calls_of(messages[self._next - 1]) or messages[self._next - 1]["role"] != "assistant":
                        raise RuntimeError("the bot stopped in the middle of a turn")
            except Exception as error:
                self.run.failure = f"{self.transcript.name}, message {self._next}: {error!r:.200}"
            wait_for_summaries()
            self._forget_requests()
        return self.run

    def result(self, call_id: str) -> str:
        self._pause()
        return self._results[call_id]

    def _reply_from(self, start: int) -> int:
        messages = self.transcript.messages
        return next(at for at in range(start, len(messages)) if messages[at]["role"] == "assistant")

    def _pause(self) -> None:
        """Let the recorded time before the next reply pass, once, however many tools are running."""
        with self._lock:
            if self._is_paused:
                return
            wait_for_summaries()
            self._awaited = self._reply_from(self._next)
            seconds = self.transcript.messages[self._awaited].get("pause") or 0
            self._skipped += seconds
            self._is_paused, self._is_cold = True, seconds > USUAL.cache_seconds
            if self._is_cold:
                self.provider.expire_cache()

    def _answer(self, request: Request) -> Reply:
        self._forget_requests()
        if asks_for_summary(request):
            text = self._summariser(tokens_asked_for(request), list(_shown(request)), self.transcript, self._awaited)
            self.run.calls.append(Call(request.tokens, request.cached_tokens, self._count(text), is_summary=True))
            return Reply(text)
        position = self._reply_from(self._next)
        recorded = self.transcript.messages[position]
        calls = [ToolCall(call["function"]["name"], arguments_of(call), call["id"]) for call in calls_of(recorded)]
        self.run.calls.append(self._score(request, position))
        self._next, self._previous, self._is_paused = position + 1, request, False
        return Reply(recorded["content"] or ("" if calls else "Done."), calls)

    def _score(self, request: Request, position: int) -> Call:
        last_reply = max((part.turn for part in request.parts if part.role == "assistant"), default=-1)
        needed = borrowed(self.transcript)[position]
        return Call(
            request.tokens,
            request.cached_tokens,
            self._count(with_calls(self.transcript.messages[position])),
            new=sum(part.tokens for part in request.parts if part.turn >= last_reply),
            is_cold=self._is_cold,
            missing=len(missing(needed, _shown(request))),
            is_blind_without_index=bool(missing(needed, map(without_index, _shown(request)))),
            follows_edit=bool(self._previous and not request.extends(self._previous)),
        )

    def _forget_requests(self) -> None:
        """Thousands of whole prompts would take gigabytes."""
        self.run.refusals += len(self.provider.refused)
        self.provider.requests.clear()


def _shown(request: Request) -> Iterator[str]:
    for part in reversed(request.parts):
        yield from values_in(part.call.arguments) if part.call else [part.text]
