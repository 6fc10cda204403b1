"""The brake: when the model reads hidden text again, it was hidden too soon, and less is hidden from then on."""

from msgspec.structs import replace

from ctxmw.engine import stubs
from ctxmw.engine.budget import RetentionPolicy
from ctxmw.engine.context import Context
from ctxmw.engine.policy.superseded import repeat_keys, tokens_left
from ctxmw.engine.recalled_media import ref_recalled
from ctxmw.engine.state import Edit

_LOOK_BACK = 120
"""Messages within which a repeat is looked for, and for which it eases the economy."""
_TOLERATED = 2
"""Re-reads that are no sign of anything: agents also repeat calls whose results they can see."""
_EASING = 0.25
"""By how much each further one raises the amounts that stay."""
_MOST_COUNTED = 8


def note_rereads(context: Context) -> Edit | None:
    """Record which of the new results bring back what the view had hidden."""
    history, plan = context.history, context.plan
    if not (context.view.hides and context.seen and context.saves_money):
        return None
    new = (ref for ref in range(context.seen, len(history)) if ref in history.pairs.callers)
    if not (places := {history.places[ref] for ref in new if _is_reread(context, ref)}):
        return None
    return Edit(plan=replace(plan, rereads=tuple(sorted(places.union(plan.rereads))[-_MOST_COUNTED:])))


def policy_for_money(context: Context) -> RetentionPolicy:
    """The `economy` option's policy, eased as far as recent re-reads call for."""
    recent = sum(context.history.ref(place) >= len(context.history) - _LOOK_BACK for place in context.plan.rereads)
    ease = 1 + _EASING * max(0, recent - _TOLERATED)
    return RetentionPolicy.for_money(context.options.economy, context.token_budget, context.config.facts.prices, ease)


def _is_reread(context: Context, ref: int) -> bool:
    history = context.history
    if (call := history.call_of(ref)).name == context.recall_tool:
        wanted = ref_recalled(call)
        return bool(call.arguments.get("query")) if wanted is None else wanted < ref and _is_hidden(context, wanted)
    if history.tokens[ref] <= stubs.SMALL_RESULT:
        return False
    keys, callers = set(repeat_keys(history, ref)), history.pairs.callers
    for earlier in range(ref - 1, max(-1, ref - _LOOK_BACK), -1):
        if earlier in callers and not keys.isdisjoint(repeat_keys(history, earlier)):
            return _is_hidden(context, earlier) and tokens_left(history, earlier, ref) is not None
    return False


def _is_hidden(context: Context, ref: int) -> bool:
    """Cleared or compacted. Reading on in a result that was cut is what the model is meant to do."""
    place, edits = context.history.places[ref], context.plan.edits
    return place < edits.cleared and place not in edits.kept
