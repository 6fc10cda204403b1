"""The parts of the user's messages that have been chosen for a checkpoint, and what they cost in tokens."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from ctxmw.engine.detect.injected import own_ranges, own_words
from ctxmw.engine.detect.labels import LABEL, LONGEST_TYPED, has_question
from ctxmw.engine.detect.pasted import labelled_ranges
from ctxmw.engine.message import Message
from ctxmw.engine.ranges import Range, inside, outside, trimmed
from ctxmw.engine.summary.questions import is_bare, question_before
from ctxmw.engine.text import SENTENCE_END, cached_by_text
from ctxmw.engine.tokens import estimate

SHORT_MESSAGE = 40
"""Tokens. A message up to this size is kept whole or not at all. Of a longer correction, this much is kept."""
CHARS_A_TOKEN = 5
"""More than prose has, so that this many times n characters hold at least n tokens."""

_GAP = " […] "
_TAG_TOKENS = 6
"""The cost of the tags that the checkpoint puts around an excerpt."""
_QUESTION_LABEL_TOKENS = 16
"""The cost of showing a question before its answer, apart from the question's own words."""
_LIKELY_ANSWERS = 4
"""Of the messages that only may be answers, this many keep the assistant's words before them."""
_HABITUAL = 8
"""A message that is repeated this often, such as "go on", counts as an answer only after a question."""

Part = tuple[int, Range]
"""A message's ref, and a range of its text."""


class UserExcerpt(Struct, frozen=True, gc=False):
    """What is kept of one message of the user's."""

    ref: int
    speaker: str
    text: str
    whole: bool
    question: str = ""
    """The assistant's words that it answered, if it means little without them."""
    labelled: str = ""
    """Long text in it that may be retrieved. That may be anyone's, so it is no part of `text`."""


@cached_by_text
def own_tokens(text: str) -> int:
    """The size of the message less what frameworks injected. Zero if none of it is the user's."""
    words = own_words(text)
    return max(1, estimate(words)) if words.strip() else 0


@cached_by_text
def typed_ranges(text: str) -> list[Range]:
    """The user's own words, less any that may be retrieved."""
    return outside(text, own_ranges(text), _retrieved(text))


def _retrieved(text: str) -> Sequence[Range]:
    return labelled_ranges(text) if own_tokens(text) > LONGEST_TYPED else ()


def label_of(text: str) -> str:
    """The label that the message opens with, or "". In a group chat it often names the speaker, as in "Ana:"."""
    label = LABEL.match(text)
    return label[0] if label else ""


def stays_whole(text: str) -> bool:
    """Whether the message is too short to excerpt. One with a label has more leeway, since the label must stay."""
    return own_tokens(text) <= (LONGEST_TYPED if label_of(text) else SHORT_MESSAGE)


class Selection:
    """The ranges chosen so far. `total` is their cost, and `budget` the most that it may ever reach."""

    def __init__(self, messages: Sequence[Message], budget: int) -> None:
        self.messages, self.budget = messages, budget
        self.total = 0
        self._ranges: dict[int, list[Range]] = {}
        self._costs: dict[int, int] = {}
        self._repeats = Counter(message.text for message in messages if message.role == "user")

    def add(self, limit: int, parts: Iterable[Part]) -> bool:
        """Choose all of the `parts`, or none if the total would pass `limit`."""
        ranges: dict[int, list[Range]] = {}
        costs: dict[int, int] = {}
        total = self.total
        for ref, (start, end) in parts:
            if total > limit:
                break
            if self.holds(ref, start, end, ranges.get(ref)):
                continue
            text, held = self.messages[ref].text, ranges.get(ref) or self._ranges.get(ref, [])
            paid = costs.get(ref, self._costs.get(ref, 0))
            if (start, end) == (0, len(text)) or stays_whole(text):
                ranges[ref], costs[ref] = own_ranges(text), self._overhead(ref) + own_tokens(text)
            else:
                before = paid + estimate(_GAP) + 1 if held else self._overhead(ref)
                ranges[ref], costs[ref] = [*held, (start, end)], before + estimate(text[start:end])
            total += costs[ref] - paid
        if total > limit:
            return False
        self._ranges.update(ranges)
        self._costs.update(costs)
        self.total = total
        return True

    def add_whole(self, limit: int, ref: int) -> bool:
        return self.add(limit, [(ref, (0, len(self.messages[ref].text)))])

    def holds(self, ref: int, start: int, end: int, ranges: list[Range] | None = None) -> bool:
        """Whether a range has been chosen already, or lies in `ranges` if those are given."""
        return any(first <= start and end <= last for first, last in ranges or self._ranges.get(ref) or [])

    def excerpts(self) -> list[UserExcerpt]:
        """What was chosen, in conversation order, each answer with the question before it.

        `add` has counted the question of a bare answer. Other likely answers get theirs from what is left of the
        budget, the shortest first, since those mean least on their own.
        """
        excerpts, left, guesses = [], self.budget - self.total, _LIKELY_ANSWERS
        for ref in sorted(self._ranges, key=lambda ref: (own_tokens(self.messages[ref].text), -ref)):
            question = self._question(ref)
            if guesses and not question and (guess := self._words_before(ref)):
                guesses -= 1
                if (cost := estimate(guess) + _QUESTION_LABEL_TOKENS) <= left:
                    question, left = guess, left - cost
            excerpts.append(_excerpt(ref, self.messages[ref], self._ranges[ref], question))
        return sorted(excerpts, key=lambda entry: entry.ref)

    def _question(self, ref: int) -> str:
        """The question that a bare answer can't be kept without, or ""."""
        return self._words_before(ref, sure=True) if is_bare(self.messages[ref].text) else ""

    def _words_before(self, ref: int, *, sure: bool = False) -> str:
        words = question_before(self.messages, ref, self.budget, sure=sure)
        return words if self._repeats[self.messages[ref].text] < _HABITUAL or has_question(words) else ""

    def _overhead(self, ref: int) -> int:
        """The tokens that showing any part of a message costs, apart from that part."""
        speaker, question = self.messages[ref].speaker, self._question(ref)
        overhead = _TAG_TOKENS + (estimate(speaker) if speaker else 0)
        return overhead + (estimate(question) + _QUESTION_LABEL_TOKENS if question else 0)


def _excerpt(ref: int, message: Message, ranges: list[Range], question: str) -> UserExcerpt:
    """The chosen ranges of one message as text, with a mark for each gap."""
    text = message.text
    merged: list[Range] = []
    for start, end in sorted(ranges):
        if merged and not text[merged[-1][1] : start].strip(" \n-*•") and start - merged[-1][1] <= len(_GAP):
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    labelled = _retrieved(text)
    own = (trimmed(text, *part) for part in own_ranges(text))
    if not labelled and all(any(first <= start and end <= last for first, last in merged) for start, end in own):
        return UserExcerpt(ref, message.speaker, own_words(text), True, question)
    typed, quoted = (
        _GAP.join(text[start:end] for start, end in part)
        for part in (outside(text, merged, labelled), inside(text, merged, labelled))
    )
    return UserExcerpt(ref, message.speaker, typed, False, question, quoted)


def _fitting_length(text: str, tokens: int) -> int:
    """How many characters from the start of the text fit in `tokens`."""
    length = min(len(text), tokens * CHARS_A_TOKEN)
    while length and estimate(text[:length]) > tokens:
        length = length * 9 // 10
    return length


def head_range(text: str, within: Range, tokens: int) -> Range:
    """The first `tokens` or so of a range, ending with a sentence if one ends in their second half."""
    start = within[0]
    end = start + _fitting_length(text[start : within[1]], tokens)
    stops = (found.end() for found in SENTENCE_END.finditer(text, (start + end) // 2, end))
    return trimmed(text, start, max(stops, default=end))


def tail_range(text: str, within: Range, tokens: int) -> Range:
    """The last `tokens` or so of a range, from the start of a sentence: "never push" must not become "push"."""
    end = trimmed(text, *within)[1]
    start = end - _fitting_length(text[max(within[0], end - tokens * CHARS_A_TOKEN) : end][::-1], tokens)
    found = SENTENCE_END.search(text, max(within[0], start - 2), end - 1)
    return trimmed(text, found.end() if found else start, end)
