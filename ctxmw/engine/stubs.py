"""The wording of everything that stands in for hidden text. `tool` is recall's name, or "" if it isn't offered."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

from msgspec.structs import replace

from ctxmw.engine.message import Call, Message, strings_in
from ctxmw.engine.tokens import estimate_json
from ctxmw.engine.words.binding import BINDS
from ctxmw.engine.words.rules import Span, notable_spans

SMALL_RESULT = 32
"""Tokens below which a stub would save nothing worth the loss."""
LONG_ARGUMENT = 160
_MARKS = ("[sent whole, hidden here", " characters cut]", " characters cut; recall", "cleared; recall")
_ARGUMENT_HEAD = 60
_ITEMS_KEPT = 3
_KEYS_KEPT = 16
_DEPTH_KEPT = 4
_LAST_SPACE = re.compile(r".*\s", re.DOTALL)
_FIRST_SPACE = re.compile(r"\s")
_BOUNDARY_SEARCH = 400
_RULE_CHARACTERS = 160
"""Room for a rule or two in even the shortest cut of a user's message."""


def encodable(text: str) -> str:
    """The SDKs can't send half of a surrogate pair, so one in the history would fail every later call."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def pointer(tool: str, ref: int) -> str:
    return f"; {tool} ref={ref}" if tool else ""


def stub(message: Message, ref: int, tool: str, names: str = "") -> Message:
    text = f"[{'error, ' if message.failed else ''}cleared{pointer(tool, ref)}]"
    if names:
        text += f" Names in the cleared steps: {names}"
    return replace(message, text=text, media=())


def without_media(message: Message) -> Message:
    kinds = ", ".join(item.kind for item in message.media[:8])
    return replace(message, text=f"{message.text}\n[left out for its size: {kinds}]".lstrip(), media=())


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


def longest_value(call: Call) -> int:
    """The `size` from which `shorten_arguments` has next to nothing to cut. A table may be long without any text."""
    texts = [len(text) for text in strings_in(call.arguments)]
    return max([*texts, 4 * (estimate_json(call.arguments) - sum(texts))])


def shorten_arguments(call: Call, ref: int, tool: str, size: int = LONG_ARGUMENT) -> Call:
    """The call with its long values cut. Keys and types stay, so that it still looks like a valid call."""
    mark = f"…[sent whole, hidden here{pointer(tool, ref)}]"
    head = _ARGUMENT_HEAD if size == LONG_ARGUMENT else size

    def cut(value: Any, depth: int) -> Any:
        if isinstance(value, str):
            return encodable(head_of(value, head) + mark if len(value) > size and not _is_path(value) else value)
        if not isinstance(value, dict | list):
            return value
        if depth > _DEPTH_KEPT:
            return mark
        if isinstance(value, dict):
            if len(value) > _KEYS_KEPT and estimate_json(value) > size // 4:
                value = {**dict(islice(value.items(), _KEYS_KEPT)), "…": mark}
            return {key: cut(item, depth + 1) for key, item in value.items()}
        if len(value) > _ITEMS_KEPT and estimate_json(value) > size // 4:
            return [*(cut(item, depth + 1) for item in value[:1]), mark]
        return [cut(item, depth + 1) for item in value]

    arguments = cut(dict(call.arguments), 0)
    return call if arguments == call.arguments else replace(call, arguments=arguments)


def is_imitated(arguments: object) -> bool:
    """A model may copy one of our marks into a call, and take the text that it stands for as sent."""
    return any(mark in text for text in strings_in(arguments) for mark in _MARKS)


def with_warning_of_discard(message: Message, tool: str) -> Message:
    how = f" Read what is missing with {tool}." if tool else ""
    warning = f"[A call was not run, since it held a mark like those that stand for hidden text here.{how}]"
    return replace(message, text=f"{message.text}\n\n{warning}")


def with_warning_if_imitated(call: Call, result: Message) -> Message:
    if not is_imitated(call.arguments):
        return result
    warning = "[This call held a placeholder in place of real text. Check its effect, and send the text in full.]"
    return replace(result, text=f"{result.text}\n{warning}")


def head_of(text: str, size: int) -> str:
    """Cuts fall between lines, or at least between words: half a secret would slip past a redactor."""
    head = text[:size]
    if len(text) <= size:
        return head
    start = max(size // 2, size - _BOUNDARY_SEARCH)
    if (newline := head.rfind("\n", start)) >= 0:
        return head[:newline]
    space = _LAST_SPACE.match(head, max(0, size - _BOUNDARY_SEARCH))
    return head[: space.end() - 1] if space and space.end() > size // 4 else head


def tail_of(text: str, size: int) -> str:
    tail = text[len(text) - size :]
    if (newline := tail.find("\n", 0, min(size // 2, _BOUNDARY_SEARCH))) >= 0:
        return tail[newline + 1 :]
    space = _FIRST_SPACE.search(tail, 0, _BOUNDARY_SEARCH)
    return tail[space.end() :] if space else tail


def _is_path(value: str) -> bool:
    return len(value) < 2 * LONG_ARGUMENT and "/" in value and not _FIRST_SPACE.search(value)
