"""Read Agno's responses, and what Agno's own parsing leaves out of them."""

from typing import Any

from agno.models.base import Model
from agno.models.response import ModelResponse

from ctxmw.engine.effects import Reply, Usage
from ctxmw.engine.placeholders import GuardedReply
from ctxmw.engine.provider_errors.failure import ProviderFailure
from ctxmw.formats import anthropic_messages, openai_chat, openai_responses, server_tools
from ctxmw.formats.openai_chat import note_stop, output_tokens
from ctxmw.integrations.agno.parameters import is_claude

_STOP = "_ctxmw_stop"
_USAGE = "_ctxmw_usage"
_FAILURE = "_ctxmw_failure"


class ResponseTap:
    """Reads one response, or the deltas of a streamed one."""

    def __init__(self, model: Model) -> None:
        self.reply: Reply = GuardedReply()
        self.metrics: Any = None
        # Agno passes on each provider's own count of input, and these two leave cached tokens out of it.
        self._cache_apart = is_claude(model) or model.provider == "AwsBedrock"

    def see(self, response: ModelResponse) -> bool:
        reply, fields = self.reply, vars(response)
        if _FAILURE in fields:
            raise ProviderFailure(200, fields[_FAILURE])
        if _STOP in fields:
            note_stop(reply, fields[_STOP])
        # Once the caller is getting the stream, its text is no longer collected.
        if isinstance(response.content, str) and not reply.delivered:
            reply.text += response.content
        reply.calls += response.tool_calls or ()
        if usage := response.response_usage:
            cached, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
            size = (usage.input_tokens or 0) + (cached + written if self._cache_apart else 0)
            output = output_tokens(size, usage.output_tokens, usage.total_tokens)
            reply.usage, self.metrics = Usage(size, cached, output, written), usage
        reply.usage = fields.get(_USAGE, reply.usage)
        return bool(response.content or response.tool_calls or response.reasoning_content or response.audio)


def annotate(parsed: Any, raw: Any) -> None:
    """Carry the provider's stop reason, and a failure that came as an event, over to Agno's response."""
    response = parsed[0] if isinstance(parsed, tuple) else parsed
    if not isinstance(response, ModelResponse):
        return
    notes, event = vars(response), _fields(raw)
    body = _fields(event.get("response") or event.get("message") or raw)
    choices = event.get("choices") or event.get("candidates")
    if reason := (
        (choices and _fields(choices[0]).get("finish_reason"))
        or body.get("stop_reason")
        or event.get("stopReason")
        or event.get("done_reason")
        or _fields(body.get("incomplete_details")).get("reason")
    ):
        notes[_STOP] = reason
    kind = event.get("type")
    if body.get("usage") and kind != "message_start" and (usage := _read_usage(body)):
        notes[_USAGE] = usage
    if kind in ("response.failed", "error"):
        error = body.get("error") or getattr(raw, "error", None) or raw  # pydantic keeps undeclared fields apart
        notes[_FAILURE] = {name: _fields(error).get(name) for name in ("code", "message")}


def _read_usage(body: dict[str, Any]) -> Usage | None:
    """Agno's count may be a sum over the server's own tool steps, and a stream that ends incomplete has none."""
    if not hasattr(body["usage"], "model_dump"):
        return None
    usage = body["usage"].model_dump(warnings=False)
    if "output" in body:
        return openai_responses.read_usage(usage, list(map(_fields, body["output"] or ())))
    if body.get("type") == "message":
        return anthropic_messages.read_usage(usage, list(map(_fields, body.get("content") or ())))
    return openai_chat.read_usage(usage) if server_tools.in_usage(usage) and "choices" in body else None


def _fields(value: Any) -> dict[str, Any]:
    """This runs for every delta, and asking an SDK's object for an attribute that it lacks is slow."""
    return value if isinstance(value, dict) else getattr(value, "__dict__", {})
