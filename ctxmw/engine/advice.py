"""What only the application can put right."""

from collections.abc import Iterator, Sequence

from ctxmw.engine.budget import MOSTLY_FIXED
from ctxmw.engine.context import Context
from ctxmw.engine.message import Message
from ctxmw.engine.stages.defer import why_not_deferred

_TIMES = 3
"""How often a change must have happened to count as a habit."""
_WORTH_SAYING, _WORTH_SAYING_OF_REWRITES = 4_000, 1_000
"""Tokens. For a smaller request the loss is too small for a warning."""
_PRUNINGS = 2
"""Once may be the user, deleting a message. Pruners work in batches, so a third time can be long in coming."""
_PRUNED_CHARACTERS = 200
"""Less than this is tidying, such as taking a marker out of a reply."""


def for_application(context: Context, prunings: int) -> Iterator[tuple[str, str]]:
    """(topic, message) pairs, each to be said once. `prunings` is how often `was_pruned` has held."""
    sent, prices = context.plan.sent, context.config.facts.prices
    if sent.preamble_changes >= _TIMES and prices.cache_write > prices.cache_read and context.size > _WORTH_SAYING:
        extra = context.size * (prices.cache_write - prices.cache_read)
        money = f" (${extra * prices.usd_per_million / 1e6:.3f})" if prices.usd_per_million else ""
        yield (
            "frame",
            f"The system prompt or the tools keep changing, and each change empties the prompt cache. At this size "
            f"that costs as much as {extra:,.0f} more input tokens{money} each time. Move what changes, such as the "
            "time or fresh memories, into the user's message.",
        )
    has_lost_prefix = context.lost_edits or not context.cached
    is_unstable = sent.rewrites >= _TIMES and has_lost_prefix and context.size > _WORTH_SAYING_OF_REWRITES
    if prunings >= _PRUNINGS or (is_unstable and _lacks_replies(context)):
        yield (
            "rewrites",
            "The history keeps being rewritten before it reaches ctxmw: old messages are removed or shortened. That "
            "empties the prompt cache, discards summaries and puts text out of recall's reach. Turn off the other "
            "context manager or the sliding window.",
        )
    elif is_unstable and context.plan.backoff.losses >= _PRUNINGS:
        yield (
            "rewrites",
            "The history keeps being rewritten before it reaches ctxmw: its early messages change or go, which "
            "discards summaries. Leave them as they are, and put what changes at the end.",
        )
    if context.plan.backoff.losses >= _TIMES > sent.rewrites:
        yield (
            "unrecognised",
            "A conversation with no id can't be recognised once its system prompt or pinned= has changed, so its "
            "summaries and notes are lost, and ever fewer are written. Give each conversation an id, and if pinned= "
            "changes and the host stores no plan, set store= too.",
        )
    if context.plan.edits.pins and context.pinned > context.token_budget // 2:
        yield "pins", "Pinned text takes over half of the room for messages, so summaries are frequent. Shorten it."
    if context.options.defer_tools is not False and (fix := why_not_deferred(context)):
        yield "tools", f"Tool definitions take about {context.config.tool_tokens:,} tokens of every request. {fix}"
    if context.fixed > context.limit * MOSTLY_FIXED:
        yield (
            "fixed",
            f"The system prompt and tools take about {context.fixed:,} of {context.limit:,} tokens, which leaves "
            "little for the conversation. Shorten them, or use a model with a larger window.",
        )


def was_pruned(before: Sequence[Message], now: Sequence[Message]) -> bool:
    """Whether a history goes on from where it ended, but with less of the earlier replies and results.

    A reminder that comes and goes removes none of those. An edit, a regenerated reply or a side call ends elsewhere.
    """
    old, new = ([m for m in messages if m.role != "system" and not m.injected] for messages in (before, now))
    ending = old[-2:]
    end = next((i for i in range(min(len(old), len(new)), 1, -1) if new[i - 2 : i] == ending), 0)
    return bool(end) and _agents_characters(old) - _agents_characters(new[:end]) >= _PRUNED_CHARACTERS


def _agents_characters(messages: Sequence[Message]) -> int:
    return sum(len(message.text) for message in messages if message.role != "user")


def _lacks_replies(context: Context) -> bool:
    """Whether the history has fewer replies than there were calls. Unlike `was_pruned`, it needs no earlier one."""
    return len(context.history.replies) + _TIMES <= context.plan.totals.calls
