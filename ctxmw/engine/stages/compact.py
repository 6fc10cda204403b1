"""Compact: ask for a summary, and fold the view under it."""

from msgspec.structs import replace

from ctxmw.engine import prompt_cache
from ctxmw.engine.budget import RetentionPolicy, Shares
from ctxmw.engine.cuts import cut_keeping, last_cut_before, usual_cut
from ctxmw.engine.draft import Draft
from ctxmw.engine.effects import Request
from ctxmw.engine.history import History
from ctxmw.engine.options import Economy
from ctxmw.engine.plan import Backoff, Fold, Notes, Summary
from ctxmw.engine.policy import carry
from ctxmw.engine.policy.brake import policy_for_money
from ctxmw.engine.rebase import after_failure, after_loss
from ctxmw.engine.summary import names, prompts
from ctxmw.engine.summary.summarise import Brief, Outcome
from ctxmw.engine.tokens import estimate
from ctxmw.engine.words.injected import own_words

_QUOTE_FRAMING = 6
_LATEST_SHARE = 4
_SMALLEST_SPACE = 400
"""A checkpoint is sized for at least this much, or its parts would be little but the marks of their cuts."""


def lacks_summary(draft: Draft) -> bool:
    """Whether messages were folded that no summary has read."""
    edits = draft.plan.edits
    return edits.fold is not None and (edits.summary is None or edits.summary.anchor.end < edits.fold.cut)


def brief(draft: Draft, cut: int, upto: int, economy: Economy, instructions: str = "") -> Brief:
    """Describe a summary that covers at least `cut` messages. `upto` is how many the provider's cache holds."""
    history, setting, previous = draft.history, draft.setting, draft.plan.edits.summary
    start = history.ref(previous.anchor.end) if previous else 0
    end = max(cut, start)
    budget = Shares.of(max(draft.space, _SMALLEST_SPACE)).summary
    wanted = "\n".join(filter(None, [draft.options.summary_instructions.strip(), instructions.strip()]))
    digest = draft.plan.digest
    digested = history.ref(digest.anchor.end) if digest else 0
    upto = max(upto, digested)
    cached = None
    if not setting.summary_limit and not lacks_summary(draft):
        if draft.plan.sent.rewrites and history.requests:  # the current request may not be stored as it is now
            upto = min(upto, history.requests[-1])
        cached = _cached_request(draft, max(end, upto), budget) or _cached_request(draft, end, budget)
    request, covered = cached or (None, max(end, digested))
    free = max(draft.limit - draft.size - draft.limit // 30 - prompts.INSTRUCTION_TOKENS, draft.limit // 16)
    return Brief(
        history=history.beginning(covered),
        start=start,
        previous=previous,
        request=request,
        end=end,
        part_size=setting.summary_limit or draft.limit,
        budget=budget,
        instructions=wanted,
        digest=digest.text if digest and start < digested <= covered else "",
        system=setting.system,
        economy=economy,
        several=draft.plan.memory.several,
        allowance=None if setting.summary_limit else setting.max_output,
        free=free if draft.lesson.output_counts else None,
    )


def adopt(draft: Draft, outcome: Outcome, reason: str) -> bool:
    """Fold the view under a finished summary, if the history still matches it."""
    plan, summary = draft.plan, outcome.summary
    backoff = replace(plan.backoff, unclaimed=0 if outcome.in_background else min(plan.backoff.unclaimed, 1))
    current = plan.edits.summary
    if outcome.problem:
        backoff = after_failure(backoff, plan.totals.calls)
    elif summary and not draft.history.holds(summary.anchor):
        backoff, summary = after_loss(backoff, plan.totals.calls), None
    else:
        backoff = Backoff(losses=backoff.losses, unclaimed=backoff.unclaimed)
    draft.plan = replace(plan, backoff=backoff)
    if plan.memory.several and not outcome.several:
        return False  # it may draw on notes from memory that were private to one user
    if not summary or summary == current or not draft.history.holds(summary.anchor):
        return False
    if current and summary.anchor.end < current.anchor.end:
        return False
    economy = outcome.economy if draft.saves_money else "off"
    wanted = max(usual_cut(draft, economy), draft.history.ref(outcome.cut))
    fold(draft, last_cut_before(draft, min(wanted, draft.history.ref(summary.anchor.end))), reason, summary, economy)
    return True


def fold(
    draft: Draft, cut: int, reason: str, summary: Summary | None = None, economy: Economy = "off", shrink: int = 1
) -> None:
    """Put the checkpoint in place of the messages before `cut`. Without a new summary it is written by code alone."""
    history, edits, view = draft.history, draft.plan.edits, draft.view
    if not cut:
        return
    space = max(draft.space // shrink, _SMALLEST_SPACE)
    policy = RetentionPolicy.under_pressure(space) if economy == "off" else policy_for_money(draft)
    place = history.boundary(cut)
    cleared = max(edits.cleared, place)
    # A fold that only saves money can afford to keep more than one that has to make room.
    pressed = space // 8 if shrink == 1 else 0
    in_use, attachments = (pressed, pressed) if economy == "off" else (policy.in_use, space // 2)
    policy = policy._replace(in_use=in_use if draft.options.prune else 0, keeps_evidence=False)
    kept, unshown = carry.carried(draft, cut, policy, shrink)
    shown = view.whole_after(cleared, kept)
    hidden = set(range(max(0, cut - 2_000), cut)).difference(shown)
    folded = Fold(
        cut=place,
        space=space,
        verbatim=policy.verbatim if economy == "off" else _verbatim(history, cut, policy),
        names=names.index(history, hidden, shown, "", Shares.of(space).names),
        attachments=attachments,
        dropped_before=_dropped_before(draft, place),
        changed=carry.changed_since(draft, kept, cut),
        unshown=unshown,
    )
    live = {*kept, *(history.places[ref] for ref in history.requests[-1:])}
    draft.edit(
        "checkpoint" if summary else "fallback",
        reason,
        tuple(range(view.cut, cut)),
        summary=summary or edits.summary,
        earlier=_earlier(draft, summary) if summary else edits.earlier,
        warned=tuple(item for item in edits.warned if item >= place),
        fold=folded,
        cleared=cleared,
        kept=kept,
        names=tuple(part for part in edits.names if part[0] >= place),
        step_notes=tuple(part for part in edits.step_notes if part[0] >= place),
        superseded=tuple(pair for pair in edits.superseded if pair[0] >= place or pair[0] in live),
        caps=tuple(cap for cap in edits.caps if cap[0] >= place or cap[0] in live),
        without_media=tuple(item for item in edits.without_media if item >= place or item in live),
        hints=tuple(hint for hint in edits.hints if hint[0] >= place or hint[0] in live),
    )
    totals = replace(draft.plan.totals, compactions=draft.plan.totals.compactions + 1)
    ready = draft.plan.ready_notes
    ready = ready if ready and min(ready.places) >= place else None
    if summary:  # it serves as notes on the results that it read and that are not folded yet
        read = (
            ref for ref in shown if history.places[ref] < summary.anchor.end and history.messages[ref].role == "tool"
        )
        places = tuple(history.places[ref] for ref in read)
        ready = Notes(summary.anchor, "", places) if places else None
    draft.plan = replace(draft.plan, surveyed=history.total, totals=totals, ready_notes=ready)


def carry_again(draft: Draft) -> None:
    """A checkpoint outlives a change to the messages after it, but which standing text is current depends on them."""
    if not (draft.lost_edits and (folded := draft.plan.edits.fold)):
        return
    policy = RetentionPolicy.only_standing(folded.space)
    kept, unshown = carry.carried(draft, draft.view.cut, policy, 1)
    if kept or unshown != folded.unshown:
        changed = carry.changed_since(draft, kept, draft.view.cut)
        draft.edit(None, "", kept=kept, fold=replace(folded, unshown=unshown, changed=changed))


def covers_current_request(history: History, summary: Summary) -> bool:
    return bool(history.requests) and history.requests[-1] < history.ref(summary.anchor.end)


def fold_again(draft: Draft, summary: Summary) -> None:
    """Fold as far as a summary that was paid for earlier reaches."""
    cut = last_cut_before(draft, min(draft.history.ref(summary.anchor.end), usual_cut(draft)))
    fold(draft, cut, "the history had grown long, and it had a summary", summary)


def fold_last_step(draft: Draft) -> None:
    """A step can be too large though every text in it is cut: by the number of its calls, or by what can't be cut."""
    view = draft.view
    start = view.position_of(cut_keeping(draft, 0))
    step = [(m, size) for m, size in zip(view.messages[start:], view.sizes[start:], strict=True) if m.role != "user"]
    rigid = sum(size - sum(item.tokens for item in message.media) for message, size in step)
    if rigid > max(draft.space // 2, draft.limit // 6):
        fold(draft, len(draft.history), "the last step alone was too large to send", shrink=2)


def _verbatim(history: History, cut: int, policy: RetentionPolicy) -> int:
    """All of the user's words are worth far more than a part: once some must go, the rules and the latest will do."""
    said = sum(
        estimate(own_words(history.messages[ref].text)) + _QUOTE_FRAMING for ref in history.requests if ref < cut
    )
    return policy.verbatim if said <= policy.verbatim else policy.verbatim // _LATEST_SHARE


def _dropped_before(draft: Draft, place: int) -> int:
    history, edits = draft.history, draft.plan.edits
    dropped = (p + 1 for p in edits.without_media if p < place and history.messages[history.ref(p)].role == "user")
    return max([edits.fold.dropped_before if edits.fold else 0, *dropped])


def _earlier(draft: Draft, summary: Summary) -> tuple[Summary, Fold] | None:
    history, edits = draft.history, draft.plan.edits
    if not (edits.summary and edits.fold and covers_current_request(history, summary)):
        return None
    return edits.earlier if covers_current_request(history, edits.summary) else (edits.summary, edits.fold)


def _cached_request(draft: Draft, upto: int, budget: int) -> tuple[Request, int] | None:
    """The request as the provider has it cached, up to a message, if that leaves room for a summary."""
    view = draft.view
    count = next((p for p in range(view.tail, len(view.refs)) if view.refs[p] >= upto), len(view.refs))
    if count < len(view.refs) and view.messages[count].role == "tool":
        return None
    free = draft.space + draft.limit // 16 - sum(view.sizes[:count])
    if not count or free < prompts.INSTRUCTION_TOKENS + budget // 2:
        return None
    # This call's edits may be the first to hide something, but the cache and the thinking are bound to the old tools.
    sent = draft.plan.sent
    offer = bool(draft.tool) and sent.offered_recall if sent.frame == draft.setting.frame else draft.offers_recall
    request = Request(view.refs[:count], view.messages[:count], offer, aside=True, caches_end=False)
    return replace(request, breakpoints=prompt_cache.for_reading(draft, count)), upto
