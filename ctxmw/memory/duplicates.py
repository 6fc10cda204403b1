"""Tells when two notes say the same thing, or the opposite. It errs towards "different", which loses nothing.

Gists are stored, so a change to how they are made needs a migration.
"""

import re
import unicodedata
from typing import NamedTuple

from ctxmw.runtime.host import digest

_NOT = "¬"
_NEGATION = re.compile(
    r"\b(?:(?i:(?:do(?:es)? ?)?(?:not(?! only)|n't)|no longer|no more|never|ya no|nunca|jamás|não|nicht|nie(?:mals)?|"
    r"keine?n?|(?:больше |никогда )?не)|[Nn](?:o|on|e))\b|(?i:n't\b|\bn')"
    r"|不再|不|没有?|[でじ][はゃ](?:ない|ありません)|ません|ない"
)
_OTHER_DENIAL = re.compile(
    r"(?i)\b(?:(?:dislike|hate)s?|niet|geen|nooit|inte|ikke|aldrig|değil\w*|asla|tidak|bukan|jangan|không|đừng|δεν|μην|"
    r"لا|ليس|لست|لن|لم|نہیں|לא)\b|नहीं|ไม่|อย่า(?![งก])"
)
"""Denials that gists, being stored, leave as words."""
_SPELLED_OUT = [
    (re.compile(pattern, re.IGNORECASE), words)
    for pattern, words in (
        (r"\bcan(?:no|')t\b", "can not"),
        (r"\bwon't\b", "will not"),
        (r"^(?:the )?user's ", "my "),
        (r"^(?:I'm|I am) ", "is "),
        (r"^(?:I|(?:the )?user) (?=.)", ""),
        (r"^(?:(?:please|always|really|now) )+(?=.)", ""),
        (r"^(?:dislike|hate)s? ", "not like "),
    )
]
# Only where it can't be a name or a value: "the" goes from "use the tabs", but "a" stays in "vitamin a".
_FILLER = re.compile(
    r"(?:^(?:An?|The)|(?<= )(?:an?|the)) (?=\w)| (?:now|any ?more|any longer)(?=\W*$)|もう|です|ます|了"
)
_SECOND_HALF = re.compile(r" (?:pas|jamais|plus|mehr|mais)\b")
"""Of a negation in two words."""
_STOP = re.compile(r"(?<=[^\s.])[.,;:!]+(?=\s|$)|[。、\"()“”]")
_TOKEN = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff¬]|[^\s\u3040-\u30ff\u4e00-\u9fff¬]+")
# A list, since any other final s may matter: HTTPS is not HTTP, nor Andreas Andrea.
_VERBS = "drink drive eat enjoy know like live love need own play prefer read speak take use want work write"
_FIRST_PERSON = {"has": "have"} | {f"{verb}s": verb for verb in _VERBS.split()}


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
            words.append(token if words else _FIRST_PERSON.get(token, token))
    return Claim(digest(_tokens(situation) if situation else [], words or text), tuple(denials))


def is_denial(text: str) -> bool:
    return _NOT in _tokens(text) or bool(_OTHER_DENIAL.search(text))


def _tokens(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", text).replace("’", "'").strip()
    for pattern, words in _SPELLED_OUT:
        plain = pattern.sub(words, plain)
    plain, denials = _NEGATION.subn(f" {_NOT} ", _FILLER.sub("", plain))
    plain = _STOP.sub(" ", _SECOND_HALF.sub("", plain) if denials else plain)
    # Other capitals and signs stay: -V is not -v, nor C++ C#.
    return [token.lower() if token.isalpha() and token.istitle() else token for token in _TOKEN.findall(plain)]
