"""LangChain's messages, read and written."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from msgspec.structs import replace

from ctxmw.engine.detect.declarations import AGENT, PERSON
from ctxmw.engine.detect.outcomes import has_failed
from ctxmw.engine.effects import Reply, Usage
from ctxmw.engine.message import Call, Message, Role
from ctxmw.formats import anthropic_messages, server_tools
from ctxmw.formats.blocks import parse_arguments, read_content, rewrite_content, thinking_tokens
from ctxmw.formats.openai_chat import ROLES, note_stop, output_tokens, with_other_output
from ctxmw.runtime.snapshot import freeze

_ROLES: dict[str, Role] = {
    "human": "user",
    "ai": "assistant",
    "tool": "tool",
    "system": "system",
    "AIMessageChunk": "assistant",
    "ToolMessageChunk": "tool",
    "SystemMessageChunk": "system",
}
_STOP_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
_SERVER_OUTPUT = ("tool_outputs", "executed_tools")
"""Where OpenAI's class, in its older form, and Groq's keep what the provider's own tools did."""
_HUMAN_DECISION = "hitl_interrupt_decision"
"""How HumanInTheLoopMiddleware marks a rejection or a response that stands in for a tool's result."""
_REASONING_KEYS = ("reasoning", "__openai_function_call_ids__")


class LangChainFormat:
    watched = ("content", "tool_calls")

    def read(self, message: BaseMessage) -> Message:
        fields = vars(message)  # much faster than attributes, and this runs for every message of a history
        content = fields["content"]
        role = _ROLES.get(fields["type"]) or ROLES.get(fields.get("role", ""), "user")
        extras = fields["additional_kwargs"]
        if role == "tool":
            call_id, failed = fields.get("tool_call_id", ""), fields.get("status") == "error"
            speaker = PERSON if extras and extras.get("lc_source") == _HUMAN_DECISION else ""
            if type(content) is str:
                return Message(role, content, (), call_id, failed, speaker=speaker)
            return read_content(role, content, call_id=call_id, failed=failed, speaker=speaker)
        if role == "assistant":
            calls = _calls(fields) if fields.get("tool_calls") or fields.get("invalid_tool_calls") else ()
            if type(content) is str and not extras:
                return Message(role, content, calls)
            reasoning = extras.get("reasoning")
            thinking = thinking_tokens(reasoning) if isinstance(reasoning, dict) else 0
            read = read_content(role, content, calls=calls, thinking=thinking, signed=bool(thinking))
            if thinking and extras.get("tool_outputs"):  # a built-in tool's item is refused without its reasoning
                read = replace(read, thinking=0, opaque=read.opaque + read.thinking)
            return read if calls else with_other_output(read, extras)  # Gemini's class repeats a call there
        # LangChain's and deepagents' own middleware flag what they write in the user's role.
        injected = role == "user" and ("lc_source" in extras or fields["type"] == "function")
        if type(content) is str:
            return Message(role, content, speaker=fields["name"] or "", injected=injected)
        return read_content(role, content, speaker=fields["name"] or "", injected=injected)

    def create(self, message: Message) -> BaseMessage:
        if message.role == "tool":
            return ToolMessage(message.text, tool_call_id=message.call_id, status="error")
        return AIMessage(message.text) if message.role == "assistant" else HumanMessage(message.text)

    def rewrite(self, original: BaseMessage, was: Message, wanted: Message) -> BaseMessage:
        changes: dict[str, Any] = {"content": rewrite_content(original.content, was, wanted)}
        if wanted.call_id != was.call_id:
            changes["tool_call_id"] = wanted.call_id
        if wanted.media_of is not None and isinstance(original, ToolMessage):
            changes["name"] = None  # it now answers recall, and Gemini matches a result to its call by name
        if isinstance(original, AIMessage) and wanted.calls != was.calls:
            changes |= _rewritten_calls(original, wanted.calls)
        extras = original.additional_kwargs
        # In its old output format, LangChain would put new text between the reasoning and the call that it needs next.
        is_parted = isinstance(extras.get("reasoning"), dict) and wanted.text and not was.text
        if was.thinking and (is_parted or not wanted.thinking):
            changes["additional_kwargs"] = {key: extras[key] for key in extras if key not in _REASONING_KEYS}
            changes["id"] = None  # it may name an item that OpenAI refuses without its reasoning
        return original.model_copy(update=changes)


FORMAT = LangChainFormat()


class _AnsweringFormat(LangChainFormat):
    def __init__(self, tools: frozenset[str]) -> None:
        self._tools = tools

    def read(self, message: BaseMessage) -> Message:
        read = super().read(message)
        # LangChain gives no error status to an answer that fails its schema, and asks again.
        is_answer = read.role == "tool" and message.name in self._tools and not (read.speaker or has_failed(read))
        return replace(read, speaker=AGENT) if is_answer else read


@functools.lru_cache(maxsize=256)
def format_with(answering_tools: frozenset[str]) -> LangChainFormat:
    """For an agent whose run ends with the result of one of these tools."""
    return _AnsweringFormat(answering_tools) if answering_tools else FORMAT


def split_prompt(messages: list[BaseMessage]) -> tuple[list[BaseMessage], list[BaseMessage]]:
    """The system messages that a list begins with, and the history."""
    for position, message in enumerate(messages):
        if not isinstance(message, SystemMessage):
            return messages[:position], messages[position:] if position else messages
    return messages, []


def text_of(message: BaseMessage) -> str:
    return message.content if type(message.content) is str else str(message.text)  # the property is slow


def read_reply(reply: Reply, message: BaseMessage, llm_output: Mapping[str, Any] | None = None) -> Reply:
    """Add a message, or one chunk of it, to a reply. `llm_output` is what LangChain has yet to merge into it."""
    read_stop(reply, message.response_metadata)
    if isinstance(message, AIMessage):
        if not reply.delivered:  # the rest of the caller's stream is not ours to keep
            reply.text += text_of(message)
        reply.calls += (*message.tool_calls, *message.invalid_tool_calls)
        _read_usage(reply, message, llm_output or message.response_metadata)
    return reply


def read_stop(reply: Reply, metadata: Mapping[str, Any]) -> None:
    for key in metadata.keys() & _STOP_KEYS:
        note_stop(reply, metadata[key])
    if details := metadata.get("incomplete_details"):
        note_stop(reply, details.get("reason"))


def last_reply(messages: Sequence[BaseMessage]) -> BaseMessage | None:
    return next((message for message in reversed(messages) if isinstance(message, AIMessage)), None)


def _read_usage(reply: Reply, message: AIMessage, metadata: Mapping[str, Any]) -> None:
    raw = metadata.get("usage") or metadata.get("token_usage")  # the provider's own, which a stream lacks
    reply.ran_server_tools = (
        reply.ran_server_tools
        or server_tools.in_content(message.content)
        or server_tools.in_usage(raw)
        or any(map(message.additional_kwargs.get, _SERVER_OUTPUT))
    )
    if isinstance(raw, dict) and raw.get("iterations"):
        reply.usage = anthropic_messages.read_usage(raw)
    elif usage := message.usage_metadata:
        total = _with_usage(reply.usage, usage)
        reply.usage = total.as_sum() if reply.ran_server_tools else total


def _with_usage(known: Usage, usage: Mapping[str, Any]) -> Usage:
    """OpenAI's class puts the service tier before a cache figure's name. Claude's list writes by their lifetime."""
    cached = written = by_lifetime = 0
    for name, tokens in (usage.get("input_token_details") or {}).items():
        if name.endswith("cache_read"):
            cached += tokens or 0
        elif name.endswith("cache_creation"):
            written += tokens or 0
        elif name.startswith("ephemeral_"):
            by_lifetime += tokens or 0
    return Usage(
        known.input + usage["input_tokens"],
        known.cached + cached,
        known.output + output_tokens(usage["input_tokens"], usage["output_tokens"], usage.get("total_tokens")),
        known.cache_written + (written or by_lifetime),
        known.other_passes,
    )


def _calls(fields: dict[str, Any]) -> tuple[Call, ...]:
    calls = [Call(c["id"] or "", c["name"], freeze(c["args"]), slot) for slot, c in enumerate(fields["tool_calls"])]
    for call in fields["invalid_tool_calls"]:  # these go on the wire too, and need an answer
        calls.append(Call(call.get("id") or "", call.get("name") or "", parse_arguments(call.get("args")), len(calls)))
    return tuple(calls)


def _rewritten_calls(original: AIMessage, calls: Sequence[Call]) -> dict[str, Any]:
    valid, invalid = original.tool_calls, original.invalid_tool_calls
    return {
        "tool_calls": [{**valid[c.slot], "id": c.id, "args": c.arguments} for c in calls if c.slot < len(valid)],
        "invalid_tool_calls": [{**invalid[c.slot - len(valid)], "id": c.id} for c in calls if c.slot >= len(valid)],
    }
