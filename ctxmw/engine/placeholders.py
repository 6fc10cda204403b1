"""A model may copy a placeholder into a call in place of the text that it stands for. No such call may run.

Where the host runs the tools, the call is stopped there and `refusal` is its result. Where the application does, the
reply is discarded and the model is asked again. Either way the model is then shown more of the real text.
"""

from collections.abc import Iterator, Sequence

from ctxmw.engine import accounts
from ctxmw.engine.detect.marks import SHORTENED_ARGUMENT, Mark, marks_in
from ctxmw.engine.detect.outcomes import was_refused
from ctxmw.engine.draft import Draft
from ctxmw.engine.effects import Reply
from ctxmw.engine.history import History
from ctxmw.engine.message import OURS, Message, strings_in
from ctxmw.engine.stages.repair import NO_RESULT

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


def may_be_copied(draft: Draft) -> bool:
    """Whether the model is shown any placeholder, or has been."""
    edits = draft.plan.edits
    return bool(draft.view.hides or edits.without_media or edits.warned or edits.whole_arguments)


def copied_in(draft: Draft, reply: Reply) -> list[Mark]:
    """The placeholders in a reply's calls. A call given as {"name": ..., "args": ...} may search recall for one."""
    if not (reply.calls and may_be_copied(draft)):
        return []
    marks = marks_in([call for call in reply.calls if not _is_call_of(draft.setting.recall_tool, call)])
    return marks and copied(marks, draft.history, draft.setting.system)


def refusal(marks: Sequence[Mark], history: History) -> str:
    """The result of a call that the host has stopped. It raises for a model that would never stop repeating it."""
    if len(_stopped_in_a_row(history)) > _MOST_REPEATS:
        raise PlaceholderError
    reads = dict.fromkeys(f"{mark.tool}(ref={mark.ref})" for mark in marks if mark.tool)
    how = f"with {', '.join(reads)}" if reads else "again from its source"
    return (
        f"{_NOT_RUN} that stands for text hidden from you here, not the text itself. Nothing was changed. "
        f"Read the real text {how}, then make the call with that, or make a smaller change that doesn't need it."
    )


def prepare_to_ask_again(draft: Draft, reply: Reply) -> bool:
    """True if the reply must be discarded, and the view now tells the model why. It raises when that is in vain."""
    if isinstance(reply, GuardedReply) or not (marks := copied_in(draft, reply)):
        return False
    view, warned = draft.view, draft.plan.edits.warned
    told = (ref for ref in reversed(view.refs) if ref != OURS and draft.history.messages[ref].role != "assistant")
    place = next((draft.history.places[ref] for ref in told), None)
    repeats = warned.count(place)  # a place is listed once for each discarded reply
    if place is None or repeats >= _MOST_REPEATS:
        accounts.add_extra_call(draft, draft.setting.facts.prices, reply.usage)
        draft.edit("recovery", _REASON, warned=tuple(sorted(set(warned))))  # so that a retry has its own tries
        raise PlaceholderError
    draft.edit("recovery", _REASON, warned=tuple(sorted((*warned, place))))
    _show_more(draft, marks, is_repeated=repeats > 0)
    return True


def after_stream(draft: Draft) -> None:
    """Before a call: if the host has stopped one of the last reply's calls, show the model more."""
    history = draft.history
    if (stopped := _stopped_in_a_row(history)) and stopped[0] >= draft.seen:
        marks = marks_in(_arguments(history.messages[stopped[0]]))
        draft.report("recovery", _REASON)
        _show_more(draft, marks, is_repeated=len(stopped) > 1)


def _show_more(draft: Draft, marks: Sequence[Mark], *, is_repeated: bool) -> None:
    """Shortened calls teach a model to write such calls, so they go at once. Other text is first left to recall."""
    if draft.view.shortens_arguments and any(mark.text.startswith(SHORTENED_ARGUMENT) for mark in marks):
        draft.edit(None, "", whole_arguments=True)
    if not is_repeated:
        return
    view, history, texts = draft.view, draft.history, {mark.text for mark in marks}
    for ref, shown in zip(view.refs, view.messages, strict=True):
        is_edited = ref != OURS and shown is not history.messages[ref]
        if is_edited and any(mark.text in texts for mark in marks_in([shown.text, *_arguments(shown)])):
            _show_whole_if_it_fits(draft, ref)


def _show_whole_if_it_fits(draft: Draft, ref: int) -> None:
    before, edits, place = draft.mark(), draft.plan.edits, draft.history.places[ref]
    is_cleared = draft.history.messages[ref].role == "tool" and place < edits.cleared
    draft.edit(
        None,
        "",
        caps=tuple(cap for cap in edits.caps if cap[0] != place),
        superseded=tuple(pair for pair in edits.superseded if pair[0] != place),
        kept=tuple(sorted({*edits.kept, place})) if is_cleared else edits.kept,
    )
    if not draft.fits:
        draft.undo(before)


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
