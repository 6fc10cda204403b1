"""Mend: answer a provider's error that is about the form of the request rather than its size."""

from msgspec.structs import replace

from ctxmw.engine.context import Context
from ctxmw.engine.provider_errors.classify import classify, rejects_media_count, rejects_role_order
from ctxmw.engine.stages import truncate
from ctxmw.engine.state import Edit, apply


def mend_form(context: Context, error: Exception) -> Edit | None:
    """None unless the error is about something that ctxmw can leave out or put right."""
    view, edits = context.view, context.plan.edits
    # Where reasoning is demanded back, the complaint is of some that is missing, and less would not help.
    if view.thinking and context.config.facts.reasoning != "required" and classify(error).kind == "thinking_binding":
        learned = replace(context.calibration, binds_thinking=True) if view.hides or view.lays_out else None
        reason = "the provider refused replayed thinking, which is now left out"
        return Edit("recovery", reason, calibration=learned, drops_thinking=True)
    if context.options.cap and truncate.has_seen_media(context) and rejects_media_count(error):
        return truncate.drop_media(context, "the provider takes fewer images or pages in one request")
    if not edits.alternate and rejects_role_order(error):
        edit = Edit("recovery", "the provider demands that roles alternate", edits=replace(edits, alternate=True))
        return edit if len(apply(context, edit).view.messages) > len(view.messages) else None
    return None
