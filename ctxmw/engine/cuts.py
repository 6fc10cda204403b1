"""Where a checkpoint may end, and where it should. A cut is the ref of the first message that stays."""

from ctxmw.engine.budget import Purpose, Share
from ctxmw.engine.context import Context
from ctxmw.engine.message import OURS
from ctxmw.engine.policy.brake import policy_for_money
from ctxmw.engine.policy.retention import frontier
from ctxmw.engine.summary import checkpoint

_USUAL_TAIL = Share(5)
"""The latest messages that stay after a checkpoint. A summary must also free as much to be worth asking for."""
_SHORT_REQUEST = Share(16, 300)
"""A request up to this size may well refer to the answer before it."""
_LAST_TURN, _NEW_REQUEST = 1 / 2, 3 / 4
"""Shares of the token budget up to which these stay whole after a checkpoint."""
_LONG_CHAT = 100_000
"""Tokens of talk from which a chat is summarised to save money: each message after a pause pays for all of them."""
_RECENT_TALK = 25_000
"""Tokens of its latest turns that then stay whole."""
_LONGEST_TALK = 10_000
"""A message counts as no more than this. One document doesn't make a chat long, and may be what the chat is about."""


def usual_cut(context: Context, purpose: Purpose = "room") -> int:
    if purpose == "room":
        return cut_keeping(context, _USUAL_TAIL.of(context.token_budget))
    cut = last_cut_before(context, context.history.ref(frontier(context, policy_for_money(context))))
    return min(cut, cut_keeping(context, _RECENT_TALK)) if _has_long_talk(context) else cut


def is_long_chat(context: Context) -> bool:
    """Whether the talk alone is worth a summary, however large the window."""
    return _has_long_talk(context) and _talk(context, usual_cut(context, "money")) > _LONG_CHAT // 2


def _has_long_talk(context: Context) -> bool:
    return context.view.tokens > _LONG_CHAT and _talk(context, len(context.history)) > _LONG_CHAT


def _talk(context: Context, before: int) -> int:
    """Tokens of dialogue between the checkpoint and a ref, counted no further than makes a long chat."""
    view, tokens = context.view, 0
    for position, size in enumerate(view.sizes[view.tail :], view.tail):
        if view.is_dialogue(position) and view.refs[position] < before:
            tokens += size if size < _LONGEST_TALK else _LONGEST_TALK
            if tokens > _LONG_CHAT:
                break
    return tokens


def cut_keeping(context: Context, tail: int) -> int:
    """The earliest cut that leaves at most `tail` tokens after it, or else the last possible cut."""
    view, cut, size = context.view, context.view.cut, 0
    tail = max(tail, _what_is_asked(context, with_answer=tail > 0))
    for position in range(len(view.refs) - 1, view.tail - 1, -1):
        size += max(view.sizes[position], context.least_size)
        if size > tail and cut > view.cut:
            break
        if can_cut_at(context, view.refs[position]):
            cut = view.refs[position]
            if position == view.tail:
                break
    return cut


def last_cut_before(context: Context, limit: int) -> int:
    refs = range(min(limit, len(context.history) - 1), context.view.cut, -1)
    return next((ref for ref in refs if can_cut_at(context, ref)), context.view.cut)


def can_cut_at(context: Context, ref: int) -> bool:
    """A cut falls before a step of the assistant's, or before a request and what was injected with it."""
    messages = context.history.messages
    if ref == OURS or ref in context.parted:
        return False
    if messages[ref].role != "user":
        return messages[ref].role == "assistant" and not messages[ref].continues
    if ref and messages[ref - 1].injected:
        return False
    while ref < len(messages) - 1 and messages[ref].injected:
        ref += 1
    return messages[ref].is_request


def frees_enough(context: Context) -> bool:
    """False when the checkpoint and the tail are all there is, and a summary each turn would gain nothing."""
    view, history, cut = context.view, context.history, usual_cut(context)
    place = history.boundary(cut)
    repeated = history.request_before(cut) if checkpoint.is_mid_turn(history, place) else None
    compacted = range(view.tail, view.position_of(history.ref(place)))
    freed = sum(view.sizes[position] for position in compacted if view.refs[position] != repeated)
    return freed > _USUAL_TAIL.of(context.token_budget)


def _what_is_asked(context: Context, *, with_answer: bool) -> int:
    """Tokens at the end of the view that a new request makes no sense without, if there is room for them.

    A document and the question about it may be two messages, and "shorten that" means the answer before it.
    """
    view, unread = context.view, max(context.unread, context.view.tail)
    if any(message.role == "tool" for message in view.messages[unread:]) or unread == len(view.refs):
        return 0
    asked = _size_from(context, unread)
    # A long request stands on its own. For a short one the last turn stays whole if it can, so that none is repeated.
    is_short = with_answer and asked <= _SHORT_REQUEST.of(context.token_budget)
    for start in (unread - 2, unread - 1) if is_short else ():
        may_cut = start >= view.tail and can_cut_at(context, view.refs[start])
        if may_cut and (size := _size_from(context, start)) <= context.token_budget * _LAST_TURN:
            return size
    return asked if asked <= context.token_budget * _NEW_REQUEST else 0


def _size_from(context: Context, position: int) -> int:
    return sum(max(size, context.least_size) for size in context.view.sizes[position:])
