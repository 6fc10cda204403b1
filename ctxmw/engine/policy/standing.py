"""Which standing text is current, and how much of it fits its budget."""

from collections import Counter
from collections.abc import Iterable

from ctxmw.engine.context import Context
from ctxmw.engine.detect.declarations import unwrapped
from ctxmw.engine.detect.standing import parts_of, topic_of
from ctxmw.engine.places import Place
from ctxmw.engine.tokens import estimate


def current(context: Context) -> list[int]:
    """The refs of the standing text that nothing has replaced, oldest first."""
    latest = {topic: ref for ref, topics in _topics(context).items() for topic in topics}
    return sorted({ref for topic, ref in latest.items() if ref >= latest.get(topic.partition("/")[0], 0)})


def replaced(context: Context) -> set[int]:
    """The refs of the standing text that a newer piece has replaced."""
    return _topics(context).keys() - current(context)


def within(context: Context, refs: Iterable[int], budget: int) -> list[int]:
    """The newest that fit, from each tool alike, so that a tool that is called for every record pushes out no skill.

    One that is too large does not keep out a smaller, older one.
    """
    history, asked = context.history, Counter[str]()
    pieces, chosen = [], []
    for ref in _newest_first(context, list(refs)):
        tool = unwrapped(history.call_of(ref)).name if ref in history.pairs.callers else ""
        size = max(_size(context, ref), 2 * context.least_size)
        pieces.append((asked[tool], ref, size))
        asked[tool] += size
    for _, ref, size in sorted(pieces, key=lambda piece: piece[0]):
        if size <= budget:
            budget -= size
            chosen.append(ref)
    return sorted(chosen)


def places_in_view(context: Context, budget: int) -> set[Place]:
    """The places of the standing text that is still shown, and that an edit must leave alone."""
    history, edits = context.history, context.plan.edits
    places, kept = history.places, frozenset(edits.kept)

    def is_shown(ref: int) -> bool:
        return places[ref] in kept or (places[ref] >= edits.cleared and not history.messages[ref].is_request)

    return {places[ref] for ref in within(context, filter(is_shown, current(context)), budget)}


def _newest_first(context: Context, refs: list[int]) -> list[int]:
    """What loads a tool is as new as that tool's latest call."""
    messages = context.history.messages
    loading = [ref for ref in refs if messages[ref].loads]
    start = min(loading, default=len(messages))
    called = {call.name: ref for ref in range(start, len(messages)) for call in messages[ref].calls}
    needed = {ref: max([ref, *(called.get(name, 0) for name in messages[ref].loads)]) for ref in loading}
    return sorted(refs, key=lambda ref: (needed.get(ref, ref), ref), reverse=True)


def _size(context: Context, ref: int) -> int:
    history, message = context.history, context.history.messages[ref]
    if message.role == "tool":
        # A provider's own blocks beside the call are sent with it, and can't be cut.
        step = history.messages[history.pairs.callers[ref][0]]
        reasoning = step.thinking + estimate(step.text) if step.thinking and not context.binds_thinking else 0
        return history.tokens[ref] + history.tokens_of_call(ref) + step.opaque + reasoning
    if message.role == "assistant":
        return history.tokens[ref]
    return sum(estimate(message.text[start:end]) for _, (start, end) in parts_of(message))


def _topics(context: Context) -> dict[int, list[str]]:
    """By ref. Each message is judged once."""
    history, declared = context.history, context.declared
    topics, last_read = history.cache((_topics, declared)), history.cache((current, declared))
    for ref in range(max(last_read, default=-1) + 1, len(history)):
        message = history.messages[ref]
        if message.role == "user":
            if parts := parts_of(message):
                topics[ref] = [topic for topic, _ in parts]
        elif message.role == "assistant":
            if message.loads:  # the provider's own tool search
                topics[ref] = [f"tools:{sorted(message.loads)}"]
        elif ref in history.pairs.callers and (topic := topic_of(history.call_of(ref), message, declared)):
            topics[ref] = [topic]
    last_read.clear()
    last_read[len(history) - 1] = True
    return topics
