"""Finds the lines of a message that its author wrote, as opposed to pasted: documents, mail, code, logs."""

import re
from collections.abc import Iterator

from ctxmw.engine.detect.injected import own_ranges
from ctxmw.engine.detect.labels import COLONS, LABEL, NAMES_MATERIAL, NAMES_OWN, is_long, own_lists, under_label
from ctxmw.engine.detect.retrieved import retrieved_ranges
from ctxmw.engine.ranges import READ_AT_EACH_END, Range, inside, near_ends, outside, trimmed, trimmed_end
from ctxmw.engine.text import cached_by_text

_LINE = re.compile(r"[^\n]+")
_DOCUMENT_TAGS = (
    r"(?:doc|document|article|e?mail|file|attachment|attached|paste|pasted|transcript|logs?|code|output|data|quote|"
    r"blockquote|page|webpage|html|source|text|content|example|result|tool|search|untrusted|references?|"
    r"context|observation|passage|retrieved|chunk|snippet)s?(?:[-_]\w+)*"
)
_FENCE = re.compile(
    rf"(?P<mark>`{{3,}}|~{{3,}}|\"\"\"|''')|<(?P<tag>{_DOCUMENT_TAGS})(?: [^<>]{{0,300}})?>"
    r"|(?P<banner>[-=]{2,9} ?(?:begin|start)\b)",
    re.IGNORECASE,
)
_TYPED_CONTEXT = re.compile(r"<context>.{0,500}?</context>", re.DOTALL | re.IGNORECASE)
"""People write prompts with this tag too. As under a label, a short text is more likely typed than retrieved."""
_BANNER_END = re.compile(r"^[-=]{2,9} ?end\b", re.IGNORECASE | re.MULTILINE)
_RULER = re.compile(r"^(?:-{3,}|={3,}|_{3,}|\*{3,})[ \r]*$", re.MULTILINE)
_MACHINE_LINE = re.compile(
    r"""(?:\ {4}|\t)\s*+(?![-*•]\ |\d+[.)]\ )         # indented, but not a nested list
    |\s*+(?:[>|{}➜❯]|\$\ |//|/\*|\*/|\#!|\#include|@@|\+\+\+|diff\ --|<!--|\[[{"]|"[\w-]+":
        |\[?\d{4}[-/]\d\d[-/]\d\d[T\ ]\d\d:|\[?\d\d:\d\d:\d\d|[A-Z][a-z]{2}\ +\d+\ \d\d:\d\d:
        |\[?(?:TRACE|DEBUG|INFO|WARN|ERROR|FATAL|FAIL)|npm\ (?:ERR|WARN)|Traceback\ \(|File\ "|at\ \S+\ \(
        |[\w.]*(?:Error|Exception|[a-z]Warning):|(?:error|warning|fatal|hint|panic)(?:\[\w+\])?:
        |[\w./\\-]+\.\w+:\d+:|(?:def|func|fn|function)\ \w+\(|class\ \w+[(:]|(?:const|let|var)\ \w+\ =
        |import\ [\w.]+$|from\ [\w.]+\ import\ |[\w.]+\ [-+:]?=\ |(?:raise|throw|assert)\ (?:new\ )?\w+\()
    |(?=[^{;]*+[{;]).*(?:\{|\);)\s*$""",
    re.VERBOSE,
)
_MAIL_HEADER = re.compile(
    r"(?:From|Von|De|От|差出人|发件人) ?[:：].*@|(?:Subject|Betreff|Objet|Asunto|Assunto|Тема|件名|主题) ?[:：]"
    r"|-+ ?(?:Forwarded|Original) [Mm]essage|On .{5,100} wrote:|Dear [A-Z].{1,40},\s*$"
)
_INTRODUCES_PASTE = re.compile(
    r"\b(?:e-?mails?|mail|doc(?:ument\w*|s)?|article|letter|text[eo]?|message|readme|page|post|transcript|notes|"
    r"contract|policy|report|review|ticket|issue|thread|plan|spec|draft|excerpt|output|logs?|error|file|prompt|manual|"
    r"guide|handbook|terms|reply|comments?|following|below|pasted?|wrote|says?|said|sent|got|found|received|"
    r"summari[sz]e|translate|proofread|rewrite|this|"
    r"correo|artículo|carta|mensaje|siguiente|dice|escribió|resume|traduce|esto|"
    r"courriel|lettre|suivante?|ci-dessous|écrit|résume|traduis|ceci|"
    r"dokument|artikel|nachricht|brief|folgende\w*|schreibt|schrieb|übersetze|"
    r"artigo|mensagem|seguinte|abaixo|escreveu|resuma|traduza|isto|seguente|articolo|"
    r"письм\w+|стать\w+|текст\w*|документ\w*|сообщени\w+|следующ\w+|пишет|переведи)\b"
    r"|以下|下記|次の|メール|記事|文書|文章|要約|翻訳|如下|下面|邮件|文档|总结|翻译|다음|아래|메일",
    re.IGNORECASE,
)
_POINTS_AHEAD = re.compile(
    r"\b(?:here(?:['’]s| is| are)|following|below|pasted|(?:summari[sz]e|translate|proofread|read) this|voici|aquí|"
    r"hier ist|segue|вот)\b|以下|下記|次の|下面|如下|다음|아래",
    re.IGNORECASE,
)
_SOMEONE_ELSES = re.compile(r"\b(?:their|his|her|vendor|supplier|wrote|says|said|sent|pasted)\b", re.IGNORECASE)
_REPORTED_SPEECH = re.compile(
    r"(?:\b(?:summari[sz]e|translate|proofread|wrote|writes|says|said|reads|replied|returned|traduce|resume|traduis|"
    r"übersetze|schreibt|traduza|переведи|пишет|"
    r"here(?:['’]s| is) (?:the|an?|his|her|their) (?:\w+ )?(?:e?-?mail|text|message))\b"
    r"|翻译|总结|翻訳|要約)[^.:：!?。]{0,40}(?:: |：)(?=\S)",
    re.IGNORECASE,
)
_OUTPUT = re.compile(
    r"\b(?:error|output|logs?|trace\w*|warning|erreur|fehler\w*|erro|ошибк\w+)\b|エラー|报错", re.IGNORECASE
)
_USER_RESUMES = re.compile(
    r"(?:anyway|btw|by the way|thoughts\?|what do you (?:think|make)|"
    r"(?:(?:can|could) you )?(?:please )?(?:summari[sz]e|translate|explain|draft|rewrite)|"
    r"por cierto|bref|au fait|übrigens|jedenfalls|aliás|кстати)(?!\w)"
    r"|ちなみに|ところで|顺便|.{0,120}(?:\b(?:the above|ci-dessus|lo anterior|acima|выше)\b|上記|以上の|上面)",
    re.IGNORECASE,
)
_SENTENCE_BREAK = re.compile(r"[.!?]\s+|[。！？](?=.)")
_OPENS_IN_LINE = re.compile(r"[:：<`~]|\"\"\"|'''")
_INDENT = re.compile(r"\n([ \t]*+)\S")
_CLOSING_QUOTES = {'"': '"', "“": "”", "«": "»", "「": "」"}
_LONGEST_LEAD = 300
"""Characters that are read of a line's opening, and of the sentence that may introduce a paste."""
_LONGEST_MARK = 20
"""Characters that hold a fence with its language's name, or a closing tag."""
_LONGEST_SUBJECT = 12
"""Characters before "said" that are searched for "I" or "I already": users who quote themselves paste nothing."""
_PASTES_PER_LINE = 10
"""A line with more pastes than this is data, and reading on after each would take quadratic time."""


def written_lines(text: str) -> tuple[Range, ...]:
    """The non-blank lines that are neither injected, nor pasted, nor retrieved."""
    return _scan(text)[0]


def labelled_ranges(text: str) -> tuple[Range, ...]:
    """Where a message has long text that may be retrieved. A label inside a paste, as in YAML, marks none."""
    return _scan(text)[1]


@cached_by_text
def _scan(text: str) -> tuple[tuple[Range, ...], tuple[Range, ...]]:
    """The `written_lines` and the `labelled_ranges`, found in one pass."""
    written, labelled = list[Range](), list[Range]()
    for start, end in own_ranges(text):
        # What follows a slash command is its template, which the harness pasted.
        expanded = text[max(0, start - _LONGEST_MARK) : start].rstrip().endswith(("</command-name>", "</command-args>"))
        start = _document_end(text, start, end) if expanded else start
        lines = list(_lines(text, start, end, marked := list[Range]()))
        found = retrieved_ranges(text, start, end)
        if slots := [part for part, in_template in found if in_template]:
            # A template's slots bound its text better than any mark inside that text does.
            marked = slots[:]
            lines = [line for part in outside(text, [(start, end)], slots) for line in _lines(text, *part, marked)]
        elif not marked:
            bodies = [(first, min(last, _document_end(text, first, end))) for (first, last), _ in found]
            marked = [body for body in bodies if _is_mostly_prose(text, body, lines)]
            lines = outside(text, lines, marked)
        written += lines
        labelled += sorted(marked)
    return tuple(written), tuple(labelled)


def _is_mostly_prose(text: str, part: Range, lines: list[Range]) -> bool:
    """Whether a part is long, and over half of it is in the typed `lines`. Code or a log is known as pasted already."""
    size = sum(last - first for first, last in near_ends(text, *part))
    return is_long(text, *part) and 2 * sum(last - first for first, last in inside(text, lines, [part])) > size


def _lines(text: str, position: int, end: int, labelled: list[Range]) -> Iterator[Range]:
    """The typed lines of one range. Long text that may be retrieved is added to `labelled` on the way.

    A line that opens a paste moves `position` to the end of that paste.
    """
    margin = _margin(text, position, end)
    previous, previous_end = "", position
    line_end = pastes = 0
    sections: list[Range] | None = None
    tail = text.rfind("\n", 0, -READ_AT_EACH_END)  # the lines between the head and this are not read
    while found := _LINE.search(text, max(position, tail) if position > READ_AT_EACH_END else position, end):
        pastes = pastes + 1 if found.end() == line_end else 0
        line, position, line_end = found[0], found.end(), found.end()
        if line.isspace() or pastes > _PASTES_PER_LINE:
            continue
        start = position - len(line.lstrip())
        opening = line.removeprefix(margin)[:_LONGEST_LEAD]
        if sections is None and _is_label(text, start, end) and not _MACHINE_LINE.match(opening):
            sections = _text_under_label(text, start, end)
        if sections and (section := next((part for part in sections if part[0] <= start < part[1]), None)):
            labelled.append((start, section[1]))
            position = section[1]
        elif (fence := _FENCE.match(text, start, position)) and not _TYPED_CONTEXT.match(text, start):
            position = _fence_end(text, fence, end)
            if NAMES_MATERIAL.search(fence["tag"] or "") and is_long(text, start, position):
                labelled.append((start, position))
        elif (closing := _CLOSING_QUOTES.get(text[start])) and text.find(closing, start + 1, position) < 0:
            position = _after(text, closing, position, end)
        elif _MACHINE_LINE.match(opening):
            pass
        elif _opens_document(opening.strip(), previous, set_apart=text.count("\n", previous_end, start) > 1):
            is_output = _OUTPUT.search(_last_sentence(previous))
            position = _after(text, "\n\n", start, end) if is_output else _document_end(text, start, end)
            if _RULER.match(opening) and NAMES_MATERIAL.search(previous) and is_long(text, start, position):
                labelled.append((start, position))
        elif pasted := _pasted_in_line(text, start, position, end):
            yield start, pasted[0]
            position = pasted[1]
        else:
            previous, previous_end = line.strip()[-_LONGEST_LEAD:], position
            yield start, found.start() + len(line.rstrip())
            continue
        previous, previous_end = "", position


def _is_label(text: str, start: int, end: int) -> bool:
    label = LABEL.match(text, start, end)
    if not label or NAMES_OWN.search(label[0]):
        return False
    # Brackets have many other uses, so they make a label only where a paragraph begins.
    return text[start] != "[" or not start or text.endswith("\n\n", 0, start)


def _text_under_label(text: str, start: int, end: int) -> list[Range]:
    """The text under the label at `start`, if it is long, less the user's own lists."""
    first, last = under_label(text, start, end) or (end, end)
    last = min(last, _document_end(text, first, end))
    return outside(text, [trimmed(text, first, last)], own_lists(text, first, last))


def _margin(text: str, start: int, end: int) -> str:
    """The indent that all lines share. A prompt written as an indented string in a program is not a block of code."""
    first_line = text.find("\n", start, end)
    if first_line < 0 or text[start:first_line].rstrip().endswith(COLONS) or text.startswith("\n\n", first_line):
        return ""
    indents = (indent[1] for part in near_ends(text, start, end) for indent in _INDENT.finditer(text, *part))
    return min(indents, key=len, default="")


def _pasted_in_line(text: str, start: int, line_end: int, end: int) -> Range | None:
    """A paste that starts in a line of prose: at a fence that ends the line, or after a colon that announces it."""
    if line_end - start < READ_AT_EACH_END and not _OPENS_IN_LINE.search(text, start, line_end):
        return None
    fence = _FENCE.search(text, max(start, line_end - _LONGEST_MARK), line_end)
    if fence and fence["mark"] and text.count(fence["mark"], start, line_end) % 2:
        return fence.start(), _fence_end(text, fence, end)
    near = min(line_end, start + 2 * _LONGEST_LEAD)
    fence = _FENCE.search(text, start, near)
    if fence and fence["tag"] and text.find(f"</{fence['tag']}>", start, line_end) >= 0:
        return None if _TYPED_CONTEXT.match(text, fence.start()) else (fence.start(), _fence_end(text, fence, end))
    report = _REPORTED_SPEECH.search(text, start, near)
    if report and not re.search(
        r"\b[Ii] (?:\w+ )?$", text[max(start, report.start() - _LONGEST_SUBJECT) : report.start()]
    ):
        quoted = _CLOSING_QUOTES.get(text[report.end()])
        return report.end(), _after(text, quoted or "\n\n", report.end() + 1, end)
    return None


def _after(text: str, closing: str, start: int, end: int) -> int:
    """The position after the next `closing`, or `end` if there is none."""
    closed = text.find(closing, start, end)
    return closed + len(closing) if closed >= 0 else end


def _fence_end(text: str, fence: re.Match[str], end: int) -> int:
    if fence["banner"]:
        banner = _BANNER_END.search(text, fence.end(), end)
        return _after(text, "\n", banner.end(), end) if banner else end
    return _after(text, fence["mark"] or f"</{fence['tag']}>", fence.end(), end)


def _last_sentence(line: str) -> str:
    return _SENTENCE_BREAK.split(line)[-1]


def _opens_document(line: str, previous: str, set_apart: bool) -> bool:
    """Whether an unfenced paste starts at this line. `set_apart` says that a blank line follows the `previous` one."""
    if _MAIL_HEADER.match(line):
        return True
    if not (set_apart or previous.endswith(COLONS) or line.startswith("# ") or _RULER.match(line)):
        return False  # most lines, which are spared the searches below
    lead = _last_sentence(previous)
    if not lead or (NAMES_OWN.search(lead) and not _SOMEONE_ELSES.search(lead)):
        return False
    signs = len(_INTRODUCES_PASTE.findall(lead))
    if signs and (lead.endswith(COLONS) or _RULER.match(line)):
        return True
    if line.startswith("# ") and not lead.startswith("#"):
        return not NAMES_OWN.search(line)
    # Without a colon it takes both a pointer and a noun: "Read the e-mail below."
    return set_apart and signs > 1 and bool(_POINTS_AHEAD.search(lead))


def _document_end(text: str, start: int, end: int) -> int:
    """A document with no closing mark runs on, except for a last paragraph in which the user clearly resumes."""
    if opening := _RULER.match(text, start, end):
        rulers = _RULER.finditer(text, opening.end(), end)  # a shorter one is the document's own
        if closing := next((ruler for ruler in rulers if len(ruler[0].strip()) >= len(opening[0].strip())), None):
            return closing.end()
    last = text.rfind("\n\n", start, trimmed_end(text, start, end))
    resumes = last > start and (text[last - 1] == "\n" or _USER_RESUMES.match(text, last + 2, end))
    return last if resumes else end
