"""Finds retrieved text that an application set beside the user's question, under a heading or with no mark at all.

A person's own brief has headings and ends in a question too. So text counts as retrieved only if it is impersonal, or
if the message has a prompt template's slots: labels or headings such as "Question:" and an empty "Answer:".
"""

import re
from itertools import pairwise
from typing import NamedTuple

from ctxmw.engine.detect.labels import LABEL, NAMES_MATERIAL, NAMES_OWN, has_question, is_long
from ctxmw.engine.ranges import Range, near_ends, trimmed
from ctxmw.engine.text import SENTENCE_END

_HEADING = re.compile(
    r"^[ \t]*+(?P<mark>#{1,6}(?= )|\*\*(?=[^*\n]{1,60}\*\*\s*?$)|[=-]{2,9}(?= ?\w[^\n]{1,60}[=-]{2}\s*?$)"
    r"|【(?=.{1,30}】\s*?$)|(?=[A-Z][A-Z ]{4,30}\r?$))[^\n]{1,80}$",
    re.MULTILINE,
)
_SLOT = re.compile(rf"^[ \t]*+(?:{_HEADING.pattern}|{LABEL.pattern})", re.MULTILINE)
_PARAGRAPH_END = re.compile(rf"\n\s*\n|[:：] *\n|\n(?=[-=`]{{3}}|{_SLOT.pattern})", re.MULTILINE)
_NAMES_QUESTION = re.compile(r"\W*(?:question|query|q|user\S{0,2} \w+)\b", re.IGNORECASE)
_ITEM = re.compile(r"^[ \t]*+(?:[-*•]|\d{1,3}[.)]) .{1,200}$|^・.{1,100}$", re.MULTILINE)
_FIRST_PERSON = re.compile(
    r"\b(?:I(?=[ '’][a-z])|(?i:i['’]m|i (?:am|have|need|want)|my|me|please|yo|mis?|quiero|tengo|je|j(?=['’])|mon|mes|"
    r"ich|mein\w*|mir|eu|meus?|minhas?|mi[ao]|ik|mijn|jag|jeg|mój|moj\w+|jestem|ben|benim|bana|lütfen|saya|aku|tôi|"
    r"я|мне|меня|мо[йяиё]|мені|أنا|أريد|لدي|من فضلك|אני|שלי|μου))\b"
    r"|私|僕|自分|たいです|我(?![们們国國])|(?<!\w)(?:저는|제가|나는|내가)|मैं|मेर[ाीे]|मुझे|ฉัน|ผม"
)
_WE = re.compile(r"\b(?:we|our|us)\b", re.IGNORECASE)
_CHARACTERS_A_PRONOUN, _CHARACTERS_A_RULE = 2_000, 600
"""A text is the user's own if it has an "I" or "my", or else a word such as "never", once in this many characters."""
_ENDS = 1_000
"""Characters at each end in which a question is looked for."""
_SAMPLE = 20_000
"""Characters of a section that are read to judge whose it is."""


class _Question(NamedTuple):
    """What a message asks at one of its ends, and where the rest of it lies."""

    text: str
    rest: Range
    has_slot: bool = False
    """Whether it has a heading or a label of its own."""
    has_blank: bool = False
    """Whether an empty slot for the answer follows, which no person types."""


def retrieved_ranges(text: str, start: int, end: int) -> list[tuple[Range, bool]]:
    """Each long stretch of retrieved text, and whether the message is plainly a template."""
    start, end = trimmed(text, start, end)
    if not is_long(text, start, end):
        return []
    question = _closing_question(text, start, end) or _opening_question(text, start, end)
    question = question or _Question("", (start, end))
    first, last = question.rest
    opening = _paragraph_end(text, first, last)
    has_preamble = first == start and not is_long(text, first, opening) and not _SLOT.match(text, first)
    names_material = has_preamble and bool(NAMES_MATERIAL.search(text, first, opening))
    is_template = question.has_blank or (question.has_slot and names_material)
    first = opening if has_preamble else first
    found: list[Range] = []
    for section in _retrieved_sections(text, first, last, question, is_template):
        found.append((found.pop()[0], section[1]) if found and found[-1][1] == section[0] else section)
    return [(trimmed(text, *part), is_template or question.has_slot) for part in found if is_long(text, *part)]


def _retrieved_sections(text: str, start: int, end: int, question: _Question, is_template: bool) -> list[Range]:
    headings = [found for part in near_ends(text, start, end) for found in _HEADING.finditer(text, *part)]
    named = next((found for found in headings if NAMES_MATERIAL.search(found[0])), None)
    # Headings of another level are those of a document inside a section.
    level = [found for found in headings if found["mark"] == (named or headings[0])["mark"]]
    titles = {found.start(): found[0] for found in level}
    sections = list(pairwise(sorted({start, *titles, end})))
    own = [part for part in sections if NAMES_OWN.search(titles.get(part[0], "")) or _is_list(text, *part)]
    if named:
        # A heading with nothing under it but another holds whole documents, whatever their headings say.
        wraps = bool(_HEADING.match(text, trimmed(text, named.end(), end)[0])) and question.has_slot
        own = [part for part in own if part[0] > named.start() and not wraps]
        if not question.has_slot and (own or _speaks_for_itself(text, named.end(), end, question)):
            return []
        following = [part for part in sections if part[0] >= named.start() and part not in own]
        return [part for part in following if question.text or NAMES_MATERIAL.search(titles[part[0]])]
    if is_template:
        return [(start, end)]
    # With no slot to show a template, it takes twice the usual length: people describe a problem and then ask, too.
    if not question.has_slot and (own or not question.text or not is_long(text, start, (start + end) // 2)):
        return []
    prose = [part for part in sections if part not in own]
    return [part for part in prose if not (_speaks_for_itself(text, *part, question) or _sets_rules(text, *part))]


def _closing_question(text: str, start: int, end: int) -> _Question | None:
    tail = max(start + 1, end - _ENDS)
    slots = list(_SLOT.finditer(text, tail, end))
    has_blank = len(slots) > 1 and slots[-1].end() == end
    if slots:
        slot = slots[-1 - has_blank]
        asked = text[slot.start() : slots[-1].start() if has_blank else end].strip()
        is_short = not is_long(asked, 0, len(asked)) and "\n\n" not in asked[len(slot[0]) :].strip()
        if text.count(f"\n{slot[0]}", start, slot.start()) > 1:  # a list of questions and answers has no slot
            return None
        asks = has_question(asked) or _NAMES_QUESTION.match(asked) or (has_blank and slots[-1]["mark"])
        if is_short and asks and not _ITEM.search(asked):
            return _Question(asked, (start, slot.start()), True, has_blank)
    # In a line that is longer than people write, the last sentence may have been joined on.
    stops = (found.end() for found in SENTENCE_END.finditer(text, tail, end - 1) if end - start > _ENDS)
    line = text.rfind("\n", tail, end) + 1 or max(stops, default=0)
    return _Question(text[line:end], (start, line)) if line and _asks(text, line, end) else None


def _opening_question(text: str, start: int, end: int) -> _Question | None:
    heading = _HEADING.match(text, start, end)
    line = text.find("\n", trimmed(text, heading.end(), end)[0] if heading else start, min(end, start + _ENDS))
    if line < 0 and end - start > _ENDS and (stop := SENTENCE_END.search(text, start, start + _ENDS)):
        line = stop.end()
    if line < 0 or not (_asks(text, start, line) or _NAMES_QUESTION.match(text, start)):
        return None
    return _Question(text[start:line], trimmed(text, line, end), bool(heading))


def _asks(text: str, start: int, end: int) -> bool:
    return not is_long(text, start, end) and has_question(text[start:end])


def _paragraph_end(text: str, start: int, end: int) -> int:
    """Where the first paragraph ends: at a gap, after a colon, or before a fence, a heading or a label."""
    found = _PARAGRAPH_END.search(text, start, min(end, start + _ENDS))
    return found.end() if found else end


def _is_list(text: str, start: int, end: int) -> bool:
    """Whether a section is mostly short items, as people write what they want."""
    end = min(end, start + _SAMPLE)
    return 2 * sum(map(len, _ITEM.findall(text, start, end))) > end - start


def _speaks_for_itself(text: str, start: int, end: int, question: _Question) -> bool:
    """Whether the text is in the first person. Web pages say "we" too, so that counts only if the question does."""
    sample = text[start : min(end, start + _SAMPLE)]
    pronouns = len(_FIRST_PERSON.findall(sample)) + (len(_WE.findall(sample)) if _WE.search(question.text) else 0)
    return pronouns * _CHARACTERS_A_PRONOUN >= len(sample)


def _sets_rules(text: str, start: int, end: int) -> bool:
    sample = text[start : min(end, start + _SAMPLE)]
    return (len(NAMES_OWN.findall(sample)) - 1) * _CHARACTERS_A_RULE >= len(sample)
