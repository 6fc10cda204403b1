"""Finds long text under a label, such as "Context:" or "Observation:".

Applications put retrieved text and tools' output in the user's role that way. A label is known by its shape, so it may
be in any language. A user's own long text under a label looks the same, and so must be set apart and not thrown away.
"""

import re
from itertools import pairwise

from ctxmw.engine.ranges import Range, near_ends, trimmed, trimmed_end
from ctxmw.engine.text import MOST_CHARS_A_TOKEN
from ctxmw.engine.tokens import estimate

LONGEST_TYPED = 100
"""Tokens. Up to here a labelled message is more likely typed ("Note: ...", "Ana: ...") than retrieved."""
_LONGEST_REMARK = 160
"""Characters. A longer opening section that asks nothing may be a retrieved page's first paragraph."""

_WORD = r"[^\s:：.,;!?。，、()\[\]*#<>\"`]"
_NAME = rf"(?=[^\W\d]){_WORD}{{1,24}}+(?: #?{_WORD}{{1,24}}+){{0,2}}(?: ?[(\[][^()\[\]\n]{{1,60}}[)\]])?"
LABEL = re.compile(
    r"(?:#{1,4} (?=[^:\n]{1,80}: *\r?\n)|\*\*)?"  # "# Plan: Move the office" is a title
    rf"(?:{_NAME}(?:\*\*)? ?:(?:\*\*)?(?!\S)|(?=[^\W\d]){_WORD}{{1,8}}：|\[{_NAME}\]:?(?=\s))"
)
_LABELLED_LIST = re.compile(
    r"^([^\n]{1,60}[:：]\**|#{1,4} .{1,60})\s*\n(?: *(?:[-*•]|\d{1,3}[.)]) .+\n?)+", re.MULTILINE
)
_LABELLED_LINE = re.compile(rf"^[ \t]*({LABEL.pattern})", re.MULTILINE)
NAMES_OWN = re.compile(
    r"\b(?:rules?|constraints?|requirements?|preferences?|conventions?|instructions?|restrictions?|remember|in mind|"
    r"never|always|avoid|don['’]?t|do not|must|about me|(?:do|note) (?:the following|this)|"
    r"reglas|requisitos|nunca|siempre|règles|consignes|contraintes|jamais|toujours|regeln|vorgaben|niemals|immer|"
    r"regras|sempre|regole|правил\w*|требовани\w+|никогда|всегда)\b"
    r"|ルール|条件|制約|守って|禁止|规则|要求|不要|记住|규칙",
    re.IGNORECASE,
)
"""Words which show that the text under a label is the user's own, as in "Follow these rules:" or "## Requirements"."""
NAMES_MATERIAL = re.compile(
    r"(?<![a-z])(?:[ck]ontext[eo]?s?|sources|documents|references|passages?|excerpts|snippets|chunks|retrieved|"
    r"knowledge|observation|search[ _]results?|(?:document|source)(?= ?[#\d:]))(?![a-z])",
    re.IGNORECASE,
)
"""Words with which prompt templates label retrieved text, such as "Context" or "Sources"."""
_CLOSING_TAG = re.compile(r"^</\w{1,30}>$", re.MULTILINE)
_FIRST_WORD = re.compile(r"[^\W\d]+")
COLONS = (":", "：")
_QUESTION_MARKS = ("?", "？", "؟")


def is_question(text: str) -> bool:
    return text.rstrip().endswith(_QUESTION_MARKS)


def has_question(text: str) -> bool:
    return any(mark in text for mark in _QUESTION_MARKS)


def under_label(text: str, start: int, end: int) -> Range | None:
    """The long labelled part of a text that has a label at `start`, if there is one.

    Retrieved text has paragraphs and labels of its own, so it is taken to be everything but a template's short
    opening or closing section ("Question: ..."), a closing question, or what follows "</context>".
    """
    read = near_ends(text, start + 1, end)
    labels = [start, *(found.start(1) for part in read for found in _LABELLED_LINE.finditer(text, *part))]
    names = [found[0] if (found := _FIRST_WORD.search(text, at)) else "" for at in labels]
    sections = [(first, trimmed_end(text, first, last)) for first, last in pairwise([*labels, end])]
    if len(sections) > 1 and text.endswith(COLONS, *sections[-1]):  # an empty "Answer:" for the model to fill
        del sections[-1]

    def may_be_typed(index: int) -> bool:
        """Whether a section is short and has a label of its own. "Document 1:" and "Document 2:" head a list."""
        section = sections[index]
        is_brief = not is_long(text, *section) and text.find("\n\n", *section) < 0
        return len(sections) > 1 and is_brief and names.count(names[index]) == 1 and not text.endswith(COLONS, *section)

    if may_be_typed(0):
        opening = text[start : labels[1]]
        if is_question(opening) or (opening.endswith("\n\n") and len(opening) <= _LONGEST_REMARK):
            start = labels[1]
    tags = _CLOSING_TAG.finditer(text, max(start, end - MOST_CHARS_A_TOKEN * LONGEST_TYPED), end)
    closed = [tag.end() for tag in tags if NAMES_MATERIAL.search(tag[0]) and not is_long(text, tag.end(), end)]
    if closed:
        end = closed[-1]
    elif may_be_typed(last := len(sections) - 1):
        end = labels[last]
    elif (paragraph := text.rfind("\n\n", *trimmed(text, start, end))) > start:
        end = paragraph if not is_long(text, paragraph, end) and is_question(text[paragraph:end]) else end
    return trimmed(text, start, end) if is_long(text, start, end) else None


def own_lists(text: str, start: int, end: int) -> list[Range]:
    """The lists under a label such as "Requirements:" in a labelled text, if that may be a person's brief."""
    label = LABEL.match(text, start, end)
    if label and NAMES_MATERIAL.search(label[0]) and "context" not in label[0].lower():
        return []
    lists = (found for part in near_ends(text, start, end) for found in _LABELLED_LIST.finditer(text, *part))
    return [found.span() for found in lists if NAMES_OWN.search(found[1])]


def is_long(text: str, start: int, end: int) -> bool:
    return estimate(text[start : min(end, start + MOST_CHARS_A_TOKEN * LONGEST_TYPED)]) > LONGEST_TYPED
