"""Whether an error may have been caused by something in the request, so that a different request might pass."""

import re

from ctxmw.engine.provider_errors.classify import classify
from ctxmw.engine.provider_errors.failure import complaints, says

_MALFORMED = frozenset({400, 404, 405, 406, 412, 415, 417, 422, 424, 501})
"""OpenRouter answers 404 when no endpoint supports a parameter, and Bedrock 424 for the model's own objection."""
_CLIENT_SIDE = (ValueError, NotImplementedError)
"""How a client library declines to send a request. Their subclasses are mostly about parsing the reply."""

# Providers send these with status 400 too, or inside a stream, where there is no status.
_CONTENT = (
    r"content[ -]?(?:polic|filter|management|moderation|violation|exists risk|blocked)|(?:usage|cyber|bio) polic"
    r"|\bsafety\b|moderat(?:ion|ed)|flagged|guardrail|responsible ?ai|prohibited content|inappropriate|harmful|unsafe"
    r"|sensitive (?:content|information|word)|high risk|data ?inspection|jailbreak|敏感|违规"
    r"|violat\w* .{0,30}(?:terms|guidelines)|violates? our|acceptable use|disallowed content|^invalid prompt$"
)
_ACCOUNT = (
    r"(?:invalid|incorrect|missing|expired|no) (?:x-)?api[ -]?key|api[ -]?key (?:is )?(?:not valid|invalid|expired)"
    r"|authenticat|unauthori[sz]ed|credential|permission (?:error|denied)|access denied|(?:access|security) token"
    r"|billing|\bcredits?\b|insufficient (?:balance|funds)|余额"
    r"|(?:token|session) (?:has |is )?expired|(?:account|organi[sz]ation|key) (?:has been|is|was) "
    r"(?:disabled|suspended|deactivated|revoked)|\b(?:log|sign) ?in\b"
)
_NEVER = re.compile(f"{_CONTENT}|{_ACCOUNT}", re.MULTILINE)
_SERVER = re.compile(
    r"server (?:error|had an error)|\binternal|overloaded|\bapi error|unavailable|time(?:d )?out|connection|network"
)
_RELAYED = re.compile(r"invalid request error|bad ?request ?error|unsupported ?params|tools param requires")
"""Gateways and llama.cpp send some objections to a request under status 500."""
_BAD_REPLY = re.compile(
    r"tool use failed|failed generation|json validate failed|output parse failed"  # Groq
    r"|model produced invalid sequence"  # Bedrock
)


def is_bad_reply(error: BaseException) -> bool:
    """Whether the provider took the request and then rejected its own model's reply, which is a matter of chance."""
    return says(error, _BAD_REPLY)


def objects_to_request(error: BaseException) -> bool:
    """False for a rate limit, a failed login, a fault of the server or the network, and a refusal of the content."""
    if classify(error).kind == "rate_limit" or says(error, _NEVER):
        return False
    for complaint in reversed(complaints(error)):  # a wrapper may make up a status
        if complaint.status:
            return complaint.status in _MALFORMED or (complaint.status == 500 and says(error, _RELAYED))
        if complaint.has_body or complaint.error_type in _CLIENT_SIDE:
            return not _SERVER.search(complaint.text)
    return False
