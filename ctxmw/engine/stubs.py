"""The wording of everything that stands in for hidden text. `tool` is recall's name, or "" if it isn't offered."""

from itertools import islice
from typing import Any

from msgspec.structs import replace

from ctxmw.engine.detect.outcomes import outcome_of
from ctxmw.engine.message import Call, Message, strings_in
from ctxmw.engine.paths import is_path
from ctxmw.engine.text import encodable, head_of
from ctxmw.engine.tokens import estimate, estimate_json

SMALL_RESULT = 200
"""Tokens below which a result stays until a checkpoint: ids and outcomes are in these, and they cost little."""
TINY_RESULT = 32
"""Tokens below which a stub would save nothing worth the loss."""
STUB_TOKENS = 16
LONG_ARGUMENT = 160
_ARGUMENT_HEAD = 60
_ITEMS_KEPT = 3
_KEYS_KEPT = 16
_DEPTH_KEPT = 4


def pointer(tool: str, ref: int) -> str:
    return f"; {tool} ref={ref}" if tool else ""


def stub(message: Message, ref: int, tool: str, names: str = "") -> Message:
    """How the call ended, and how much is hidden."""
    outcome = f"{outcome_of(message)}, " if message.role == "tool" else ""
    text = f"[{outcome}{_amount(message)} cleared{pointer(tool, ref)}]"
    if names:
        text += f" Names in the cleared steps: {names}"
    return replace(message, text=text, media=())


def superseded(message: Message, later: Message, ref: int, tool: str) -> Message:
    """A result that a later one shows again. Only what is the same goes, or only the image of a screenshot."""
    if message.media:
        mark = f"[{_amount(replace(message, text=''))} cleared{pointer(tool, ref)}]"
        return replace(message, text=f"{message.text}\n{mark}".lstrip(), media=())
    cleared, lines = stub(message, ref, tool), lines_not_in(later.text, message.text)
    rest = f", but for these lines:\n{lines}" if lines else "."
    return replace(cleared, text=f"{cleared.text} A later result has all of it{rest}")


def lines_not_in(other: str, text: str) -> str:
    known = frozenset(other.splitlines()) if other != text else None
    return "\n".join(line for line in text.splitlines() if line not in known) if known is not None else ""


def with_notes(message: Message, notes: str) -> Message:
    text = f"[My notes on the results cleared above:]\n{notes}\n[End of notes]\n\n{message.text}"
    return replace(message, text=text.rstrip() if not message.text else text)


def _amount(message: Message) -> str:
    size, media = estimate(message.text), message.media
    tokens = [f"{round(size, 2 - len(str(size))):,} tokens"] if size or not media else []
    return " and ".join([*tokens, *([f"{len(media)} {media[0].kind}{'s' * (len(media) > 1)}"] if media else [])])


def without_media(message: Message) -> Message:
    kinds = ", ".join(item.kind for item in message.media[:8])
    return replace(message, text=f"{message.text}\n[left out for its size: {kinds}]".lstrip(), media=())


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
            return encodable(
                head_of(value, head) + mark if len(value) > size and not is_path(value, "loose") else value
            )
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


def with_warning_of_discard(message: Message, tool: str) -> Message:
    how = f" Read what is missing with {tool}." if tool else ""
    warning = f"[A call was not run, since it held a mark like those that stand for hidden text here.{how}]"
    return replace(message, text=f"{message.text}\n\n{warning}")
