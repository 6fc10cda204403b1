"""Finds the sentences of a user's message that bind later work, by code or from a summariser's quote."""

import re

from msgspec import Struct

from ctxmw.engine.detect.rules.score import LIKELY_RULE, POSSIBLE_RULE, Change, score_sentence, stems
from ctxmw.engine.detect.sentences import Sentence, sentences
from ctxmw.engine.ranges import Range

_TYPED_LIMIT = 20_000
"""Nobody types more: of a longer message, only this many characters at each end are judged."""
_FEWEST_IN_A_LIST = 2
"""Where this many sentences bind, and a third of all, the message is a list of rules and the doubtful ones bind too."""
_LONG_SENTENCE = 300
_LONGEST_SENTENCE = 1_500
_POINTS_ELSEWHERE = re.compile(
    r"\b(?:that|this|it|them|those|these|there|so|eso|esto|ça|cela|das|es|isso|isto|questo|это|этого|так|"
    r"never ?mind)\b|それ|これ|そう|[这這那][样樣个個么]|그[거것렇]",
    re.IGNORECASE,
)


class RuleCandidate(Struct, frozen=True, gc=False):
    """One sentence of a message, as offsets into its text."""

    start: int
    end: int
    score: float
    change: Change = Change.NONE
    context: Range | None = None
    """The heading or neighbouring sentence that it means nothing without."""


def find_rules(text: str) -> list[RuleCandidate]:
    """The sentences that may bind, and those that matter only if they change a rule ("tabs are fine")."""
    written = [
        sentence
        for sentence in sentences(text)
        if sentence.end - sentence.start <= _LONGEST_SENTENCE
        and (sentence.start < _TYPED_LIMIT or sentence.end > len(text) - _TYPED_LIMIT)
    ]
    verdicts = {(s.start, s.end): score_sentence(text[s.start : s.end]) for s in written}
    binding = sum(score >= LIKELY_RULE for score, _ in verdicts.values())
    lists_rules = binding >= max(_FEWEST_IN_A_LIST, len(written) / 3)
    headings = {sentence.heading for sentence in written}
    spans = []
    for index, sentence in enumerate(written):
        start, end = sentence.start, sentence.end
        score, change = verdicts[start, end]
        if sentence.heading and sentence.heading in verdicts and verdicts[sentence.heading][0] >= LIKELY_RULE:
            score = max(score, verdicts[sentence.heading][0])
        if lists_rules and score >= POSSIBLE_RULE:
            score = max(score, LIKELY_RULE)
        score -= 0.5 if end - start > _LONG_SENTENCE else 0.0
        if (score >= POSSIBLE_RULE or change) and (start, end) not in headings:
            spans.append(RuleCandidate(start, end, score, change, context_of(text, written, index)))
    return spans


def context_of(text: str, written: list[Sentence], index: int) -> Range | None:
    sentence = written[index]
    if sentence.heading:
        return sentence.heading
    words = text[sentence.start : sentence.end]
    about = len(stems(words))
    if about > 2 or (about and not _POINTS_ELSEWHERE.search(words)):
        return None
    neighbours = written[max(0, index - 1) : index] or written[index + 1 : index + 2]
    return next(((s.start, s.end) for s in neighbours if s.end - s.start <= _LONGEST_SENTENCE), None)
