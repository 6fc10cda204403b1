"""OpenAI Chat Completions, and the servers that copy it."""

from collections.abc import Iterator

from ctxmw.testing.apis.base import Usage, arguments_json, new_id, openai_error, pieces
from ctxmw.testing.parts import Part, Role, call_part, content_parts, definition_parts, result_part
from ctxmw.testing.request import ApiName, Request
from ctxmw.testing.rules import SHORT_ID_LENGTH, Rules
from ctxmw.testing.script import Failure, Json, Refusal, Reply, ToolCall
from ctxmw.testing.thinking import thought_signature

ROLES: dict[str, Role] = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_STOPS = {"window": "length", "refusal": "content_filter"}
_STOCK_THINKING = "A tool is needed."


class Chat:
    name: ApiName = "chat"
    error = staticmethod(openai_error)

    def __init__(self, rules: Rules) -> None:
        self._rules = rules

    def read(self, body: Json) -> Iterator[Part]:
        yield from definition_parts(body)
        for turn, message in enumerate(body["messages"]):
            parts = list(_read_message(turn, f"messages.{turn}", message, self._rules))
            parts[-1].mark(message)
            if turn == len(body["messages"]) - 1:
                parts[-1].mark(body)
            yield from parts

    def write(self, request: Request, reply: Reply, usage: Usage | None) -> Json:
        message: Json = {"role": "assistant", "content": reply.text or (None if reply.calls else "")}
        rules = self._rules
        # A provider that demands reasoning back has always given some, whether or not the script did.
        thinking = reply.thinking or (_STOCK_THINKING if reply.calls and rules.require_reasoning_content else "")
        if thinking and rules.reasoning_field:
            message[rules.reasoning_field] = thinking
        if reply.calls:
            message["tool_calls"] = [_write_call(call, rules.short_call_ids) for call in reply.calls]
            first, signature = message["tool_calls"][0], thought_signature(reply.calls[0].name)
            if rules.thought_signatures:
                first["extra_content"] = {"google": {"thought_signature": signature}}
            if rules.reasoning_details:
                detail = {"type": "reasoning.encrypted", "id": first["id"], "data": signature, "index": 0}
                message["reasoning_details"] = [{**detail, "format": "google-gemini-v1"}]
        stop = reply.stop or ("tool_calls" if reply.calls else "stop")
        return {
            "id": new_id("chatcmpl-"),
            "object": "chat.completion",
            "created": 0,
            "model": request.model,
            "choices": [{"index": 0, "message": message, "finish_reason": _STOPS.get(stop, stop)}],
            "usage": usage and _write_usage(request, usage, rules.cache_of(request) == "breakpoints"),
        }

    def hold(self, request: Request, response: Json) -> None:
        """Chat Completions keeps no history."""

    def events(self, request: Request, response: Json, failure: Failure | None) -> Iterator[Json]:
        choice = response["choices"][0]
        chunk = {**response, "object": "chat.completion.chunk", "usage": None}
        if not failure or failure.after_text:
            for delta in _deltas(choice["message"], self._rules.reasoning_field):
                yield {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        if failure:
            yield self.error(failure)
            return
        unasked = {"x_groq": {"usage": response["usage"]}} if self._rules.x_groq_usage and response["usage"] else {}
        yield {**chunk, **unasked, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
        if response["usage"] and (request.body.get("stream_options") or {}).get("include_usage"):
            yield {**chunk, "choices": [], "usage": response["usage"]}


def _read_message(turn: int, path: str, message: Json, rules: Rules) -> Iterator[Part]:
    if message["role"] == "tool":
        yield result_part(turn, path, message["tool_call_id"], message["content"])
        return
    if message.get("tool_calls") == []:
        raise Refusal("empty", f"{path}.tool_calls: the array must not be empty.", code="empty_array")
    role = ROLES[message["role"]]
    if thinking := message.get("reasoning_content") or message.get(rules.reasoning_field or ""):
        yield Part(role, "thinking", turn, path, thinking, thinking)
    content = message.get("content") or message.get("refusal") or ""
    if content or not message.get("tool_calls"):
        yield from content_parts(role, turn, f"{path}.content", content)
    for index, call in enumerate(message.get("tool_calls") or ()):
        signature = (call.get("extra_content") or {}).get("google", {}).get("thought_signature", "")
        if rules.reasoning_details:
            details = message.get("reasoning_details") or ()
            signature = next((each.get("data", "") for each in details if each.get("id") == call["id"]), "")
        kind, field = ("custom", "input") if call.get("type") == "custom" else ("function", "arguments")
        name, arguments = call[kind]["name"], call[kind][field]
        yield call_part(turn, f"{path}.tool_calls.{index}", call["id"], name, arguments, signature)


def _write_call(call: ToolCall, short_id: bool) -> Json:
    function = {"name": call.name, "arguments": arguments_json(call)}
    made_up = new_id("")[:SHORT_ID_LENGTH] if short_id else new_id("call_")
    return {"id": call.id or made_up, "type": "function", "function": function}


def _write_usage(request: Request, usage: Usage, with_writes: bool) -> Json:
    """Writes are reported as OpenRouter does (https://openrouter.ai/docs/prompt-caching)."""
    writes = {"cache_write_tokens": request.cache_write_tokens} if with_writes else {}
    return {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
        "prompt_tokens_details": {"cached_tokens": request.cached_tokens, **writes},
    }


def _deltas(message: Json, reasoning_field: str | None) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    for field in filter(None, (reasoning_field, "content")):
        yield from ({field: piece} for piece in pieces(message.get(field) or ""))
    if "reasoning_details" in message:
        yield {"reasoning_details": message["reasoning_details"]}
    for index, call in enumerate(message.get("tool_calls", ())):
        yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
        for piece in pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
