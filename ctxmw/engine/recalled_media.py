"""Recall's answer is text, so the view itself shows again the images and documents of a message that was recalled.

They are sent in the form in which the host stored them, which is a form that it can carry.
"""

from msgspec.structs import replace

from ctxmw.engine.history import History
from ctxmw.engine.message import Call, Message


def ref_recalled(call: Call) -> int | None:
    """The message that a call to recall reads back from its start, if that is what it does."""
    ref, offset = whole_number(call.arguments.get("ref")), whole_number(call.arguments.get("offset"))
    return None if call.arguments.get("query") or offset or ref is None or ref < 0 else ref


def whole_number(value: object) -> int | None:
    """Models write 12 as "12", 12.0, "#12" or "ref=12"."""
    try:
        return int(float(str(value).strip("[]\"' ").removeprefix("ref").lstrip("=:# ")))
    except (ValueError, OverflowError):
        return None


def recalled_media(history: History, call: Call, result: int, answer: Message) -> tuple[Message, Message | None]:
    """Recall's answer as it is sent, and a message to follow it, if any.

    The media of a recalled tool result go in the answer. Those of a user-role message go in the one that follows.
    """
    ref = ref_recalled(call)
    if ref is None or ref >= result:
        return answer, None
    source, following = history.messages[ref], history.messages[ref + 1]
    if source.media and ref in history.pairs.callers and not _is_built_in(history, ref):
        return replace(source, text=answer.text, call_id=answer.call_id, media_of=ref), None
    if source.role == "tool" and following.injected:  # a framework sends a result's media in a message of its own
        ref, source = ref + 1, following
    if source.media and source.role == "user":
        return answer, replace(source, text=f"[Attached to the message at ref={ref}]", injected=False, media_of=ref)
    return answer, None


def _is_built_in(history: History, ref: int) -> bool:
    """The result of a provider's own kind of call has a form that can't answer a function's."""
    return bool(history.messages[history.pairs.callers[ref][0]].opaque) and not history.call_of(ref).arguments
