"""A stored conversation, in the engine's neutral form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec.structs import replace

from ctxmw.cli.terminal import one_line
from ctxmw.engine.effects import Usage
from ctxmw.engine.history import History
from ctxmw.engine.message import OURS, Message, strings_in
from ctxmw.engine.view import View
from ctxmw.runtime.host import Format, Tool, system_tokens
from ctxmw.runtime.reader import Reader

_RECALL_CHARACTERS = 8_000


class Original(NamedTuple):
    """The messages as the file has them, and the way to put others in their place."""

    format: Format[Any]
    units: list[Any]
    replace: Callable[[Sequence[int], list[Any], bool], None]
    """Takes each new unit's ref, the units, and whether the history was cut."""
    doubt: str = ""
    """Why a repair might lose something that was not understood."""


class Spent(NamedTuple):
    """What the file records of one model call."""

    usage: Usage
    usd: float | None = None

    def plus(self, other: "Spent") -> "Spent":
        """With another call that was paid for, but left no reply of its own."""
        usd = self.usd + other.usd if self.usd and other.usd else None
        return Spent(replace(self.usage, other_passes=(*self.usage.other_passes, other.usage)), usd)


@dataclass(kw_only=True)
class Transcript:
    name: str
    messages: list[Message]
    """Without the system prompt."""
    kind: str = ""
    system: str = ""
    tools: tuple[Tool, ...] = ()
    model: str = ""
    times: dict[int, float] = field(default_factory=dict)
    """When the assistant's messages were written, in seconds, as far as that is recorded."""
    spent: dict[int, Spent] = field(default_factory=dict)
    """By the ref of each reply, as far as that is recorded."""
    limit: int | None = None
    """The window that the host worked with, if it says."""
    plan: object = None
    sent_from: int = 0
    """The host has itself replaced the messages before this one with `own_summary`."""
    own_summary: str = ""
    compacted_at: int = 0
    """How many messages there were when it did so."""
    awaits_results: bool = False
    """The record ends at a reply by its nature, so the lack of that reply's results is no fault."""
    original: Original | None = None
    """None if the conversation can't be written back."""

    def note_compaction(self, summary: str, *, kept: int, later: int) -> None:
        """The host now sends its summary and the last `kept` messages, of which `later` came after the summary."""
        self.own_summary = summary
        self.sent_from, self.compacted_at = (max(0, len(self.messages) - count) for count in (kept, later))

    @property
    def replies(self) -> list[int]:
        """The refs of the messages that a model call produced."""
        return [ref for ref, message in enumerate(self.messages) if ref and message.role == "assistant"]

    @property
    def preamble_tokens(self) -> tuple[int, int]:
        """The sizes of the system prompt and of the tools."""
        return system_tokens(self.system) if self.system else 0, sum(tool.tokens for tool in self.tools)

    def history(self) -> History:
        """As the runtime reads it, with the frameworks' own text recognised."""
        reader = Reader(NEUTRAL, None)
        reader.sync(self.messages, _RECALL_CHARACTERS, None)
        return reader.history


class NeutralFormat:
    """For messages that have been read already."""

    watched = ()

    def read(self, message: Message) -> Message:
        return message

    create = read

    def rewrite(self, original: Message, was: Message, wanted: Message) -> Message:
        return wanted


NEUTRAL = NeutralFormat()


def label(history: History, ref: int) -> str:
    """What a message is, in a few words."""
    message = history.messages[ref]
    if message.role == "tool":
        return f"{history.call_of(ref).name} result" if ref in history.pairs.callers else "result"
    if message.calls:
        return f"{', '.join(dict.fromkeys(call.name for call in message.calls))} call"
    return "framework text" if message.injected else message.role


def preview(history: History, ref: int) -> str:
    """How a message begins. A result is better known by what was asked for."""
    message = history.messages[ref]
    calls = [history.call_of(ref)] if ref in history.pairs.callers else message.calls
    asked = next((text for call in calls for text in strings_in(call.arguments)), "")
    if len(asked) > 40 and "/" in asked and " " not in asked:  # a path says most at its end
        asked = "…" + asked[-39:]
    if message.role == "tool" and asked:
        return one_line(f"{one_line(asked, 40)} → {message.text[:200]}", 70)
    return one_line(asked or message.text, 70)


def checkpoint_text(view: View) -> str:
    written = zip(view.refs[: view.tail], view.messages, strict=False)
    return "\n\n".join(message.text for ref, message in written if ref == OURS)
