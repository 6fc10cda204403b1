"""Content blocks, as the providers and frameworks spell them. A block of an unknown kind passes through."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from ctxmw.engine.message import Call, Media, Message, Role, strings_in
from ctxmw.engine.text import cached_by_text
from ctxmw.engine.tokens import estimate, estimate_json
from ctxmw.formats import citations
from ctxmw.formats.media import MediaKind, measure, recognise
from ctxmw.runtime.host import digest
from ctxmw.runtime.snapshot import freeze

Json = dict[str, Any]

_TEXT = {"text", "input_text", "output_text"}
_DATA = {"json", "search_result", None}
_THINKING = {"thinking", "redacted_thinking", "reasoning", "reasoning_content"}
_CALLS = {"tool_use", "function_call", "tool_call", "tool_call_chunk", "invalid_tool_call", "custom_tool_call"}
_MEDIA: dict[object, MediaKind] = {
    **dict.fromkeys(("image", "image_url", "input_image", "media"), "image"),
    **dict.fromkeys(("document", "file", "input_file"), "document"),
    **dict.fromkeys(("audio", "input_audio"), "audio"),
    **dict.fromkeys(("video", "video_url"), "video"),
}
_PAYLOAD_KEYS = (
    *("source", "image_url", "video_url", "audio_url", "input_audio", "file"),
    *("data", "base64", "file_data", "bytes", "url"),
)
_MARKERS = frozenset({"cache_control", "prompt_cache_breakpoint"})
_PROVIDER_BLOCKS = (
    "cachePoint",
    "guardContent",
    "tool_reference",
    "non_standard",
    "computer_screenshot",
    "browser_state",
)
_BEDROCK_KEYS = ("cachePoint", "text", "image", "document", "video", "guardContent")
_ENCRYPTED_BYTES_A_TOKEN = 6
_SHORTEST_FILE = 2_000
_DEEPEST_REFERENCE = 8
"""Levels to search: a search result holds a list of namespaces of tools, and LangChain wraps that."""
_DIRECT = (None, {"type": "direct"})

# A conversation with no id is known by its first messages, so those are read on every call, attachments and all.
_measure, _digest = cached_by_text(measure), cached_by_text(digest)


def read_content(role: Role, content: Any, **fields: Any) -> Message:
    """A message from its content. Calls in the content are skipped: the caller knows them, and passes them in."""
    if isinstance(content, str) or content is None:
        return Message(role, content or "", **fields)
    texts: list[str] = []
    media: list[Media] = []
    attached: list[object] = []
    thinking = opaque = 0
    called_by_code = False
    loads: list[str] = []
    blocks: Sequence[Any] = content if isinstance(content, list | tuple) else [content]
    for block in blocks:
        kind = kind_of(block)
        if kind in citations.SOURCES:
            fields["citable"] = True
        if kind in _CALLS and role == "assistant":
            called_by_code = called_by_code or block.get("caller") not in _DIRECT
        elif (text := _text_of(block, kind, role)) is not None:
            texts.append(text)
            if role == "assistant" and citations.has_any(block):
                fields["cites"] = True
        elif kind in _THINKING:
            thinking += 0 if _is_gemini_thought(block) else thinking_tokens(block)
        elif kind in _MEDIA:
            payload = _payload(block)
            media.append(_measure(_media_kind(block, kind), payload))
            attached.append(payload or _unmarked(block))
            if media[-1].kind == "document":
                fields["citable"] = True
        elif kind not in _CALLS and kind != "cachePoint":
            opaque += _opaque_tokens(_unmarked(block))
            attached.append(sorted((key, str(value)) for key, value in _unmarked(block).items()))
            loads += _tools_loaded_by(block)
            if kind == "compaction" and (block.get("content") or block.get("encrypted_content")):
                fields["restarts"] = True
    if (opaque or called_by_code) and role == "assistant" and _continues(blocks):
        fields["continues"] = True
    if not (thinking or attached):
        return Message(role, "\n".join(texts), **fields)
    if thinking:
        fields["signed"] = True
    if thinking and attached and _has_built_in_item(blocks):  # then its reasoning can never be left out
        thinking, opaque = 0, opaque + thinking
    fields["thinking"], fields["loads"] = fields.get("thinking", 0) + thinking, tuple(loads)
    marks = _digest(*map(str, attached)) if attached else ""
    return Message(role, "\n".join(texts), media=tuple(media), opaque=opaque, attached=marks, **fields)


def rewrite_content(content: Any, was: Message, wanted: Message) -> Any:
    """The content changed as far as `wanted` differs from `was`. Every other block stays, in its place."""
    if wanted.loads and not was.loads:  # Anthropic takes nothing beside these
        return [{"type": "tool_reference", "tool_name": name} for name in wanted.loads]
    new_text = wanted.text != was.text
    if not isinstance(content, list | tuple):
        return wanted.text if new_text else content
    if new_text and was.role != "tool" and (extended := _with_added_text(content, was, wanted.text)):
        content, new_text = extended, False
    blocks: list[Any] = []
    calls = _CallEditor(was, wanted)
    unthought = was.thinking and not wanted.thinking
    text_at = None
    for block in content:
        kind = kind_of(block)
        if _text_of(block, kind, was.role) is not None:
            if new_text and text_at is not None:
                blocks[text_at] = _with_marker_of(block, blocks[text_at])
                continue
            if new_text:
                text_at, block = len(blocks), _text_block(block, kind, wanted.text)
            elif was.cites and not wanted.cites and citations.has_any(block):
                block = citations.removed(block)
        elif (
            (kind in _THINKING and unthought and not _is_gemini_thought(block))
            or (kind in _MEDIA and not wanted.media)
            or (kind in _CALLS and (block := calls.edit(block)) is None)
        ):
            continue
        blocks.append(_unlinked(block) if unthought or (calls.dropped_any and not was.signed) else block)
    while calls.dropped_any and blocks and _is_reasoning_item(blocks[-1]):  # the call that followed it has gone
        blocks.pop()
    if new_text and text_at is not None and not wanted.text:
        del blocks[text_at]
    elif new_text and text_at is None and wanted.text:
        kind = "input_text" if any(str(kind_of(block)).startswith("input_") for block in content) else "text"
        blocks.insert(sum(kind_of(block) in _THINKING for block in blocks), {"type": kind, "text": wanted.text})
    return blocks


def parse_json(text: Any) -> Any:
    try:
        return msgspec.json.decode(text)
    except ValueError:  # several times slower, but like the SDKs it takes NaN and half a surrogate pair
        return json.loads(text)


def parse_arguments(text: object) -> Mapping[str, Any]:
    """A call's arguments from their JSON. Text that isn't an object is kept under "input"."""
    if isinstance(text, dict):
        return dict(freeze(text))  # a copy, or an edit in place would change the old reading too
    try:
        parsed = parse_json(text or "{}")
    except (ValueError, TypeError, RecursionError):
        parsed = text
    return parsed if isinstance(parsed, dict) else {"input": parsed}


def dump_arguments(call: Call) -> str:
    return json.dumps(call.arguments, ensure_ascii=False, default=str)


def thinking_tokens(block: Mapping[str, Any]) -> int:
    """Hidden reasoning is sent back encrypted, and its length is the only sign of its size."""
    nested = block.get("reasoning_content") or block.get("extras")  # LangChain's, for Bedrock and in its own form
    if isinstance(nested, dict):
        block = {"thinking": nested.get("text"), **nested, **block}
    hidden = block.get("encrypted_content") or block.get("signature") or block.get("data") or ""
    shown = block.get("thinking") or block.get("reasoning") or block.get("content") or block.get("summary") or ""
    return 1 + max(len(str(hidden)) // _ENCRYPTED_BYTES_A_TOKEN, estimate(str(shown)))


def kind_of(block: Any) -> str | None:
    if not isinstance(block, dict):
        return "text"
    if isinstance(kind := block.get("type"), str):
        return kind
    return next((key for key in _BEDROCK_KEYS if key in block and len(block) == 1), None)


class _CallEditor:
    """Finds each call block's new form, in order, since ids can repeat."""

    def __init__(self, was: Message, wanted: Message) -> None:
        self._waiting = list(was.calls)
        self._wanted = {call.slot: call for call in wanted.calls}
        self.dropped_any = len(wanted.calls) < len(was.calls)

    def edit(self, block: dict[str, Any]) -> dict[str, Any] | None:
        id_key = "call_id" if "call_id" in block else "id"
        old = next((call for call in self._waiting if call.id == block.get(id_key)), None)
        if old is None:
            return block
        self._waiting.remove(old)
        if (new := self._wanted.get(old.slot)) is None or new == old:
            return block if new else None
        block = {**block, id_key: new.id}
        if new.arguments != old.arguments:
            block.pop("partial_json", None)
            key = next((key for key in ("arguments", "args") if key in block), "input")
            if block["type"] == "custom_tool_call":
                block[key] = next(iter(new.arguments.values()), "")
            else:
                block[key] = dump_arguments(new) if isinstance(block.get(key), str) else dict(new.arguments)
        return block


def _text_of(block: Any, kind: str | None, role: Role) -> str | None:
    if not isinstance(block, dict):
        return str(block)
    if kind in _TEXT:
        return str(block.get("text") or "")
    # Tools return data in any shape. It is text to the model, so it must be text to prune and to search.
    is_data = kind in _DATA or (role == "tool" and kind not in _MEDIA and kind not in _PROVIDER_BLOCKS)
    return json.dumps(_unmarked(block), ensure_ascii=False, default=str) if is_data and role != "assistant" else None


def _text_block(block: Any, kind: str | None, text: str) -> Any:
    if not isinstance(block, dict):
        return text
    if kind not in _TEXT:
        return _with_marker_of(block, {"type": "text", "text": text})
    return {**citations.removed(block), "text": text}  # they point into the old text


def _with_added_text(content: Sequence[Any], was: Message, text: str) -> list[Any] | None:
    """Where `text` only adds to the old one, and the old blocks are worth more than their text: a block of its own.

    None if that is not so.
    """
    follows_reasoning = any(map(_is_reasoning_item, content))
    if not (follows_reasoning or was.cites or was.citable or was.opaque) or (start := text.find(was.text)) < 0:
        return None
    before, after = (text[:start], text[start + len(was.text) :]) if was.text else (text, "")
    kinds = [kind_of(block) for block in content]
    if follows_reasoning:  # nothing may come between a reasoning item and the item that it was made with
        position = max((at + 1 for at, kind in enumerate(kinds) if kind == "compaction"), default=0)
    else:  # thinking, a compaction and the result of an earlier turn's server tool must come first
        said = (at for at, kind in enumerate(kinds) if kind in _TEXT or kind in _CALLS)
        position = next(said, len(kinds)) if was.role == "assistant" else 0
    kind = "input_text" if any(str(kind).startswith("input_") for kind in kinds) else "text"
    first, last = ([{"type": kind, "text": part}] if part.strip() else [] for part in (before, after))
    return [*content[:position], *first, *content[position:], *last]


def _is_reasoning_item(block: Any) -> bool:
    """As on OpenAI's Responses API. LangChain calls others' thinking "reasoning" too, but that has no id."""
    return kind_of(block) == "reasoning" and "id" in block


def _has_built_in_item(blocks: Sequence[Any]) -> bool:
    """A built-in tool's item can't go without its id, and with its id it is refused without its reasoning."""
    unlinkable = {*_TEXT, *_THINKING, *_CALLS, "refusal", "async_call"}
    return any(map(_is_reasoning_item, blocks)) and any(kind_of(b) not in unlinkable and "id" in b for b in blocks)


def _tools_loaded_by(value: Any, depth: int = _DEEPEST_REFERENCE) -> list[str]:
    """The names in Anthropic's `tool_reference` blocks, and in the definitions that OpenAI's tool search returns."""
    if isinstance(value, dict):
        if value.get("type") in ("tool_reference", "function", "custom"):
            return [name] if isinstance(name := value.get("tool_name") or value.get("name"), str) else []
        value = list(value.values())
    return (
        [name for item in value for name in _tools_loaded_by(item, depth - 1)] if depth and type(value) is list else []
    )


def _unmarked(block: Json) -> Json:
    """Applications move their breakpoints from call to call, which changes nothing that the model reads."""
    return block if _MARKERS.isdisjoint(block) else {key: block[key] for key in block if key not in _MARKERS}


def _with_marker_of(source: Any, block: Any) -> Any:
    if isinstance(source, dict) and isinstance(block, dict):
        return block | {key: source[key] for key in _MARKERS if key in source}
    return block


def _unlinked(block: Any) -> Any:
    """OpenAI refuses an item that has its id but not the reasoning that came before it."""
    if isinstance(block, dict) and (kind_of(block) in _TEXT or "call_id" in block) and "id" in block:
        return {key: value for key, value in block.items() if key != "id"}
    return block


def _is_gemini_thought(block: Mapping[str, Any]) -> bool:
    return "thought_signature" in block


def _continues(blocks: Sequence[Any]) -> bool:
    """Whether a block belongs to a server tool's call in an earlier turn, as after a pause or a call from code."""
    begun, needed = set[object](), set[object]()
    for block in blocks:
        if type(block) is not dict:
            continue
        if block.get("type") == "program_output":
            needed.add(block.get("call_id"))
            continue
        caller = block.get("caller")
        begun.add(block.get("call_id") or block.get("id"))
        needed.add(block.get("tool_use_id") or block.get("tool_call_id") or block.get("approval_request_id"))
        needed.add(caller.get("tool_id") or caller.get("caller_id") if type(caller) is dict else None)
    return not needed <= {None, *begun}


def _media_kind(block: Json, kind: str | None) -> MediaKind:
    """Gemini's one kind of block holds any file."""
    family = str(block.get("mime_type", "image")).partition("/")[0] if kind == "media" else kind
    return _MEDIA.get(family, "document")


def _payload(block: Any) -> str | bytes | None:
    for _ in range(4):
        if not isinstance(block, dict):
            break
        block = next((block[key] for key in (*_PAYLOAD_KEYS, *_BEDROCK_KEYS) if block.get(key)), None)
    return block if isinstance(block, str | bytes) else None


def _opaque_tokens(block: Mapping[str, Any]) -> int:
    """A built-in tool's result may hold a picture or a PDF. That and encrypted parts would be overcounted as text."""
    files = [file for text in strings_in(block) if len(text) >= _SHORTEST_FILE and (file := recognise(text))]
    rest = (len(str(block)) - sum(file.bytes for file in files)) // 4
    return 1 + (rest + sum(file.tokens for file in files) if files else min(rest, estimate_json(block)))
