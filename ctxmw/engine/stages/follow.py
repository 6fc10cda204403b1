"""Bring the edits into line with what has changed since the last call: the prompt, the options or the limit."""

from msgspec.structs import replace

from ctxmw.engine.context import Context
from ctxmw.engine.edit_kinds import hiding_nothing
from ctxmw.engine.state import Edit

_FAR_HIGHER = 2
"""A limit must have grown by this factor for showing everything again to be worth the lost prompt cache."""


def new_prompt(context: Context) -> Edit | None:
    """A new system prompt or tool list invalidates all bound reasoning, and so does a history rewritten upstream."""
    plan, sent, config = context.plan, context.plan.sent, context.config
    if sent.preamble not in ("", config.preamble) and sent.model == config.model:
        is_the_applications = sent.preamble.partition("+")[0] != context.given.preamble  # and not a loaded tool
        plan = replace(plan, sent=replace(sent, preamble_changes=sent.preamble_changes + is_the_applications))
    elif not context.lost_edits:
        return None
    return Edit(plan=plan, drops_thinking=context.binds_thinking)


def pins(context: Context) -> Edit | None:
    edits, pinned = context.plan.edits, (*context.options.pinned, *context.plan.pins)
    return Edit(edits=replace(edits, pins=pinned)) if pinned != edits.pins else None


def layout_option(context: Context) -> Edit | None:
    edits, options = context.plan.edits, context.options
    raw_layout = options.economy == "off" or not options.prune or "economy" in context.withheld
    return Edit(edits=replace(edits, raw_layout=raw_layout)) if raw_layout != edits.raw_layout else None


def loss_of_recall(context: Context) -> Edit | None:
    """What was hidden to save money is shown to a call that can't recall it, such as one under a forced tool."""
    edits = context.plan.edits
    if context.recall_tool or not (edits.needs_recall and context.view.hides):
        return None
    # Most likely it is one call, and the next can go on from the edits as they were.
    pending = context.pending._replace(resume_from=edits if context.plan.sent.offered_recall else None)
    reason = "recall can't be offered, so what was hidden to save money is shown again"
    return Edit("recovery", reason, edits=hiding_nothing(edits), pending=pending)


def higher_limit(context: Context) -> Edit | None:
    """What was cut for a small window must not stay cut under a far larger one, as after a fallback or a router.

    The summary is kept spare, for a history that is still too long or a smaller model's next turn.
    """
    edits = context.plan.edits
    if not context.limit > _FAR_HIGHER * edits.limit > 0:
        return None
    reason = "the limit has risen, so what was hidden for a lower one is shown again"
    return Edit("recovery", reason, edits=hiding_nothing(edits))
