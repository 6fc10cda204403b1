"""What only the application can put right."""

from collections.abc import Iterator

from ctxmw.engine.draft import Draft

_TIMES = 3
_WORTH_SAYING = 4_000


def for_application(draft: Draft) -> Iterator[tuple[str, str]]:
    """(topic, message) pairs, each to be said once."""
    sent, prices = draft.plan.sent, draft.setting.facts.prices
    if sent.frame_changes >= _TIMES and prices.cache_write > prices.cache_read and draft.size > _WORTH_SAYING:
        extra = draft.size * (prices.cache_write - prices.cache_read)
        money = f" (${extra * prices.usd_per_million / 1e6:.3f})" if prices.usd_per_million else ""
        yield (
            "frame",
            f"The system prompt or the tools keep changing, and each change empties the prompt cache. At this size "
            f"that costs as much as {extra:,.0f} more input tokens{money} each time. Move what changes, such as the "
            "time or fresh memories, into the user's message.",
        )
    if sent.rewrites >= _TIMES and (draft.lost_edits or not draft.cached) and draft.size > _WORTH_SAYING // 4:
        yield (
            "rewrites",
            "The history keeps being rewritten before it reaches ctxmw, which empties the prompt cache and discards "
            "summaries. If another context manager or a sliding window is at work, turn it off.",
        )
    if draft.plan.backoff.losses >= _TIMES > sent.rewrites:
        yield (
            "unrecognised",
            "A conversation with no id can't be recognised once its system prompt or pinned= has changed, so its "
            "summaries and notes are lost, and ever fewer are written. Give each conversation an id, and if pinned= "
            "changes and the host stores no plan, set store= too.",
        )
    if draft.plan.edits.pins and draft.pinned > draft.space // 2:
        yield "pins", "Pinned text takes over half of the room for messages, so summaries are frequent. Shorten it."
    if draft.fixed > draft.limit * 0.7:
        yield (
            "fixed",
            f"The system prompt and tools take about {draft.fixed:,} of {draft.limit:,} tokens, which leaves little "
            "for the conversation. Shorten them, or use a model with a larger window.",
        )
