"""The stream guard on a chat model's chunks."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.outputs import ChatGenerationChunk

from ctxmw.engine.effects import Reply
from ctxmw.formats.blocks import parse_arguments
from ctxmw.runtime.stream_guard import Kind, StreamGuard
from ctxmw.runtime.streams import Opened

_PLACE_KEYS = ("index", "id")
"""They tie a block to its own reply: a Responses item with an id needs the reasoning that came before it."""


class ChunkGuard(StreamGuard[ChatGenerationChunk]):
    def source(self, reply: Reply) -> Opened[ChatGenerationChunk]:
        stream: Opened[ChatGenerationChunk] = reply.result
        return stream

    def kind(self, chunk: ChatGenerationChunk) -> Kind:
        message = chunk.message
        if getattr(message, "tool_call_chunks", None) or _other_calls(message):
            return "call"
        return "content" if has_content(message) else "other"

    def complete(self, reply: Reply, chunks: Sequence[ChatGenerationChunk]) -> None:
        reply.calls = calls_of(_merged(chunks))

    def continuation(
        self,
        sent: Sequence[ChatGenerationChunk],
        held: Sequence[ChatGenerationChunk],
        again: Sequence[ChatGenerationChunk],
    ) -> list[ChatGenerationChunk]:
        """One chunk. LangChain joins the values of a key that two chunks have, so it repeats none that was sent."""
        before, new = _merged(sent), _merged(again)
        content: list[Any] | str = [_unplaced(block) for block in _call_blocks(new)]
        if not calls_of(new):
            content = new.content if isinstance(new.content, str) else [{"type": "text", "text": str(new.text)}]
        message = AIMessageChunk(
            content=content or "",
            tool_call_chunks=new.tool_call_chunks,
            usage_metadata=new.usage_metadata,
            additional_kwargs=_without(new.additional_kwargs, [*before.additional_kwargs, "reasoning"]),
            response_metadata=_without(new.response_metadata, list(before.response_metadata)),
        )
        info = {key: value for chunk in again for key, value in (chunk.generation_info or {}).items()}
        told = [key for chunk in sent for key in chunk.generation_info or ()]
        return [ChatGenerationChunk(message=message, generation_info=_without(info, told) or None)]


def has_content(message: BaseMessage) -> bool:
    return bool(
        message.content or getattr(message, "tool_call_chunks", None) or any(message.additional_kwargs.values())
    )


def calls_of(message: BaseMessage) -> list[object]:
    """All that the application may run, whether or not LangChain could parse it."""
    calls = [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]
    return [*calls, *_other_calls(message)]


def _other_calls(message: BaseMessage) -> list[object]:
    """Those that LangChain may not list: the older `function_call`, and built-in tools such as a patch."""
    calls: list[object] = [
        block for block in _call_blocks(message) if block["type"] not in ("tool_use", "function_call")
    ]
    if older := message.additional_kwargs.get("function_call"):
        calls.append({"name": older.get("name"), "args": parse_arguments(older.get("arguments"))})
    return calls


def _call_blocks(message: BaseMessage) -> list[dict[str, Any]]:
    blocks = [] if isinstance(message.content, str) else [b for b in message.content if isinstance(b, dict)]
    return [
        b for b in blocks if b.get("type") == "tool_use" or ("call_id" in b and str(b.get("type")).endswith("_call"))
    ]


def _unplaced(block: dict[str, Any]) -> dict[str, Any]:
    return _without(block, _PLACE_KEYS if "call_id" in block else ["index"])


def _merged(chunks: Sequence[ChatGenerationChunk]) -> AIMessageChunk:
    messages = [chunk.message for chunk in chunks if isinstance(chunk.message, AIMessageChunk)]
    return add_ai_message_chunks(AIMessageChunk(content=""), *messages)


def _without(fields: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in keys}
