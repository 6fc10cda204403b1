"""How long an older result stays in use.

Command output and searches are acted on at once or never. Files are different: they are read, and edited many steps
later. So a file's text stays for a while after it was last read, named or quoted, unless a later result shows it too.
"""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from ctxmw.engine.budget import RetentionPolicy
from ctxmw.engine.detect.subjects import lines_of, mentions, subjects, target, written
from ctxmw.engine.draft import Draft
from ctxmw.engine.history import History
from ctxmw.engine.message import Message, has_body

_MOST_WEIGHED = 100
_SUPERSEDED = 0.7
_QUOTE_LINES = 3
_AHEAD = 2.0
"""Patience for a file that this turn has read and not yet changed: that work is still to come."""
_QUOTED = 1.5
_REREAD = 2.9
"""Patience for text that the model had to read again once it was hidden."""


class _Step(NamedTuple):
    ref: int
    named: frozenset[str]
    lines: frozenset[int]


class _Shape(NamedTuple):
    name: str
    files: frozenset[str]
    has_target: bool
    has_body: bool


def steps_left(draft: Draft, results: Sequence[tuple[int, int]], policy: RetentionPolicy) -> dict[int, float]:
    """For (ref, tokens) results, oldest first: how many more steps each stays in use, or minus how long ago it left.

    A result that has not been in use lately has no entry.
    """
    history, rereads = draft.history, draft.plan.rereads
    results = results[-_MOST_WEIGHED:]
    steps = _recent_steps(history, 3 * policy.patience)
    edited = frozenset[str]().union(*(history.feature(written, step.ref) for step in steps))
    quoted = frozenset[int]().union(*(step.lines for step in steps))
    refs = [step.ref for step in reversed(steps)]
    named = {file: ago for ago, step in reversed(list(enumerate(steps))) for file in step.named}
    turn = history.requests[-1] if history.requests else 0
    shown_later: set[int] = set()
    left: dict[int, float] = {}
    for ref, _ in reversed(results):
        caller, slot = history.pairs.callers[ref]
        call = history.feature(_shapes, caller)[slot]
        lines = history.feature(lines_of, caller if call.has_body else ref)
        own = lines - shown_later
        if len(own) < len(lines) * (1 - _SUPERSEDED):
            continue
        since = steps[: len(steps) - bisect_right(refs, caller)]
        quoting = enumerate(since) if len(own & quoted) >= _QUOTE_LINES else ()
        spans = [policy.patience * _QUOTED - n for n, step in quoting if len(own & step.lines) >= _QUOTE_LINES]
        # What lasts: a file's text, a sub-agent's report (known by the body of text that briefs it), and what the model
        # took the trouble to recall. A command counts if it shows a file that is being edited.
        is_edited = not call.files.isdisjoint(edited)
        if history.places[ref] in rereads:
            spans.append(policy.patience * _REREAD - len(since))
        if call.has_target or call.has_body or call.name == draft.tool or is_edited or history.messages[ref].media:
            if len(since) < len(steps):  # otherwise it is older than we look, and its whole age is overdue
                spans.append(policy.patience * (_AHEAD if ref > turn and not is_edited else 1) - len(since))
            spans += [policy.patience - named[file] for file in call.files if named.get(file, len(since)) < len(since)]
        if spans:
            left[ref] = max(spans)
            if left[ref] > 0:
                shown_later |= lines
    return _within(policy.in_use, left, results)


def _shapes(message: Message) -> list[_Shape]:
    return [_Shape(call.name, subjects(call), bool(target(call)), has_body(call)) for call in message.calls]


def _within(budget: int, left: dict[int, float], results: Sequence[tuple[int, int]]) -> dict[int, float]:
    for ref, tokens in sorted(results, key=lambda result: -left.get(result[0], 0)):
        if left.get(ref, 0) > 0:
            if tokens <= budget:
                budget -= tokens
            else:
                left[ref] = 0
    return left


def _recent_steps(history: History, count: int) -> list[_Step]:
    """Newest first. What the user names counts for the step that follows."""
    steps: list[_Step] = []
    for ref in range(len(history) - 1, -1, -1):
        message = history.messages[ref]
        if message.role == "assistant":
            if len(steps) == count:
                break
            steps.append(_Step(ref, history.feature(mentions, ref), history.feature(lines_of, ref)))
        elif message.role == "user" and not message.injected:
            following = steps.pop() if steps else _Step(ref, frozenset(), frozenset())
            steps.append(following._replace(named=following.named | history.feature(mentions, ref)))
    return steps
