"""Which older results are still in use."""

from collections.abc import Sequence

from ctxmw.engine.budget import Thrift
from ctxmw.engine.history import History
from ctxmw.engine.steps import mentions, subjects


def in_use(history: History, results: Sequence[tuple[int, int]], thrift: Thrift) -> set[int]:
    """Choose among (ref, tokens) results, oldest first."""
    named: set[str] = set()
    for ref in range(max(0, len(history) - 2 * thrift.steps), len(history)):
        if history.messages[ref].role != "tool":
            named |= history.feature(mentions, ref)
    kept, left = set(), thrift.in_use
    for ref, tokens in reversed(results[-200:]):
        if tokens <= left and subjects(history.call_of(ref)) & named:
            kept.add(ref)
            left -= tokens
    return kept
