"""Why a provider refused a request, judged by status, code and meaning.

Frameworks' own verdicts and exception class names are wrong in both directions, so neither is consulted.
"""

import re
from typing import Literal

from msgspec import Struct

from ctxmw.engine.provider_errors.failure import Complaint, complaints, says
from ctxmw.engine.provider_errors.figures import read_figures

Kind = Literal["overflow", "output_budget", "payload", "pairing", "thinking_binding", "rate_limit", "other"]
ABOUT_SIZE: tuple[Kind, ...] = ("overflow", "output_budget", "payload")


class Verdict(Struct, frozen=True):
    """What a provider's error means for the context."""

    kind: Kind
    """`overflow`: the input alone is too large, in tokens or in messages. `output_budget`: it fits, but not with the
    output asked for. `payload`: too many bytes. `pairing`: a tool call and its result are out of step.
    `thinking_binding`: replayed reasoning was refused. Sending less does not cure `rate_limit` or `other`."""
    limit: int | None = None
    """The token cap that an `overflow` or `output_budget` error states."""
    actual: int | None = None
    """The input size that it states, without the output."""


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


def _near(first: str, second: str, gap: int = 80) -> str:
    """Both phrases on one line, in either order."""
    return rf"(?:{first}).{{0,{gap}}}(?:{second})|(?:{second}).{{0,{gap}}}(?:{first})"


_TOO_MUCH = (
    r"exceed(?!ingly)|too (?:long|large|big|many|much)|(?:longer|larger|greater|more|bigger)(?: \w+)? than"
    r"|overflow(?:s|ed)|(?:not|cannot|cant|doesnt|wont) fit|surpass"
    r"|\b(?:over|above|beyond|past) (?:the|its|this|max|limit)"
    r"|must (?:be|have) (?:<|less|fewer|at most|shorter|under|no more)|reached|\bis full|(?:not|isnt) enough(?! memory)"
)
_WINDOW = (
    r"context[ -]?(?:length|window|size|limit|len\b|tokens|capacity)|(?:max(?:imum)?|models?|available) context"
    r"|max(?:imum)? (?:model|seq|sequence|prompt|input) (?:len|tokens)|\bn ctx|\bnum ctx"
)
_INPUT = r"\b(?:prompts?|inputs?|messages|conversation|history|context(?! deadline| cancel))\b"
_TOOL_CALL = r"tool[ -]?(?:use|call)|function[ -]?call"
_TOOL_RESULT = r"tool[ -]?(?:results?|outputs?|messages?|responses?)|function[ -]?(?:response|call output)|role:? tool"

# Text that reached the model as a result, and names the tool or hook that it came from.
_RELAYED = re.compile(r"(?m)^[^:\n]{0,40}(?:\b(?:hook|tool) (?:error|failed)|error (?:executing|running|calling) tool)")
_THROTTLED = _any(
    r"rate[ -]?limit|throttl|quota|too many requests|resource (?:has been )?exhausted|\b[tr]p[mdh]\b",
    r"(?:tokens?|requests?) ?(?:per|/) ?(?:min|hour|day|sec|month)|per[ -](?:minute|hour|day)",
    r"(?:daily|weekly|monthly|hourly|usage|concurrency) (?:token )?limit|wait before|限流|频率|每分钟|[额配][度额]",
)
# Weaker signs of a rate limit. A stated overflow outranks them, since a gateway may add "retry in 5s" to any error.
_PACED = _any(
    r"time ?frame|billing (?:period|cycle)|(?:retry|try again) (?:after|in) \d|too many tokens processed",
    r"(?:parallel|concurrent) requests|sent too many messages|messages? limit.{0,40}\b(?:plan|tier|account)",
)
_OVERFLOW_CODE = re.compile(r"^context length exceeded$", re.MULTILINE)
# Errors that are no overflow, though they speak of tokens and limits too.
_LOOKALIKES = _any(
    r"\bcredits?\b|\bafford|insufficient (?:balance|funds)|余额",
    r"\btime(?:d )?out\b|out of memory|(?:access|auth\w*|bearer|api|security) token\b",
    r"parse response|finish reason",  # the reply was cut off
    r"tool ?config field|without tools=? param",
)
_THINKING = _any(
    _near(r"thinking|thought|reasoning", r"signature", 60),
    r"(?:thinking|reasoning) (?:blocks?|items?|content).{0,80}"
    r"(?:modified|passed back|missing|required|invalid|bound to|must (?:be|remain))",
    r"(?:missing|invalid|expected|without|start with).{0,40}"
    r"(?:thinking block|redacted thinking|reasoning (?:item|content))",
    r"type reasoning.{0,40}without|encrypted content|item with id rs .{0,80}not found|content\[\]\.thinking",
    r"input\[\d+\]\.content: array too long.{0,50}length 0\b",  # another endpoint's reasoning, with its text
)
_PAIRING = _any(
    _near(_TOOL_CALL, _TOOL_RESULT, 120),
    rf"(?:no|missing|unexpected|orphan\w*|unmatched|duplicate|expected) (?:{_TOOL_RESULT}|(?:{_TOOL_CALL}) id)",
    rf"(?:{_TOOL_CALL}|{_TOOL_RESULT})s?[ .]?ids?\b.{{0,80}}(?:not found|unique|duplicat|not have|not match)",
    r"function (?:call|response) turn|number of function calls and responses|tool ?result blocks",
    rf"(?:{_TOOL_CALL}|{_TOOL_RESULT}).{{0,40}}(?:follow|preced|correspond|matching|unanswered|not (?:been )?answered)",
    r"unexpected role tool",
)
_BYTES = _any(
    _near(_TOO_MUCH, r"\bbytes\b|\d ?(?:bytes|[kmg]i?b)\b", 60),
    r"too much media",
    r"(?:payload|entity|body|request size|content-length|(?:image|file|document|pdf) size).{0,30}"
    r"(?:too (?:large|big)|exceed|larger than)",
    r"(?:image|file|document|pdf) (?:is )?too (?:large|big)",
    r"request (?:too large|exceeds the maximum (?:allowed )?size)|length limit exceeded",
    r"(?:input|messages)\[\d+\]\.(?:content|output)\S*: string too long",
)
_TOO_MANY_MESSAGES = _any(
    r"\b(?:messages|input|contents): (?:array too long|list should have at most)",
    r"\bmessages (?:may|must|can|should|failed)[a-z :]{0,60}(?:at most|more than|less than or equal to|exceed) \d+"
    r"(?: (?:items|entries|elements)|\W*$)",
    r"too long - messages|too many messages|\d-message limit|(?:maximum|limit) of \d+ messages",
    _near(r"number of messages|message count", rf"{_TOO_MUCH}|maximum", 40),
)
# The allowance is above the model's own cap on output, which the error compares with its window.
_OUTPUT_CAP = re.compile(r"max (?:completion |output )?tokens must be (?:less than|<|at most)(?: or equal to|=)? \d")
# One setting or field is out of range, however short the conversation.
_ONE_FIELD = _any(
    r"\btools?(?:\[\d+\]|\.\d+|:)|(?:array|string) (?:too long|above max)|dimensions?\b|pixels|budget tokens",
    r"too many (?:tools|images|functions|documents|files|connections|open|values|redirects)|recursion",
    r"(?:description|name|schema|stop sequences?|argument list) (?:is )?too long",
)
_OUTPUT = _any(r"max(?:imum)? ?(?:new |completion |output )?tokens\b(?! allowed)|(?:output|completion) tokens?")
_NAMES_WINDOW = _any(
    _near(_WINDOW, rf"{_TOO_MUCH}|reduce", 140),
    rf"(?:{_WINDOW}).{{0,30}}\d{{3}}.{{0,60}}\b(?:however|but)\b",
    r"prompt (?:is )?too long|max tokens of \d+ exceeded|(?:ran|run) out of context",
    r"max prompt tokens exceeded|model max length exceeded",
    r"inputs tokens \+ max new tokens|context overflow ?(?:error|exception|:|$)",
    # Some servers subtract the prompt from the window and then complain of what is left.
    r"max tokens must be at least 1, got -",
    _near(r"上下文", r"超[过出限长]|过长", 20),
)
_TOO_MANY_TOKENS = _any(
    rf"{_INPUT}(?: (?:text|content|length|size|tokens?|count|is|was|are|has|the|\(?\d+\)?))*:? (?:{_TOO_MUCH})",
    _near(rf"{_INPUT}|\btotal\b|\brequest\b", _near(r"\btokens?\b", _TOO_MUCH, 60)),
    r"too many (?:input |prompt )?tokens|tokens? (?:is |are )?too long",
    r"tokens? limit (?:exceeded|reached)|range of input length",
    r"(?:reduce|shorten) (?:the |your )?(?:length of (?:the |your )?)?(?:messages|prompt|input|conversation)",
    _near(r"输入|prompt|token|消息", r"超[过出限长]|过长|太长", 20),
)
_INPUT_AND_OUTPUT = re.compile(rf"{_INPUT}.{{0,30}}(?:\+|\band\b|\bplus\b) .{{0,12}}(?:{_OUTPUT.pattern})")
_MENTIONS_INPUT = re.compile(_INPUT)
_NO_BODY = re.compile(r"^(?:error code: 400)?\Z|status code \(no body\)")

_ROLE_ORDER = _any(
    _near(r"roles?|messages?|turns?|conversation", r"alternat(?:e|ing|ion)\b", 60),
    r"(?:start|begin) with (?:a |the )?(?:user|human)|first (?:non-system )?message.{0,40}\b(?:user|human)",
    r"(?:consecutive|successive) (?:user|assistant|messages)|no user query found",
    r"(?:unexpected|expected) role \w+ after|system message must be (?:at the beginning|the first)",
)
_MEDIA = r"\b(?:image(?:\(s\)|s)|documents|pdf pages)"
_MEDIA_COUNT = _any(
    rf"too many {_MEDIA}|many-image|(?:maximum|limit) of \d+ {_MEDIA}|(?:at most|up to|more than) \d+ {_MEDIA}",
    _near(rf"(?:number|count) of {_MEDIA}|image count", rf"{_TOO_MUCH}|maximum|limit", 40),
)
_TOOLS = re.compile(r"\b(?:tools|functions|function declarations)\b(?![.\[]\w)")
"""A path such as tools[13].function.description points at one tool."""
_A_CAP = re.compile(r"too (?:many|long)|maximum|\bmax\b|at most|more than|exceed|allowed|limit")
_COUNT = re.compile(r"(?<![\w.\[-])\d+\b(?![.\]-]\w| tokens)")
_SMALLEST_TOOL_CAP = 10
"""A smaller number is more likely a version or an index."""
_USUAL_TOOL_CAP = 128


def classify(error: BaseException) -> Verdict:
    """Tell whether `error` is a provider refusing a request for its size or shape, and read the sizes it states.

    It takes the exception as an SDK or a framework raised it. Anything not recognised is `other`.
    """
    if not isinstance(error, BaseException):
        raise TypeError(f"classify takes the exception that a model call raised, not a {type(error).__name__}.")
    # The innermost exception is the provider's own; wrappers replace its status and drop its code.
    verdicts = map(_judge, reversed(complaints(error)))
    return next((verdict for verdict in verdicts if verdict.kind != "other"), Verdict("other"))


def is_about_size(error: BaseException) -> bool:
    return classify(error).kind in ABOUT_SIZE


def rejects_role_order(error: BaseException) -> bool:
    """Whether the model's chat template demands alternating roles, or a user turn first."""
    return says(error, _ROLE_ORDER)


def rejects_media_count(error: BaseException) -> bool:
    """Whether the request holds more images or pages than are allowed, however few tokens they take."""
    return says(error, _MEDIA_COUNT)


def rejects_message_count(error: BaseException) -> bool:
    """Whether the request holds more messages than are allowed, however short they are."""
    return says(error, _TOO_MANY_MESSAGES)


def stated_tool_cap(error: BaseException, count: int) -> int:
    """The most tools that the provider takes, if it says that `count` are too many. Otherwise 0."""
    for complaint in complaints(error):
        text, status = complaint.text, complaint.status
        if status == 429 or not _TOOLS.search(text) or "token" in text:
            continue
        numbers = [n for n in map(int, _COUNT.findall(text)) if n >= _SMALLEST_TOOL_CAP and n != status]
        # In an objection to the tools, a number is taken for their cap in any wording. A wrong guess costs a retry.
        if _A_CAP.search(text) or (numbers and status in (400, 422)):
            cap = min(numbers, default=_USUAL_TOOL_CAP)
            return cap if cap < count else 0
    return 0


def _judge(complaint: Complaint) -> Verdict:
    text = complaint.text
    kind = _kind(complaint.status, text)
    # A cap on the number of messages is cured as an overflow is, but its figures are not tokens.
    return _sized(text) if kind == "overflow" and not _TOO_MANY_MESSAGES.search(text) else Verdict(kind)


def _kind(status: int | None, text: str) -> Kind:
    if status == 402 or _RELAYED.search(text):
        return "other"
    if _THROTTLED.search(text) and not _OVERFLOW_CODE.search(text):
        return "rate_limit"
    if _OUTPUT_CAP.search(text) and not _MENTIONS_INPUT.search(text.replace("context window", "")):
        return "other"
    # Gateways relay a true overflow under any status, so an explicit statement outranks it.
    if _NAMES_WINDOW.search(text):
        return "overflow"
    if status == 429 or _PACED.search(text):
        return "rate_limit"
    if status in (401, 403) or _LOOKALIKES.search(text):
        return "other"
    if _THINKING.search(text):
        return "thinking_binding"
    if _PAIRING.search(text):
        return "pairing"
    if _TOO_MANY_MESSAGES.search(text):
        return "overflow"
    if status == 413 or _BYTES.search(text):
        return "overflow" if "token" in text and _TOO_MANY_TOKENS.search(text) else "payload"
    if _ONE_FIELD.search(text) or (_OUTPUT.search(text) and not _MENTIONS_INPUT.search(text)):
        return "other"
    # Cerebras refuses an overflow with a bare 400; every other cause of a 400 comes with a reason.
    bare = status == 400 and _NO_BODY.search(text)
    return "overflow" if bare or _TOO_MANY_TOKENS.search(text) or _counts_exceed(text) else "other"


def _counts_exceed(text: str) -> bool:
    """Whatever the wording, it counts more tokens of input than it allows."""
    figures = read_figures(text)
    about_input = _MENTIONS_INPUT.search(text) and re.search(rf"\btokens\b|{_WINDOW}", text)
    return bool(about_input and figures.limit and figures.input and figures.input > figures.limit)


def _sized(text: str) -> Verdict:
    figures = read_figures(text)
    limit, size = figures.limit, figures.input
    if limit is None or size is None:
        output_is_cause = bool(_INPUT_AND_OUTPUT.search(text) or (limit and (figures.output or 0) >= limit))
    else:
        output_is_cause = size < limit and bool(figures.output or _OUTPUT.search(text))
    return Verdict("output_budget" if output_is_cause else "overflow", limit, size)
