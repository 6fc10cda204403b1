"""What the provider said, dug out of whichever exception carries it."""

import ast
import contextlib
import re
from collections.abc import Iterator, Mapping
from itertools import islice

import msgspec
from msgspec import Struct

from ctxmw.engine.provider_errors.spelling import plain

# Bounds on the work, since an error may quote the whole request or be its own cause.
_MAX_CHARS = 4_000
_MAX_CHAIN = 8
_MAX_DEPTH = 8
_MAX_ITEMS = 16

# Only these keys are read, because bodies also echo the request, and a user's words are no evidence.
_PROSE_KEY = re.compile(
    r"\w*(?:errors?|message|msg|details?|description|code|type|reason)|status|title|response|base_resp|body|data|metadata|raw"
)
_COUNT_KEYS = frozenset({"n_ctx", "n_prompt_tokens"})
_STATUS_IN_TEXT = re.compile(
    r"(?:^|(?:error|status|http)(?:[ _]code)?[:= ]+|message=')([45]\d\d)\b(?! tokens)", re.I | re.M
)


class ProviderFailure(Exception):
    """A failure that arrived as data: a `response.failed` event, or a response object with an error status."""

    def __init__(self, status: int | None, body: object) -> None:
        super().__init__(status, body)
        self.status = status
        self.body = body

    def __str__(self) -> str:
        return f"The provider failed the request (status {self.status}): {_prose(self.body) or self.body}"


class Complaint(Struct, frozen=True):
    """The HTTP status and the error text of one exception in a chain."""

    status: int | None
    text: str
    """Its messages and codes, one a line, as `spelling.plain` gives them. Empty if the response had no body."""
    has_body: bool
    """The provider's own error object came with it."""
    error_type: type[BaseException]


def complaints(error: BaseException) -> list[Complaint]:
    """One for `error` and one for each exception that it wraps, the outermost first."""
    return [_complaint(link) for link in islice(_chain(error), _MAX_CHAIN)]


def says(error: BaseException, pattern: re.Pattern[str]) -> bool:
    """Whether the pattern occurs in the respelled text of the error, or of any that it wraps."""
    return any(pattern.search(complaint.text) for complaint in complaints(error))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        if isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        elif error.__cause__ is error:
            # Agno's `raise e from e` overwrites the cause, which survives as the context.
            error = error.__context__
        else:
            # Otherwise the context is only what happened to be in hand when this was raised.
            error = error.__cause__


def _complaint(error: BaseException) -> Complaint:
    response = _attribute(error, "response")
    bodies = (
        _attribute(error, "body"),  # openai, anthropic and the SDKs generated like them
        _attribute(error, "details"),  # google-genai
        response if isinstance(response, Mapping) else _attribute(response, "text"),  # botocore; httpx, requests
        *error.args[:1],
    )
    text = next(filter(None, map(_prose, bodies)), "") or _printed(error).strip()
    # Ollama's client gives an error from inside a stream the status -1, and only its text.
    is_from_stream = isinstance(error, ProviderFailure) or _attribute(error, "status_code") == -1
    has_body = is_from_stream or any(isinstance(body, Mapping) for body in bodies)
    return Complaint(_status(error, response, bodies, text), plain(text), has_body, type(error))


def _status(error: BaseException, response: object, bodies: tuple[object, ...], text: str) -> int | None:
    metadata = response.get("ResponseMetadata") if isinstance(response, Mapping) else None
    candidates = (
        *(_attribute(error, name) for name in ("status_code", "status", "code", "http_status")),
        metadata.get("HTTPStatusCode") if isinstance(metadata, Mapping) else _attribute(response, "status_code"),
        *(body.get("code") for body in bodies if isinstance(body, Mapping)),  # OpenRouter's, under status 200
    )
    for candidate in candidates:
        # An error inside a stream has status 200, which says nothing.
        if isinstance(candidate, int) and 400 <= candidate < 600:
            return int(candidate)
    written = _STATUS_IN_TEXT.search(text)
    return int(written[1]) if written else None


def _prose(body: object) -> str:
    return "\n".join(dict.fromkeys(islice(_lines(body, _MAX_DEPTH), 4 * _MAX_ITEMS)))[:_MAX_CHARS]


def _lines(value: object, depth: int) -> Iterator[str]:
    if not depth:
        return
    if isinstance(value, bytes):
        value = value.decode("utf-8", "replace")
    if isinstance(value, str):
        # Gateways and frameworks quote the upstream body inside a message of their own.
        start, end = value.find("{"), value.rfind("}") + 1
        nested = list(_lines(parsed(value[start:end]), depth - 1)) if 0 <= start < end else []
        parts = [value[:start], *nested, value[end:]] if nested else [value]
        yield from filter(None, (part[:_MAX_CHARS].strip() for part in parts))
    elif isinstance(value, Mapping):
        for key, item in value.items():
            if key in _COUNT_KEYS and isinstance(item, int):
                yield f"{key}: {item}"
            elif _PROSE_KEY.fullmatch(str(key).lower()):
                yield from _lines(item, depth - 1)
    elif isinstance(value, list | tuple):
        for item in value[:_MAX_ITEMS]:
            yield from _lines(item, depth - 1)


def parsed(text: str) -> object:
    """A body that was printed as JSON or as a Python dict."""
    with contextlib.suppress(ValueError, RecursionError):
        return msgspec.json.decode(text)
    if text.startswith("{'") and len(text) <= _MAX_CHARS:
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(text)
    return None


def _attribute(owner: object, name: str) -> object:
    try:
        return getattr(owner, name, None)
    except Exception:  # a property, such as the text of a stream that was never read
        return None


def _printed(error: BaseException) -> str:
    try:
        return str((error.body or "") if isinstance(error, ProviderFailure) else error)[:_MAX_CHARS]
    except Exception:  # a broken __str__ must not replace the error being judged
        return ""
