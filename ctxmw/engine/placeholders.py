"""A model may copy a placeholder into a call in place of the text that it stands for. No such call may run.

Where the host runs the tools, the call is stopped there and `refusal` is its result. Where the application does, the
reply is discarded and the model is asked again. Either way the model is then shown more of the real text.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ctxmw.engine.context import Context
from ctxmw.engine.detect.marks import SHORTENED_ARGUMENT, Mark, marks_in
from ctxmw.engine.detect.outcomes import was_refused
from ctxmw.engine.edit_kinds import without_placeholders
from ctxmw.engine.effects import Reply
from ctxmw.engine.history import History
from ctxmw.engine.message import OURS, Message, strings_in
from ctxmw.engine.repair import NO_RESULT
from ctxmw.engine.state import Edit, apply, combined

_MOST_REPEATS = 3
"""Further tries after a copy: one when told why, one with the text shown whole, and one to spare. Then it is stuck."""
_OPENING = 24
"""Characters by which an argument is recognised. A shortened one nearly always keeps more."""
_REASON = "the model copied a placeholder for hidden text into a call"
_NOT_RUN = "This call was not run: its arguments hold a placeholder"


class PlaceholderError(Exception):
    """The model keeps copying a placeholder for hidden text into a tool call. None of those calls was run."""

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "The model keeps copying a placeholder for hidden text into a tool call, although it was told why it "
            "can't. None of those calls was run. Give it the recall tool or a larger window, or use another model."
        )


class GuardedReply(Reply):
    """A reply whose calls the host itself checks before it runs them, so that it need not be discarded."""


def copied(marks: Sequence[Mark], history: History, system: str) -> list[Mark]:
    """Those of a call's marks that stand for hidden text. One that the conversation really holds is just text."""
    real = {mark.text for mark in marks_in([system, *_real_texts(history)])}
    return [mark for mark in marks if mark.text not in real or _cuts_an_argument_short(mark, history)]


def may_be_copied(context: Context) -> bool:
    """Whether the model is shown any placeholder, or has been."""
    view, edits = context.view, context.plan.edits
    has_copied = edits.warned or edits.whole_arguments or edits.without_tables
    return bool(view.hides or view.has_tables or edits.without_media or has_copied)


def copied_in(context: Context, reply: Reply) -> list[Mark]:
    """The placeholders in a reply's calls. A call given as {"name": ..., "args": ...} may search recall for one."""
    if not (reply.calls and may_be_copied(context)):
        return []
    marks = marks_in([call for call in reply.calls if not _is_call_of(context.config.recall_tool, call)])
    return marks and copied(marks, context.history, context.config.system)


def refusal(marks: Sequence[Mark], history: History) -> str:
    """The result of a call that the host has stopped. It raises for a model that would never stop repeating it."""
    if len(_stopped_in_a_row(history)) > _MOST_REPEATS:
        raise PlaceholderError
    if all(mark.is_table for mark in marks):
        return f"{_NOT_RUN}: objects(...) is only how a list was shown to you. Make the call with plain JSON."
    reads = dict.fromkeys(f"{mark.tool}(ref={mark.ref})" for mark in marks if mark.tool)
    how = f"with {', '.join(reads)}" if reads else "again from its source"
    return (
        f"{_NOT_RUN} that stands for text hidden from you here, not the text itself. Nothing was changed. "
        f"Read the real text {how}, then make the call with that, or make a smaller change that doesn't need it."
    )


def to_discard(context: Context, reply: Reply) -> list[Mark]:
    """The placeholders for which a reply must be discarded."""
    return [] if isinstance(reply, GuardedReply) else copied_in(context, reply)


def after_discarded_reply(context: Context, marks: Sequence[Mark]) -> tuple[Edit | None, bool]:
    """The edit that tells the model why, and whether it is worth asking again."""
    history, edits = context.history, context.plan.edits
    told = (ref for ref in reversed(context.view.refs) if ref != OURS and history.messages[ref].role != "assistant")
    place = next((history.places[ref] for ref in told), None)
    repeats = edits.warned.count(place)  # a place is listed once for each discarded reply
    if place is None or repeats >= _MOST_REPEATS:
        once_each = replace(edits, warned=tuple(sorted(set(edits.warned))))  # so that a retry has its own tries
        return Edit("recovery", _REASON, edits=once_each), False
    warning = Edit("recovery", _REASON, edits=replace(edits, warned=tuple(sorted((*edits.warned, place)))))
    return combined(context, _showing_more(apply(context, warning), marks, is_repeated=repeats > 0)), True


def after_stopped_call(context: Context) -> Edit | None:
    """If the host has stopped one of the last reply's calls, show the model more."""
    if not (stopped := _stopped_in_a_row(context.history)) or stopped[0] < context.seen:
        return None
    marks = marks_in(_arguments(context.history.messages[stopped[0]]))
    reported = apply(context, Edit("recovery", _REASON))
    return combined(context, _showing_more(reported, marks, is_repeated=len(stopped) > 1))


def _showing_more(context: Context, marks: Sequence[Mark], *, is_repeated: bool) -> Context:
    """Shortened calls teach a model to write such calls, so they go at once, as do tables.

    Other text is first left to recall.
    """
    if context.view.has_tables and any(mark.is_table for mark in marks):
        context = apply(context, Edit(edits=replace(context.plan.edits, without_tables=True)))
    if context.view.shortens_arguments and any(mark.text.startswith(SHORTENED_ARGUMENT) for mark in marks):
        context = apply(context, Edit(edits=replace(context.plan.edits, whole_arguments=True)))
    view, history, texts = context.view, context.history, {mark.text for mark in marks}
    for ref, shown in zip(view.refs, view.messages, strict=True) if is_repeated else ():
        is_edited = ref != OURS and shown is not history.messages[ref]
        if is_edited and any(mark.text in texts for mark in marks_in([shown.text, *_arguments(shown)])):
            whole = apply(context, _show_whole(context, ref))
            context = whole if whole.fits else context
    return context


def _show_whole(context: Context, ref: int) -> Edit:
    edits, place = context.plan.edits, context.history.places[ref]
    is_cleared = context.history.messages[ref].role == "tool" and place < edits.cleared
    kept = tuple(sorted({*edits.kept, place})) if is_cleared else edits.kept
    return Edit(edits=replace(without_placeholders(edits, {place}), kept=kept))


def _real_texts(history: History) -> Iterator[object]:
    """What people and tools said, and the calls that ran.

    The model's own words are left out, and so is a call that may have been stopped, with whatever can quote it back.
    """
    for ref, message in enumerate(history.messages):
        if message.role in ("user", "system"):
            yield message.text
        elif ref in history.pairs.callers and not (call := history.call_of(ref)).name.startswith("recall"):
            if not (message.failed or was_refused(message) or message.text.startswith(_NOT_RUN)):
                yield message.text, call.arguments
            elif not marks_in(call.arguments):
                yield message.text


def _cuts_an_argument_short(mark: Mark, history: History) -> bool:
    """Whether the mark follows the opening of an earlier argument, where that went on with other text."""
    if not mark.text.startswith(SHORTENED_ARGUMENT):
        return False
    head = mark.within[: mark.start].removesuffix("…")
    for text in strings_in([_arguments(message) for message in history.messages]):
        start = head.rfind(text[:_OPENING]) if len(text) > _OPENING and mark.text not in text else -1
        if start >= 0 and text.startswith(head[start:]) and text[len(head) - start :].strip():
            return True
    return False


def _stopped_in_a_row(history: History) -> list[int]:
    """The refs of the latest replies that each had a call stopped, newest first."""
    messages, stopped = history.messages, list[int]()
    for ref in reversed(range(history.requests[-1] if history.requests else 0, len(messages))):
        if messages[ref].role != "assistant":
            continue
        results = history.pairs.results.get(ref, ())
        if any(result != NO_RESULT and messages[result].text.startswith(_NOT_RUN) for result in results):
            stopped.append(ref)
        elif stopped or NO_RESULT not in results:  # the newest may still be waiting for its tools
            break
    return stopped


def _arguments(message: Message) -> list[object]:
    return [call.arguments for call in message.calls]


def _is_call_of(tool: str, call: object) -> bool:
    return bool(tool) and isinstance(call, dict) and "args" in call and call.get("name") == tool
