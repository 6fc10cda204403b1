"""How a message reads once it has been cut to a size. `tool` is recall's name, or "" if it isn't offered."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

from msgspec.structs import replace

from ctxmw.engine.detect.marks import SHORTENED_ARGUMENT
from ctxmw.engine.detect.rules.find import statements_in
from ctxmw.engine.detect.rules.score import LIKELY_RULE
from ctxmw.engine.history import History
from ctxmw.engine.message import OURS, Call, Message, strings_in
from ctxmw.engine.paths import is_path
from ctxmw.engine.records import cut_middle, page_end
from ctxmw.engine.stubs import pointer
from ctxmw.engine.text import encodable, head_of
from ctxmw.engine.tokens import estimate, estimate_json

_RULE_CHARACTERS = 160
"""Enough for a rule or two, which even the shortest cut of a user's message keeps."""
_LONGEST_TAIL = 8_000
"""Characters. Enough for a log's verdict or a table's totals, and no more: reading the rest sends them again."""
_TAIL_DIVISOR = 3
"""The tail gets this fraction of a cut text. The head gets more, since it says what the text is."""
_LONG_ARGUMENT, _ARGUMENT_HEAD = 160, 60
"""Characters. In a pruned call, a string over `_LONG_ARGUMENT` is cut to `_ARGUMENT_HEAD`, to show what it was."""
_ITEMS_KEPT, _KEYS_KEPT, _DEPTH_KEPT = 3, 16, 4
"""Lists, objects and nesting up to these sizes keep their shape. Larger ones are data, and are cut like long text."""
_CHARS_A_TOKEN = 4
"""To compare the size of JSON, which is estimated in tokens, with a size in characters."""
_PAGE_HEADING = re.compile(r'#\w+ ref (\d+) (?:.*"|[^,\n]*)(?:, offset (\d+)-)?.*\n')
"""The first line of what recall answers to a read."""


def truncated(history: History, ref: int, message: Message, size: int, tool: str) -> Message:
    """The message at `ref`, with its text and each of its calls' arguments cut to about `size` characters."""
    calls = tuple(shorten_arguments(call, ref, tool, size) for call in message.calls)
    known = history.cache(truncated)  # every edit renders the view anew, and counting records takes a while
    asked = message.text, size, tool
    if ref not in known or known[ref][0] != asked:
        known[ref] = asked, _truncated_text(history, ref, *asked)
    return replace(message, text=known[ref][1], calls=calls)


def shorten(text: str, size: int, ref: int, tool: str, rules: Sequence[str] = ()) -> str:
    """Keep about `size` characters of head and tail, and any `rules`. Say what is missing and how to read it."""
    if len(text) <= size:
        return text
    size = max(size - sum(map(len, rules)), size // 2)
    tail_size = min(size // _TAIL_DIVISOR, _LONGEST_TAIL)
    cut = cut_middle(text, size - tail_size, tail_size)
    head, tail = text[: cut.head_end], text[cut.tail_start :]
    saved = "".join(f"{rule} […]\n" for rule in rules if rule not in head and rule not in tail)
    return f"{head}\n{_mark(cut.tail_start - cut.head_end, tool, ref, cut.head_end, cut.missing)}\n{saved}{tail}"


def shorten_to_tokens(text: str, tokens: int) -> str:
    """The text within a token budget, any cut marked."""
    size = estimate(text)
    return text if size <= tokens else shorten(text, len(text) * tokens // size, OURS, "")


def longest_value(call: Call) -> int:
    """The characters of the call's longest string, or of all its numbers and keys together if that is more.

    With a larger `size`, `shorten_arguments` cuts next to nothing.
    """
    texts = [len(text) for text in strings_in(call.arguments)]
    return max([*texts, _CHARS_A_TOKEN * (estimate_json(call.arguments) - sum(texts))])


def shorten_arguments(call: Call, ref: int, tool: str, size: int = _LONG_ARGUMENT) -> Call:
    """The call with its long values cut. Keys and types stay, so that it still looks like a valid call."""
    mark = f"…{SHORTENED_ARGUMENT}{pointer(tool, ref)}]"
    head = _ARGUMENT_HEAD if size == _LONG_ARGUMENT else size

    def cut(value: Any, depth: int) -> Any:
        if isinstance(value, str):
            is_long = len(value) > size and not is_path(value, "loose")
            return encodable(head_of(value, head) + mark if is_long else value)
        if not isinstance(value, dict | list):
            return value
        if depth > _DEPTH_KEPT:
            return mark
        if isinstance(value, dict):
            if len(value) > _KEYS_KEPT and estimate_json(value) > size // _CHARS_A_TOKEN:
                value = {**dict(islice(value.items(), _KEYS_KEPT)), "…": mark}
            return {key: cut(item, depth + 1) for key, item in value.items()}
        if len(value) > _ITEMS_KEPT and estimate_json(value) > size // _CHARS_A_TOKEN:
            return [*(cut(item, depth + 1) for item in value[:1]), mark]
        return [cut(item, depth + 1) for item in value]

    arguments = cut(dict(call.arguments), 0)
    return call if arguments == call.arguments else replace(call, arguments=arguments)


def _truncated_text(history: History, ref: int, text: str, size: int, tool: str) -> str:
    if history.tool_of(ref) == tool and len(text) > size and (heading := _PAGE_HEADING.match(text)):
        # Keep only the head of a page from recall. Its last line gives the next offset, which would skip the gap.
        start = heading.end()
        end = page_end(text, start, max(size, start + size // 2))
        if end < text.rfind("\n"):
            offset = int(heading[2] or 0) + end - start
            return f"{text[:end]}\n{_mark(len(text) - end, tool, int(heading[1]), offset)}"
    original = history.messages[ref]
    return shorten(text, size, ref, tool, _rules_kept(original.text, size) if original.is_request else ())


def _mark(characters: int, tool: str, ref: int, offset: int, rows: str = "") -> str:
    how = f"{pointer(tool, ref)} offset={offset}" if tool else ""
    return f"[… {rows and f'{rows}, '}{characters:,} characters cut{how}]"


def _rules_kept(text: str, size: int) -> list[str]:
    """The rules that a user's message keeps when it is cut to `size`, in their own order. They may take half of it.

    Changes to rules are chosen first, and then the surest rules.
    """
    rules = [found for found in statements_in(text) if found.score >= LIKELY_RULE or found.change]
    left, kept = max(size // 2, _RULE_CHARACTERS), set[tuple[int, int]]()
    for rule in sorted(rules, key=lambda rule: (bool(rule.change), rule.score), reverse=True):
        ranges = set(rule.ranges) - kept
        if (length := sum(end - start for start, end in ranges)) <= left:
            left -= length
            kept |= ranges
    return list(dict.fromkeys(text[start:end] for start, end in sorted(kept)))
