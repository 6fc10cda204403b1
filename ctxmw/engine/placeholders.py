"""A model may copy one of our marks into a call in place of real text. Were that call run, it could wipe out a file."""

from ctxmw.engine.draft import Draft
from ctxmw.engine.effects import Reply
from ctxmw.engine.message import OURS, strings_in
from ctxmw.engine.view import unread_from

_REASON = "the model copied a mark that stands for hidden text"
_MARKS = ("[sent whole, hidden here", " characters cut]", " characters cut; recall", "cleared; recall")


def is_imitated(arguments: object) -> bool:
    """A model may copy one of our marks into a call, and take the text that it stands for as sent."""
    return any(mark in text for text in strings_in(arguments) for mark in _MARKS)


def prepare_to_ask_again(draft: Draft, reply: Reply) -> bool:
    """If the reply has such a call, tell the model so, and show it the calls whole that it learned the mark from."""
    view, edits = draft.view, draft.plan.edits
    if not (view.hides and reply.calls and is_imitated(reply.calls)):
        return False
    pending = [draft.history.places[ref] for ref in view.refs[unread_from(view) :] if ref != OURS]
    warned = tuple(sorted({*edits.warned, *pending[-1:]}))
    if warned == edits.warned and not view.shortens_arguments:
        return False  # it has been told, so it may mean to write those very words
    draft.edit("recovery", _REASON, warned=warned, whole_arguments=edits.whole_arguments or view.shortens_arguments)
    return True


def after_stream(draft: Draft) -> None:
    """A streamed reply can't be taken back, but the next one need not follow it."""
    view, unread = draft.view, unread_from(draft.view)
    ref = view.refs[unread - 1] if unread else OURS
    if ref != OURS and is_imitated([call.arguments for call in draft.history.messages[ref].calls]):
        draft.edit("recovery", _REASON, whole_arguments=True)
