"""Withhold: after an unexplained refusal, send the request once more without ctxmw's optional changes.

Those are the `Extra`s. Pins, repairs and whatever it takes to fit the limit are not optional.

If that retry passes, one of the extras was to blame, but which is not known. They come back one call after another,
so that a further refusal has a single suspect. The last suspect stays away, as does one that was refused alone.
"""

from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from ctxmw.engine import room
from ctxmw.engine.draft import Draft
from ctxmw.engine.effects import Request
from ctxmw.engine.plan import Edits, Extra, Withheld

_CALLS_WITHOUT = 100
"""After this many calls a refused extra is tried again. A provider may have changed, and a refusal costs no tokens."""
_NAMES: dict[Extra, str] = {
    "cache": "our cache fields",
    "economy": "the edits that only save money",
    "tools": "our tools",
    "omission": "leaving reasoning out",
    "replay": "the reasoning that follows an edit",
}
"""In the order in which suspects come back, the likeliest last."""


def extras_in(draft: Draft, request: Request) -> tuple[Extra, ...]:
    """What the request has that the caller's own would not. Whether a `replay` counts is for the retry to decide."""
    view, tooling = draft.view, draft.setting.tooling
    present: dict[Extra, object] = {
        "cache": request.breakpoints or request.cache_key,
        "economy": view.hides or view.lays_out,
        "tools": (request.offer_recall and tooling.adds_recall) or (request.offer_memory and tooling.memory),
        "omission": view.omits_thinking,
    }
    return tuple(extra for extra, is_there in present.items() if is_there)


def prepare_retry(draft: Draft, extras: Collection[Extra]) -> tuple[Extra, ...]:
    """Take the extras out of the draft. Returns those that it could; with none, a retry would be the same request."""
    sent, known, before = draft.plan.sent, _known(draft), draft.plan
    removed: list[Extra] = [extra for extra in extras if extra in ("cache", "tools")]
    # From here on no edit counts as made for money, and no placeholder names a tool that is gone.
    trial: dict[Extra, int] = {**known.calls, **dict.fromkeys(removed, 1), "economy": 1}
    _store(draft, Withheld(trial, beside_tools=bool(draft.setting.tool_tokens)))
    draft.edit(None, "", thrifty=False)
    if "economy" in extras and _show_what_fits(draft):
        removed.append("economy")
    changed_prefix = sent.edited_since or ("tools" in extras) != ("tools" in sent.extras)
    if "omission" in extras and _may_restore_thinking(draft, extras):
        removed.append("omission")
    elif changed_prefix and not draft.binds_thinking and _may_be_spoiled(draft):
        removed.append("replay")
    if not removed:
        draft.restore(before)
        return ()
    is_new = {extra: extra not in sent.extras or (extra == "economy" and sent.edited_since) for extra in removed}
    _store(draft, _schedule(known, is_new, beside_tools=bool(draft.setting.tool_tokens)))
    if "omission" in removed:
        draft.edit(None, "", without_thinking=(0, 0))
    elif "replay" in removed:
        draft.drop_thinking()
    return tuple(extra for extra in _NAMES if extra in removed)


def report(draft: Draft, removed: Collection[Extra]) -> None:
    names = ", ".join(_NAMES[extra] for extra in removed)
    draft.report("recovery", f"the provider refused the request, and took it without: {names}")


def count_call(draft: Draft) -> None:
    """A call has passed. The draft goes on withholding, since our own calls must repeat that call's prompt."""
    if known := draft.plan.withheld.get(model := draft.setting.model):
        calls = {extra: left - 1 for extra, left in known.calls.items() if left > 1}
        others = {name: each for name, each in draft.plan.withheld.items() if name != model}
        draft.plan = replace(draft.plan, withheld=others | ({model: replace(known, calls=calls)} if calls else {}))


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


def _show_what_fits(draft: Draft) -> bool:
    """Undo as much as the limit allows, without a call for a new summary. False if nothing can be undone."""
    edits, start = draft.plan.edits, draft.mark()
    everything = {**room.NOTHING_HIDDEN, "without_media": edits.without_media}  # media go only when they must
    for changes in everything, _unpruned(edits), dict[str, Any]():
        draft.edit(None, "", **{**changes, "raw_json": True})
        if draft.fits and draft.crowding <= 1 and draft.view.messages != start.view.messages:
            return True
        draft.undo(start)
    return False


def _unpruned(edits: Edits) -> dict[str, Any]:
    """The changes that leave the checkpoint, and show all that follows it."""
    cut = edits.fold.cut if edits.fold else 0
    kept = tuple(place for place in edits.kept if place < cut)
    return {"cleared": cut, "small_cleared": 0, "kept": kept, "names": (), "superseded": (), "step_notes": ()}


def _may_restore_thinking(draft: Draft, extras: Collection[Extra]) -> bool:
    """Signed reasoning is valid only after the prompt that it was made with, so that must be the caller's own."""
    sent, messages = draft.plan.sent, draft.history.messages
    if not any(message.signed for message in messages[draft.view.cut :]):
        return True
    return not (draft.view.hides or "tools" in extras or {"economy", "omission", "tools"}.intersection(sent.extras))


def _may_be_spoiled(draft: Draft) -> bool:
    """Whether reasoning still follows a prompt other than its own. A signature may cover our tools as well."""
    view = draft.view
    if draft.setting.facts.reasoning == "required":
        return False
    return any(message.thinking and (message.signed or view.hides) for message in view.messages)


def _known(draft: Draft) -> Withheld:
    return draft.plan.withheld.get(draft.setting.model, Withheld())


def _store(draft: Draft, withheld: Withheld) -> None:
    draft.plan = replace(draft.plan, withheld={**draft.plan.withheld, draft.setting.model: withheld})
    draft.learn()
