"""Tells when two notes say the same thing, or the opposite. It errs towards "different", which loses nothing."""

import re
import unicodedata
from typing import NamedTuple

from ctxmw.runtime.host import digest

_NOT = "¬"
_OPPOSITES = re.compile(r"\b(?:dislike|hate)s?\b")
_NEGATION = re.compile(
    r"\b(?:no longer|no more|cannot|can't|won't|not|never|no|ya no|nunca|jamás|não|nicht|nie(?:mals)?|keine?n?|"
    r"non|ne|больше не|не|никогда не)\b|n't\b|\bn'|不再|不|没有?|[でじ][はゃ](?:ない|ありません)|ません|ない"
)
_FILLER = re.compile(
    r"\b(?:(?:the )?user's|(?:the )?user|i'm|i|my|a|an|the|do|does|am|is|are|always|really|now|any ?more|any longer|"
    r"please|pas|jamais|plus|mehr|mais)\b|もう|です|ます|了"
)
_TOKEN = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff¬]|[^\s\u3040-\u30ff\u4e00-\u9fff¬]+")


class Claim(NamedTuple):
    gist: str
    """Equal for the same words in the same order, whatever is denied: "A pays B" is not "B pays A"."""
    denials: tuple[int, ...]


def claim(text: str, situation: str = "") -> Claim:
    words: list[str] = []
    denials = []
    for token in _tokens(text):
        if token == _NOT:
            denials.append(len(words))
        else:
            words.append(token)
    return Claim(digest(_tokens(situation), words or text), tuple(denials))


def is_denial(text: str) -> bool:
    return _NOT in _tokens(text)


def _tokens(text: str) -> list[str]:
    plain = _OPPOSITES.sub("not like", unicodedata.normalize("NFKC", text).lower().replace("’", "'"))
    plain = _FILLER.sub(" ", _NEGATION.sub(f" {_NOT} ", plain))
    # Other signs stay: C++ is not C#, and -5 is not 5.
    words = (token.strip("\"'()“”").rstrip(".,;:!。、") for token in _TOKEN.findall(plain))
    return [word.removesuffix("s") if word.isalpha() and len(word) > 3 else word for word in words if word]
