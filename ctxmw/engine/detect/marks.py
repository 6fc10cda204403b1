"""Find, in any text, what reads like one of our placeholders. Whether it is one is for `placeholders` to judge."""

import re
from typing import NamedTuple

from ctxmw.engine.message import strings_in

SHORTENED_ARGUMENT = "[sent whole, hidden here"
_TABLE = "objects("

_POINTER = r"; (?P<tool>recall\w*) ref=(?P<ref>\d+)"
_NUMBER = r"\d[\d,]{0,14}"
_FORMS = {
    "hidden here": [rf"{re.escape(SHORTENED_ARGUMENT)}(?:{_POINTER}|\])"],
    " characters cut": [rf"(?:{_NUMBER})? characters cut{_POINTER}(?: offset=\d+)?", rf"{_NUMBER} characters cut\]"],
    "cleared": [
        rf"cleared{_POINTER}",
        # Without a pointer only the stub's exact form counts, since many a log says "[cache cleared]".
        rf"\[(?:\w+, )?{_NUMBER} (?:token|image|document|audio|video)s?(?: and \d+ \w+)? cleared\]",
    ],
    "left out for its size": [r"\[left out for its size: [a-z, ]{1,100}\]"],
    # It hides nothing, but a tool that is given it in place of JSON can't read it. Code may call a method of that name.
    _TABLE: [r'objects\((?:each_has=\{\\*"|columns=\[\\*"[^()\n]{1,2000}\]\)\[(?:\s|\\+n)*\[)'],
}
"""The patterns, under a phrase that each contains. A plain search for the phrase spares most text the slow patterns."""
_PATTERNS = {words: list(map(re.compile, forms)) for words, forms in _FORMS.items()}
_ESCAPE = re.compile(r"\\{1,8}u(00[2-7][0-9a-fA-F]|2026)")
"""A JSON escape of ASCII or the ellipsis, as in an argument that is itself JSON."""


class Mark(NamedTuple):
    """A piece of text in the form of a placeholder, such as "cleared; recall ref=12"."""

    text: str
    tool: str
    """The name that it gives for recall, or "" if it has no pointer."""
    ref: str
    within: str
    """The string that holds it."""
    start: int

    @property
    def is_table(self) -> bool:
        """It opens a list of records in the shorter layout."""
        return self.text.startswith(_TABLE)


def marks_in(value: object) -> list[Mark]:
    """The marks in a text, or in any key or value of plain data."""
    marks = []
    for text in strings_in(value, keys=True):
        if "\\u" in text:
            text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
        for words, patterns in _PATTERNS.items():
            for pattern in patterns if words in text else ():
                for match in pattern.finditer(text):
                    tool, ref = map(match.groupdict().get, ("tool", "ref"))
                    marks.append(Mark(match[0], tool or "", ref or "", text, match.start()))
    return marks
