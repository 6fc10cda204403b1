"""How long an older result stays in use.

Command output and searches are acted on at once or never. Files are different: they are read, and edited many steps
later. So a file's text stays for a while after it was last read, named or quoted, unless a later result shows it too.
So does a table or a list, for as long as the agent is working through its records.
"""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from ctxmw.engine import stubs
from ctxmw.engine.budget import RetentionPolicy
from ctxmw.engine.context import Context
from ctxmw.engine.detect.mentions import (
    files_mentioned,
    files_of,
    files_written,
    keys_in_calls,
    keys_in_result,
    line_hashes,
    target_file,
)
from ctxmw.engine.history import History
from ctxmw.engine.message import Message, has_body

_MOST_WEIGHED = 100
"""Only so many of the newest results, and as many large ones, can be in use."""
_SUPERSEDED = 0.7
"""A result is out of use once later ones that stay show more than this share of its lines."""
_QUOTE_LINES = 3
"""A step quotes a result if it repeats this many of its lines."""
_RECORDS_TAKEN = 3
"""Steps that must each have taken something new from a result for it to count as being worked through."""
_LARGEST_TABLES = 65_000
"""Tokens of such results that stay beside the files while there is room. Notes can't stand in for a table."""
_AHEAD, _QUOTED, _REREAD = 2.0, 1.5, 2.9
"""Multiples of the policy's patience: for a file that this turn has read and not yet changed, for quoted text, and for
text that the model had to read again once it was hidden."""
_LOOK_BACK = 3
"""Steps are read back to this multiple of it, which covers all three."""


class _Step(NamedTuple):
    ref: int
    named: frozenset[str]
    lines: frozenset[int]


class _Shape(NamedTuple):
    name: str
    files: frozenset[str]
    has_target: bool
    has_body: bool


def steps_left(context: Context, results: Sequence[tuple[int, int]], policy: RetentionPolicy) -> dict[int, float]:
    """For (ref, tokens) results, oldest first: how many more steps each stays in use, or minus how long ago it left.

    A result that has not been in use lately has no entry.
    """
    history, rereads = context.history, context.plan.rereads
    large = [result for result in results if history.tokens[result[0]] > stubs.SMALL_RESULT]
    results = sorted({*large[-_MOST_WEIGHED:], *results[-_MOST_WEIGHED:]})
    steps = _recent_steps(history, _LOOK_BACK * policy.patience)
    edited = frozenset[str]().union(*(history.feature(files_written, step.ref) for step in steps))
    quoted = frozenset[int]().union(*(step.lines for step in steps))
    refs = [step.ref for step in reversed(steps)]
    named = {file: ago for ago, step in reversed(list(enumerate(steps))) for file in step.named}
    first_named = {key: ago for ago, step in enumerate(steps) for key in history.feature(keys_in_calls, step.ref)}
    turn = history.requests[-1] if history.requests else 0
    shown_later: set[int] = set()
    left: dict[int, float] = {}
    tables: set[int] = set()
    for ref, _ in reversed(results):
        caller, slot = history.pairs.callers[ref]
        call = history.feature(_shapes, caller)[slot]
        lines = history.feature(line_hashes, caller if call.has_body else ref)
        own = lines - shown_later
        if len(own) < len(lines) * (1 - _SUPERSEDED):
            continue
        since = steps[: len(steps) - bisect_right(refs, caller)]
        quoting = enumerate(since) if len(own & quoted) >= _QUOTE_LINES else ()
        spans = [policy.patience * _QUOTED - n for n, step in quoting if len(own & step.lines) >= _QUOTE_LINES]
        if first_named and len(since) >= _RECORDS_TAKEN:
            taken = {first_named[key] for key in history.feature(keys_in_result, ref).intersection(first_named)}
            if sum(ago < len(since) for ago in taken) >= _RECORDS_TAKEN:
                spans.append(policy.patience - min(taken))
                tables.update([ref] if spans[-1] > 0 else [])
        # What lasts: a file's text, a sub-agent's report (known by the body of text that briefs it), and what the model
        # took the trouble to recall. A command counts if it shows a file that is being edited.
        is_edited = not call.files.isdisjoint(edited)
        if history.places[ref] in rereads:
            spans.append(policy.patience * _REREAD - len(since))
        lasts = call.has_target or call.has_body or call.name == context.recall_tool or history.messages[ref].media
        if lasts or is_edited:
            if len(since) < len(steps):  # otherwise it is older than we look, and its whole age is overdue
                spans.append(policy.patience * (_AHEAD if ref > turn and not is_edited else 1) - len(since))
            spans += [policy.patience - named[file] for file in call.files if named.get(file, len(since)) < len(since)]
        if spans:
            left[ref] = max(spans)
            if left[ref] > 0:
                shown_later |= lines
    room = min(_LARGEST_TABLES, context.token_budget // 2) if not context.is_filling_up else 0
    fitting = _within(room, dict(left), [result for result in results if result[0] in tables])
    others = [(ref, tokens) for ref, tokens in results if not (ref in tables and fitting[ref] > 0)]
    return _within(policy.in_use, left, others)


def _shapes(message: Message) -> list[_Shape]:
    return [_Shape(call.name, files_of(call), bool(target_file(call)), has_body(call)) for call in message.calls]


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
            steps.append(_Step(ref, history.feature(files_mentioned, ref), history.feature(line_hashes, ref)))
        elif message.is_request:
            following = steps.pop() if steps else _Step(ref, frozenset(), frozenset())
            steps.append(following._replace(named=following.named | history.feature(files_mentioned, ref)))
    return steps
