"""Finds what must be kept with a rule, so that a checkpoint never shows it without a later correction."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence

from ctxmw.engine.detect.rules.changes import StatementIndex
from ctxmw.engine.detect.rules.find import Statement
from ctxmw.engine.detect.rules.score import LIKELY_RULE
from ctxmw.engine.message import Message
from ctxmw.engine.ranges import Range, inside, trimmed
from ctxmw.engine.summary.selection import (
    CHARS_A_TOKEN,
    SHORT_MESSAGE,
    Part,
    Selection,
    head_range,
    label_of,
    stays_whole,
    typed_ranges,
)
from ctxmw.engine.text import SENTENCE_END

CHAIN_DEPTH = 2
"""A correction may itself be a rule with a correction. In a long run of rules, the chain is followed this far."""
_LOOK_AHEAD = 10
"""Messages that are searched for the same speaker's next one, where several people talk."""
_NEXT_SENTENCE = CHARS_A_TOKEN * SHORT_MESSAGE
"""Characters after a rule in which its next sentence must end. A longer one is left out, since it would be cut."""


def parts_of(statements: Iterable[Statement]) -> Iterable[Part]:
    return ((statement.ref, part) for statement in statements for part in statement.ranges)


class Corrections:
    """The possible corrections of each rule: those that `statements` links to it, and those known by position.

    A correction such as "Make that 800." may have no cue, and share no word with its rule. But it is usually the user's
    next message, or failing that the next sentence or the message after.
    """

    def __init__(self, messages: Sequence[Message], refs: Sequence[int], statements: StatementIndex) -> None:
        self.messages, self.statements = messages, statements
        self._refs = [ref for ref in refs if typed_ranges(messages[ref].text)]

    def with_corrections(self, rules: Sequence[Statement], depth: int = CHAIN_DEPTH) -> Iterator[Part]:
        """The rules, whatever is known to have changed them, and the start of the message after each of those."""
        found = []
        others = (other for rule in rules for other in self._rules_kept_with(rule.ref))
        for statement in self.statements.with_changes(dict.fromkeys([*rules, *others])):
            found.append(statement)
            yield from parts_of([statement])
        for ref in dict.fromkeys(statement.ref for statement in found) if depth else ():
            yield from self.following(ref, depth - 1)

    def with_fewest_corrections(self, rule: Statement) -> Iterator[Part]:
        """A cheaper set, for a likely rule that would otherwise not fit: the next message counts only if short."""
        yield from parts_of(self.statements.with_changes([rule]))
        short = [ref for ref in self._next(rule.ref) if stays_whole(self.messages[ref].text)]
        yield from ((ref, self._opening(ref)) for ref in short)
        others = (other for ref in (rule.ref, *short) for other in self._rules_kept_with(ref))
        yield from parts_of(later for later in self.statements.with_changes(others) if later.change)

    def following(self, ref: int, depth: int) -> Iterator[Part]:
        """The start of the message that follows `ref`, with the corrections of any rule in it."""
        for later in self._next(ref):
            yield from self._shown(later, self._opening(later), depth)

    def keep_later_corrections(self, kept: Selection, rule: Statement, budget: int) -> None:
        """Add the next sentence and the message after next, if they fit. The rule stays even if they don't."""
        text, end = self.messages[rule.ref].text, rule.ranges[-1][1]
        for start, last in inside(text, [(end, end + _NEXT_SENTENCE)], typed_ranges(text))[:1]:
            found = SENTENCE_END.search(text, start, last)
            if found or last < end + _NEXT_SENTENCE - SHORT_MESSAGE:  # the text may also end without a stop
                kept.add(budget, self._shown(rule.ref, trimmed(text, start, found.end() if found else last), 1))
        for ref in self._next(rule.ref)[-1:]:
            for later in self._next(ref):
                if stays_whole(self.messages[later].text):
                    kept.add(budget, self._shown(later, self._opening(later), 1))

    def _shown(self, ref: int, part: Range, depth: int) -> Iterator[Part]:
        """A part of a message, with the corrections of any likely rule in it."""
        yield ref, part
        likely = (statement for statement in self.statements.of(ref) if statement.score >= LIKELY_RULE)
        within = [s for s in likely if s.ranges[-1][0] < part[1] and part[0] < s.ranges[-1][1]]
        yield from self.with_corrections(within, depth)

    def _rules_kept_with(self, ref: int) -> list[Statement]:
        """The rules that come along with any part of a message, because it is short and so kept whole."""
        return self.statements.of(ref) if stays_whole(self.messages[ref].text) else []

    def _next(self, ref: int) -> list[int]:
        """The next message, and the same speaker's next if that is another."""
        first = bisect_right(self._refs, ref)
        following, speaker = self._refs[first : first + _LOOK_AHEAD], self._speaker(ref)
        same = next(([later] for later in following if self._speaker(later) == speaker), [])
        return list(dict.fromkeys(following[:1] + same))

    def _speaker(self, ref: int) -> str:
        return self.messages[ref].speaker or label_of(self.messages[ref].text)

    def _opening(self, ref: int) -> Range:
        text = self.messages[ref].text
        first = typed_ranges(text)[0]
        return first if stays_whole(text) else head_range(text, first, SHORT_MESSAGE)
