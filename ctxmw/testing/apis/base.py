"""What the provider needs of a wire format."""

import json
from collections.abc import Iterator
from typing import NamedTuple, Protocol
from uuid import uuid4

from ctxmw.testing.parts import Part
from ctxmw.testing.request import ApiName, Request
from ctxmw.testing.script import Failure, Json, Reply, ToolCall

_PIECES = 4


class Usage(NamedTuple):
    prompt: int
    """All input tokens, cached or not."""
    output: int
    compaction: int | None = None
    """The tokens of the summary, where a compaction is reported as a pass of its own."""
    itemized: bool = False
    """List the passes."""


class Api(Protocol):
    name: ApiName

    def read(self, body: Json) -> Iterator[Part]:
        """The prompt, after any history that the server holds."""

    def write(self, request: Request, reply: Reply, usage: Usage | None) -> Json:
        """The whole response."""

    def hold(self, request: Request, response: Json) -> None:
        """Keep the conversation on the server, if the request asks for that."""

    def events(self, request: Request, response: Json, failure: Failure | None) -> Iterator[Json]:
        """The response as a stream, which ends in the failure if there is one."""

    def error(self, failure: Failure) -> Json:
        """The body of an error response."""


def new_id(prefix: str) -> str:
    """Random, so that a history made with one provider can be continued with another."""
    return prefix + uuid4().hex[:16]


def pieces(text: str) -> list[str]:
    """Split text into a few deltas."""
    size = len(text) // _PIECES + 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def arguments_json(call: ToolCall) -> str:
    return call.arguments if isinstance(call.arguments, str) else json.dumps(dict(call.arguments), ensure_ascii=False)


def openai_error(failure: Failure) -> Json:
    kind = "server_error" if failure.status >= 500 else "invalid_request_error"
    if failure.status == 429:
        kind = "rate_limit_error"
    return {"error": {"message": failure.message, "type": kind, "param": None, "code": failure.code}}
