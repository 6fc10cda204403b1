"""Chooses which of the user's words a checkpoint keeps verbatim, within a budget."""

import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from ctxmw.engine.message import Message
from ctxmw.engine.tokens import estimate
from ctxmw.engine.words.binding import BINDS, MAY_BIND
from ctxmw.engine.words.injected import Range, own_ranges, own_words, trimmed
from ctxmw.engine.words.remembered import remembered
from ctxmw.engine.words.statements import Statement, Statements, wordings

GAP = " […] "
_FRAMING = 6
_MISSES = 200
"""The budget counts as full once this many statements have not fitted."""
_BREAK = re.compile(r"\n|[.!?]\s|[。！？]")


class Said(Struct, frozen=True, gc=False):
    """What is kept of one message of the user's."""

    ref: int
    speaker: str
    text: str
    whole: bool


def user_words(
    messages: Sequence[Message],
    *,
    quotes: Sequence[tuple[int, int, int]],
    verbatim_budget: int,
    budget: int,
    skip: int | None = None,
) -> list[Said]:
    """The first request, the standing rules and the latest messages, in conversation order.

    Everything is kept if it fits `verbatim_budget` tokens. Past that, rules may take up to `budget` in all, and
    recent messages only what they leave of `verbatim_budget`. `quotes` are (ref, start, end) in `Message.text`;
    `skip` is the ref of a message that is shown elsewhere.
    """
    spoken = [ref for ref, m in enumerate(messages) if m.role == "user" and not m.injected and _own_tokens(m.text)]
    refs = [ref for ref in spoken if ref != skip]
    verbatim_budget = min(verbatim_budget, budget)
    kept = _Kept(messages)
    if all(kept.add(verbatim_budget, whole=ref) for ref in refs):
        return kept.said()

    kept = _Kept(messages)
    statements = Statements(messages, refs, quotes)
    echoes = _keep_first_request(kept, spoken[0], statements, budget) if spoken[0] != skip else []
    ranked = sorted(statements.distinct, key=lambda s: (s.score + (s.ref == spoken[0]), s.ref), reverse=True)
    _keep_rules(kept, statements, (s for s in ranked if s.score >= BINDS), budget)
    for statement in echoes:
        kept.add(budget, _parts([statement]))
    # Doubtful ones cost nothing extra: they get most of the room that recent messages would fill anyway.
    doubtful = (s for s in ranked if MAY_BIND <= s.score < BINDS)
    _keep_rules(kept, statements, doubtful, (kept.total + 3 * verbatim_budget) // 4)
    _keep_recent(kept, refs, statements, verbatim_budget)
    return kept.said()


def read_ahead(text: str) -> None:
    """Do the slow part for one of the user's messages. It is remembered, so `user_words` is spared it."""
    _own_tokens(text)
    wordings(text)


@remembered
def _own_tokens(text: str) -> int:
    words = own_words(text)
    return max(1, estimate(words)) if words.strip() else 0


class _Kept:
    """The ranges chosen so far and their cost."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self.messages = messages
        self.total = 0
        self._ranges: dict[int, list[Range]] = {}
        self._costs: dict[int, int] = {}

    def add(self, limit: int, parts: Iterable[tuple[int, Range]] = (), whole: int | None = None) -> bool:
        """Keeps all of it, or none if the total would pass `limit`."""
        ranges: dict[int, list[Range]] = {}
        costs: dict[int, int] = {}
        total = self.total
        if whole is not None:
            ranges[whole] = own_ranges(self.messages[whole].text)
            costs[whole] = self._framing(whole) + _own_tokens(self.messages[whole].text)
            total += costs[whole] - self._costs.get(whole, 0)
        for ref, (start, end) in parts:
            if total > limit:
                break
            if self.holds(ref, start, end, ranges.get(ref)):
                continue
            held = ranges.get(ref) or self._ranges.get(ref, [])
            cost = estimate(self.messages[ref].text[start:end]) + (estimate(GAP) + 1 if held else self._framing(ref))
            ranges[ref] = [*held, (start, end)]
            costs[ref] = costs.get(ref, self._costs.get(ref, 0)) + cost
            total += cost
        if total > limit:
            return False
        self._ranges.update(ranges)
        self._costs.update(costs)
        self.total = total
        return True

    def holds(self, ref: int, start: int, end: int, ranges: list[Range] | None = None) -> bool:
        return any(first <= start and end <= last for first, last in ranges or self._ranges.get(ref) or [])

    def said(self) -> list[Said]:
        return [_said(ref, self.messages[ref], ranges) for ref, ranges in sorted(self._ranges.items())]

    def _framing(self, ref: int) -> int:
        speaker = self.messages[ref].speaker
        return _FRAMING + (estimate(speaker) if speaker else 0)


def _said(ref: int, message: Message, ranges: list[Range]) -> Said:
    text = message.text
    merged: list[Range] = []
    for start, end in sorted(ranges):
        if merged and not text[merged[-1][1] : start].strip(" \n-*•") and start - merged[-1][1] <= len(GAP):
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    own = (trimmed(text, *part) for part in own_ranges(text))
    if all(any(first <= start and end <= last for first, last in merged) for start, end in own):
        return Said(ref, message.speaker, own_words(text), whole=True)
    return Said(ref, message.speaker, GAP.join(text[start:end] for start, end in merged), whole=False)


def _parts(statements: Iterable[Statement]) -> Iterable[tuple[int, Range]]:
    return ((statement.ref, part) for statement in statements for part in statement.ranges)


def _keep_first_request(kept: _Kept, ref: int, statements: Statements, budget: int) -> list[Statement]:
    """Returns the later sentences that only share words with it, which must not crowd out a sure rule."""
    if not kept.add(budget // 2, whole=ref):
        text = kept.messages[ref].text
        own = own_ranges(text)
        for part in (_head(text, own[0], budget // 4), _tail(text, own[-1], budget // 10)):
            if part[0] < part[1]:
                kept.add(budget, [(ref, part)])
    # The request stays whatever happens, so whatever took back a part of it comes before every other rule.
    shown = [statement for statement in statements.of(ref) if kept.holds(ref, *statement.ranges[-1])]
    on_its_rules, echoes = set(statements.with_changes(s for s in shown if s.score >= BINDS)), []
    for statement in sorted(statements.with_changes(shown), key=lambda s: (-s.change, -s.ref)):
        if statement.change or statement in on_its_rules:
            kept.add(budget, _parts([statement]))
        else:
            echoes.append(statement)
    return echoes


def _fitting_length(text: str, tokens: int) -> int:
    length = min(len(text), tokens * 5)
    while length and estimate(text[:length]) > tokens:
        length = length * 9 // 10
    return length


def _head(text: str, within: Range, tokens: int) -> Range:
    start = within[0]
    end = start + _fitting_length(text[start : within[1]], tokens)
    breaks = [found.end() for found in _BREAK.finditer(text, (start + end) // 2, end)]
    return trimmed(text, start, breaks[-1] if breaks else end)


def _tail(text: str, within: Range, tokens: int) -> Range:
    """Starts at a sentence where there is one, since the end of a prohibition reads as an order."""
    end = trimmed(text, *within)[1]
    start = end - _fitting_length(text[max(within[0], end - tokens * 5) : end][::-1], tokens)
    found = _BREAK.search(text, max(within[0], start - 2), end - 1)
    return trimmed(text, found.end() if found else start, end)


def _keep_rules(kept: _Kept, statements: Statements, rules: Iterable[Statement], budget: int) -> None:
    misses = 0
    for rule in rules:
        misses += not kept.add(budget, _parts(statements.with_changes([rule])))
        if misses == _MISSES or kept.total >= budget:
            return


def _keep_recent(kept: _Kept, refs: list[int], statements: Statements, budget: int) -> None:
    for ref in reversed(refs):
        fitted = kept.add(budget, _parts(statements.with_changes(statements.of(ref))), whole=ref)
        # One long paste should not hide the short messages before it.
        if kept.total >= budget or (not fitted and _own_tokens(kept.messages[ref].text) <= budget // 2):
            return
