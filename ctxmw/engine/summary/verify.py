"""Marks the paths, URLs and ids in a summary that the conversation never mentioned."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from ctxmw.engine.message import Message, strings_in
from ctxmw.engine.paths import is_path

MARK = " [unverified]"

# ASCII only, so that a name ends where Japanese or Chinese prose resumes without a space.
_TOKEN = re.compile(
    r"(?P<name>https?://[!#-&*-;=?-Z_a-z~]++|[\w~./\\@#:+*{}<>$%-]++)(?P<closing>[`\"')*]*+)(?P<mark> \[unverified\])?",
    re.ASCII,
)
_LOCATION = re.compile(r"(?::\d[\d:,-]*|#L?\d[\dL-]*|::[\w:]+|:[A-Za-z_]\w*)$")
_ID = re.compile(
    r"""[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}
    |[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}
    |(?!(?:UTF|SHA|ISO|RFC|AES|RSA|GPT|COVID|IEEE|PEP|HTTP|TLS|UTC|GMT|FY|TOP|BASE)-)[A-Z]{2,10}(?:-[A-Z]*\d{2,}[A-Z]*)+
    |\#[A-Z]?\d{3,}
    |[A-Za-z]+(?:_[A-Za-z]+)*_(?=(?:[A-Za-z]*\d){3})[A-Za-z\d]{4,}
    |(?!(?:SHA|ISO|RFC|AES|RSA|PEP|HTTP|ES|FY|BASE|UTF|ARM|AMD|WIN|U?INT|FLOAT|USD|EUR)\d+$|\d+[A-Z]{1,4}$)
        (?=[A-Z]*\d[A-Z]*\d|[A-Z]+\d[A-Z])(?=\d*[A-Z])[A-Z\d]{6,}""",
    re.VERBOSE,
)
_HASH = re.compile(r"(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,64}")
_NAME_LENGTHS = range(4, 501)
"""A shorter word occurs by chance, and a longer one is encoded data."""


def mark_unverified(summary: str, messages: Sequence[Message], also: str = "") -> str:
    """The summary with a mark after each name found neither in `messages` nor in `also`. Old marks are judged anew."""

    @cache
    def source() -> str:
        # Newest first: a search ends at the first hit, and a summary is mostly about recent work.
        return "\n".join([*(text for message in reversed(messages) for text in _texts(message)), also]).lower()

    @cache
    def is_known(name: str) -> bool:
        return _is_known(name, source())

    def marked(token: re.Match[str]) -> str:
        written = token["name"].rstrip(".,:;!?*")
        name = _checkable(written.lstrip("*"))
        if not name:
            return token[0]
        plain = token["name"] + token["closing"]
        if is_known(name):
            return plain
        # Outside any backticks or brackets, but before the sentence's own punctuation.
        end = len(plain.rstrip(".,:;!?"))
        return plain[:end] + MARK + plain[end:]

    return _TOKEN.sub(marked, summary)


def _texts(message: Message) -> Iterator[str]:
    yield message.text
    for call in message.calls:
        yield call.name
        yield from strings_in(call.arguments, keys=True, scalars=True)


def _checkable(word: str) -> str:
    """The part of a word to look for; empty for prose, and for patterns, which name no one thing."""
    if len(word) not in _NAME_LENGTHS or re.search(r"[*{}<>$]|\.\.\.", word):
        return ""
    if word.startswith(("http://", "https://")):
        return word.partition("//")[2].partition("#")[0].removeprefix("www.").rstrip("/")
    if _ID.fullmatch(word) or _HASH.fullmatch(word):
        return word.lstrip("#")
    path = _LOCATION.sub("", word).lstrip("@")
    if is_path(path, "prose"):
        return re.sub(r"^(?:~|\.\.?)[/\\](?:\.\./)*", "", path).rstrip("/")
    return ""


def _is_known(name: str, source: str) -> bool:
    """Whether the lower-case `source` mentions the name, in any spelling of a path or as the start of a hash."""
    abbreviated = bool(_HASH.fullmatch(name))
    name = name.lower()
    spellings = {name, name.replace("\\", "\\\\"), name.replace("\\", "/")}
    if any(_occurs(spelling, source, open_ended=abbreviated) for spelling in spellings):
        return True
    # A path may be put together from a directory and a name that was listed in it or given relative to it.
    folder, _, file = name.rpartition("/")
    if not folder or not _occurs(file, source):
        return False
    cuts = [index for index, character in enumerate(name) if character == "/" and index]
    return any(_occurs(name[cut + 1 :], source, rooted=True) and _occurs(name[:cut], source) for cut in cuts)


def _occurs(name: str, source: str, *, open_ended: bool = False, rooted: bool = False) -> bool:
    """Whether it occurs as a whole name: ORD-123 does not occur in ORD-1234, unless `open_ended`.

    If `rooted`, a relative path does not count where it is the end of a longer one.
    """
    start = -1
    while name and (start := source.find(name, start + 1)) >= 0:
        before, after = source[max(0, start - 2) : start], source[start + len(name) : start + len(name) + 1]
        is_escape = before.startswith("\\")  # such as a line break in JSON text
        runs_in = _is_word_character(before[-1:]) and _is_word_character(name[0]) and not is_escape
        nested = rooted and before.endswith("/") and before != "./"
        if not runs_in and not nested and (open_ended or not _is_word_character(after)):
            return True
    return False


def _is_word_character(character: str) -> bool:
    return character.isascii() and character.isalnum()
