"""Compact: choose where the checkpoint ends, ask for its summary, and fold the view up to there."""

from msgspec.structs import replace

from ctxmw.engine import breakpoints, checkpoint, names
from ctxmw.engine.budget import Shares, Thrift
from ctxmw.engine.draft import Draft
from ctxmw.engine.effects import Request
from ctxmw.engine.history import History
from ctxmw.engine.message import OURS
from ctxmw.engine.options import Economy
from ctxmw.engine.plan import Backoff, Fold, Summary
from ctxmw.engine.prune import survey
from ctxmw.engine.rebase import after_failure, after_loss
from ctxmw.engine.summary import prompts
from ctxmw.engine.summary.summarise import Brief, Outcome

_SMALLEST_SPACE = 400
"""A checkpoint is sized for at least this much, or its parts would be little but the marks of their cuts."""


def cut_keeping(draft: Draft, tail: int) -> int:
    """The earliest cut that leaves at most `tail` tokens after it, or else the last possible cut."""
    view, cut, size = draft.view, draft.view.cut, 0
    for position in range(len(view.refs) - 1, view.tail - 1, -1):
        size += max(view.sizes[position], draft.least_size)
        if size > tail and cut > view.cut:
            break
        if can_cut_at(draft, view.refs[position]):
            cut = view.refs[position]
            if position == view.tail:
                break
    return cut


def can_cut_at(draft: Draft, ref: int) -> bool:
    """A cut falls before a step of the assistant's, or before a request and the notes that came with it."""
    messages = draft.history.messages
    if ref == OURS:
        return False
    if messages[ref].role != "user":
        return messages[ref].role == "assistant" and not messages[ref].continues
    if ref and messages[ref - 1].injected:
        return False
    while ref < len(messages) - 1 and messages[ref].injected:
        ref += 1
    return messages[ref].role == "user" and not messages[ref].injected


def usual_cut(draft: Draft, economy: Economy = "off") -> int:
    if economy == "off":
        return cut_keeping(draft, draft.space // 5)
    frontier = draft.history.ref(survey(draft, Thrift.of(economy, draft.space), for_money=True).cleared)
    return _last_cut_before(draft, frontier)


def frees_enough(draft: Draft) -> bool:
    """False when the checkpoint and the tail are all there is, and a summary each turn would gain nothing."""
    view, history, cut = draft.view, draft.history, usual_cut(draft)
    place = history.boundary(cut)
    repeated = history.request_before(cut) if checkpoint.is_mid_turn(history, place) else None
    folded = range(view.tail, view.position_of(history.ref(place)))
    return sum(view.sizes[position] for position in folded if view.refs[position] != repeated) > draft.space // 5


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
    cached = None
    if not setting.summary_limit and not lacks_summary(draft):
        if draft.plan.sent.rewrites and history.requests:  # the current request may not be stored as it is now
            upto = min(upto, history.requests[-1])
        cached = _cached_request(draft, max(end, upto), budget) or _cached_request(draft, end, budget)
    request, covered = cached or (None, end)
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
        system=setting.system,
        economy=economy,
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
    if not summary or summary == current or not draft.history.holds(summary.anchor):
        return False
    if current and summary.anchor.end < current.anchor.end:
        return False
    economy = outcome.economy if draft.saves_money and draft.options.prune else "off"
    wanted = max(usual_cut(draft, economy), draft.history.ref(outcome.cut))
    fold(draft, _last_cut_before(draft, min(wanted, draft.history.ref(summary.anchor.end))), reason, summary, economy)
    return True


def fold(
    draft: Draft, cut: int, reason: str, summary: Summary | None = None, economy: Economy = "off", shrink: int = 1
) -> None:
    """Put the checkpoint in place of the messages before `cut`. Without a new summary it is written by code alone."""
    history, edits, view = draft.history, draft.plan.edits, draft.view
    if not cut:
        return
    space = max(draft.space // shrink, _SMALLEST_SPACE)
    thrift = Thrift.of(economy, space, draft.setting.facts.prices)
    place = history.boundary(cut)
    cleared = max(edits.cleared, place)
    in_use = thrift.in_use if economy != "off" else space // 8 if shrink == 1 else 0
    kept = _carried(draft, cut, thrift._replace(in_use=in_use if draft.options.prune else 0), shrink)
    live = {*kept, *(history.places[ref] for ref in history.requests[-1:])}
    shown = view.whole_after(cleared, kept)
    hidden = set(range(max(0, cut - 2_000), cut)).difference(shown)
    index = names.index(history, hidden, shown, "", Shares.of(space).names)
    draft.edit(
        "checkpoint" if summary else "fallback",
        reason,
        tuple(range(view.cut, cut)),
        summary=summary or edits.summary,
        earlier=_earlier(draft, summary) if summary else edits.earlier,
        warned=tuple(item for item in edits.warned if item >= place),
        fold=Fold(place, space, thrift.verbatim, index),
        cleared=cleared,
        kept=kept,
        names=tuple(part for part in edits.names if part[0] >= place),
        caps=tuple(cap for cap in edits.caps if cap[0] >= place or cap[0] in live),
        without_media=tuple(item for item in edits.without_media if item >= place or item in live),
        asides=tuple(aside for aside in edits.asides if aside[0] >= place or aside[0] in live),
    )
    totals = replace(draft.plan.totals, compactions=draft.plan.totals.compactions + 1)
    draft.plan = replace(draft.plan, surveyed=history.total, totals=totals)


def covers_current_request(history: History, summary: Summary) -> bool:
    return bool(history.requests) and history.requests[-1] < history.ref(summary.anchor.end)


def fold_again(draft: Draft) -> None:
    """Put a summary that was set aside under a larger window to use again."""
    if summary := draft.plan.edits.summary:
        cut = _last_cut_before(draft, draft.history.ref(summary.anchor.end))
        fold(draft, min(cut, usual_cut(draft)), "the history had grown long, and it had a summary", summary)


def fold_last_step(draft: Draft) -> None:
    """A step can be too large though every text in it is cut: by the number of its calls, or by what can't be cut."""
    view = draft.view
    start = view.position_of(cut_keeping(draft, 0))
    step = [(m, size) for m, size in zip(view.messages[start:], view.sizes[start:], strict=True) if m.role != "user"]
    rigid = sum(size - sum(item.tokens for item in message.media) for message, size in step)
    if rigid > max(draft.space // 2, draft.limit // 6):
        fold(draft, len(draft.history), "the last step alone was too large to send", shrink=2)


def _earlier(draft: Draft, summary: Summary) -> tuple[Summary, Fold] | None:
    history, edits = draft.history, draft.plan.edits
    if not (edits.summary and edits.fold and covers_current_request(history, summary)):
        return None
    return edits.earlier if covers_current_request(history, edits.summary) else (edits.summary, edits.fold)


def _carried(draft: Draft, cut: int, thrift: Thrift, shrink: int) -> tuple[int, ...]:
    """The results that stay whole: those after the cut that already do, and the folded ones still in use."""
    history, view = draft.history, draft.view
    after = [place for place in draft.plan.edits.kept if history.ref(place) >= cut]
    folded = {ref for ref in map(history.ref, survey(draft, thrift, before=cut).kept) if ref < cut}
    sizes = dict(zip(view.refs, view.sizes, strict=True))
    left, before = draft.space // (2 * shrink**2), []
    for ref in sorted(folded, reverse=True):
        caller = history.pairs.callers[ref][0]
        size = max(sizes[ref] + history.tokens[caller], 4 * draft.least_size)
        if size <= left and not _shares_server_work(history, caller):
            left -= size
            before.append(history.places[ref])
    return tuple(sorted(before + after))


def _shares_server_work(history: History, ref: int) -> bool:
    """Whether a step has half of a server tool's exchange, which a provider refuses without the other half."""
    later = (history.messages[other] for other in range(ref + 1, len(history)))
    following = next((message for message in later if message.role == "assistant"), None)
    return history.messages[ref].continues or (following is not None and following.continues)


def _last_cut_before(draft: Draft, limit: int) -> int:
    refs = range(min(limit, len(draft.history) - 1), draft.view.cut, -1)
    return next((ref for ref in refs if can_cut_at(draft, ref)), draft.view.cut)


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
    marks = breakpoints.as_last_sent(draft, count)
    return Request(view.refs[:count], view.messages[:count], offer, breakpoints=marks, aside=True), upto
