"""Chooses which of the user's words a checkpoint keeps verbatim, within a budget."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain

from msgspec import Struct

from ctxmw.engine.detect.injected import own_ranges, own_words
from ctxmw.engine.detect.labels import LABEL, LONGEST_TYPED
from ctxmw.engine.detect.pasted import labelled_ranges
from ctxmw.engine.detect.rules.changes import Statement, StatementIndex, statements_in
from ctxmw.engine.detect.rules.score import LIKELY_RULE, POSSIBLE_RULE
from ctxmw.engine.message import Message
from ctxmw.engine.ranges import Range, inside, outside, trimmed
from ctxmw.engine.summary.questions import BARE, question_before
from ctxmw.engine.text import cached_by_text
from ctxmw.engine.tokens import estimate

GAP = " […] "
_FRAMING = 6
_QUESTION_FRAMING = 16
_MISSES = 200
"""The budget counts as full once this many statements have not fitted."""
_SHORT = 40
"""Tokens. A message up to this size is kept whole or not at all. It is also the room for a correction."""
_LOOK_AHEAD = 10
"""Messages searched for a speaker's next one, where several people talk."""
_CHAIN = 2
"""A correction may be a rule that is corrected in its turn. In a run of rules this has to end somewhere."""
_LIKELY_ANSWERS = 4
"""Of the messages that only may be answers, this many keep what they followed."""
_HABIT = 3
"""The same words this often, such as "go on", answer nothing unless a question came before them."""
_BREAK = re.compile(r"\n|[.!?]\s|[。！？]")

_Part = tuple[int, Range]


class UserExcerpt(Struct, frozen=True, gc=False):
    """What is kept of one message of the user's."""

    ref: int
    speaker: str
    text: str
    whole: bool
    question: str = ""
    """The assistant's words that it answered, if it means little without them."""
    labelled: str = ""
    """Long text that stood under a label in it. That may be anyone's, so it is no part of `text`."""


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
    spoken = [ref for ref, m in enumerate(messages) if m.role == "user" and not m.injected and _own_tokens(m.text)]
    refs = [ref for ref in spoken if ref not in skip]
    verbatim_budget = min(verbatim_budget, budget)
    kept = _Kept(messages, budget)
    if all(kept.add(verbatim_budget, whole=ref) for ref in refs):
        return kept.said()

    kept = _Kept(messages, budget)
    rules = _Rules(messages, refs, StatementIndex(messages, refs, quotes))
    echoes = _keep_first_request(kept, spoken[0], rules, budget) if spoken[0] not in skip else []
    ranked = sorted(rules.statements.distinct, key=lambda s: (s.score + (s.ref == spoken[0]), s.ref), reverse=True)
    sure = list(_keep_rules(kept, rules, (s for s in ranked if s.score >= LIKELY_RULE), budget))
    for statement in echoes:
        kept.add(budget, _parts([statement]))
    for rule in sure:
        rules.keep_later_corrections(kept, rule, budget)
    # Doubtful ones cost nothing extra: they get most of the room that recent messages would fill anyway.
    spare = (kept.total + 3 * verbatim_budget) // 4
    for rule in _keep_rules(kept, rules, (s for s in ranked if POSSIBLE_RULE <= s.score < LIKELY_RULE), spare):
        rules.keep_later_corrections(kept, rule, spare)
    _keep_recent(kept, refs, rules.statements, verbatim_budget)
    return kept.said()


def read_ahead(text: str) -> None:
    """Do the slow part for one of the user's messages. It is remembered, so `user_words` is spared it."""
    _own_tokens(text)
    _typed_ranges(text)
    statements_in(text)


@cached_by_text
def _own_tokens(text: str) -> int:
    words = own_words(text)
    return max(1, estimate(words)) if words.strip() else 0


@cached_by_text
def _typed_ranges(text: str) -> list[Range]:
    """The user's own words, less any long text under a label."""
    return (
        outside(text, own_ranges(text), labelled_ranges(text))
        if _own_tokens(text) > LONGEST_TYPED
        else own_ranges(text)
    )


def _typed(messages: Sequence[Message], ref: int) -> list[_Part]:
    return [(ref, part) for part in _typed_ranges(messages[ref].text)]


def _label(text: str) -> str:
    """In a group chat it often names the speaker."""
    label = LABEL.match(text)
    return label[0] if label else ""


def _stays_whole(text: str) -> bool:
    return _own_tokens(text) <= (LONGEST_TYPED if _label(text) else _SHORT)


class _Kept:
    """The ranges chosen so far and their cost."""

    def __init__(self, messages: Sequence[Message], budget: int) -> None:
        self.messages, self.budget = messages, budget
        self.total = 0
        self._ranges: dict[int, list[Range]] = {}
        self._costs: dict[int, int] = {}

    def add(self, limit: int, parts: Iterable[_Part] = (), whole: int | None = None) -> bool:
        """Keeps all of it, or none if the total would pass `limit`."""
        ranges: dict[int, list[Range]] = {}
        costs: dict[int, int] = {}
        total = self.total

        def take(ref: int, taken: list[Range], cost: int) -> int:
            before = costs.get(ref, self._costs.get(ref, 0))
            ranges[ref], costs[ref] = taken, cost
            return cost - before

        def take_whole(ref: int) -> int:
            text = self.messages[ref].text
            return take(ref, own_ranges(text), self._framing(ref) + _own_tokens(text))

        if whole is not None:
            total += take_whole(whole)
        for ref, (start, end) in parts:
            if total > limit:
                break
            if self.holds(ref, start, end, ranges.get(ref)):
                continue
            text, held = self.messages[ref].text, ranges.get(ref) or self._ranges.get(ref, [])
            if (start, end) == (0, len(text)) or _stays_whole(text):
                total += take_whole(ref)
                continue
            cost = costs.get(ref, self._costs.get(ref, 0)) + estimate(GAP) + 1 if held else self._framing(ref)
            total += take(ref, [*held, (start, end)], cost + estimate(text[start:end]))
        if total > limit:
            return False
        self._ranges.update(ranges)
        self._costs.update(costs)
        self.total = total
        return True

    def holds(self, ref: int, start: int, end: int, ranges: list[Range] | None = None) -> bool:
        return any(first <= start and end <= last for first, last in ranges or self._ranges.get(ref) or [])

    def said(self) -> list[UserExcerpt]:
        """A bare answer has paid for its question. Other likely answers get theirs from what is left of the budget.

        The shorter a message is, the less it means on its own, so the shortest come first.
        """
        said, left, likely = [], self.budget - self.total, _LIKELY_ANSWERS
        repeats = Counter(self.messages[ref].text for ref in self._ranges)
        for ref in sorted(self._ranges, key=lambda ref: (_own_tokens(self.messages[ref].text), -ref)):
            question, sure = self._question(ref), repeats[self.messages[ref].text] >= _HABIT
            if likely and not question and (guess := question_before(self.messages, ref, self.budget, sure=sure)):
                likely -= 1
                if (cost := estimate(guess) + _QUESTION_FRAMING) <= left:
                    question, left = guess, left - cost
            said.append(_said(ref, self.messages[ref], self._ranges[ref], question))
        return sorted(said, key=lambda entry: entry.ref)

    def _question(self, ref: int) -> str:
        """What a message can't be kept without. A rule stands on its own, and must not be lost for this cost."""
        text = self.messages[ref].text
        if _own_tokens(text) > BARE or any(statement.score >= LIKELY_RULE for statement in statements_in(text)):
            return ""
        return question_before(self.messages, ref, self.budget, sure=True)

    def _framing(self, ref: int) -> int:
        speaker, question = self.messages[ref].speaker, self._question(ref)
        framing = _FRAMING + (estimate(speaker) if speaker else 0)
        return framing + (estimate(question) + _QUESTION_FRAMING if question else 0)


def _said(ref: int, message: Message, ranges: list[Range], question: str) -> UserExcerpt:
    text = message.text
    merged: list[Range] = []
    for start, end in sorted(ranges):
        if merged and not text[merged[-1][1] : start].strip(" \n-*•") and start - merged[-1][1] <= len(GAP):
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    labelled = labelled_ranges(text) if _own_tokens(text) > LONGEST_TYPED else ()
    own = (trimmed(text, *part) for part in own_ranges(text))
    if not labelled and all(any(first <= start and end <= last for first, last in merged) for start, end in own):
        return UserExcerpt(ref, message.speaker, own_words(text), True, question)
    typed, quoted = (
        GAP.join(text[start:end] for start, end in part)
        for part in (outside(text, merged, labelled), inside(text, merged, labelled))
    )
    return UserExcerpt(ref, message.speaker, typed, False, question, quoted)


def _parts(statements: Iterable[Statement]) -> Iterable[_Part]:
    return ((statement.ref, part) for statement in statements for part in statement.ranges)


class _Rules:
    """What a rule can't be shown without.

    A correction ("Make that 800.") need share no word with its rule and have no cue, so it is known by its place:
    it is the user's next message, or failing that the next sentence or the message after.
    """

    def __init__(self, messages: Sequence[Message], refs: Sequence[int], statements: StatementIndex) -> None:
        self.messages, self.statements = messages, statements
        self._refs = [ref for ref in refs if _typed_ranges(messages[ref].text)]

    def with_corrections(self, rules: Sequence[Statement], depth: int = _CHAIN) -> Iterator[_Part]:
        """The rules, whatever is known to have changed them, and the start of the message after each of those."""
        found = []
        others = (other for rule in rules for other in self._rules_kept_with(rule.ref))
        for statement in self.statements.with_changes(dict.fromkeys([*rules, *others])):
            found.append(statement)
            yield from _parts([statement])
        for ref in dict.fromkeys(statement.ref for statement in found) if depth else ():
            yield from self.following(ref, depth - 1)

    def with_fewest_corrections(self, rule: Statement) -> Iterator[_Part]:
        """For a sure rule that would otherwise be lost: a following message counts only if it is short."""
        yield from _parts(self.statements.with_changes([rule]))
        short = [ref for ref in self._next(rule.ref) if _stays_whole(self.messages[ref].text)]
        yield from ((ref, self._opening(ref)) for ref in short)
        others = (other for ref in (rule.ref, *short) for other in self._rules_kept_with(ref))
        yield from _parts(later for later in self.statements.with_changes(others) if later.change)

    def following(self, ref: int, depth: int) -> Iterator[_Part]:
        for later in self._next(ref):
            yield from self._shown(later, self._opening(later), depth)

    def keep_later_corrections(self, kept: _Kept, rule: Statement, budget: int) -> None:
        """The less likely places, which don't cost a rule its own."""
        text, end = self.messages[rule.ref].text, rule.ranges[-1][1]
        for start, last in inside(text, [(end, end + 5 * _SHORT)], _typed_ranges(text))[:1]:
            found = _BREAK.search(text, start, last)
            if found or last < end + 4 * _SHORT:  # or the sentence is too long, and would be cut
                kept.add(budget, self._shown(rule.ref, trimmed(text, start, found.end() if found else last), 1))
        for ref in self._next(rule.ref)[-1:]:
            for later in self._next(ref):
                if _stays_whole(self.messages[later].text):
                    kept.add(budget, self._shown(later, self._opening(later), 1))

    def _shown(self, ref: int, part: Range, depth: int) -> Iterator[_Part]:
        """A part of a message, with what any sure rule in it needs."""
        yield ref, part
        sure = (statement for statement in self.statements.of(ref) if statement.score >= LIKELY_RULE)
        within = [s for s in sure if s.ranges[-1][0] < part[1] and part[0] < s.ranges[-1][1]]
        yield from self.with_corrections(within, depth)

    def _rules_kept_with(self, ref: int) -> list[Statement]:
        """A short message is kept whole, and so brings its other rules with it."""
        return self.statements.of(ref) if _stays_whole(self.messages[ref].text) else []

    def _next(self, ref: int) -> list[int]:
        """The next message, and the same speaker's next if that is another."""
        first = bisect_right(self._refs, ref)
        following, speaker = self._refs[first : first + _LOOK_AHEAD], self._speaker(ref)
        same = next(([later] for later in following if self._speaker(later) == speaker), [])
        return list(dict.fromkeys(following[:1] + same))

    def _speaker(self, ref: int) -> str:
        return self.messages[ref].speaker or _label(self.messages[ref].text)

    def _opening(self, ref: int) -> Range:
        text = self.messages[ref].text
        first = _typed_ranges(text)[0]
        return first if _stays_whole(text) else _head(text, first, _SHORT)


def _keep_first_request(kept: _Kept, ref: int, rules: _Rules, budget: int) -> list[Statement]:
    """Returns the later sentences that only share words with it, which must not crowd out a sure rule."""
    statements = rules.statements
    if not kept.add(budget // 2, whole=ref):
        text = kept.messages[ref].text
        own = own_ranges(text)
        for part in (_head(text, own[0], budget // 4), _tail(text, own[-1], budget // 10)):
            if part[0] < part[1]:
                kept.add(budget, [(ref, part)])
    # The request stays whatever happens, so whatever took back a part of it comes before every other rule.
    shown = [statement for statement in statements.of(ref) if kept.holds(ref, *statement.ranges[-1])]
    on_its_rules, echoes = set(statements.with_changes(s for s in shown if s.score >= LIKELY_RULE)), []
    for statement in sorted(statements.with_changes(shown), key=lambda s: (-s.change, -s.ref)):
        if statement.change or statement in on_its_rules:
            kept.add(budget, _parts([statement]))
        else:
            echoes.append(statement)
    kept.add(budget, rules.following(ref, _CHAIN - 1))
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


def _keep_rules(kept: _Kept, rules: _Rules, wanted: Iterable[Statement], budget: int) -> Iterator[Statement]:
    """Yields those that fit."""
    misses = 0
    for rule in wanted:
        fits = kept.add(budget, rules.with_corrections([rule]))
        if fits or (rule.score >= LIKELY_RULE and kept.add(budget, rules.with_fewest_corrections(rule))):
            yield rule
        else:
            misses += 1
        if misses == _MISSES or kept.total >= budget:
            return


def _keep_recent(kept: _Kept, refs: list[int], statements: StatementIndex, budget: int) -> None:
    for ref in reversed(refs):
        fitted = kept.add(
            budget, chain(_typed(kept.messages, ref), _parts(statements.with_changes(statements.of(ref))))
        )
        # One long paste should not hide the short messages before it.
        if kept.total >= budget or (not fitted and _own_tokens(kept.messages[ref].text) <= budget // 2):
            return
