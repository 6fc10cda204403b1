"""Tells whether a tool call failed, where the host did not flag it.

A false "failed" would have the agent send the e-mail again, so only a result's own verdict counts: its top-level
fields, its opening words or its last lines. Tools word their failures in endless ways, so finding none shows no
success, and nothing here reports one.
"""

import re
from collections.abc import Mapping
from typing import Literal

from ctxmw.engine.message import Message
from ctxmw.engine.provider_errors.failure import parsed

_SHORT = 300
"""Characters at each end that are searched for a failure. Only a result this short can be a bare "Sorry, ..."."""
_FOOTER = 120
"""Characters in which a runner gives the exit code, with a line or two about time after it."""
_LONGEST_OBJECT = 20_000
"""Characters of JSON that are parsed for a status field. An error is short, and parsing every large result is slow."""
_LONGEST_TRACE = 8_000
"""Characters before a final exception in which the start of its traceback is looked for."""

_EXIT = (
    r"[\[<]?(?:(?:process|command|shell) )?(?:exit(?:ed)?|return|failed|finished)(?: with)?(?: non-zero)?(?: exit)?"
    r"[ _]?(?:code|status)[:=>]? ?-?[1-9]"
)
_HEADER = re.compile(rf"^{_EXIT}", re.IGNORECASE | re.MULTILINE)
_OPENING = re.compile(
    r"""\W{0,3}(?:error\b(?!["']|[ -](?:handling|codes?|rate))|traceback\ \(|exception\b|failed\b|fatal:|panic:
        |tool_use_error|[\w.]{1,60}(?:error|exception):|permission\ denied|http/[\d.]+\ [45]\d\d\b
        |tool\ call\ .{0,120}(?:cancelled|rejected)
        |\s*+\{\s*+["']error["']:\s*+(?:\{|["']\w)  # an object too long or too broken to parse
        |(?:mcp|api|tool|http)\ error\b[\ \d-]{0,8}:|an\ error\ occurred\ \(|[45]\d\d\ (?:client|server)\ error:
        |\d+\ validation\ errors?\ for\ |curl:\ \(\d|\([\w.]{1,60}error\)\ |command\ failed\b
        |request\ failed\b|status:\ (?:fail|error)
        |(?:failure|fehler|fehlgeschlagen|erreur|échec|erro|errore|fout|błąd|hata|ошибка|エラー|错误|錯誤|오류
            |\w{0,4}\ ?(?:失败|失敗|실패))\ ?[:：])""",
    re.IGNORECASE | re.VERBOSE,
)
_REFUSED = re.compile(
    r"\W{0,3}(?:(?:the )?user (?:has )?(?:rejected|denied|declined|doesn't want)"
    r"|(?:the )?(?:function|tool) call was (?:rejected|denied|declined) by the user)",
    re.IGNORECASE,
)
_APOLOGY = re.compile(
    r"""(?:sorry,?\ )?(?:(?:i|we)\ )?(?:could\ ?n[o']t|can(?:not|'t)|unable\ to|invalid|an?\ (?:\w+\ )?error\ occurred
        |[45]\d\d\ (?:bad|unauthori[sz]ed|forbidden|not\ found|too\ many|internal|service)
        |(?:the\ )?(?:payment|card)\ (?:was\ )?declined
        |(?:the\ )?(?!\w+ed\ |sent\ )\w+(?:\ [\w\#-]*\d[\w-]*)?\ (?:was\ )?
            (?:could\ not\ be|(?:failed|timed\ out|not\ found)(?=[.:!]|\Z)))\b""",
    re.IGNORECASE | re.VERBOSE,
)
_LAST_LINE = re.compile(
    rf"(?i:(?:error: .{{0,120}})?{_EXIT})|make(?:\[\d+\])?: \*\*\* |FAIL\b|Node\.js v\d|npm (?:ERR!|error) "
    r"|[\w/.()-]{1,40}:.{0,120}(?:command not found|: No such file or directory$|: Permission denied$)"
)
_FAILED_TESTS = re.compile(r"(?:^|[=:,;] )[1-9]\d{0,6} failed\b")
_RAISED = re.compile(r"[\w.]+(?:Error|Exception|Exit|Interrupt|Timeout)\b")


def outcome_of(result: Message) -> Literal["refused", "failed", ""]:
    """How the call ended, or "" if that is not known."""
    return "refused" if was_refused(result) else "failed" if has_failed(result) else ""


def was_refused(result: Message) -> bool:
    """Whether a person stopped the call. Unlike a failure, that is no reason to try again."""
    return _REFUSED.match(result.text) is not None


def has_failed(result: Message) -> bool:
    """Whether the host flagged the result, a person refused the call, or the text reports a failure."""
    return result.failed or was_refused(result) or _reads_as_failure(result.text)


def _reads_as_failure(text: str) -> bool:
    if len(text) <= _LONGEST_OBJECT and text.lstrip()[:1] == "{" and isinstance(fields := parsed(text), Mapping):
        match fields:
            # Many MCP servers put an error's text in their envelope, and leave `isError` false.
            case {"content": [{"type": "text", "text": str(inner)}]} if _reads_as_failure(inner):
                return True
        return _reports_failure({str(key).lower().replace("_", ""): value for key, value in fields.items()})
    _, newline, last_line = text[-_SHORT:].rstrip().rpartition("\n")
    return bool(
        _OPENING.match(text)
        or _HEADER.search(text, 0, _SHORT)
        or _HEADER.search(text, max(0, len(text) - _FOOTER))
        or (len(text) <= _SHORT and _APOLOGY.match(text))
        or _LAST_LINE.match(last_line)
        or (newline and _FAILED_TESTS.search(last_line))
        or (_RAISED.match(last_line) and "Traceback (most recent call last)" in text[-_LONGEST_TRACE:])
    )


def _reports_failure(fields: Mapping[str, object]) -> bool:
    """Whether a JSON object's top-level fields report a failure. Its keys are in lower case, without underscores."""
    if verdicts := [
        fields[key] for key in ("ok", "success", "successful", "succeeded") if isinstance(fields.get(key), bool)
    ]:
        return not all(verdicts)
    codes = (fields.get(key) for key in ("exitcode", "exitstatus", "returncode", "errcode"))
    statuses = [fields.get(key) for key in ("status", "statuscode")]
    # Beside anything else that was returned, a list of errors means that part of the work was done.
    only_errors = [key for key, value in fields.items() if value and key != "extensions"] == ["errors"]
    return bool(
        fields.get("error")
        or (fields.get("errormessage") and all(key.startswith(("error", "stack")) for key in fields))
        or fields.get("iserror") is True
        or only_errors
        or any(isinstance(code, int) and code for code in codes)
        or any(isinstance(status, int) and 400 <= status < 600 for status in statuses)
        or any(isinstance(status, str) and status.lower().startswith(("error", "fail")) for status in statuses)
    )
