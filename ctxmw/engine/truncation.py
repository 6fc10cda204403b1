"""How a message reads once it has been cut to a size. `tool` is recall's name, or "" if it isn't offered."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxmw.engine.history import History
from ctxmw.engine.message import Message
from ctxmw.engine.stubs import pointer, shorten_arguments
from ctxmw.engine.text import head_of, tail_of
from ctxmw.engine.words.binding import BINDS
from ctxmw.engine.words.rules import Span, notable_spans

_RULE_CHARACTERS = 160
"""Room for a rule or two in even the shortest cut of a user's message."""


def truncated(history: History, ref: int, message: Message, size: int, tool: str) -> Message:
    """The message at `ref`, with its text and each of its calls' arguments cut to about `size` characters."""
    calls = tuple(shorten_arguments(call, ref, tool, size) for call in message.calls)
    rules = rules_within(history.messages[ref].text, history.feature(rule_spans, ref), size)
    return replace(message, text=shorten(message.text, size, ref, tool, rules), calls=calls)


def shorten(text: str, size: int, ref: int, tool: str, rules: Sequence[str] = ()) -> str:
    """Keep about `size` characters of head and tail, and any `rules`. Say what is missing and how to read it."""
    if len(text) <= size:
        return text
    size = max(size - sum(map(len, rules)), size // 2)
    head = head_of(text, size * 2 // 3)
    tail = tail_of(text, size // 3)
    how = f"{pointer(tool, ref)} offset={len(head)}" if tool else ""
    saved = "".join(f"{rule} […]\n" for rule in rules if rule not in head and rule not in tail)
    return f"{head}\n[… {len(text) - len(head) - len(tail):,} characters cut{how}]\n{saved}{tail}"


def rule_spans(message: Message) -> list[Span]:
    """Where a user's message sets or changes a standing rule, the surest first."""
    is_the_users = message.role == "user" and not message.injected
    spans = [span for span in notable_spans(message.text) if span.score >= BINDS or span.change] if is_the_users else []
    return sorted(spans, key=lambda span: (bool(span.change), span.score), reverse=True)


def rules_within(text: str, spans: Sequence[Span], size: int) -> list[str]:
    """Those that a text keeps when it is cut to `size`, in their own order."""
    left, kept = max(size // 2, _RULE_CHARACTERS), set[tuple[int, int]]()
    for span in spans:
        ranges = {span.context or (span.start, span.end), (span.start, span.end)} - kept
        if (length := sum(end - start for start, end in ranges)) <= left:
            left -= length
            kept |= ranges
    return list(dict.fromkeys(text[start:end] for start, end in sorted(kept)))
