"""Agno's messages, read and written."""

import hashlib
from collections.abc import Sequence
from typing import Any

from agno.models.base import Model
from agno.models.message import Message as AgnoMessage
from msgspec.structs import replace

from ctxmw.engine.detect.declarations import AGENT
from ctxmw.engine.message import Message
from ctxmw.formats.blocks import read_content, rewrite_content, thinking_tokens
from ctxmw.formats.media import MediaKind, measure
from ctxmw.formats.openai_chat import ROLES, read_calls, reasoning_tokens, rewrite_calls
from ctxmw.integrations.agno import _private
from ctxmw.runtime.host import digest

_MEDIA: dict[str, MediaKind] = {"images": "image", "files": "document", "audio": "audio", "videos": "video"}
BLOCKS = "content_blocks"
"""Claude's turns are replayed from these, not from `content` and `tool_calls`."""
_THINKING_KEYS = ("signature", "reasoning_output", "reasoning_details")
_REASONED = AgnoMessage(role="assistant", content=".", reasoning_content=".")


class AgnoFormat:
    watched = ("content", "tool_calls")

    def __init__(self, resends_reasoning: bool = False) -> None:
        """Agno keeps any model's `reasoning_content`, but only some of its classes send that back."""
        self._resends_reasoning = resends_reasoning

    def read(self, message: AgnoMessage) -> Message:
        fields = vars(message)  # much faster than attributes, and this runs for every message of a history
        role, content = ROLES.get(fields["role"], "user"), fields["content"]
        if role == "assistant":
            data, calls = fields["provider_data"] or {}, read_calls(fields["tool_calls"])
            if data.get(BLOCKS):
                return read_content(role, data[BLOCKS], calls=calls)
            if signed := data.get("reasoning_output") or (data.get("signature") and data):
                return read_content(role, content, calls=calls, thinking=thinking_tokens(signed), signed=True)
            holder = fields if self._resends_reasoning else data  # OpenRouter's class has it in the latter
            return read_content(role, content, calls=calls, thinking=reasoning_tokens(holder) if holder else 0)
        if role == "tool":
            failed = bool(fields["tool_call_error"])
            speaker = AGENT if fields["stop_after_tool_call"] and not failed else ""
            read = read_content(role, content, call_id=fields["tool_call_id"] or "", failed=failed, speaker=speaker)
        else:
            injected = role == "user" and fields["temporary"]
            read = read_content(role, content, speaker=fields["name"] or "", injected=injected)
        return _with_media(read, fields) if any(map(fields.get, _MEDIA)) else read

    def create(self, message: Message) -> AgnoMessage:
        if message.role == "tool":
            return AgnoMessage(role="tool", content=message.text, tool_call_id=message.call_id, tool_call_error=True)
        return AgnoMessage(role=message.role, content=message.text)

    def rewrite(self, original: AgnoMessage, was: Message, wanted: Message) -> AgnoMessage:
        changes: dict[str, Any] = {"content": rewrite_content(original.content, was, wanted)}
        if wanted.call_id != was.call_id:
            changes["tool_call_id"] = wanted.call_id
        if wanted.media_of is not None:
            changes["tool_name"] = None  # it now answers recall, and Gemini matches a result to its call by name
        if wanted.calls != was.calls:
            changes["tool_calls"] = rewrite_calls(original.tool_calls or [], was, wanted)
        if was.media and not wanted.media:
            changes |= dict.fromkeys(_MEDIA)
        if original.role != "tool" and original.provider_data:
            changes["provider_data"] = data = dict(original.provider_data)
            if data.get(BLOCKS):
                data[BLOCKS] = rewrite_content(data[BLOCKS], was, wanted)
        if was.thinking and not wanted.thinking:
            changes |= {"reasoning_content": None, "redacted_reasoning_content": None}
            for key in _THINKING_KEYS:
                changes.get("provider_data", {}).pop(key, None)
        return original.model_copy(update=changes)


FORMAT, _WITH_REASONING = AgnoFormat(), AgnoFormat(resends_reasoning=True)


def format_for(model: Model) -> AgnoFormat:
    """Format a sample to see whether the model sends reasoning back, since applications write classes that do."""
    try:
        return _WITH_REASONING if "reasoning_content" in getattr(model, _private.FORMAT_MESSAGE)(_REASONED) else FORMAT
    except Exception:  # it formats its messages in some other way
        return FORMAT


def with_new_item_ids(shown: Sequence[Message], messages: list[AgnoMessage]) -> list[AgnoMessage]:
    """The Responses API rejects a call's item id without the reasoning that came with it.

    Agno insists on some id, so a call whose reasoning is hidden gets one that the server doesn't know.
    """
    bare = (call for message in shown if message.signed and not message.thinking for call in message.calls)
    ids = {call.id: f"fc_{digest(call.id)}" for call in bare if call.alias}

    def renamed(message: AgnoMessage) -> AgnoMessage:
        if message.tool_calls:
            calls = [{**call, "id": ids.get(call["id"], call["id"])} for call in message.tool_calls]
            return message.model_copy(update={"tool_calls": calls})
        new_id = ids.get(message.tool_call_id or "")
        return message.model_copy(update={"tool_call_id": new_id}) if new_id else message

    return list(map(renamed, messages)) if ids else messages


def has_media(message: AgnoMessage) -> bool:
    return any(map(vars(message).get, _MEDIA))


def _with_media(message: Message, fields: dict[str, Any]) -> Message:
    items = [(kind, item) for name, kind in _MEDIA.items() for item in fields[name] or ()]
    media = tuple(
        measure(kind, item.content if isinstance(item.content, str | bytes) else None) for kind, item in items
    )
    sources = (item.url or item.filepath or _hash_of(item.content) for _, item in items)
    attached, citable = digest(message.attached, *sources), message.citable or bool(fields["files"])
    return replace(message, media=message.media + media, attached=attached, citable=citable)


def _hash_of(content: object) -> object:
    return hashlib.sha256(content).hexdigest() if isinstance(content, bytes) else content
