"""Withhold: after an unexplained rejection, send the request once more without ctxmw's optional changes.

Those are the `Extra`s. Pins, repairs and whatever it takes to fit the limit are not optional.

If that retry passes, one of the extras was to blame, but which is not known. They come back one call after another,
so that a further rejection has a single suspect. The last suspect stays away, as does one that was rejected alone.
"""

from collections.abc import Collection
from itertools import compress

from msgspec.structs import replace

from ctxmw.engine.context import Context
from ctxmw.engine.edit_kinds import hiding_nothing
from ctxmw.engine.effects import Request
from ctxmw.engine.places import START
from ctxmw.engine.plan import Edits, Extra, Plan, Withheld
from ctxmw.engine.state import Edit, apply, combined

_CALLS_WITHOUT = 100
"""After this many calls a rejected extra is tried again. The provider may have changed, and asking is free."""
_NAMES: dict[Extra, str] = {
    "cache": "our cache fields",
    "economy": "the edits that only save money",
    "tools": "our tools",
    "omission": "leaving reasoning out",
    "replay": "the reasoning that follows an edit",
}
"""In the order in which suspects come back, the likeliest last."""


def extras_in(context: Context, request: Request) -> tuple[Extra, ...]:
    """What the request has that the caller's own would not. Whether a `replay` counts is for the retry to decide."""
    view, tooling = context.view, context.config.tooling
    adds_tools = (request.offer_recall and tooling.adds_recall) or (request.offer_memory and tooling.memory)
    present: dict[Extra, object] = {
        "cache": request.breakpoints or request.cache_key or (request.toolset and request.toolset.references),
        "economy": view.hides or view.lays_out,
        "tools": adds_tools or request.toolset,
        "omission": view.omits_thinking,
    }
    return tuple(compress(present, present.values()))


def without_extras(
    before: Context, extras: Collection[Extra], *, is_chance: bool
) -> tuple[Edit | None, tuple[Extra, ...]]:
    """The edit for the retry, and the extras that it takes out. With none, a retry would be the same request.

    With `is_chance`, a retry that passes proves nothing, so no extra is blamed.
    """
    sent, known, beside_tools = before.plan.sent, _known(before), bool(before.config.tool_tokens)
    removed: list[Extra] = [extra for extra in extras if extra in ("cache", "tools")]
    # From here on no edit counts as made for money, and no placeholder names a tool that is gone.
    trial = Withheld({**known.calls, **dict.fromkeys(removed, 1), "economy": 1}, beside_tools=beside_tools)
    context = apply(before, Edit(plan=_storing(before, trial), edits=replace(before.plan.edits, needs_recall=False)))
    if "economy" in extras and (shown := _showing_what_fits(context)):
        context = shown
        removed.append("economy")
    changed_prefix = sent.edited_since or ("tools" in extras) != ("tools" in sent.extras)
    if "omission" in extras and _may_restore_thinking(context, extras):
        removed.append("omission")
    elif changed_prefix and not context.binds_thinking and _may_be_spoiled(context):
        removed.append("replay")
    if not removed:
        return None, ()
    is_new = {
        extra: not is_chance and (extra not in sent.extras or (extra == "economy" and sent.edited_since))
        for extra in removed
    }
    edit = Edit(
        plan=_storing(context, _schedule(known, is_new, beside_tools=beside_tools)),
        edits=replace(context.plan.edits, without_thinking=(0, 0)) if "omission" in removed else None,
        drops_thinking="replay" in removed,
    )
    return combined(before, apply(context, edit)), tuple(extra for extra in _NAMES if extra in removed)


def acquit(context: Context, removed: Collection[Extra]) -> Edit:
    """The retry was rejected too, which proves nothing against these. They come back on the next call."""
    known = _known(context)
    return Edit(plan=_storing(context, replace(known, calls={**known.calls, **dict.fromkeys(removed, 1)})))


def report(removed: Collection[Extra]) -> Edit:
    names = ", ".join(_NAMES[extra] for extra in removed)
    return Edit("recovery", f"the provider refused the request, and took it without: {names}")


def count_call(context: Context) -> Edit | None:
    """A call has passed. This comes after our own calls have been prepared, since they must repeat its prompt."""
    if not (known := context.plan.withheld.get(model := context.config.model)):
        return None
    calls = {extra: left - 1 for extra, left in known.calls.items() if left > 1}
    others = {name: each for name, each in context.plan.withheld.items() if name != model}
    return Edit(plan=replace(context.plan, withheld=others | ({model: replace(known, calls=calls)} if calls else {})))


def _schedule(known: Withheld, is_new: dict[Extra, bool], *, beside_tools: bool) -> Withheld:
    """When each extra comes back. One that the last request had too is no suspect, since that request passed."""
    suspects = [extra for extra in _NAMES if is_new.get(extra)]
    queue = [extra for extra in _NAMES if extra in is_new and extra not in suspects] + suspects[:-1]
    unproven = suspects[-1] if len(suspects) > 1 else known.unproven
    if len(suspects) == 1:  # it is proven, which clears the one that was blamed for want of another
        queue += [unproven] if unproven and unproven in known.calls else []
        unproven = None
    # The retry may be the first request that is worth caching, and it must bring nothing new.
    calls: dict[Extra, int] = {"cache": 1, **known.calls, **{extra: turn for turn, extra in enumerate(queue, 1)}}
    return Withheld(calls | dict.fromkeys(suspects[-1:], _CALLS_WITHOUT), unproven, beside_tools)


def _showing_what_fits(context: Context) -> Context | None:
    """Undo as much as the limit allows, without a call for a new summary. None if nothing can be undone."""
    edits = context.plan.edits
    everything = replace(hiding_nothing(edits), without_media=edits.without_media)  # media go only when they must
    for lifted in everything, _unpruned(edits), edits:
        shown = apply(context, Edit(edits=replace(lifted, raw_layout=True)))
        if shown.fits and shown.crowding <= 1 and shown.view.messages != context.view.messages:
            return shown
    return None


def _unpruned(edits: Edits) -> Edits:
    """The checkpoint stays, and all that follows it is shown."""
    cut = edits.checkpoint.cut if edits.checkpoint else START
    kept = tuple(place for place in edits.kept if place < cut)
    return replace(edits, cleared=cut, small_cleared=START, kept=kept, names=(), superseded=(), step_notes=())


def _may_restore_thinking(context: Context, extras: Collection[Extra]) -> bool:
    """Signed reasoning is valid only after the prompt that it was made with, so that must be the caller's own."""
    sent, messages = context.plan.sent, context.history.messages
    if not any(message.signed for message in messages[context.view.cut :]):
        return True
    return not (context.view.hides or "tools" in extras or {"economy", "omission", "tools"}.intersection(sent.extras))


def _may_be_spoiled(context: Context) -> bool:
    """Whether reasoning still follows a prompt other than its own. A signature may cover our tools as well."""
    view = context.view
    if context.config.facts.reasoning == "required":
        return False
    return any(message.thinking and (message.signed or view.hides) for message in view.messages)


def _known(context: Context) -> Withheld:
    return context.plan.withheld.get(context.config.model, Withheld())


def _storing(context: Context, withheld: Withheld) -> Plan:
    return replace(context.plan, withheld={**context.plan.withheld, context.config.model: withheld})
