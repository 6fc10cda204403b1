"""Finds the lines of a message that its author wrote, as opposed to pasted: documents, mail, code, logs."""

import re
from collections.abc import Iterator

from ctxmw.engine.injected import Range, own_ranges

_LINE = re.compile(r"[^\n]+")
_DOCUMENT_TAGS = (
    r"(?:doc|document|article|e?mail|file|attachment|attached|paste|pasted|transcript|logs?|code|output|data|quote|"
    r"blockquote|page|webpage|html|source|text|content|example|result|tool|search|untrusted|references?)s?(?:[-_]\w+)*"
)
_FENCE = re.compile(
    rf"(?P<mark>`{{3,}}|~{{3,}}|\"\"\"|''')|<(?P<tag>{_DOCUMENT_TAGS})(?: [^<>]{{0,300}})?>"
    r"|(?P<banner>[-=]{2,9} ?(?:begin|start)\b)",
    re.IGNORECASE,
)
_BANNER_END = re.compile(r"^[-=]{2,9} ?end\b", re.IGNORECASE | re.MULTILINE)
_RULER = re.compile(r"^(?:-{3,}|={3,}|_{3,}|\*{3,})[ \r]*$", re.MULTILINE)
_MACHINE_LINE = re.compile(
    r"""(?:\ {4}|\t)\s*+(?![-*•]\ |\d+[.)]\ )         # indented, but not a nested list
    |\s*+(?:[>|{}]|\$\ |//|/\*|\*/|\#!|\#include|@@|\+\+\+|diff\ --|<!--|\[[{"]|"[\w-]+":
        |\[?\d{4}[-/]\d\d[-/]\d\d[T\ ]\d\d:|\[?\d\d:\d\d:\d\d|[A-Z][a-z]{2}\ +\d+\ \d\d:\d\d:
        |\[?(?:TRACE|DEBUG|INFO|WARN|ERROR|FATAL|FAIL)|npm\ (?:ERR|WARN)|Traceback\ \(|File\ "|at\ \S+\ \(
        |[\w.]*(?:Error|Exception|[a-z]Warning):|(?:error|warning|fatal|hint|panic)(?:\[\w+\])?:
        |[\w./\\-]+\.\w+:\d+:|(?:def|func|fn|function)\ \w+\(|class\ \w+[(:]|(?:const|let|var)\ \w+\ =
        |import\ [\w.]+$|from\ [\w.]+\ import\ |[\w.]+\ [-+:]?=\ |(?:raise|throw|assert)\ (?:new\ )?\w+\()
    |.*(?:\{|\);)\s*$""",
    re.VERBOSE,
)
_MAIL_HEADER = re.compile(
    r"(?:From|Von|De|От|差出人|发件人) ?[:：].*@|(?:Subject|Betreff|Objet|Asunto|Assunto|Тема|件名|主题) ?[:：]"
    r"|-+ ?(?:Forwarded|Original) [Mm]essage|On .{5,100} wrote:|Dear [A-Z].{1,40},\s*$"
)
_INTRODUCES = re.compile(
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
# "Follow these rules:" and "Don't do the following:" also end in a colon, but the user goes on speaking.
_INTRODUCES_OWN = re.compile(
    r"\b(?:rules?|constraints?|requirements?|preferences?|conventions?|instructions?|restrictions?|remember|in mind|"
    r"never|always|avoid|don['’]?t|do not|must|about me|(?:do|note) (?:the following|this)|"
    r"reglas|requisitos|nunca|siempre|règles|consignes|contraintes|jamais|toujours|regeln|vorgaben|niemals|immer|"
    r"regras|sempre|regole|правил\w*|требовани\w+|никогда|всегда)\b"
    r"|ルール|条件|制約|守って|禁止|规则|要求|不要|记住|규칙",
    re.IGNORECASE,
)
_POINTS = re.compile(
    r"\b(?:here(?:['’]s| is| are)|following|below|pasted|(?:summari[sz]e|translate|proofread|read) this|voici|aquí|"
    r"hier ist|segue|вот)\b|以下|下記|次の|下面|如下|다음|아래",
    re.IGNORECASE,
)
_SOMEONE_ELSES = re.compile(r"\b(?:their|his|her|vendor|supplier|wrote|says|said|sent|pasted)\b", re.IGNORECASE)
_TAKES_BACK_THE_FLOOR = re.compile(
    r"(?:anyway|btw|by the way|ok(?:ay)?|so|also|and|now|thoughts|what do you|(?:can|could) you|"
    r"(?:please )?(?:summari[sz]e|translate|explain|draft|rewrite)|"
    r"bueno|por cierto|además|bref|au fait|übrigens|jedenfalls|enfim|aliás|кстати|итак)\b"
    r"|ちなみに|ところで|另外|顺便|.{0,120}(?:\b(?:the above|ci-dessus|lo anterior|acima|выше)\b|上記|以上の|上面)",
    re.IGNORECASE,
)
_LONGEST_LEAD = 300


def written_lines(text: str) -> Iterator[Range]:
    """The non-blank lines that are neither injected nor pasted."""
    for start, end in own_ranges(text):
        # What follows a slash command is its template, which the harness pasted.
        expanded = text[max(0, start - 20) : start].rstrip().endswith(("</command-name>", "</command-args>"))
        yield from _lines(text, _document_end(text, start, end) if expanded else start, end)


def _lines(text: str, position: int, end: int) -> Iterator[Range]:
    previous, previous_end = "", position
    while found := _LINE.search(text, position, end):
        line, position = found[0], found.end()
        if line.isspace():
            continue
        start = position - len(line.lstrip())
        set_apart = text.count("\n", previous_end, start) > 1
        if fence := _FENCE.match(text, start, position):
            position = _fence_end(text, fence, end)
        elif _MACHINE_LINE.match(line[:_LONGEST_LEAD]):
            pass
        elif _opens_document(line[:_LONGEST_LEAD].strip(), previous, set_apart):
            position = _document_end(text, start, end)
        elif inline := _inline_fence(text, start, position):
            yield start, inline.start()
            position = _fence_end(text, inline, end)
        else:
            previous, previous_end = line.strip()[-_LONGEST_LEAD:], position
            yield start, found.start() + len(line.rstrip())
            continue
        previous, previous_end = "", position


def _inline_fence(text: str, start: int, end: int) -> re.Match[str] | None:
    """A fence that opens at the end of a line of prose, or a document's tag anywhere after a colon."""
    fence = _FENCE.search(text, start, end)
    if fence is None or fence["banner"]:
        return None
    return fence if fence["mark"] or text[start : fence.start()].rstrip().endswith((":", "：")) else None


def _fence_end(text: str, fence: re.Match[str], end: int) -> int:
    if fence["banner"]:
        banner = _BANNER_END.search(text, fence.end(), end)
        closed = text.find("\n", banner.end(), end) if banner else -1
        return closed if closed >= 0 else end
    closing = fence["mark"] or f"</{fence['tag']}>"
    closed = text.find(closing, fence.end(), end)
    return closed + len(closing) if closed >= 0 else end


def _opens_document(line: str, previous: str, set_apart: bool) -> bool:
    if _MAIL_HEADER.match(line):
        return True
    lead = re.split(r"[.!?]\s+|[。！？](?=.)", previous)[-1]
    if not lead or (_INTRODUCES_OWN.search(lead) and not _SOMEONE_ELSES.search(lead)):
        return False
    if line.startswith("# ") and not previous.startswith("#"):
        return not _INTRODUCES_OWN.search(line)
    announced = lead.endswith((":", "：")) or _RULER.match(line) or (set_apart and _POINTS.search(lead))
    if not lead.endswith((":", "：")) and len(_INTRODUCES.findall(lead)) < 2 and not _RULER.match(line):
        return False  # without a colon it takes both a pointer and a noun: "Read the e-mail below."
    return bool(announced and _INTRODUCES.search(lead))


def _document_end(text: str, start: int, end: int) -> int:
    """A document with no closing mark runs on, except for a last paragraph in which the user clearly resumes."""
    if (opening := _RULER.match(text, start, end)) and (closing := _RULER.search(text, opening.end(), end)):
        return closing.end()
    gap = text.find("\n\n\n", start, end)
    if gap >= 0 and not text.startswith("#", start):
        return gap
    last = text.rfind("\n\n", start, start + len(text[start:end].rstrip()))
    return last if last >= 0 and _TAKES_BACK_THE_FLOOR.match(text, last + 2, end) else end
