"""Turns text into the words that are indexed and searched for, in any script."""

import re
import unicodedata
from string import ascii_lowercase, ascii_uppercase

from ctxmw.engine.text import encodable

_HAN = "\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0002ffff"
# Thai, Lao, Myanmar, Khmer, kana and Han have no spaces; Hangul glues its particles to the word.
_UNSPACED = re.compile(f"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff\uac00-\ud7af{_HAN}]+")
_IDEOGRAPH = re.compile(f"[{_HAN}]")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_CAMEL_CASE = re.compile(r"[a-z][A-Z]")

# Other languages' function words are left to the ranking, which discounts whatever is common.
_FUNCTION_WORDS = """
a about after all also am an and any are as at be because been before being both but by can could d did do does doing
for from had has have having he her here hers him his how i if in into is it its just ll m me my of on or our re s she
should so some such t than that the their them then there these they this those to too us ve very was we were what when
where which while who whom whose why will with would you your
"""
STOPWORDS = frozenset(_FUNCTION_WORDS.split())

# What a stemmer can't derive: "What did we buy?" is answered by "We bought".
_IRREGULAR = """
begin:began:begun break:broke:broken bring:brought build:built buy:bought catch:caught child:children
choose:chose:chosen come:came draw:drew:drawn drink:drank drive:drove:driven eat:ate:eaten fall:fell:fallen
feel:felt find:found
fly:flew:flown forget:forgot:forgotten get:got give:gave:given go:went:gone grow:grew:grown hear:heard hide:hid:hidden
hold:held keep:kept know:knew:known lead:led lose:lost make:made mean:meant meet:met pay:paid ride:rode run:ran
say:said see:saw:seen sell:sold send:sent sing:sang sleep:slept speak:spoke:spoken spend:spent swim:swam
take:took:taken teach:taught tell:told think:thought throw:threw:thrown wear:wore win:won write:wrote:written
"""
_BASE_FORMS = {form: base for base, *forms in (entry.split(":") for entry in _IRREGULAR.split()) for form in forms}
_BARE = bytes.maketrans((ascii_uppercase + ".,;:!?").encode(), (ascii_lowercase + " " * 6).encode())


def spaced(text: str) -> str:
    """For a tokenizer that splits at spaces: unspaced scripts as pairs, plus camelCase parts and base forms."""
    text = text.replace("\0", " ")
    if not text.isascii():
        text = _UNSPACED.sub(_pairs, unicodedata.normalize("NFKC", encodable(text)))
    parts = _HUMP.sub(" ", " ".join(filter(_CAMEL_CASE.search, text.split()))) if _CAMEL_CASE.search(text) else ""
    bare = text.encode().translate(_BARE).decode().split()
    return " ".join([text, parts, *filter(None, map(_BASE_FORMS.get, bare))])


def words(text: str) -> list[str]:
    """The lower-case words of a text, in order. They hold only letters, marks and digits."""
    text = spaced(text).lower()
    separators = {ord(char): " " for char in set(text) if unicodedata.category(char)[0] not in "LMN"}
    return text.translate(separators).split()


def keywords(text: str) -> list[str]:
    """The distinct words of a text that carry its meaning."""
    return [word for word in dict.fromkeys(words(text)) if word not in STOPWORDS]


def _pairs(match: re.Match[str]) -> str:
    run = match[0]
    pairs = [run[at : at + 2] for at in range(len(run) - 1)]
    return f" {' '.join(pairs + _IDEOGRAPH.findall(run) or [run])} "
