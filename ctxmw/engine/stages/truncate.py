"""Cap: shorten what is huge. Before a message is first sent, this is the one edit that costs no cache."""

from collections.abc import Callable, Sequence

from ctxmw.engine import stubs
from ctxmw.engine.budget import FILE_CAP, Thrift
from ctxmw.engine.draft import Draft
from ctxmw.engine.message import OURS, Message
from ctxmw.engine.stages.compact import fold_last_step
from ctxmw.engine.steps import only_gathers, target, unread_from
from ctxmw.engine.tokens import estimate

NO_ROOM = "the request would not fit otherwise"

_SMALLEST = 120
"""Characters that a shortened message keeps at least: enough to see what it is."""
_MARK = 100
"""Characters that take about as many tokens as the mark of a cut."""
_NEVER_CUT = 150
"""Tokens of a request that any window has room for. If it seems not to, the limit was guessed too low."""
_WORTH_CUTTING = 1.15


def cap_new_results(draft: Draft) -> None:
    """Hold the results of the last step, together, to one budget."""
    view = draft.view
    batch = [
        position
        for position in range(unread_from(view), len(view.refs))
        if view.refs[position] >= draft.seen and _is_output(view.messages[position])
    ]
    total = sum(view.sizes[position] for position in batch)
    if total > min(2_000, draft.space // 4):
        allowed = _allowance(draft, [view.refs[position] for position in batch], total)
        if total > allowed * _WORTH_CUTTING:
            _share_out(draft, batch, allowed, "one step's results were too large")


def cut_read_request(draft: Draft) -> None:
    """A request that had to be cut takes most of the window. Once it has been read, the work on it needs the room."""
    view, history = draft.view, draft.history
    if draft.tool and history.requests and history.places[ref := history.requests[-1]] in dict(draft.plan.edits.caps):
        read = [position for position in range(unread_from(view)) if view.refs[position] == ref]
        if read and view.sizes[read[0]] > draft.space // 2:
            _share_out(draft, read, draft.space * 2 // 5, NO_ROOM)


def squeeze(draft: Draft) -> None:
    """The last resort: cut until the view fits, the user's words last of all."""
    _cut_largest(draft, _is_output, floor=draft.space // 8)
    _cut_largest(draft, _is_not_the_users, floor=draft.space // 8)
    if not draft.fits and draft.view.thinking and draft.binds_thinking:
        size = draft.size
        draft.drop_thinking()
        draft.report("cap", NO_ROOM, size)
    while not draft.fits and any(message.media for message in draft.view.messages[: unread_from(draft.view)]):
        drop_media(draft, NO_ROOM)
    if not draft.fits and draft.options.compact:
        fold_last_step(draft)
    _cut_words(draft)


def drop_media(draft: Draft, reason: str, *, sparing: bool = False) -> bool:
    """Replace half of the media's bytes with a note, largest first. What the model has not seen goes only after that.

    `sparing` is for a caller that can try again at no cost: it takes the unseen ones a message at a time.
    """
    view, unread = draft.view, unread_from(draft.view)
    held = [
        (position >= unread, -sum(item.bytes + 1 for item in message.media), ref)
        for position, (ref, message) in enumerate(zip(view.refs, view.messages, strict=True))
        if message.media
    ]
    seen = [item for item in held if not item[0]]
    total, dropped, refs = -sum(size for _, size, _ in held), 0, list[int]()
    for _, size, ref in sorted(seen) or sorted(held)[: 1 if sparing else None]:
        if dropped * 2 >= total:
            break
        dropped -= size
        refs.append(ref)
    if refs:
        places = {*draft.plan.edits.without_media, *(draft.history.places[ref] for ref in refs)}
        draft.edit("cap", reason, tuple(sorted(refs)), without_media=tuple(sorted(places)))
    return bool(refs)


def _cut_words(draft: Draft) -> None:
    """If cutting every message is not enough, the cuts are taken back and media goes first."""
    history = draft.history
    lengths = {ref: estimate(history.messages[ref].text) for ref in history.requests[:1] + history.requests[-1:]}
    while not draft.fits:
        before = draft.mark()
        # The first and the current request are cut last of all, if they are short.
        for short in max(draft.space // 8, _NEVER_CUT), _NEVER_CUT:
            _cut_largest(draft, _is_anything, floor=0, but=[ref for ref in lengths if lengths[ref] <= short])
        if draft.fits or not any(message.media for message in before.view.messages):
            return
        draft.undo(before)
        drop_media(draft, NO_ROOM, sparing=True)
        if draft.fixed + draft.view.tokens < draft.limit // 2:
            return  # the count was calibrated on that media, and says little of the words: let the provider judge


def _cut_largest(draft: Draft, may_cut: Callable[[Message], bool], floor: int, but: Sequence[int] = ()) -> None:
    for _ in range(3):  # a cut by characters can miss its size in tokens
        view = draft.view
        if draft.fits:
            return
        chosen = [p for p, ref in enumerate(view.refs) if ref not in (OURS, *but) and may_cut(view.messages[p])]
        # Leave room for the next steps, or each of them would have to cut again.
        # The user's own words are worth that trouble.
        target_size = draft.space * (9 if may_cut is _is_anything else 7) // 10
        allowed = sum(view.sizes[p] for p in chosen) - (view.tokens - target_size)
        _share_out(draft, chosen, max(allowed, floor), NO_ROOM)


def _share_out(draft: Draft, positions: Sequence[int], allowed: int, reason: str) -> None:
    """Give each message an equal share of `allowed`; what a small one leaves goes to the larger ones."""
    view, history = draft.view, draft.history
    caps, refs = dict(draft.plan.edits.caps), []
    by_size = sorted(positions, key=view.sizes.__getitem__)
    for done, position in enumerate(by_size):
        share, size, message = allowed // (len(by_size) - done), view.sizes[position], view.messages[position]
        allowed -= min(share, size)
        rigid = message.thinking + message.opaque + sum(item.tokens for item in message.media)
        if size <= share:
            continue
        longest = max([len(message.text), *(stubs.longest_value(call) for call in message.calls)])
        kept = max(longest * max(share - rigid - 20, share // 4) // (size - rigid), _SMALLEST)
        place = history.places[view.refs[position]]
        is_spared = message.role == "system" and not draft.plan.edits.caps_system
        if kept + _MARK < longest and (is_spared or kept < caps.get(place, longest)):
            caps[place] = min(kept, caps.get(place, kept))
            refs.append(view.refs[position])
    if refs:
        system = draft.plan.edits.caps_system or any(history.messages[ref].role == "system" for ref in refs)
        draft.edit("cap", reason, tuple(sorted(refs)), caps=tuple(sorted(caps.items())), caps_system=system)


def _allowance(draft: Draft, refs: Sequence[int], total: int) -> int:
    history, options = draft.history, draft.options
    calls = [history.call_of(ref) for ref in refs if ref in history.pairs.callers]
    most = Thrift.of("off", draft.space).cap
    if not draft.saves_money or only_gathers(history) or any(call.name in options.protected_tools for call in calls):
        return max(most, (draft.space - draft.view.tokens + total) * 3 // 4)
    thrifty = Thrift.of(options.economy, draft.space).cap
    return min(most, int(thrifty * FILE_CAP)) if any(map(target, calls)) else thrifty


def _is_output(message: Message) -> bool:
    return message.role == "tool" or message.injected


def _is_not_the_users(message: Message) -> bool:
    return message.role == "assistant" or _is_output(message)


def _is_anything(message: Message) -> bool:
    return True
