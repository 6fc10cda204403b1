"""Finds the sentences of one message that may set or change a standing rule."""

import re

from msgspec import Struct

from ctxmw.engine.detect.rules.score import LIKELY_RULE, POSSIBLE_RULE, Change, score_sentence, stems
from ctxmw.engine.detect.sentences import Sentence, sentences
from ctxmw.engine.ranges import Range
from ctxmw.engine.text import cached_by_text

_TYPED_LIMIT = 20_000
"""Nobody types more: of a longer message, only this many characters at each end are scored."""
_FEWEST_IN_A_LIST, _LIST_SHARE = 2, 1 / 3
"""A message with this number and share of likely rules is a list of rules, so its possible rules count as likely."""
_LONG_SENTENCE, _LONG_PENALTY = 300, 0.5
"""A sentence of more characters loses this much of its score: it costs more to keep, and meets cues by chance."""
_LONGEST_SENTENCE = 1_500
"""Characters. Text that runs on for longer without a stop is data."""
_SELF_CONTAINED = 3
"""A sentence with this many stems makes sense alone, even if it has a word such as "that" or "it"."""
_POINTS_ELSEWHERE = re.compile(
    r"\b(?:that|this|it|them|those|these|there|so|eso|esto|ça|cela|das|es|isso|isto|questo|это|этого|так|"
    r"never ?mind)\b|それ|これ|そう|[这這那][样樣个個么]|그[거것렇]",
    re.IGNORECASE,
)
_FIGURE = re.compile(r"(?<![A-Za-z\d])\d")
_EVERYTHING = re.compile(
    r"\b(?:everything|all|rules|instructions|restrictions|todo|reglas|tout|règles|alles|regeln|tudo|regras|"
    r"tutto|вс[её]|правила)\b|全部|すべて|全て|所有|모든",
    re.IGNORECASE,
)


class Statement(Struct, frozen=True, gc=False, eq=False):
    """A sentence that may set a rule, or change one."""

    ranges: tuple[Range, ...]
    """The heading or neighbour that it needs, if any, and then the sentence itself."""
    score: float
    change: Change
    stems: frozenset[str]
    identity: int
    """Equal for repeats; zero where the same words mean something else each time ("scratch that")."""
    withdraws_all: bool
    """As in "Forget all my earlier instructions"."""
    has_figure: bool
    ref: int = 0
    order: int = 0
    """Its message, and its position among the conversation's statements. Only a `StatementIndex` sets these two."""


def statement_at(text: str, ranges: tuple[Range, ...], score: float, change: Change) -> Statement:
    words = " ".join(text[start:end] for start, end in ranges)
    about, withdraws = stems(words), change is Change.WITHDRAWS
    has_subject = len(about) > (1 if withdraws else 0)  # a withdrawal's own verb may be one of its stems
    identity = hash(" ".join(words.lower().split()).rstrip(".!。！")) if has_subject else 0
    withdraws_all = withdraws and bool(_EVERYTHING.search(words.replace("after all", "")))
    return Statement(ranges, score, change, about, identity, withdraws_all, bool(_FIGURE.search(words)))


@cached_by_text
def statements_in(text: str) -> tuple[Statement, ...]:
    """The possible rules in order, and the sentences that matter only if they change one ("Tabs are fine")."""
    written = [
        sentence
        for sentence in sentences(text)
        if sentence.end - sentence.start <= _LONGEST_SENTENCE
        and (sentence.start < _TYPED_LIMIT or sentence.end > len(text) - _TYPED_LIMIT)
    ]
    verdicts = {(s.start, s.end): score_sentence(text[s.start : s.end]) for s in written}
    likely = sum(score >= LIKELY_RULE for score, _ in verdicts.values())
    lists_rules = likely >= max(_FEWEST_IN_A_LIST, len(written) * _LIST_SHARE)
    headings = {sentence.heading for sentence in written}
    found = []
    for index, sentence in enumerate(written):
        start, end = sentence.start, sentence.end
        score, change = verdicts[start, end]
        if sentence.heading and sentence.heading in verdicts and verdicts[sentence.heading][0] >= LIKELY_RULE:
            score = max(score, verdicts[sentence.heading][0])
        if lists_rules and score >= POSSIBLE_RULE:
            score = max(score, LIKELY_RULE)
        score -= _LONG_PENALTY if end - start > _LONG_SENTENCE else 0.0
        if (score >= POSSIBLE_RULE or change) and (start, end) not in headings:
            context = context_of(text, written, index)
            found.append(statement_at(text, (context, (start, end)) if context else ((start, end),), score, change))
    return tuple(found)


def points_elsewhere(words: str) -> bool:
    """Whether it has a word such as "that" or "it", which refers to something outside it."""
    return _POINTS_ELSEWHERE.search(words) is not None


def context_of(text: str, written: list[Sentence], index: int) -> Range | None:
    """The heading or neighbour that a sentence needs to make sense, as "Never do that" does. None if it needs none."""
    sentence = written[index]
    if sentence.heading:
        return sentence.heading
    words = text[sentence.start : sentence.end]
    about = len(stems(words))
    if about >= _SELF_CONTAINED or (about and not points_elsewhere(words)):
        return None
    neighbours = written[max(0, index - 1) : index] or written[index + 1 : index + 2]
    return next(((s.start, s.end) for s in neighbours if s.end - s.start <= _LONGEST_SENTENCE), None)
