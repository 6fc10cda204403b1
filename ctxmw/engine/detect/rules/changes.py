"""Links each of the user's rules to the later sentences that may have changed or withdrawn it."""

from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import attrgetter

from msgspec.structs import replace

from ctxmw.engine.detect.rules.find import Statement, statement_at, statements_in
from ctxmw.engine.detect.rules.score import LIKELY_RULE, POSSIBLE_RULE, Change, score_sentence
from ctxmw.engine.message import Message
from ctxmw.engine.ranges import Range

_QUOTED_SCORE = 10.0
"""For a sentence that the summariser quoted as a rule. It has read the conversation, so it outranks every cue."""
_COMMON_STEM = 12
"""A stem in more later statements than this is too common to show that two of them are about the same thing."""
_LOOK_BACK, _MOST_RESTATEMENTS = 500, 2
"""For such a stem, the latest `_LOOK_BACK` statements give up to `_MOST_RESTATEMENTS` that restate the rule."""
_LOOK_BACK_UNCUED = 50
"""How many of the latest sentences without a cue are searched, for each stem of a rule."""
_NEARBY_RULES = 3
"""A withdrawal among this many rules after a rule is linked to it, whatever its words."""
_TERSE = 4
"""Stems. A longer statement names its subject, and so is linked by its words."""

# The share of their stems that a later sentence must have in common with a rule to be linked to it.
_OVERLAP_WITH_CHANGE_CUE = 1 / 4
_OVERLAP_WITHOUT_CHANGE_CUE = 1 / 2
_OVERLAP_OF_RESTATEMENT = 3 / 4


class StatementIndex:
    """The statements in the messages at `refs`. `quotes` are those that a summariser quoted, as (ref, start, end).

    It errs towards linking: a needless sentence costs tokens, but a rule without its withdrawal is a false order.
    """

    def __init__(self, messages: Sequence[Message], refs: Sequence[int], quotes: Iterable[tuple[int, int, int]]):
        quoted: dict[int, set[Range]] = defaultdict(set)
        for ref, start, end in quotes:
            quoted[ref].add((start, end))
        self._by_ref: dict[int, list[Statement]] = defaultdict(list)
        latest: dict[object, Statement] = {}
        self._withdraws_all: list[Statement] = []
        order = 0
        for ref in refs:
            message = messages[ref]
            for found in _with_quotes(message.text, quoted[ref]) if ref in quoted else statements_in(message.text):
                order += 1
                key = (message.speaker, found.identity) if found.identity else order
                earlier = latest.pop(key, found)
                latest[key] = statement = replace(found, ref=ref, order=order, score=max(found.score, earlier.score))
                self._by_ref[ref].append(statement)
                if statement.withdraws_all:
                    self._withdraws_all.append(statement)
        self.distinct = list(latest.values())
        """In order, with a repeated statement at its last place only."""
        self._rules = [statement for statement in self.distinct if statement.score >= LIKELY_RULE]
        self._new_figures = [s for s in self.distinct if s.change and s.has_figure and len(s.stems) <= _TERSE]
        self._links: dict[Statement, list[Statement]] = {}
        self._by_stem: dict[str, list[Statement]] = defaultdict(list)
        self._uncued_by_stem: dict[str, list[Statement]] = defaultdict(list)
        for statement in self.distinct:
            index = self._by_stem if statement.change or statement.score >= LIKELY_RULE else self._uncued_by_stem
            for stem in statement.stems:
                index[stem].append(statement)

    def of(self, ref: int) -> list[Statement]:
        """The possible rules in one message."""
        return [statement for statement in self._by_ref.get(ref, ()) if statement.score >= POSSIBLE_RULE]

    def with_changes(self, rules: Iterable[Statement]) -> Iterator[Statement]:
        """The rules, and everything later that may have changed them or changed those changes."""
        waiting = deque(rules)
        seen = set(waiting)
        while waiting:
            statement = waiting.popleft()
            yield statement
            if statement not in self._links:
                self._links[statement] = list(self._changes(statement))
            for later in self._links[statement]:
                # A passing remark is not itself a rule, so only an outright withdrawal can overturn it.
                if later not in seen and (statement.score >= POSSIBLE_RULE or later.change is Change.WITHDRAWS):
                    seen.add(later)
                    waiting.append(later)

    def _changes(self, rule: Statement) -> Iterator[Statement]:
        """The later statements that may change this one: by shared words, by nearness, or by withdrawing everything."""
        for stem in sorted(rule.stems):
            others = self._by_stem.get(stem, [])
            first = _first_after(others, rule)
            if len(others) - first <= _COMMON_STEM:
                yield from (later for later in others[first:] if _may_change(later, rule))
            else:
                latest = reversed(others[max(first, len(others) - _LOOK_BACK) :])
                yield from islice(
                    (later for later in latest if later.change and _restates(later, rule)), _MOST_RESTATEMENTS
                )
        yield from self._rewording(rule)
        # "Scratch that" names nothing, and a withdrawal in other words shares none: they go with the rules just before.
        first = _first_after(self._rules, rule)
        for later in self._rules[first : first + _NEARBY_RULES]:
            if later.change is Change.WITHDRAWS:
                yield later
        if rule.has_figure and rule.score >= LIKELY_RULE:  # "Make that 800" shares no word with the budget it changes
            first = _first_after(self._new_figures, rule)
            yield from self._new_figures[first : first + _NEARBY_RULES]
        following = _first_after(self.distinct, rule)
        yield from (later for later in self.distinct[following : following + 1] if later.change and not later.stems)
        yield from self._withdraws_all[_first_after(self._withdraws_all, rule) :][-1:]

    def _rewording(self, rule: Statement) -> list[Statement]:
        """The last sentence in much the same words: "Write the notes in German" needs no cue to replace English."""
        shared: Counter[Statement] = Counter()
        for stem in rule.stems:
            others = self._uncued_by_stem.get(stem, [])
            shared.update(others[max(_first_after(others, rule), len(others) - _LOOK_BACK_UNCUED) :])
        alike = (
            later
            for later, count in shared.items()
            if count > 1 and count > _OVERLAP_WITHOUT_CHANGE_CUE * max(len(later.stems), len(rule.stems))
        )
        return sorted(alike, key=attrgetter("order"))[-1:]


def _first_after(statements: list[Statement], rule: Statement) -> int:
    return bisect_right(statements, rule.order, key=attrgetter("order"))


def _may_change(later: Statement, rule: Statement) -> bool:
    if later.change is Change.WITHDRAWS:
        return True
    shared = len(later.stems & rule.stems)
    needed = _OVERLAP_WITH_CHANGE_CUE if later.change else _OVERLAP_WITHOUT_CHANGE_CUE
    return shared >= needed * min(len(later.stems), len(rule.stems))


def _restates(later: Statement, rule: Statement) -> bool:
    return len(later.stems & rule.stems) > _OVERLAP_OF_RESTATEMENT * min(len(later.stems), len(rule.stems))


def _with_quotes(text: str, quotes: set[Range]) -> list[Statement]:
    """The statements of one message, with one more for each range that a summariser quoted."""
    found = list(statements_in(text))
    for start, end in sorted(quotes):
        if 0 <= start < end <= len(text):
            # The model may have quoted a withdrawal that no cue recognises.
            change = max(Change.RELAXES, score_sentence(text[start:end])[1])
            found.append(statement_at(text, ((start, end),), _QUOTED_SCORE, change))
    return sorted(found, key=lambda statement: statement.ranges[-1])
