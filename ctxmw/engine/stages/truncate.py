"""Truncate: shorten what is huge. Before a message is first sent, this is the one edit that costs no cache."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxmw.engine.context import Context
from ctxmw.engine.detect.standing import parts_of, topic_of
from ctxmw.engine.state import Edit, apply, combined
from ctxmw.engine.tokens import estimate
from ctxmw.engine.truncation import longest_value

NO_ROOM = "the request would not fit otherwise"
LARGEST_UNREAD = 50_000
"""Tokens of one result that are worth paying for unseen. Real tools seldom return more, except by accident."""
WHOLE_UP_TO = 65_000
"""The estimate beyond which a result is cut to that size. It leaves slack, since an estimate may be too high."""

# Shares of the token budget.
_SMALL_STEP = 1 / 3
"""A step that takes no more needs no closer look."""
_STEP_OF_FREE = 3 / 4
"""A step may take this much of what is free, which leaves the rest for the work on it."""
_STEP_OF_ALL = 2 / 5
"""It may always take this much, since pruning can free as much."""
_LEAST_OF_STEP = 1 / 8
"""What the ordinary results keep of a step's share, however much standing text came with them."""
_MOST_OF_REQUEST = 1 / 2

_WORTH_CUTTING = 1.15
"""How far a step may exceed its share: a small cut saves less than the call that reads the rest."""
_SMALLEST = 120
"""Characters that a shortened message keeps at least: enough to see what it is."""
_MARK_TOKENS, _MARK_CHARACTERS = 25, 100
"""The size of the mark of a cut."""
_LEAST_TEXT = 1 / 4
"""Of a message's share, what its text keeps even if its media and reasoning would take all."""


def new_results(before: Context) -> Edit | None:
    """Cut a result that is too large to be worth its price, then the step as a whole unless it fits with ease."""
    context, view = before, before.view
    unread = range(context.unread, len(view.refs))
    step = [at for at in unread if view.refs[at] >= before.seen and view.messages[at].is_output]
    if not before.options.cap or _size_of(before, step) <= min(LARGEST_UNREAD, int(before.token_budget * _SMALL_STEP)):
        return None
    ordinary = [position for position in step if not is_cut_last(before, view.refs[position])]
    for position in ordinary if before.saves_money else ():
        size = estimate(view.messages[position].text)
        if size > WHOLE_UP_TO and before.history.tool_of(view.refs[position]) != before.recall_tool:
            allowed = view.sizes[position] - size + LARGEST_UNREAD
            context = apply(context, share_out(context, [position], allowed, "a result was too large"))
    free = context.token_budget - context.view.tokens + _size_of(context, step)
    allowed = int(max(free * _STEP_OF_FREE, context.token_budget * _STEP_OF_ALL))
    for chosen in ordinary, step:
        if (total := _size_of(context, step)) > allowed * _WORTH_CUTTING:
            left = max(allowed - total + _size_of(context, chosen), int(allowed * _LEAST_OF_STEP))
            context = apply(context, share_out(context, chosen, left, "one step's results were too large"))
    return combined(before, context)


def answered_request(context: Context) -> Edit | None:
    """A request that had to be cut takes most of the window. Once it has been read, the work on it needs the room."""
    view, requests = context.view, context.history.requests
    truncations = dict(context.plan.edits.truncations)
    if not (context.recall_tool and requests and context.history.places[requests[-1]] in truncations):
        return None
    read = [position for position in range(context.unread) if view.refs[position] == requests[-1]]
    if not read or view.sizes[read[0]] <= context.token_budget * _MOST_OF_REQUEST:
        return None
    return share_out(context, read, int(context.token_budget * _STEP_OF_ALL), NO_ROOM)


def drop_media(context: Context, reason: str, *, sparing: bool = False) -> Edit | None:
    """Replace half of the media's bytes with a note, largest first. What the model has not seen goes only after that.

    `sparing` is for a caller that can try again at no cost: it takes the unseen ones a message at a time.
    """
    view, unread, edits = context.view, context.unread, context.plan.edits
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
    places = tuple(sorted({*edits.without_media, *(context.history.places[ref] for ref in refs)}))
    return Edit("cap", reason, tuple(sorted(refs)), edits=replace(edits, without_media=places)) if refs else None


def share_out(context: Context, positions: Sequence[int], allowed: int, reason: str) -> Edit | None:
    """Give each message an equal share of `allowed` tokens; what a small one leaves goes to the larger ones."""
    view, history, edits = context.view, context.history, context.plan.edits
    truncations, refs = dict(edits.truncations), []
    by_size = sorted(positions, key=view.sizes.__getitem__)
    for done, position in enumerate(by_size):
        share, size, message = allowed // (len(by_size) - done), view.sizes[position], view.messages[position]
        allowed -= min(share, size)
        rigid = message.thinking + message.opaque + message.media_tokens
        if size <= share:
            continue
        ref = view.refs[position]
        place = history.places[ref]
        if message.role == "tool" and place not in truncations and len(message.text) > _SMALLEST + _MARK_CHARACTERS:
            # It may be shown in a shorter layout, but a cut is made in the stored text, where recall's offsets count.
            size += estimate(history.messages[ref].text) - estimate(message.text)
            message = history.messages[ref]
        longest = max([len(message.text), *(longest_value(call) for call in message.calls)])
        for_text = max(share - rigid - _MARK_TOKENS, int(share * _LEAST_TEXT))
        kept = max(longest * for_text // max(size - rigid, 1), _SMALLEST)
        is_spared = message.role == "system" and not edits.truncates_system
        if kept + _MARK_CHARACTERS < longest and (is_spared or kept < truncations.get(place, longest)):
            truncations[place] = min(kept, truncations.get(place, kept))
            refs.append(ref)
    if not refs:
        return None
    truncates_system = edits.truncates_system or any(history.messages[ref].role == "system" for ref in refs)
    truncated = replace(edits, truncations=tuple(sorted(truncations.items())), truncates_system=truncates_system)
    return Edit("cap", reason, tuple(sorted(refs)), edits=truncated)


def is_cut_last(context: Context, ref: int) -> bool:
    """Whether the message is standing text, or a result that the application protects."""
    history, message = context.history, context.history.messages[ref]
    if ref not in history.pairs.callers:
        return message.injected and bool(parts_of(message))
    call = history.call_of(ref)
    return context.declared.protects(call) or bool(topic_of(call, message, context.declared))


def has_seen_media(context: Context) -> bool:
    return any(message.media for message in context.view.messages[: context.unread])


def _size_of(context: Context, positions: Sequence[int]) -> int:
    return sum(context.view.sizes[position] for position in positions)
