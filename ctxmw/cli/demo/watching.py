"""Record a live run from its HTTP traffic, so that every size shown is the provider's own count."""

import json
from collections.abc import Callable
from itertools import accumulate
from typing import Any

from ctxmw.cli.blindness import borrowed, missing, texts_of
from ctxmw.cli.models import Model
from ctxmw.cli.record import Record, Step
from ctxmw.engine.budget import RECALL_TOKENS
from ctxmw.engine.effects import Usage
from ctxmw.engine.events import Event
from ctxmw.engine.history import History, tokens_of
from ctxmw.engine.message import Message
from ctxmw.formats.openai_chat import CHAT, read_usage

_NOTE = (
    "A live run: sizes with ctxmw are the provider's own counts, and its bill includes summaries and recall. The "
    "line without ctxmw adds an estimate of what was hidden, and gets a prompt cache that never misses."
)


class Watcher:
    def __init__(self, window: int, advance: Callable[[], None]) -> None:
        self.steps: list[Step] = []
        self.overflow = ""
        """How the run outgrew the window, if it did."""
        self._window, self._advance = window, advance
        self._events: list[Event] = []
        self._summaries: list[Usage] = []

    def on_event(self, event: Event) -> None:
        self._events.append(event)

    def on_response(self, response: Any) -> None:
        response.read()
        if not response.is_success:
            return
        sent = list(map(CHAT.read, json.loads(response.request.content)["messages"]))
        usage = read_usage(response.json().get("usage"))
        usage = usage if usage.input else Usage(sum(map(tokens_of, sent)))  # some servers report none
        if self._events and self._events[-1].kind == "compaction_start":
            self._summaries.append(usage)
            return
        if usage.input > self._window:
            # A real model's window is larger than the demo's, and going on would only cost money.
            self.overflow = f"{usage.input:,} tokens is over the demo's limit of {self._window:,}, so it was stopped"
            raise OverflowError(self.overflow)
        self.steps.append(Step(0, sent[1:], usage, usage, self._summaries, self._events))
        self._events, self._summaries = [], []
        self._advance()

    def record(self, name: str, model: Model, stored: list[Message]) -> Record:
        record = Record(name, model, History(stored), _NOTE)
        sizes = list(accumulate(record.history.tokens, initial=0))
        replies = [ref for ref, message in enumerate(stored) if message.role == "assistant"]
        texts, cached = {message.text for message in stored}, 0
        needed = borrowed(stored)
        for ref, step in zip(replies, self.steps, strict=False):
            whole = step.usage.input - RECALL_TOKENS + sizes[ref] - sum(map(tokens_of, step.sent))
            written = (message.text for message in step.sent if message.role != "tool" and message.text not in texts)
            unmanaged, cached = Usage(whole, min(cached, whole), step.usage.output), whole
            unseen = len(missing(needed[ref], (text for message in step.sent for text in texts_of(message))))
            record.add(step._replace(ref=ref, unmanaged=unmanaged, checkpoint="\n\n".join(written), missing=unseen))
        return record
