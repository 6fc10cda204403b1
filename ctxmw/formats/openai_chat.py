"""OpenAI's Chat Completions messages."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from ctxmw.engine.effects import Reply, Usage
from ctxmw.engine.message import Call, Message, Role
from ctxmw.engine.tokens import estimate
from ctxmw.formats import server_tools
from ctxmw.formats.blocks import dump_arguments, parse_arguments, read_content, rewrite_content, thinking_tokens
from ctxmw.formats.caching import with_breakpoint

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
}
"""Any other role speaks as the user."""

_REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details")
"""Compatible servers' names for it. Where there are several, they hold the same reasoning."""
_OTHER_OUTPUT = ("function_call", "refusal", "audio")


class ChatFormat:
    watched = ()

    def read(self, message: dict[str, Any]) -> Message:
        role = ROLES.get(message.get("role", ""), "user")
        content = message.get("content")
        if role == "assistant":
            calls, thinking = read_calls(message.get("tool_calls")), reasoning_tokens(message)
            return with_other_output(read_content(role, content, calls=calls, thinking=thinking), message)
        if role == "user":
            injected = message.get("role") == "function"
            return read_content(role, content, speaker=message.get("name") or "", injected=injected)
        return read_content(role, content, call_id=message.get("tool_call_id") or "")

    def create(self, message: Message) -> dict[str, Any]:
        answer = {"tool_call_id": message.call_id} if message.role == "tool" else {}
        return {"role": message.role, "content": message.text, **answer}

    def rewrite(self, original: dict[str, Any], was: Message, wanted: Message) -> dict[str, Any]:
        message = {**original, "content": rewrite_content(original.get("content"), was, wanted)}
        if wanted.calls != was.calls:
            message["tool_calls"] = rewrite_calls(original["tool_calls"], was, wanted)
            message["content"] = message["content"] or None
        if was.thinking and not wanted.thinking:
            message = {key: value for key, value in message.items() if key not in _REASONING_KEYS}
        if wanted.call_id != was.call_id:
            message["tool_call_id"] = wanted.call_id
        return message


CHAT = ChatFormat()


def marked(message: dict[str, Any]) -> dict[str, Any] | None:
    """The message with a cache breakpoint, for Claude behind a gateway."""
    content = with_breakpoint(message.get("content"))
    return {**message, "content": content} if content else None


def with_other_output(read: Message, fields: Mapping[str, Any]) -> Message:
    """An answer with no content is not an empty turn if it holds one of these."""
    held = [fields[key] for key in _OTHER_OUTPUT if fields.get(key)]
    if not held:
        return read
    sent = [{key: part for key, part in item.items() if key != "data"} if type(item) is dict else item for item in held]
    return replace(read, opaque=read.opaque + estimate(str(sent)))  # of a recording, only the id goes back


def read_calls(calls: Iterable[Mapping[str, Any]] | None) -> tuple[Call, ...]:
    found = []
    for slot, call in enumerate(calls or ()):
        function = call.get("function") or call.get("custom") or {}
        arguments = parse_arguments(function.get("arguments", function.get("input")))
        found.append(Call(call.get("id") or "", function.get("name") or "", arguments, slot, call.get("call_id") or ""))
    return tuple(found)


def rewrite_calls(calls: Sequence[dict[str, Any]], was: Message, wanted: Message) -> list[dict[str, Any]]:
    """Other keys, such as Gemini's thought signature, stay with their call."""
    rewritten = []
    for new in wanted.calls:
        call, old = dict(calls[new.slot]), was.calls[new.slot]
        if new.id != old.id:
            call["id"] = new.id
            call.pop("call_id", None)
        if new.arguments != old.arguments and "custom" in call:
            call["custom"] = {**call["custom"], "input": next(iter(new.arguments.values()), "")}
        elif new.arguments != old.arguments:
            call["function"] = {**call["function"], "arguments": dump_arguments(new)}
        rewritten.append(call)
    return rewritten


def reasoning_tokens(message: Mapping[str, Any]) -> int:
    reasoning = next(filter(None, map(message.get, _REASONING_KEYS)), None)
    if not reasoning:
        return 0
    parts = reasoning if isinstance(reasoning, list) else [reasoning]
    shown = (
        {"reasoning": part.get("text"), **part} if isinstance(part, dict) else {"reasoning": part} for part in parts
    )
    return sum(map(thinking_tokens, shown))


def read_usage(usage: Mapping[str, Any] | None) -> Usage:
    usage = usage or {}
    details = usage.get("prompt_tokens_details") or {}
    cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0
    written = details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens") or 0  # the latter: LiteLLM
    prompt = usage.get("prompt_tokens") or 0
    output = output_tokens(prompt, usage.get("completion_tokens"), usage.get("total_tokens"))
    total = Usage(prompt, cached, output, written)
    return total.as_sum() if server_tools.in_usage(usage) else total


def output_tokens(prompt: int | None, output: int | None, total: int | None) -> int:
    """Gemini and xAI count thinking in the total alone."""
    return max(output or 0, (total or 0) - prompt if prompt else 0)


def note_stop(reply: Reply, reason: object) -> None:
    """Record why a reply ended, in any provider's words."""
    if not reason:
        return
    word = str(reason).lower()
    reply.window_full |= "context" in word
    reply.at_length |= word.endswith(("length", "max_tokens", "max_output_tokens"))
    reply.cut_off |= reply.at_length or word.endswith(("content_filter", "refusal", "pause_turn", "timeout"))
