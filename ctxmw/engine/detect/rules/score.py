"""Scores one sentence for how likely it is to be a standing rule, and finds the stems of its words.

No list of cues knows every way to word a rule. So a sentence without a cue is still a possible rule, unless it asks a
question or is about the task of the moment. The cues decide what is kept first.
"""

import re
from collections import defaultdict
from enum import IntEnum
from functools import cache, lru_cache

from ctxmw.engine.detect.rules.cues import CHINESE, JAPANESE, LANGUAGES, Cues
from ctxmw.engine.detect.sentences import QUOTATION
from ctxmw.engine.text import cached_by_text

LIKELY_RULE = 2.0
"""A sentence with this score is kept in a checkpoint, even at the cost of recent messages."""
POSSIBLE_RULE = 1.0
"""A sentence with this score is kept if there are tokens to spare."""


class Change(IntEnum):
    """What a sentence may do to an earlier rule."""

    NONE = 0
    RELAXES = 1
    WITHDRAWS = 2


_CLAUSE = " § "
"""Put before each clause once, so that no cue has to look behind itself for the start of one."""
_CLAUSE_BREAK = re.compile(
    r"([,;:(—–，、；：]| - )[ ¡¿]*+"
    r"(?:(?:please|pls|and|but|so|just|also|oh|then|y|pero|por favor|et|mais|surtout|bitte|und|e|mas|и|но) ){0,3}"
)
_EMPHASIS = re.compile(r"\*|#(?!\d)|_(?<!\w_)_*+|__?(?!\w)")
# `\w` leaves out the vowel signs of India's scripts, and so would break their words into single letters.
_WORD = re.compile(r"(?:[^\W_]+|[\u0900-\u0963\u0971-\u0df3])++(?:'[a-z]+)?")
_UNSPACED = re.compile(r"[一-鿿]+|[ァ-ヿ]+|[가-힣]+|[\u0e01-\u0e4e]+")
_KANA = re.compile(r"[ぁ-ゟ]+")
_POLITE_REQUEST = re.compile(
    r"\b(?:can|could|would|will) you\b|\b(?:puedes|podrías|peux-tu|kannst du|pode|можешь)\b|もらえ|くれ"
)
_ONE_THING = re.compile(r"://|[#@]\w|\d{3}")
_BARE_CONDITION = re.compile(
    r"(?:when|while|if|during|for|before|after|\w{2,}(?<!br)ing|cuando|al|quand|lors\w*|wenn|beim|quando|ao|когда|при)"
    r"(?: [^\s,;:]+){1,7}"
)
_PIECE = re.compile(r"\\.|\[(?:\\.|[^\]])+\]|.")
"""Of a regular expression: an escape, a class or one character."""
_OPENING_CHOICE = re.compile(r"\(\?:([^()\[]*)\)(?![?*+{])")
_OPENING_LETTER = re.compile(r"[\w§](?![?*+{])")
_COMMON = {cues: frozenset(cues.common.split()) for cues in LANGUAGES}
_ALL_COMMON = frozenset().union(*_COMMON.values())
_LATIN = [cues for cues in LANGUAGES if not cues.script]
_LATIN_COMMON = frozenset().union(*(_COMMON[cues] for cues in _LATIN))
_NO_WORDS = frozenset[str]()
_OTHER_SCRIPTS = {cues: re.compile(f"[{cues.script}]") for cues in LANGUAGES if cues.script}

# A sentence's score, on the scale of `LIKELY_RULE` and `POSSIBLE_RULE`. `python -m benchmarks rules` measures a change.
_CUE_SCORES = {"lasting": 3.5, "personal": 3.0, "firm": 2.5}
"""By table of cues, best first. The best one that matches gives the base score."""
_WITHDRAWAL_SCORE = 3.0
"""The least for a withdrawal, so that it outranks the plain prohibition that it may cancel."""
_STRONG_SIGN, _WEAK_SIGN = 0.5, 0.25
"""Strong: a further cue, or a hint where there is no cue. Weak: a hint beside a cue, or a sign of a one-off request."""
_MOST_HINTS = 3
"""Further hints add nothing, or a wordy sentence would outrank a short rule with a surer cue."""
_PASSING_PENALTY, _QUESTION_PENALTY = 1.0, 2.0
"""Either makes a plain prohibition less than a likely rule: "Don't deploy yet", "Must it be blue?"."""
_CHARACTERS_A_HINT = 120
"""One hint is discounted for each stretch this long, since a long sentence meets common words by chance."""
_SHORTEST_BYTES = 12
"""A shorter sentence, such as "Go on.", is seldom a rule. In bytes, as a Chinese character outweighs a letter."""

_CUE_TABLES = (*_CUE_SCORES, "withdraws", "relaxes", "passing")
_LANGUAGE_SHARE = 0.6
"""A language is tried if the sentence has this share as many of its common words as of the likeliest language's."""
_CACHED_WORDS = 8_192
_STEM_LENGTH = 5
"""Cutting words to this length makes "invoice" and "invoicing" equal, with no stemmer for each language."""


@cached_by_text
def score_sentence(sentence: str) -> tuple[float, Change]:
    """The sentence's score and its effect on earlier rules. What it quotes or sets as code counts for nothing."""
    tokens = _EMPHASIS.sub(" ", QUOTATION.sub("X", sentence)).lower().replace("’", "'").split()
    plain = " ".join(tokens)
    marked = _CLAUSE_BREAK.sub(lambda found: found[1] + _CLAUSE, f",{plain}")
    found: set[str] = set()
    hints = particulars = 0
    for cues in _languages(plain, tokens):
        any_cue, hint, particular = _first_searches(cues)
        if any_cue.search(marked):  # most sentences have none, which one combined search shows
            meant = _pattern(cues, "harmless").sub(" x", marked)
            found.update(table for table in _CUE_TABLES if _pattern(cues, table).search(meant))
        if matches := hint.findall(marked):
            hints = max(hints, min(_MOST_HINTS, len(set(matches))))
        if matches := particular.findall(marked):
            particulars = max(particulars, len(set(matches)))
    if weights := [weight for table, weight in _CUE_SCORES.items() if table in found]:
        score = weights[0] + _STRONG_SIGN * (len(weights) - 1) + _WEAK_SIGN * hints
    else:
        score = _without_cues(plain, hints, particulars)
    change = Change.WITHDRAWS if "withdraws" in found else Change.RELAXES if "relaxes" in found else Change.NONE
    if change is Change.WITHDRAWS:
        score = max(score, _WITHDRAWAL_SCORE)
    if "passing" in found:
        score -= _PASSING_PENALTY
    if plain.endswith(("?", "？")) and not ("lasting" in found and _POLITE_REQUEST.search(plain)):
        score -= _QUESTION_PENALTY
    return score, change


@cached_by_text
def stems(sentence: str) -> frozenset[str]:
    """Rough stems of the content words; pairs of characters where a script has no spaces."""
    return _NO_WORDS.union(*map(_stems_of_token, sentence.lower().replace("’", "'").split()))


def has_known_words(sentence: str) -> bool:
    """Whether it has any common word of a language that there are cues for."""
    return any(map(_common_words, sentence.lower().split()))


@lru_cache(_CACHED_WORDS)
def _stems_of_token(plain: str) -> frozenset[str]:
    pairs: set[str] = set()
    if not plain.isascii():
        pairs = {run[i : i + 2] for run in _UNSPACED.findall(plain) for i in range(max(1, len(run) - 1))}
        plain = _KANA.sub(" ", _UNSPACED.sub(" ", plain))
    words = set(_WORD.findall(plain)) - _ALL_COMMON
    return frozenset(
        [*(word.removesuffix("s")[:_STEM_LENGTH] for word in words if len(word) > 1), *(pairs - _ALL_COMMON)]
    )


def _without_cues(plain: str, hints: int, particulars: int) -> float:
    """The score of a sentence with no cue. `hints` suggest a general rule, and `particulars` a one-off request."""
    hints = max(0, hints - len(plain) // _CHARACTERS_A_HINT)
    if _BARE_CONDITION.fullmatch(plain):  # "when booking flights for guests" orders nothing
        hints = min(hints, 1)
    particulars += bool(_ONE_THING.search(plain)) + (len(plain.encode(errors="replace")) < _SHORTEST_BYTES)
    return min(LIKELY_RULE, POSSIBLE_RULE + _STRONG_SIGN * hints - _WEAK_SIGN * particulars)


def _languages(plain: str, tokens: list[str]) -> list[Cues]:
    """The languages it may be in. Trying them all would read the French month "mai" as Italian for "never"."""
    words = _NO_WORDS.union(*map(_common_words, tokens))
    others = [] if plain.isascii() else [cues for cues, script in _OTHER_SCRIPTS.items() if script.search(plain)]
    if JAPANESE in others and CHINESE in others:
        others.remove(CHINESE)
    return others + _latin_languages(words) if not others or not words.isdisjoint(_LATIN_COMMON) else others


@lru_cache(_CACHED_WORDS)
def _latin_languages(words: frozenset[str]) -> list[Cues]:
    evidence = [len(words & _COMMON[cues]) for cues in _LATIN]
    enough = max(evidence) * _LANGUAGE_SHARE
    return [cues for cues, found in zip(_LATIN, evidence, strict=True) if found >= enough]


@lru_cache(_CACHED_WORDS)
def _common_words(token: str) -> frozenset[str]:
    return _ALL_COMMON.intersection(_WORD.findall(token))


@cache
def _first_searches(cues: Cues) -> tuple[re.Pattern[str], re.Pattern[str], re.Pattern[str]]:
    """What every sentence is searched for: any cue at all, hints and particulars."""
    any_cue = _compiled(cues, _by_first_letter(_either(cues, *_CUE_TABLES)))
    return any_cue, _pattern(cues, "hint"), _pattern(cues, "particular")


@cache
def _pattern(cues: Cues, table: str) -> re.Pattern[str]:
    """It is compiled on first use: most processes only ever meet a language or two."""
    return _compiled(cues, _either(cues, table))


def _either(cues: Cues, *tables: str) -> str:
    lines = (line.strip() for table in tables for line in getattr(cues, table).strip().splitlines())
    return re.sub(r"(?<!\[)\^", _CLAUSE.lstrip(), "|".join(lines))


def _compiled(cues: Cues, either: str) -> re.Pattern[str]:
    # A pattern that starts with a space is tried only at spaces, which is several times faster.
    return re.compile(rf" (?:{either})(?!\w)" if cues.spaced else either)


def _by_first_letter(either: str) -> str:
    """The same alternatives, grouped so that `re` need not try each of some hundreds at every word."""
    alternatives, depth = [""], 0
    for piece in _PIECE.findall(either):
        depth += (piece == "(") - (piece == ")")
        if piece == "|" and not depth:
            alternatives.append("")
        else:
            alternatives[-1] += piece
    groups = defaultdict(list)
    for whole in alternatives:
        choice = _OPENING_CHOICE.match(whole)
        for each in [first + whole[choice.end() :] for first in choice[1].split("|")] if choice else [whole]:
            letter = each[0] if _OPENING_LETTER.match(each) else ""
            groups[letter].append(each.removeprefix(letter))
    return "|".join(f"{letter}(?:{'|'.join(rests)})" for letter, rests in groups.items())
