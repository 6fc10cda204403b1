"""Exact search: which parts of a query to match as written, and how to find and show them where JSON has escaped them.

The stored text is never decoded as a whole, so offsets count its characters, as in the mark of a truncation.
"""

import re
from functools import cached_property

from ctxmw.runtime.search.index import MAX_QUERY_CHARS

_MAX_LITERALS = 6
"""Each costs a pass over the whole conversation."""
_SHORTEST_NAME = 4
"""Characters. A shorter one matches too much to be worth an exact search."""
_QUOTED = re.compile(r'"([^"]{3,})"|`([^`]{3,})`')
_TOKEN = re.compile(r"[\w/@~][\w./:@~\\-]*", re.ASCII)
_NAME_LIKE = re.compile(r"[_/\\@]|\w\.\w|[a-z][A-Z]|\d-?[A-Za-z]{3}|[A-Za-z]-?\d|\d{5}")

_SAMPLE_CHARS = 1_000
"""The start of a text is enough to tell whether it is JSON."""
_JSON = re.compile(r"""\A[\s\[(]*+["']|\{\s*+"[^"\n]{1,80}"\s*:|\A\{'""")
_JSON_IN_A_STRING = re.compile(r"""["'][\[{](?:[\[{ ]|\\[nrt])*+\\\"""")
_ESCAPE = re.compile(r"""\\(?:u00[2-7][0-9a-fA-F]|["'/\\nrt])""")
_BEYOND_ASCII = re.compile(r"(?:\\{1,4}u(?!00[0-9])[0-9a-fA-F]{4})+")
_AFTER_BREAK = re.compile(r"\\[nrt](\w+)")
_LETTERS = {"\n": "n", "\r": "r", "\t": "t"}
_PLAIN = {f"\\{letter}": character for character, letter in _LETTERS.items()}
# Encoders differ in what they escape: PHP the slash, Go and .NET what is special in HTML.
_ESCAPABLE = re.compile(r"""(\\*+)([^ -~]|["'/<>&+=`]|(?<=\\).)""", re.DOTALL)
_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9 _.,:;-]+")
_WORD_CHAR = re.compile(r"\w", re.ASCII)


def is_name(text: str) -> bool:
    """Whether the text is one path, id or identifier."""
    return _SHORTEST_NAME <= len(text) <= MAX_QUERY_CHARS and bool(_TOKEN.fullmatch(text) and _NAME_LIKE.search(text))


def literals_in(query: str) -> list[str]:
    """The query itself, then its quotations, then its names, the longest first."""
    start = query[:MAX_QUERY_CHARS]
    quoted = [double or back for double, back in _QUOTED.findall(start)]
    tokens = (token.rstrip(".:-") for token in _TOKEN.findall(start))
    names = filter(is_name, tokens)
    return list(dict.fromkeys([start, *quoted, *sorted(names, key=len, reverse=True)]))[:_MAX_LITERALS]


def depth_of(text: str) -> int:
    """How many times the text's strings were escaped. 0 for what is not JSON, such as code or a Windows path."""
    sample = text[:_SAMPLE_CHARS]
    return 2 if _JSON_IN_A_STRING.search(sample) else 1 if _JSON.search(sample) else 0


def unescaped(piece: str, depth: int) -> str:
    """Letters beyond ASCII are decoded at any depth, since their escapes can hardly be anything else."""
    if "\\" not in piece:
        return piece
    piece = _BEYOND_ASCII.sub(_letters, piece)
    for _ in range(depth):
        piece = _ESCAPE.sub(_character, piece)
    return piece


def indexable(piece: str, depth: int) -> str:
    """Where it is unclear whether a backslash began an escape, the word after it is given both ways."""
    piece = unescaped(piece, depth)
    return " ".join([piece, *_AFTER_BREAK.findall(piece)])


class Literal:
    """A text to find as it is written, or with any of its characters escaped. `whole`: not within a longer word."""

    def __init__(self, text: str, *, whole: bool) -> None:
        self._text, self._whole = text, whole
        self._plain_part = max(_NEVER_ESCAPED.findall(text), key=len, default="")
        # A text without this holds no escape that could match, so the faster, plain pattern will do.
        self._escape_start = "\\" if text.isascii() or not _NEVER_ESCAPED.sub("", text).isalpha() else "\\u"

    def pattern_for(self, text: str) -> re.Pattern[str] | None:
        """None if a quick look rules a match out, as it does for most messages."""
        if self._plain_part not in text:
            return None
        if self._plain_part != self._text and self._escape_start in text:
            return self._escaped
        return self._plain if self._text in text else None

    @cached_property
    def _plain(self) -> re.Pattern[str]:
        return self._compile(re.escape(self._text[0]), re.escape(self._text[1:]))

    @cached_property
    def _escaped(self) -> re.Pattern[str]:
        parts, done = [], 0
        for match in _ESCAPABLE.finditer(self._text):
            parts += [*map(re.escape, self._text[done : match.start()]), _any_form(*match.groups())]
            done = match.end()
        parts += map(re.escape, self._text[done:])
        return self._compile(parts[0], "".join(parts[1:]))

    def _compile(self, first: str, rest: str) -> re.Pattern[str]:
        # The look-behind comes second so that the search can skip ahead to the first character.
        before = r"(?:(?<!\w.)|(?<=\\[nrt].)|(?<=\\u.{5}))" if self._whole and _WORD_CHAR.match(self._text) else ""
        after = r"(?!\w)" if self._whole and _WORD_CHAR.match(self._text[-1]) else ""
        return re.compile(first + before + rest + after, re.ASCII | re.DOTALL)


def _any_form(backslashes: str, character: str) -> str:
    """A pattern for one character of a query, plain or under any escape. `backslashes` stood before it there."""
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    code = r"\\{1,4}".join(f"u(?i:{unit})" for unit in units)
    forms = "|".join([re.escape(character), code, *_LETTERS.get(character, "")])
    escaped = rf"\\{{1,{4 * len(backslashes) + 7}}}+(?:{forms})"
    return escaped if backslashes else f"(?:{re.escape(character)}|{escaped})"


def _letters(match: re.Match[str]) -> str:
    return bytes.fromhex(match[0].replace("\\", "").replace("u", "")).decode("utf-16-be", "replace")


def _character(match: re.Match[str]) -> str:
    escape = match[0]
    return chr(int(escape[2:], 16)) if escape[1] == "u" else _PLAIN.get(escape, escape[1])
