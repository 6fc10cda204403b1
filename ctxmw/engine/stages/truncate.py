"""Cap: shorten what is huge. Before a message is first sent, this is the one edit that costs no cache."""

from collections.abc import Callable, Sequence

from ctxmw.engine import stubs
from ctxmw.engine.detect import standing
from ctxmw.engine.draft import Draft
from ctxmw.engine.message import OURS, Message
from ctxmw.engine.stages.compact import fold_last_step
from ctxmw.engine.tokens import estimate
from ctxmw.engine.view import unread_from

NO_ROOM = "the request would not fit otherwise"
LARGEST_UNREAD = 50_000
"""Tokens of one result that are worth paying for unseen. Real tools seldom return more, except by accident."""
WHOLE_UP_TO = LARGEST_UNREAD * 13 // 10
"""The estimate beyond which a result is cut to that size. It leaves slack, since an estimate may be too high."""

_SMALLEST = 120
"""Characters that a shortened message keeps at least: enough to see what it is."""
_MARK_TOKENS = 25
_MARK = 4 * _MARK_TOKENS
"""Characters that take about as many tokens as the mark of a cut."""
_NEVER_CUT = 150
"""Tokens of a request that any window has room for. If it seems not to, the limit was guessed too low."""
_WORTH_CUTTING = 1.15
"""How far a step may exceed its allowance: a small cut saves less than the call that reads the rest."""


def cap_new_results(draft: Draft) -> None:
    """Cut a result that is too large to be worth its price, then the step as a whole unless it fits with ease."""
    view = draft.view
    batch = [
        position
        for position in range(unread_from(view), len(view.refs))
        if view.refs[position] >= draft.seen and _is_output(view.messages[position])
    ]
    if _size_of(draft, batch) <= min(LARGEST_UNREAD, draft.space // 3):
        return
    ordinary = [position for position in batch if not _is_cut_last(draft, view.refs[position])]
    for position in ordinary if draft.saves_money else ():
        size = estimate(view.messages[position].text)
        if size > WHOLE_UP_TO and not _is_recalled(draft, view.refs[position]):
            _share_out(draft, [position], view.sizes[position] - size + LARGEST_UNREAD, "a result was too large")
    # With ease: the step leaves a quarter of the free space for the work on it, or takes no more than pruning can free.
    free = draft.space - draft.view.tokens + _size_of(draft, batch)
    allowed = max(free * 3 // 4, draft.space * 2 // 5)
    for chosen in ordinary, batch:
        if (total := _size_of(draft, batch)) > allowed * _WORTH_CUTTING:
            left = allowed - total + _size_of(draft, chosen)
            _share_out(draft, chosen, max(left, allowed // 8), "one step's results were too large")


def cut_read_request(draft: Draft) -> None:
    """A request that had to be cut takes most of the window. Once it has been read, the work on it needs the room."""
    view, history = draft.view, draft.history
    if draft.tool and history.requests and history.places[ref := history.requests[-1]] in dict(draft.plan.edits.caps):
        read = [position for position in range(unread_from(view)) if view.refs[position] == ref]
        if read and view.sizes[read[0]] > draft.space // 2:
            _share_out(draft, read, draft.space * 2 // 5, NO_ROOM)


def squeeze(draft: Draft) -> None:
    """The last resort: cut until the view fits, the user's words last of all."""
    cut_last = [ref for ref in draft.view.refs if ref != OURS and _is_cut_last(draft, ref)]
    if cut_last:
        _cut_largest(draft, _is_output, floor=draft.space // 8, but=cut_last)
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
        ref = view.refs[position]
        place = history.places[ref]
        if message.role == "tool" and place not in caps and len(message.text) > _SMALLEST + _MARK:
            # It may be shown in a shorter layout, but a cut is made in the stored text, where recall's offsets count.
            size += estimate(history.messages[ref].text) - estimate(message.text)
            message = history.messages[ref]
        longest = max([len(message.text), *(stubs.longest_value(call) for call in message.calls)])
        kept = max(longest * max(share - rigid - _MARK_TOKENS, share // 4) // max(size - rigid, 1), _SMALLEST)
        is_spared = message.role == "system" and not draft.plan.edits.caps_system
        if kept + _MARK < longest and (is_spared or kept < caps.get(place, longest)):
            caps[place] = min(kept, caps.get(place, kept))
            refs.append(ref)
    if refs:
        system = draft.plan.edits.caps_system or any(history.messages[ref].role == "system" for ref in refs)
        draft.edit("cap", reason, tuple(sorted(refs)), caps=tuple(sorted(caps.items())), caps_system=system)


def _size_of(draft: Draft, positions: Sequence[int]) -> int:
    return sum(draft.view.sizes[position] for position in positions)


def _is_cut_last(draft: Draft, ref: int) -> bool:
    """Whether the message is standing text, or a result that the application protects."""
    history, message = draft.history, draft.history.messages[ref]
    if ref not in history.pairs.callers:
        return message.injected and bool(standing.parts_of(message))
    call = history.call_of(ref)
    return draft.declared.protects(call) or bool(standing.topic_of(call, message, draft.declared))


def _is_recalled(draft: Draft, ref: int) -> bool:
    return ref in draft.history.pairs.callers and draft.history.call_of(ref).name == draft.tool


def _is_output(message: Message) -> bool:
    return message.role == "tool" or message.injected


def _is_not_the_users(message: Message) -> bool:
    return message.role == "assistant" or _is_output(message)


def _is_anything(message: Message) -> bool:
    return True
