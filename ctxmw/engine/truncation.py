"""How a message reads once it has been cut to a size. `tool` is recall's name, or "" if it isn't offered."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from ctxmw.engine.detect.rules.find import RuleCandidate, find_rules
from ctxmw.engine.detect.rules.score import LIKELY_RULE
from ctxmw.engine.history import History
from ctxmw.engine.message import OURS, Message
from ctxmw.engine.records import cut_middle, page_end
from ctxmw.engine.stubs import pointer, shorten_arguments
from ctxmw.engine.tokens import estimate

_RULE_CHARACTERS = 160
"""Room for a rule or two in even the shortest cut of a user's message."""
_LONGEST_TAIL = 8_000
"""Characters. Enough for a log's verdict or a table's totals, and no more: reading the rest sends them again."""
_PAGE_HEADING = re.compile(r'#\w+ ref (\d+) (?:.*"|[^,\n]*)(?:, offset (\d+)-)?.*\n')
"""The first line of what recall answers to a read."""


def truncated(history: History, ref: int, message: Message, size: int, tool: str) -> Message:
    """The message at `ref`, with its text and each of its calls' arguments cut to about `size` characters."""
    calls = tuple(shorten_arguments(call, ref, tool, size) for call in message.calls)
    known = history.notes(truncated)  # every edit renders the view anew, and counting records takes a while
    asked = message.text, size, tool
    if ref not in known or known[ref][0] != asked:
        known[ref] = asked, _truncated_text(history, ref, *asked)
    return replace(message, text=known[ref][1], calls=calls)


def shorten(text: str, size: int, ref: int, tool: str, rules: Sequence[str] = ()) -> str:
    """Keep about `size` characters of head and tail, and any `rules`. Say what is missing and how to read it."""
    if len(text) <= size:
        return text
    size = max(size - sum(map(len, rules)), size // 2)
    tail_size = min(size // 3, _LONGEST_TAIL)
    cut = cut_middle(text, size - tail_size, tail_size)
    head, tail = text[: cut.head_end], text[cut.tail_start :]
    saved = "".join(f"{rule} […]\n" for rule in rules if rule not in head and rule not in tail)
    return f"{head}\n{_mark(cut.tail_start - cut.head_end, tool, ref, cut.head_end, cut.missing)}\n{saved}{tail}"


def shorten_to_tokens(text: str, tokens: int) -> str:
    """The text within a token budget, any cut marked."""
    size = estimate(text)
    return text if size <= tokens else shorten(text, len(text) * tokens // size, OURS, "")


def _truncated_text(history: History, ref: int, text: str, size: int, tool: str) -> str:
    is_recalled = tool and ref in history.pairs.callers and history.call_of(ref).name == tool
    if is_recalled and len(text) > size and (heading := _PAGE_HEADING.match(text)):
        # A page that is too long becomes a shorter page. With its tail it would say to go on from past the gap.
        start = heading.end()
        end = page_end(text, start, max(size, start + size // 2))
        if end < text.rfind("\n"):
            offset = int(heading[2] or 0) + end - start
            return f"{text[:end]}\n{_mark(len(text) - end, tool, int(heading[1]), offset)}"
    rules = rules_within(history.messages[ref].text, history.feature(rule_spans, ref), size)
    return shorten(text, size, ref, tool, rules)


def _mark(characters: int, tool: str, ref: int, offset: int, rows: str = "") -> str:
    how = f"{pointer(tool, ref)} offset={offset}" if tool else ""
    return f"[… {rows and f'{rows}, '}{characters:,} characters cut{how}]"


def rule_spans(message: Message) -> list[RuleCandidate]:
    """Where a user's message sets or changes a standing rule, the surest first."""
    is_the_users = message.role == "user" and not message.injected
    spans = (
        [span for span in find_rules(message.text) if span.score >= LIKELY_RULE or span.change] if is_the_users else []
    )
    return sorted(spans, key=lambda span: (bool(span.change), span.score), reverse=True)


def rules_within(text: str, spans: Sequence[RuleCandidate], size: int) -> list[str]:
    """Those that a text keeps when it is cut to `size`, in their own order."""
    left, kept = max(size // 2, _RULE_CHARACTERS), set[tuple[int, int]]()
    for span in spans:
        ranges = {span.context or (span.start, span.end), (span.start, span.end)} - kept
        if (length := sum(end - start for start, end in ranges)) <= left:
            left -= length
            kept |= ranges
    return list(dict.fromkeys(text[start:end] for start, end in sorted(kept)))
