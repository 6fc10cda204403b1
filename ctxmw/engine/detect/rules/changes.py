"""The user's rules across a conversation, and which later sentences may have changed each."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import attrgetter

from msgspec import Struct

from ctxmw.engine.detect.rules.find import find_rules
from ctxmw.engine.detect.rules.score import LIKELY_RULE, POSSIBLE_RULE, Change, score_sentence, stems
from ctxmw.engine.message import Message
from ctxmw.engine.ranges import Range
from ctxmw.engine.text import cached_by_text

_QUOTED = 10.0
"""Added to the score of what a model that read the conversation called a rule."""
_COMMONPLACE = 12
"""A word in more later statements than this does not show that two of them are about the same thing."""
_LOOK_BACK = 500
"""Among those, this many of the latest are searched for one in much the same words, since the last word wins."""
_REWORDINGS = 50
"""And this many of the sentences without a cue."""
_NEARBY_RULES = 3
_SWEEPING = re.compile(
    r"\b(?:everything|all|rules|instructions|restrictions|todo|reglas|tout|règles|alles|regeln|tudo|regras|"
    r"tutto|вс[её]|правила)\b|全部|すべて|全て|所有|모든",
    re.IGNORECASE,
)


class _Wording(Struct, frozen=True, gc=False):
    """What can be known of a statement from its message alone, and so be cached."""

    ranges: tuple[Range, ...]
    score: float
    change: Change
    topics: frozenset[str]
    identity: int
    """Equal for repeats; zero where the same words mean something else each time ("scratch that")."""
    sweeping: bool


class Statement(Struct, gc=False, eq=False):
    """A rule, or a possible change to one."""

    ref: int
    place: int
    ranges: tuple[Range, ...]
    score: float
    change: Change
    topics: frozenset[str]


class Statements:
    """Errs towards linking: a needless sentence costs tokens, but a rule without its withdrawal is a false order."""

    def __init__(self, messages: Sequence[Message], refs: Sequence[int], quotes: Iterable[tuple[int, int, int]]):
        quoted: dict[int, set[Range]] = defaultdict(set)
        for ref, start, end in quotes:
            quoted[ref].add((start, end))
        self._by_ref: dict[int, list[Statement]] = defaultdict(list)
        latest: dict[object, Statement] = {}
        self._sweeping: list[Statement] = []
        place = 0
        for ref in refs:
            message = messages[ref]
            for wording in _with_quotes(message.text, quoted[ref]) if ref in quoted else wordings(message.text):
                place += 1
                statement = Statement(ref, place, wording.ranges, wording.score, wording.change, wording.topics)
                self._by_ref[ref].append(statement)
                key = (message.speaker, wording.identity) if wording.identity else place
                if earlier := latest.pop(key, None):
                    statement.score = max(statement.score, earlier.score)
                latest[key] = statement
                if wording.sweeping:
                    self._sweeping.append(statement)
        self.distinct = list(latest.values())
        """In order, with a repeated statement at its last place only."""
        self._rules = [statement for statement in self.distinct if statement.score >= LIKELY_RULE]
        self._links: dict[Statement, list[Statement]] = {}
        self._by_topic: dict[str, list[Statement]] = defaultdict(list)
        self._doubtful_by_topic: dict[str, list[Statement]] = defaultdict(list)
        for statement in self.distinct:
            index = self._by_topic if statement.change or statement.score >= LIKELY_RULE else self._doubtful_by_topic
            for topic in statement.topics:
                index[topic].append(statement)

    def of(self, ref: int) -> list[Statement]:
        """The likely rules in one message."""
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
        for topic in sorted(rule.topics):
            others = self._by_topic.get(topic, [])
            first = _first_after(others, rule)
            if len(others) - first <= _COMMONPLACE:
                yield from (later for later in others[first:] if _may_change(later, rule))
            else:
                latest = reversed(others[max(first, len(others) - _LOOK_BACK) :])
                yield from islice((later for later in latest if later.change and _mostly_same(later, rule)), 2)
        yield from self._rewording(rule)
        # "Scratch that" names nothing, and a withdrawal in other words shares none: they go with the rules just before.
        first = _first_after(self._rules, rule)
        for later in self._rules[first : first + _NEARBY_RULES]:
            if later.change is Change.WITHDRAWS:
                yield later
        following = _first_after(self.distinct, rule)
        yield from (later for later in self.distinct[following : following + 1] if later.change and not later.topics)
        yield from self._sweeping[_first_after(self._sweeping, rule) :][-1:]

    def _rewording(self, rule: Statement) -> list[Statement]:
        """The last sentence in much the same words: "Write the notes in German" needs no cue to replace English."""
        shared: Counter[Statement] = Counter()
        for topic in rule.topics:
            others = self._doubtful_by_topic.get(topic, [])
            shared.update(others[max(_first_after(others, rule), len(others) - _REWORDINGS) :])
        alike = (s for s, count in shared.items() if count > 1 and count * 2 > max(len(s.topics), len(rule.topics)))
        return sorted(alike, key=attrgetter("place"))[-1:]


def _first_after(statements: list[Statement], rule: Statement) -> int:
    return bisect_right(statements, rule.place, key=attrgetter("place"))


def _may_change(later: Statement, rule: Statement) -> bool:
    if later.change is Change.WITHDRAWS:
        return True
    shared = len(later.topics & rule.topics)
    return shared * (4 if later.change else 2) >= min(len(later.topics), len(rule.topics))


def _mostly_same(later: Statement, rule: Statement) -> bool:
    return len(later.topics & rule.topics) * 4 > min(len(later.topics), len(rule.topics)) * 3


def _wording(text: str, ranges: tuple[Range, ...], score: float, change: Change) -> _Wording:
    words = " ".join(text[start:end] for start, end in ranges)
    about = stems(words)
    identity = (
        hash(" ".join(words.lower().split()).rstrip(".!。！")) if len(about) > (change is Change.WITHDRAWS) else 0
    )
    sweeping = change is Change.WITHDRAWS and bool(_SWEEPING.search(words.replace("after all", "")))
    return _Wording(ranges, score, change, about, identity, sweeping)


@cached_by_text
def wordings(text: str) -> tuple[_Wording, ...]:
    return tuple(
        _wording(text, (*filter(None, [span.context]), (span.start, span.end)), span.score, span.change)
        for span in find_rules(text)
    )


def _with_quotes(text: str, quotes: set[Range]) -> list[_Wording]:
    found = list(wordings(text))
    for start, end in sorted(quotes):
        if 0 <= start < end <= len(text):
            # The model may have quoted a withdrawal that no cue recognises.
            change = max(Change.RELAXES, score_sentence(text[start:end])[1])
            found.append(_wording(text, ((start, end),), _QUOTED, change))
    return sorted(found, key=lambda wording: wording.ranges[-1])
