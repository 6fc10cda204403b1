"""Judges one sentence: how firmly it binds later work, and what it is about.

No list of cues knows every way to word a rule. So a sentence without one may still bind, unless it asks a question or
points at the things of the moment, and the cues decide what is kept first.
"""

import re
from enum import IntEnum
from functools import cache

from ctxmw.engine.detect.rules.cues import CHINESE, JAPANESE, LANGUAGES, Cues
from ctxmw.engine.detect.sentences import QUOTATION
from ctxmw.engine.text import cached_by_text

LIKELY_RULE = 2.0
"""The lowest score at which a sentence is worth keeping for its own sake."""
POSSIBLE_RULE = 1.0
"""The lowest at which it is a better use of spare room than an arbitrary message."""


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
_WORD = re.compile(r"[^\W_]+(?:'[a-z]+)?")
_UNSPACED = re.compile(r"[一-鿿]+|[ァ-ヿ]+|[가-힣]+")
_KANA = re.compile(r"[ぁ-ゟ]+")
_POLITE_REQUEST = re.compile(
    r"\b(?:can|could|would|will) you\b|\b(?:puedes|podrías|peux-tu|kannst du|pode|можешь)\b|もらえ|くれ"
)
_ONE_THING = re.compile(r"://|[#@]\w|\d{3}")
_BARE_CONDITION = re.compile(
    r"(?:when|while|if|during|for|before|after|\w{2,}(?<!br)ing|cuando|al|quand|lors\w*|wenn|beim|quando|ao|когда|при)"
    r"(?: [^\s,;:]+){1,7}"
)
_COMMON = {cues: frozenset(cues.common.split()) for cues in LANGUAGES}
_ALL_COMMON = frozenset().union(*_COMMON.values())
_LATIN = [cues for cues in LANGUAGES if not cues.script]
_OTHER_SCRIPTS = {cues: re.compile(f"[{cues.script}]") for cues in LANGUAGES if cues.script}
_WEIGHTS = {"lasting": 3.5, "personal": 3.0, "firm": 2.5}
_RARE_TABLES = (*_WEIGHTS, "withdraws", "relaxes", "passing")
_STEM = 5
_SHORTEST_BYTES = 12
_CHARACTERS_A_HINT = 120
"""A long sentence meets common words by chance."""


@cached_by_text
def score_sentence(sentence: str) -> tuple[float, Change]:
    """The sentence's score and its effect on earlier rules. What it quotes or sets as code counts for nothing."""
    plain = " ".join(_EMPHASIS.sub(" ", QUOTATION.sub("X", sentence)).lower().replace("’", "'").split())
    marked = _CLAUSE_BREAK.sub(lambda found: found[1] + _CLAUSE, f",{plain}")
    found: set[str] = set()
    hints = particulars = 0
    for cues in _languages(plain):
        found.update(_tables_matching(cues, marked))
        hints = max(hints, min(3, len(set(_pattern(cues, "hint").findall(marked)))))
        particulars = max(particulars, len(set(_pattern(cues, "particular").findall(marked))))
    if weights := [weight for table, weight in _WEIGHTS.items() if table in found]:
        score = weights[0] + 0.5 * (len(weights) - 1) + 0.25 * hints
    else:
        score = _without_cues(plain, hints, particulars)
    change = Change.WITHDRAWS if "withdraws" in found else Change.RELAXES if "relaxes" in found else Change.NONE
    if change is Change.WITHDRAWS:
        score = max(score, 3.0)
    if "passing" in found:
        score -= 1.0
    if plain.endswith(("?", "？")) and not ("lasting" in found and _POLITE_REQUEST.search(plain)):
        score -= 2.0
    return score, change


def stems(sentence: str) -> frozenset[str]:
    """Rough stems of the content words; pairs of characters where a script has no spaces."""
    plain = sentence.lower().replace("’", "'")
    pairs: set[str] = set()
    if not plain.isascii():
        pairs = {run[i : i + 2] for run in _UNSPACED.findall(plain) for i in range(max(1, len(run) - 1))}
        plain = _KANA.sub(" ", _UNSPACED.sub(" ", plain))
    words = set(_WORD.findall(plain)) - _ALL_COMMON
    return frozenset([*(word.removesuffix("s")[:_STEM] for word in words if len(word) > 1), *(pairs - _ALL_COMMON)])


def _without_cues(plain: str, hints: int, particulars: int) -> float:
    hints = max(0, hints - len(plain) // _CHARACTERS_A_HINT)
    if _BARE_CONDITION.fullmatch(plain):  # "when booking flights for guests" orders nothing
        hints = min(hints, 1)
    particulars += bool(_ONE_THING.search(plain)) + (len(plain.encode(errors="replace")) < _SHORTEST_BYTES)
    return min(LIKELY_RULE, POSSIBLE_RULE + 0.5 * hints - 0.25 * particulars)


def _languages(plain: str) -> list[Cues]:
    """The languages it may be in. Trying them all would read the French month "mai" as Italian for "never"."""
    words = _ALL_COMMON.intersection(_WORD.findall(plain))
    evidence = [len(words & _COMMON[cues]) for cues in _LATIN]
    enough = max(evidence) * 0.6
    latin = [cues for cues, found in zip(_LATIN, evidence, strict=True) if found >= enough]
    others = [] if plain.isascii() else [cues for cues, script in _OTHER_SCRIPTS.items() if script.search(plain)]
    if JAPANESE in others and CHINESE in others:
        others.remove(CHINESE)
    return others + latin if enough or not others else others


def _tables_matching(cues: Cues, marked: str) -> list[str]:
    """Most sentences hold none of these cues, which one search shows."""
    if not _pattern(cues, *_RARE_TABLES).search(marked):
        return []
    meant = _pattern(cues, "harmless").sub(" x", marked)
    return [table for table in _RARE_TABLES if _pattern(cues, table).search(meant)]


@cache
def _pattern(cues: Cues, *tables: str) -> re.Pattern[str]:
    """Compiled on first use: most processes only ever meet a language or two."""
    lines = (line.strip() for table in tables for line in getattr(cues, table).strip().splitlines())
    either = re.sub(r"(?<!\[)\^", _CLAUSE.lstrip(), "|".join(lines))
    # A pattern that starts with a space is tried only at spaces, which is several times faster.
    return re.compile(rf" (?:{either})(?!\w)" if cues.spaced else either)
