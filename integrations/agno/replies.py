"""Read Agno's responses, and what Agno's own parsing leaves out of them."""

from typing import Any

from agno.models.base import Model
from agno.models.response import ModelResponse

from ctxmw.engine.effects import Reply, Usage
from ctxmw.engine.failure import ProviderFailure
from ctxmw.engine.recover import is_about_size
from ctxmw.formats.openai_chat import note_stop, output_tokens

_STOP = "_ctxmw_stop"
_USAGE = "_ctxmw_usage"
_FAILURE = "_ctxmw_failure"


class ResponseTap:
    """Reads one response, or the deltas of a streamed one."""

    def __init__(self, model: Model) -> None:
        self.reply = Reply()
        self.metrics: Any = None
        # Agno passes on each provider's raw figure, and these two count the cache apart from it.
        self._cache_apart = hasattr(model, "cache_system_prompt") or model.provider == "AwsBedrock"

    def see(self, response: ModelResponse) -> bool:
        reply = self.reply
        if failure := vars(response).get(_FAILURE):
            raise ProviderFailure(200, failure)
        note_stop(reply, vars(response).get(_STOP))
        reply.text += response.content if isinstance(response.content, str) else ""
        reply.calls += response.tool_calls or ()
        reply.usage = vars(response).get(_USAGE, reply.usage)
        if usage := response.response_usage:
            cached, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
            size = (usage.input_tokens or 0) + (cached + written if self._cache_apart else 0)
            output = output_tokens(size, usage.output_tokens, usage.total_tokens)
            reply.usage, self.metrics = Usage(size, cached, output, written), usage
        return bool(response.content or response.tool_calls or response.reasoning_content or response.audio)


def annotate(parsed: Any, raw: Any) -> None:
    """Carry the provider's stop reason, and a failure that came as an event, over to Agno's response."""
    response = parsed[0] if isinstance(parsed, tuple) else parsed
    if not isinstance(response, ModelResponse):
        return
    body = _field(raw, "response") or _field(raw, "message") or raw
    choice = next(iter(_field(raw, "choices") or _field(raw, "candidates") or ()), None)
    reasons = (
        _field(choice, "finish_reason"),
        _field(body, "stop_reason"),
        _field(raw, "stopReason"),
        _field(raw, "done_reason"),
        _field(_field(body, "incomplete_details"), "reason"),
    )
    vars(response)[_STOP] = next(filter(None, reasons), None)
    if _field(raw, "type") == "response.incomplete":  # Agno reads the usage only of a stream that completes
        usage = _field(body, "usage")
        vars(response)[_USAGE] = Usage(_field(usage, "input_tokens") or 0, output=_field(usage, "output_tokens") or 0)
    if _field(raw, "type") in ("response.failed", "error"):
        error = _field(body, "error") or raw
        failure = {"code": _field(error, "code"), "message": _field(error, "message")}
        # Any other failure passes as it does without us.
        if is_about_size(ProviderFailure(200, failure)):
            vars(response)[_FAILURE] = failure


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else getattr(value, name, None)
