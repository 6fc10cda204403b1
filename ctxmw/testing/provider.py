"""The fake provider: reads a request, checks it, asks the scripted model, and writes the answer."""

import json
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from threading import Event, Lock
from typing import Any, Self
from urllib.parse import unquote

from ctxmw.testing.apis.base import Api, Usage, arguments_json, new_id, openai_error
from ctxmw.testing.apis.chat import Chat
from ctxmw.testing.apis.converse import Converse
from ctxmw.testing.apis.messages import Messages
from ctxmw.testing.apis.responses import Responses
from ctxmw.testing.blocks import load_deferred_tools
from ctxmw.testing.cache import PromptCache
from ctxmw.testing.checks import check
from ctxmw.testing.families import FAMILIES
from ctxmw.testing.parts import since_compaction
from ctxmw.testing.request import Request
from ctxmw.testing.rules import Rules
from ctxmw.testing.script import Failure, Json, Refusal, Reply
from ctxmw.testing.server import Answer, Server
from ctxmw.testing.thinking import check_reasoning_content, check_thought_signatures, without_stale_thinking
from ctxmw.testing.window import check_output_allowance, overflow_answer, truncate_if_silent

Step = Reply | Failure | str | Callable[[Request], Reply | Failure | str]

_FRAMING_TOKENS = 3
_COUNTING = ("/count_tokens", "/input_tokens")


@dataclass(eq=False, repr=False)
class FakeProvider(Rules):
    """A strict stand-in for OpenAI's and Anthropic's servers. It listens on loopback inside a `with` block.

    The keyword options are the fields of `Rules`. All but `count` may be reassigned between requests.
    """

    model: Step | Sequence[Step] = "OK"
    """A function of the request, a fixed answer, or a list of either to play in order."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.requests: list[Request] = []
        self._count = cache(self.count)
        self._cache = PromptCache(self)
        self._held: dict[str, list[Json]] = {}
        self._apis: dict[str, Api] = {
            "completions": Chat(self),
            "responses": Responses(self._held),
            "messages": Messages(self._held),
            "converse": Converse(),
        }
        self._failures: deque[Failure] = deque()
        self._script, self._played = self.model, 0
        self._script_errors: list[BaseException] = []
        self._lock = Lock()
        self._closed = Event()
        self._server: Server | None = None

    @classmethod
    def like(cls, family: str, model: Step | Sequence[Step] = "OK", **rules: Any) -> Self:
        """A provider with the rules of one of `FAMILIES`. Keywords override them."""
        if family not in FAMILIES:
            raise ValueError(f"There is no family named {family!r}. Choose from {', '.join(FAMILIES)}.")
        return cls(model, **{**FAMILIES[family].rules, **rules})

    def __enter__(self) -> Self:
        self._closed.clear()
        self._script_errors.clear()
        self._server = Server(self._serve)
        return self

    def __exit__(self, *exception: object) -> None:
        """Stop, and raise what the scripted model raised: the bot under test may have swallowed the 500."""
        self._closed.set()
        if self._server:
            self._server.close()
        self._server = None
        if self._script_errors:
            raise self._script_errors[0]

    @property
    def anthropic_url(self) -> str:
        """The `base_url` of an Anthropic client, the `azure_endpoint` of an Azure one, and boto3's `endpoint_url`."""
        if not self._server:
            raise RuntimeError("The provider is not listening. Use it as `with FakeProvider(...) as provider:`.")
        return self._server.url

    @property
    def openai_url(self) -> str:
        return f"{self.anthropic_url}/v1"

    @property
    def accepted(self) -> list[Request]:
        """The valid requests, including those that the script answered with a `Failure`."""
        return [request for request in self.requests if not request.refusal]

    @property
    def refused(self) -> list[Request]:
        return [request for request in self.requests if request.refusal]

    def fail_next(self, failure: Failure, *, times: int = 1) -> None:
        """Answer the next valid requests with this failure, without asking the model."""
        self._failures.extend([failure] * times)

    def expire_cache(self) -> None:
        self._cache.clear()

    def expire_history(self) -> None:
        """Forget stored responses, conversations and threads."""
        self._held.clear()

    def handle(self, path: str, body: Json, headers: Mapping[str, str] | None = None) -> Answer:
        """Answer without a socket: the status, and the JSON body or a stream's list of events."""
        return self._route(path, json.dumps(body).encode(), headers or {})

    def _serve(self, path: str, sent: bytes, headers: Mapping[str, str]) -> Answer:
        try:
            return self._route(path, sent, headers)
        except BaseException as error:  # pytest's own failures are not Exceptions
            self._script_errors.append(error)
            return 500, openai_error(Failure(500, f"The scripted model raised {error!r}"))

    def _route(self, path: str, sent: bytes, headers: Mapping[str, str]) -> Answer:
        path = path.partition("?")[0]
        counting = path.endswith(_COUNTING)
        endpoint = (path.rpartition("/")[0] if counting else path).rpartition("/")[2]
        if endpoint == "conversations":
            return 200, self._new_conversation(json.loads(sent or "{}"))
        if endpoint not in self._apis:
            return 404, openai_error(Failure(404, f"Nothing is served at {path}."))
        api = self._apis[endpoint]
        request = Request(api.name, {}, {name.lower(): value for name, value in headers.items()})
        if api.name == "converse":  # /model/{id}/converse
            request.model = unquote(path.removesuffix("/converse").partition("/model/")[2])
        try:
            self._admit(api, request, sent, counting)
        except Refusal as refusal:
            request.refusal, request.reply = str(refusal), refusal.failure
        if counting and request.reply:
            return self._write(api, request, request.reply)
        if counting:
            kind = {"object": "response.input_tokens"} if request.api == "responses" else {}
            return 200, {**kind, "input_tokens": request.tokens}
        answer = request.reply or overflow_answer(request, self)
        self.requests.append(request)
        return self._write(api, request, answer or self._generate(request))

    def _new_conversation(self, body: Json) -> Json:
        conversation = new_id("conv_")
        self._held[conversation] = body.get("items") or []
        return {"id": conversation, "object": "conversation", "created_at": 0, "metadata": {}}

    def _admit(self, api: Api, request: Request, sent: bytes, counting: bool) -> None:
        """Fill in the request, and raise a `Refusal` if it is not valid."""
        try:
            self._read(api, request, sent)
            if len(sent) > self.max_bytes:
                message = f"The request body is too large: {len(sent)} bytes, where {self.max_bytes} are allowed."
                raise Refusal("payload", message, status=413, code="request_too_large")
            self.window_of(request.model)
            check(request, self)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Refusal("malformed", f"A field is missing or of the wrong type: {error!r}") from error
        if (self.thought_signatures or self.reasoning_details) and request.api == "chat":
            check_thought_signatures(request, self.handwritten_calls)
        if self.require_reasoning_content and request.api == "chat":
            check_reasoning_content(request, self.handwritten_calls)
        if self.bind_thinking:
            request.parts = without_stale_thinking(request)
        if not counting:
            truncate_if_silent(request, self)
            check_output_allowance(request, self)

    def _read(self, api: Api, request: Request, sent: bytes) -> None:
        request.body = {**json.loads(sent)}
        request.model = request.model or request.body["model"]
        parts = since_compaction(list(api.read(request.body)))
        for part in parts:
            part.tokens = _FRAMING_TOKENS + self._count(part.text) + part.media * self.media_tokens
        load_deferred_tools(parts)
        request.parts = parts

    def _generate(self, request: Request) -> Reply | Failure:
        entries = self._cache.read(request)
        step = self._next_step()
        answer = step(request) if callable(step) else step
        if isinstance(answer, str):
            answer = Reply(answer)
        if not isinstance(answer, Reply | Failure):
            raise TypeError(f"The scripted model must return a Reply, a Failure or a string, not {answer!r}.")
        self._closed.wait(answer.delay)
        if isinstance(answer, Failure):
            return answer
        self._cache.write(entries)
        return self._within_allowance(answer, request.max_output)

    def _next_step(self) -> Step:
        with self._lock:
            if self._failures:
                return self._failures.popleft()
            if isinstance(self.model, str) or not isinstance(self.model, Sequence):
                return self.model
            if self.model is not self._script:
                self._script, self._played = self.model, 0
            if self._played >= len(self.model):
                raise AssertionError(f"The script's {len(self.model)} answers are used up, but another was asked for.")
            self._played += 1
            return self.model[self._played - 1]

    def _within_allowance(self, reply: Reply, allowance: int | None) -> Reply:
        size = self._count(reply.text)
        if allowance is None or size <= allowance:
            return reply
        return replace(reply, text=reply.text[: len(reply.text) * allowance // size], calls=(), stop="length")

    def _write(self, api: Api, request: Request, answer: Reply | Failure) -> Answer:
        request.reply = answer
        if isinstance(answer, Reply):
            response = api.write(request, answer, self._usage(request, answer))
            if answer.usage:
                response["usage"] = {**(response["usage"] or {}), **answer.usage}
            api.hold(request, response)
            return 200, list(api.events(request, response, None)) if request.stream else response
        if request.stream and (answer.in_stream or answer.after_text):
            partial = Reply(answer.after_text)
            return 200, list(api.events(request, api.write(request, partial, self._usage(request, partial)), answer))
        return answer.status, api.error(answer) if answer.body is None else answer.body

    def _usage(self, request: Request, reply: Reply) -> Usage | None:
        if not self.report_usage:
            return None
        written = (reply.thinking, reply.text, *(f"{call.name} {arguments_json(call)}" for call in reply.calls))
        usage = Usage(min(request.tokens, self.window_of(request.model)), sum(map(self._count, written)))
        if not self.usage_iterations:
            return usage
        summaries = [self._count(block.get("content") or "") for block in reply.blocks if block["type"] == "compaction"]
        if summaries:
            return usage._replace(compaction=summaries[-1], itemized=True)
        return usage._replace(itemized=bool(reply.searches) and "anthropic-beta" in request.headers)
