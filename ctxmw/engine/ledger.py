"""A record of the folded tool calls, written by code so that no summariser can lose it."""

import copy
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from msgspec import Struct

from ctxmw.engine.impact import BODY_KEYS, PATH_KEYS, Impact, command_of, impact_of, main_step, unwrapped
from ctxmw.engine.message import Call, Message
from ctxmw.engine.tokens import estimate

_ERROR = re.compile(
    r"""\A\W{0,3}(?:error\b(?!["']|[ -](?:handling|codes?|rate))|traceback\ \(|exception\b|failed\b|fatal:
        |tool_use_error|\w{1,40}(?:error|exception):|permission\ denied
        |(?:the\ )?user\ (?:rejected|denied|declined|doesn't\ want)
        |tool\ call\ .{0,120}(?:cancelled|rejected))
    |\A\s{0,9}\{[^{\[]{0,200}?["'](?:error["']:\s*+(?!null|none|false|""|''|0|\[\])|(?:ok|success)["']:\s?false
        |status["']:\s?["'](?:error|fail)|(?:exit_?|return)code["']:\s?-?[1-9])
    |^\[?(?:(?:process|command)\ )?(?:exit(?:ed)?|failed)(?:\ with)?(?:\ exit)?\ (?:code|status):?\ -?[1-9]""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
# Only a short result's opening words count: a false "failed" would have the agent send the e-mail again.
_APOLOGY = re.compile(
    r"""(?:sorry,?\ )?(?:(?:i|we)\ )?(?:could\ ?n[o']t|can(?:not|'t)|unable\ to|invalid|an?\ (?:\w+\ )?error\ occurred
        |[45]\d\d\ (?:bad|unauthori[sz]ed|forbidden|not\ found|too\ many|internal|service)
        |(?:the\ )?(?:payment|card)\ (?:was\ )?declined
        |(?:the\ )?(?!\w+ed\ |sent\ )\w+(?:\ [\w\#-]*\d[\w-]*)?\ (?:was\ )?
            (?:could\ not\ be|(?:failed|timed\ out|not\ found)(?=[.:!]|\Z)))\b""",
    re.IGNORECASE | re.VERBOSE,
)
_FAILED_TESTS = re.compile(r"(?:^|[=:,;] )[1-9]\d{0,6} failed\b")
_SHORT_RESULT = 300
_IDENTIFYING = re.compile(r"(?:^|_)(?:to|recipients?|id|url|name|subject|title|amount|query|pattern|channel|email)$")
_PATCHED_FILE = re.compile(r"^(?:\*\*\* \w+ File: |\+\+\+ (?:b/)?)(\S+)", re.MULTILINE)
_BARE = re.compile(r"[\w./@:+~*…-]+")
_ARGUMENTS = {Impact.READ: 2, Impact.EDIT: 2, Impact.RECORD: 3, Impact.OUTWARD: 4}
_TIERS = {Impact.READ: 0, Impact.EDIT: 1, Impact.RECORD: 1, Impact.OUTWARD: 2}
_VALUE_LENGTH = 60
_COMMAND_LENGTH = 72


class _Entry(Struct, gc=False):
    """Calls with one tool, target and outcome."""

    tool: str
    target: str
    outcome: str
    impact: Impact
    kind: str
    count: int = 0
    ref: int = 0

    def line(self) -> str:
        repeats = f" x{self.count}" if self.count > 1 else ""
        return f"{self.tool}({self.target}) {self.outcome}{repeats} ref={self.ref}"


def changes_something(call: Call, write_tools: Collection[str]) -> bool:
    """Whether the call is to one of `write_tools`, or looks as if it did more than read."""
    return impact_of(call, write_tools) is not Impact.READ


def ledger(
    messages: Sequence[Message],
    *,
    budget: int,
    write_tools: Collection[str],
    recall_tool: str,
    known: dict[int, Any] | None = None,
) -> str:
    """One line a call, in order and within `budget` tokens. What would do most harm if repeated is dropped last.

    `known` keeps the judgement of each answered call, by its result's ref, from one ledger to the next.
    """
    entries = _entries(messages, write_tools, recall_tool, {} if known is None else known)
    room = budget - estimate(_overflow(entries, recall_tool)) - 1
    shown: set[int] = set()
    spent = 0
    fitting = 0
    order = _by_priority(entries)
    for index in order:
        spent += estimate(entries[index].line()) + 1
        if spent > budget:
            shown = set(order[:fitting])
            break
        fitting += spent <= room
        shown.add(index)
    lines = [entries[index].line() for index in sorted(shown)]
    if len(shown) < len(entries) and room >= 0:
        lines.append(_overflow([entry for index, entry in enumerate(entries) if index not in shown], recall_tool))
    return "\n".join(lines)


def _overflow(entries: list[_Entry], recall_tool: str) -> str:
    calls = sum(entry.count for entry in entries)
    changes = sum(entry.count for entry in entries if entry.impact)
    hint = f"; {recall_tool} finds them" if recall_tool else ""
    return f"+{calls} more calls, {changes} of them changes{hint}"


def _entries(
    messages: Sequence[Message], write_tools: Collection[str], recall_tool: str, known: dict[int, Any]
) -> list[_Entry]:
    entries: dict[tuple[str, str, str], _Entry] = {}
    for call, ref, result in _answers(messages):
        if call.name == recall_tool:
            continue
        judged: _Entry | None
        if result is None:
            judged = _judge(call, "no result", write_tools)
        elif (judged := known.get(ref)) is None:
            judged = known[ref] = _judge(call, "failed" if _failed(result) else "ok", write_tools)
        key = judged.tool, judged.target, judged.outcome
        entry = entries.pop(key, None) or copy.copy(judged)
        entry.count += 1
        entry.ref = ref
        entry.impact = max(entry.impact, judged.impact)
        entries[key] = entry  # at its last place, so that the order shows which outcome is current
    return list(entries.values())


def _judge(call: Call, outcome: str, write_tools: Collection[str]) -> _Entry:
    impact, real = impact_of(call, write_tools), unwrapped(call)
    return _Entry(_value(real.name), _target(real, impact), outcome, impact, _kind(real, impact))


def _kind(call: Call, impact: Impact) -> str:
    """One shell tool does many kinds of thing."""
    command = command_of(call) if impact > Impact.EDIT else ""
    return "".join(main_step(command)[1].split(maxsplit=1)[:1]) or call.name


def _answers(messages: Sequence[Message]) -> Iterator[tuple[Call, int, Message | None]]:
    """Pairs within each exchange, since some providers reuse call ids."""
    for ref, message in enumerate(messages):
        if not message.calls:
            continue
        results: dict[str, list[int]] = {}
        following = ref + 1
        while following < len(messages) and not messages[following].calls:
            if messages[following].role == "tool":
                results.setdefault(messages[following].call_id, []).append(following)
            following += 1
        for call in message.calls:
            if answers := results.get(call.id):
                answer = answers.pop(0)
                yield call, answer, messages[answer]
            else:
                yield call, ref, None


def _failed(result: Message) -> bool:
    last_line = result.text[-100:].rstrip().rpartition("\n")[2]
    return result.failed or bool(
        _ERROR.search(result.text[:_SHORT_RESULT])
        or ("code" in last_line and _ERROR.match(last_line))
        or (len(result.text) <= _SHORT_RESULT and _APOLOGY.match(result.text))
        or ("\n" in result.text and _FAILED_TESTS.search(last_line))
    )


def _by_priority(entries: list[_Entry]) -> list[int]:
    """Kinds of change take turns within a tier, so that a hundred chat posts can't crowd out the one payment."""
    newer: Counter[tuple[str, Impact]] = Counter()
    ranks = []
    for index in reversed(range(len(entries))):
        entry = entries[index]
        turn = newer[entry.kind, entry.impact] if entry.impact else 0
        newer[entry.kind, entry.impact] += 1
        in_vain = entry.outcome == "failed" and bool(entry.impact)
        ranks.append((-_TIERS[entry.impact], in_vain, turn, -entry.impact, -index))
    return [-rank[-1] for rank in sorted(ranks)]


def _target(call: Call, impact: Impact) -> str:
    if command := command_of(call):
        return _value(main_step(command)[1], _COMMAND_LENGTH)
    arguments = call.arguments
    paths = [value for key, value in arguments.items() if key in PATH_KEYS]
    if not paths and impact is Impact.EDIT:
        paths = [path for text in arguments.values() if isinstance(text, str) for path in _PATCHED_FILE.findall(text)]
    if paths and (impact is Impact.EDIT or (impact is Impact.READ and not any(map(_IDENTIFYING.search, arguments)))):
        return ", ".join(map(_value, paths[:3])) + (", …" if len(paths) > 3 else "")
    keys = [key for key, value in arguments.items() if value not in (None, "", [], {})]
    keys.sort(key=lambda key: (key in BODY_KEYS, not (key in PATH_KEYS or _IDENTIFYING.search(key))))
    if len(keys) == 1:
        return _value(arguments[keys[0]])
    return ", ".join(f"{_value(key)}={_value(arguments[key])}" for key in keys[: _ARGUMENTS[impact]])


def _value(value: object, length: int = _VALUE_LENGTH) -> str:
    """On one line and, unless it is a single word, in quotes: no argument can pose as an entry."""
    text = " ".join(_flat(value)[: length * 8].split())
    if len(text) > length:
        # The end of a path or an address tells most.
        head = length if " " in text or "/" not in text else length // 2 if "://" in text else 0
        text = f"{text[:head]}…{text[len(text) - length + head :]}"
    return text if _BARE.fullmatch(text) else json.dumps(text, ensure_ascii=False)


def _flat(value: object, depth: int = 3) -> str:
    if isinstance(value, Mapping | list | tuple):
        items = value.values() if isinstance(value, Mapping) else value
        return " ".join(_flat(item, depth - 1) for item in islice(items, 8)) if depth else "…"
    return str(value)
