"""Chooses which of the user's words a checkpoint keeps verbatim. In order of priority:

- the first request, and its corrections;
- likely rules, each with its corrections or not at all;
- possible rules;
- the latest messages.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from math import floor

from ctxmw.engine.detect.injected import own_ranges
from ctxmw.engine.detect.rules.changes import StatementIndex
from ctxmw.engine.detect.rules.find import Statement, statements_in
from ctxmw.engine.detect.rules.score import LIKELY_RULE, POSSIBLE_RULE
from ctxmw.engine.message import Message
from ctxmw.engine.summary.corrections import CHAIN_DEPTH, Corrections, parts_of
from ctxmw.engine.summary.selection import Selection, UserExcerpt, head_range, own_tokens, tail_range, typed_ranges

_WHOLE_FIRST_REQUEST = 1 / 2
"""The share of the budget up to which the first request is kept whole. The rest is left for rules."""
_FIRST_REQUEST_HEAD, _FIRST_REQUEST_TAIL = 1 / 4, 1 / 10
"""The shares for the ends of a longer one. The task is usually stated at its start, or else after a paste."""
_POSSIBLE_RULES_SHARE = 3 / 4
"""Of the tokens that recent messages would otherwise fill, the share that possible rules may take."""
_MOST_MISSES = 200
"""The budget counts as full once this many statements have not fitted, which bounds the time for a long history."""


def user_words(
    messages: Sequence[Message],
    *,
    quotes: Sequence[tuple[int, int, int]],
    verbatim_budget: int,
    budget: int,
    skip: Collection[int] = (),
) -> list[UserExcerpt]:
    """The first request, the standing rules and the latest messages, in conversation order.

    Everything is kept if it fits `verbatim_budget` tokens. Past that, rules may take up to `budget` in all, and
    recent messages only what they leave of `verbatim_budget`. `quotes` are (ref, start, end) in `Message.text`;
    `skip` has the refs of messages that are shown elsewhere.
    """
    spoken = [ref for ref, m in enumerate(messages) if m.is_request and own_tokens(m.text)]
    refs = [ref for ref in spoken if ref not in skip]
    verbatim_budget = min(verbatim_budget, budget)
    kept = Selection(messages, budget)
    if all(kept.add_whole(verbatim_budget, ref) for ref in refs):
        return kept.excerpts()

    kept = Selection(messages, budget)
    statements = StatementIndex(messages, refs, quotes)
    corrections = Corrections(messages, refs, statements)
    related = _keep_first_request(kept, spoken[0], corrections, budget) if spoken[0] not in skip else []
    ranked = sorted(statements.distinct, key=lambda s: (s.score + (s.ref == spoken[0]), s.ref), reverse=True)
    likely = list(_keep_rules(kept, corrections, (s for s in ranked if s.score >= LIKELY_RULE), budget))
    for statement in related:
        kept.add(budget, parts_of([statement]))
    for rule in likely:
        corrections.keep_later_corrections(kept, rule, budget)
    spare = kept.total + floor((verbatim_budget - kept.total) * _POSSIBLE_RULES_SHARE)
    for rule in _keep_rules(kept, corrections, (s for s in ranked if POSSIBLE_RULE <= s.score < LIKELY_RULE), spare):
        corrections.keep_later_corrections(kept, rule, spare)
    _keep_recent(kept, refs, statements, verbatim_budget)
    return kept.excerpts()


def warm_caches(text: str) -> None:
    """Analyse one of the user's messages ahead of time, so that `user_words` finds the slow part cached."""
    own_tokens(text)
    typed_ranges(text)
    statements_in(text)


def _keep_first_request(kept: Selection, ref: int, corrections: Corrections, budget: int) -> list[Statement]:
    """Keep the first request and its corrections.

    Returns the later sentences that merely share words with it. The caller adds them after the likely rules.
    """
    statements = corrections.statements
    if not kept.add_whole(int(budget * _WHOLE_FIRST_REQUEST), ref):
        text = kept.messages[ref].text
        own = own_ranges(text)
        head = head_range(text, own[0], int(budget * _FIRST_REQUEST_HEAD))
        for part in (head, tail_range(text, own[-1], int(budget * _FIRST_REQUEST_TAIL))):
            if part[0] < part[1]:
                kept.add(budget, [(ref, part)])
    # The request stays whatever happens, so its corrections come before every other rule.
    shown = [statement for statement in statements.of(ref) if kept.holds(ref, *statement.ranges[-1])]
    on_its_rules, related = set(statements.with_changes(s for s in shown if s.score >= LIKELY_RULE)), []
    for statement in sorted(statements.with_changes(shown), key=lambda s: (-s.change, -s.ref)):
        if statement.change or statement in on_its_rules:
            kept.add(budget, parts_of([statement]))
        else:
            related.append(statement)
    kept.add(budget, corrections.following(ref, CHAIN_DEPTH - 1))
    return related


def _keep_rules(
    kept: Selection, corrections: Corrections, wanted: Iterable[Statement], budget: int
) -> Iterator[Statement]:
    """Keep each wanted rule that fits together with its corrections, and yield it."""
    misses = 0
    for rule in wanted:
        fits = kept.add(budget, corrections.with_corrections([rule]))
        if fits or (rule.score >= LIKELY_RULE and kept.add(budget, corrections.with_fewest_corrections(rule))):
            yield rule
        else:
            misses += 1
        if misses == _MOST_MISSES or kept.total >= budget:
            return


def _keep_recent(kept: Selection, refs: list[int], statements: StatementIndex, budget: int) -> None:
    """Fill the rest of the budget with the latest messages, newest first."""
    for ref in reversed(refs):
        typed = [(ref, part) for part in typed_ranges(kept.messages[ref].text)]
        fitted = kept.add(budget, chain(typed, parts_of(statements.with_changes(statements.of(ref)))))
        # One long paste should not hide the short messages before it.
        if kept.total >= budget or (not fitted and own_tokens(kept.messages[ref].text) <= budget // 2):
            return
