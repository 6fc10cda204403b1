"""Judges one sentence: how firmly it binds later work, and what it is about."""

import re
from enum import IntEnum
from functools import cache

from ctxmw.engine.cues import CHINESE, JAPANESE, LANGUAGES, Cues
from ctxmw.engine.sentences import QUOTATION

BINDS = 2.0
"""The lowest score at which a sentence is worth keeping for its own sake."""
MAY_BIND = 1.0
"""The lowest at which it is a better use of spare room than an arbitrary message."""


class Change(IntEnum):
    """What a sentence may do to an earlier rule."""

    NONE = 0
    RELAXES = 1
    WITHDRAWS = 2


_CLAUSE_START = (
    r"(?:^|(?<=[,;:(—–，、；：])|(?<= -))[\s*_#¡¿]{0,6}"
    r"(?:(?:please|pls|and|but|so|just|also|oh|then|y|pero|por favor|et|mais|surtout|bitte|und|e|mas|и|но) ){0,3}"
)
_WORD = re.compile(r"[^\W_]+(?:'[a-z]+)?")
_UNSPACED = re.compile(r"[一-鿿]+|[ァ-ヿ]+|[가-힣]+")
_KANA = re.compile(r"[ぁ-ゟ]+")
_POLITE_REQUEST = re.compile(
    r"\b(?:can|could|would|will) you\b|\b(?:puedes|podrías|peux-tu|kannst du|pode|можешь)\b|もらえ|くれ"
)
_COMMON = {cues: frozenset(cues.common.split()) for cues in LANGUAGES}
_ALL_COMMON = frozenset().union(*_COMMON.values())
_STEM = 5


def judge(sentence: str) -> tuple[float, Change]:
    """The sentence's score and its effect on earlier rules. What it quotes or sets as code counts for nothing."""
    plain = _fold(QUOTATION.sub("X", sentence))
    verdicts = [_judge_in(cues, plain) for cues in _languages(plain)]
    return max((score for score, _ in verdicts), default=0.0), max((c for _, c in verdicts), default=Change.NONE)


def topics(sentence: str) -> frozenset[str]:
    """Rough stems of the content words; pairs of characters where a script has no spaces."""
    plain = _fold(sentence)
    words = _WORD.findall(_KANA.sub(" ", _UNSPACED.sub(" ", plain)))
    stems = {word.removesuffix("s")[:_STEM] for word in words if len(word) > 1 and word not in _ALL_COMMON}
    pairs = {run[i : i + 2] for run in _UNSPACED.findall(plain) for i in range(max(1, len(run) - 1))}
    return frozenset(stems | (pairs - _ALL_COMMON))


def _fold(text: str) -> str:
    return " ".join(text.lower().replace("’", "'").split())


def _languages(plain: str) -> list[Cues]:
    """The languages it may be in. Trying them all would read the French month "mai" as Italian for "never"."""
    possible = [cues for cues in LANGUAGES if re.search(f"[{cues.script}]", plain)]
    if JAPANESE in possible and CHINESE in possible:
        possible.remove(CHINESE)
    words = set(_WORD.findall(plain))
    evidence = [len(words & _COMMON[cues]) for cues in possible]
    enough = max(evidence, default=0) * 0.6
    return [cues for cues, found in zip(possible, evidence, strict=True) if found >= enough or cues.script[0] != "a"]


@cache
def _pattern(table: str, spaced: bool) -> re.Pattern[str]:
    """Compiled on first use: most processes only ever meet a language or two."""
    cues = "|".join(line.strip() for line in table.strip().splitlines())
    cues = re.sub(r"(?<!\[)\^", lambda _: _CLAUSE_START, cues)
    return re.compile(rf"(?<!\w)(?:{cues})(?!\w)" if spaced else cues)


def _judge_in(cues: Cues, plain: str) -> tuple[float, Change]:
    meant = _pattern(cues.harmless, cues.spaced).sub("x", plain)

    def has(table: str) -> bool:
        return _pattern(table, cues.spaced).search(meant) is not None

    lasting = has(cues.lasting)
    hints = min(3, len(set(_pattern(cues.hint, cues.spaced).findall(meant))))
    weights = [weight for weight, found in ((3.5, lasting), (3.0, has(cues.personal)), (2.5, has(cues.firm))) if found]
    score = weights[0] + 0.5 * (len(weights) - 1) + 0.25 * hints if weights else _by_hints(hints, plain)
    change = Change.WITHDRAWS if has(cues.withdraws) else Change.RELAXES if has(cues.relaxes) else Change.NONE
    if change is Change.WITHDRAWS:
        score = max(score, 3.0)
    if has(cues.passing):
        score -= 1.0
    if plain.endswith(("?", "？")) and not (lasting and _POLITE_REQUEST.search(plain)):
        score -= 2.0
    return score, change


def _by_hints(hints: int, plain: str) -> float:
    """A long sentence meets two common words by chance."""
    return min(BINDS, hints - len(plain) // 90)
