"""The placeholders that stand in for pruned text. `tool` is recall's name, or "" if it isn't offered.

`detect/marks.py` recognises them by their wording, and those of `truncation.py` too, so change them together.
"""

from msgspec.structs import replace

from ctxmw.engine.detect.outcomes import outcome_of
from ctxmw.engine.message import Message
from ctxmw.engine.text import counted, roughly
from ctxmw.engine.tokens import estimate

SMALL_RESULT = 200
"""Tokens below which a result stays until a checkpoint: ids and outcomes are in these, and they cost little."""
TINY_RESULT = 32
"""Tokens below which a stub would save nothing worth the loss."""
STUB_TOKENS = 16
"""The usual size of a stub."""
_MOST_KINDS = 8
"""Media that a mark lists, so that it stays short for a result with a hundred images."""


def pointer(tool: str, ref: int) -> str:
    """The part of a placeholder that tells the model how to read the original."""
    return f"; {tool} ref={ref}" if tool else ""


def stub(message: Message, ref: int, tool: str, names: str = "") -> Message:
    """A pruned message, such as "[failed, 1,200 tokens cleared; recall ref=7]". `names` is the index of names."""
    outcome = outcome_of(message) if message.role == "tool" else ""
    text = f"[{outcome and f'{outcome}, '}{_amount(message)} cleared{pointer(tool, ref)}]"
    if names:
        text += f" Names in the cleared steps: {names}"
    return replace(message, text=text, media=())


def superseded(message: Message, later: Message, ref: int, tool: str) -> Message:
    """A result that a later one repeats. The lines that differ stay. Of a screenshot, only the image goes."""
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
    """The message, after the model's notes on the results that were pruned before it."""
    text = f"[My notes on the results cleared above:]\n{notes}\n[End of notes]\n\n{message.text}"
    return replace(message, text=text.rstrip() if not message.text else text)


def _amount(message: Message) -> str:
    size, media = estimate(message.text), message.media
    tokens = [f"{roughly(size):,} tokens"] if size or not media else []
    return " and ".join([*tokens, *([counted(len(media), media[0].kind)] if media else [])])


def without_media(message: Message) -> Message:
    kinds = ", ".join(item.kind for item in message.media[:_MOST_KINDS])
    return replace(message, text=f"{message.text}\n[left out for its size: {kinds}]".lstrip(), media=())


def with_warning_of_discard(message: Message, tool: str) -> Message:
    """The message, with a warning that a call was dropped because it had copied a placeholder."""
    how = f" Read what is missing with {tool}." if tool else ""
    warning = f"[A call was not run, since it held a mark like those that stand for hidden text here.{how}]"
    return replace(message, text=f"{message.text}\n\n{warning}")
