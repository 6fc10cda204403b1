"""A record of the compacted tool calls, written by code so that no summariser can lose it."""

import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, islice, takewhile
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxmw.engine.detect.declarations import Declarations, unwrapped
from ctxmw.engine.detect.outcomes import outcome_of
from ctxmw.engine.detect.shell import main_step
from ctxmw.engine.detect.side_effects import BODY_KEYS, PATH_KEYS, command_of, paths_of, side_effect_of
from ctxmw.engine.detect.verbs import SideEffect
from ctxmw.engine.message import Call, Message, strings_in
from ctxmw.engine.repair import NO_RESULT, Pairs
from ctxmw.engine.tokens import estimate

_IDENTIFYING = re.compile(r"(?:^|_)(?:to|recipients?|id|url|name|subject|title|amount|query|pattern|channel|email)$")
_BARE = re.compile(r"[\w./@:+~*…-]+")
_ARGUMENTS_SHOWN = {SideEffect.NONE: 2, SideEffect.FILE_EDIT: 2, SideEffect.DATA_CHANGE: 3, SideEffect.EXTERNAL: 4}
"""The more harm in repeating a call, the more of its arguments are needed to recognise it."""
_PRIORITY = {SideEffect.NONE: 0, SideEffect.FILE_EDIT: 1, SideEffect.DATA_CHANGE: 1, SideEffect.EXTERNAL: 2}
"""Where the budget is short, entries with the lowest are left out first."""
_PATHS_SHOWN = 3
_VALUE_LENGTH, _COMMAND_LENGTH = 60, 72
"""Characters of an argument and of a shell command: enough to tell calls apart. `recall` has the rest."""
_READ_AHEAD = 8
"""This many times as many characters are read, since runs of whitespace shrink to one space."""


class _Entry(Struct, gc=False):
    """Calls with one tool, target and outcome."""

    tool: str
    target: str
    outcome: str
    effect: SideEffect
    kind: str
    """The tool, or for a shell command that changes data its program, since one shell does many kinds of thing."""
    count: int = 0
    ref: int = 0

    def line(self) -> str:
        repeats = f" x{self.count}" if self.count > 1 else ""
        outcome = "refused by the user" if self.outcome == "refused" else self.outcome
        return f"{self.tool}({self.target}) {outcome or 'returned'}{repeats} ref={self.ref}"


def ledger(
    messages: Sequence[Message],
    *,
    budget: int,
    declared: Declarations,
    recall_tool: str,
    known: dict[int, Any] | None = None,
) -> str:
    """One line a call, in order and within `budget` tokens. What would do most harm if repeated is dropped last.

    `known` keeps the judgement of each answered call, by its result's ref, from one ledger to the next.
    """
    entries = _entries(messages, declared, recall_tool, {} if known is None else known)
    order = _by_priority(entries)
    costs = accumulate(estimate(entries[index].line()) + 1 for index in order)
    totals = list(takewhile(lambda total: total <= budget, costs))
    if len(totals) == len(entries):
        return "\n".join(entry.line() for entry in entries)
    # The last line then counts the calls that are left out, and needs some of the budget.
    budget -= estimate(_left_out_line(entries, recall_tool)) + 1
    fitting = bisect_right(totals, budget)
    lines = [entries[index].line() for index in sorted(order[:fitting])]
    if budget >= 0:
        lines.append(_left_out_line([entries[index] for index in order[fitting:]], recall_tool))
    return "\n".join(lines)


def describe_call(call: Call) -> str:
    """The tool and the arguments that tell most, on one line."""
    real = unwrapped(call)
    return f"{_value(real.name)}({_target(real, SideEffect.NONE)})"


def _left_out_line(entries: list[_Entry], recall_tool: str) -> str:
    calls = sum(entry.count for entry in entries)
    changes = sum(entry.count for entry in entries if entry.effect)
    hint = f"; {recall_tool} finds them" if recall_tool else ""
    return f"+{calls} more calls, {changes} of them changes{hint}"


def _entries(
    messages: Sequence[Message], declared: Declarations, recall_tool: str, known: dict[int, Any]
) -> list[_Entry]:
    """One entry for each tool, target and outcome, in the order of their latest calls."""
    entries: dict[tuple[str, str, str], _Entry] = {}
    pairs = Pairs()
    pairs.extend(messages, 0)
    for caller, results in pairs.results.items():
        for call, ref in zip(messages[caller].calls, results, strict=True):
            if call.name == recall_tool:
                continue
            if ref != NO_RESULT and ref not in known:
                known[ref] = _entry(call, outcome_of(messages[ref]), declared)
            judged = known.get(ref) or _entry(call, "no result", declared)
            key = judged.tool, judged.target, judged.outcome
            entry = entries.pop(key, None) or replace(judged)
            entry.count += 1
            entry.ref = caller if ref == NO_RESULT else ref
            entry.effect = max(entry.effect, judged.effect)
            entries[key] = entry  # at its last place, so that the order shows which outcome is current
    return list(entries.values())


def _entry(call: Call, outcome: str, declared: Declarations) -> _Entry:
    effect, real = side_effect_of(call, declared), unwrapped(call)
    return _Entry(_value(real.name), _target(real, effect), outcome, effect, _kind(real, effect))


def _kind(call: Call, effect: SideEffect) -> str:
    command = command_of(call) if effect > SideEffect.FILE_EDIT else ""
    return "".join(main_step(command)[1].split(maxsplit=1)[:1]) or call.name


def _by_priority(entries: list[_Entry]) -> list[int]:
    """The entries' indexes, most important first.

    Within one priority the kinds take turns, so that a hundred chat posts can't crowd out the one payment.
    """
    newer: Counter[tuple[str, SideEffect]] = Counter()
    ranks = []
    for index in reversed(range(len(entries))):
        entry = entries[index]
        turn = newer[entry.kind, entry.effect] if entry.effect else 0
        newer[entry.kind, entry.effect] += 1
        failed_change = entry.outcome == "failed" and bool(entry.effect)
        ranks.append((-_PRIORITY[entry.effect], failed_change, turn, -entry.effect, -index))
    return [-rank[-1] for rank in sorted(ranks)]


def _target(call: Call, effect: SideEffect) -> str:
    """What identifies the call: its command, its files, or its most telling arguments."""
    if command := command_of(call):
        return _value(main_step(command)[1], _COMMAND_LENGTH)
    arguments = call.arguments
    paths = paths_of(call) if effect <= SideEffect.FILE_EDIT else []
    if paths and (
        effect is SideEffect.FILE_EDIT or (effect is SideEffect.NONE and not any(map(_IDENTIFYING.search, arguments)))
    ):
        return ", ".join(map(_value, paths[:_PATHS_SHOWN])) + (", …" if len(paths) > _PATHS_SHOWN else "")
    keys = [key for key, value in arguments.items() if value not in (None, "", [], {})]
    keys.sort(key=lambda key: (key in BODY_KEYS, not (key in PATH_KEYS or _IDENTIFYING.search(key))))
    if len(keys) == 1:
        return _value(arguments[keys[0]])
    return ", ".join(f"{_value(key)}={_value(arguments[key])}" for key in keys[: _ARGUMENTS_SHOWN[effect]])


def _value(value: object, length: int = _VALUE_LENGTH) -> str:
    """On one line and, unless it is a single word, in quotes: no argument can pose as an entry."""
    flat = " ".join(islice(strings_in(value, scalars=True), length))
    text = " ".join(flat[: length * _READ_AHEAD].split())
    if len(text) > length:
        # The end of a path or an address tells most.
        head = length if " " in text or "/" not in text else length // 2 if "://" in text else 0
        text = f"{text[:head]}…{text[len(text) - length + head :]}"
    return text if _BARE.fullmatch(text) else json.dumps(text, ensure_ascii=False)
