"""Mend: answer a refusal that is about the form of the request rather than its size."""

from msgspec.structs import replace

from ctxmw.engine.draft import Draft
from ctxmw.engine.effects import Request
from ctxmw.engine.refusals.classify import classify, refuses_media_count, refuses_role_order
from ctxmw.engine.stages import truncate
from ctxmw.engine.view import unread_from


def mend_form(draft: Draft, request: Request, error: Exception) -> bool:
    """Handle a refusal of something that ctxmw can leave out or put right. False if it is none of those."""
    lesson = draft.lesson
    if _may_drop_thinking(draft) and classify(error).kind == "thinking_binding":
        size = draft.size
        if draft.view.hides or draft.view.lays_out:
            draft.learn(replace(lesson, binds_thinking=True))
        draft.drop_thinking()
        draft.report("recovery", "the provider refused replayed thinking, which is now left out", size)
    elif draft.options.cap and _holds_seen_media(draft) and refuses_media_count(error):
        truncate.drop_media(draft, "the provider takes fewer images or pages in one request")
    elif not draft.plan.edits.alternate and refuses_role_order(error):
        draft.edit("recovery", "the provider demands that roles alternate", alternate=True)
        return len(draft.view.messages) > len(request.messages)
    else:
        return False
    return True


def _may_drop_thinking(draft: Draft) -> bool:
    """Where reasoning is demanded back, the complaint is of some that is missing, and less would not help."""
    return bool(draft.view.thinking) and draft.setting.facts.reasoning != "required"


def _holds_seen_media(draft: Draft) -> bool:
    return any(message.media for message in draft.view.messages[: unread_from(draft.view)])
