"""OpenAI's Responses items. The reasoning, text and calls of one answer are separate items, and make one unit."""

from collections.abc import Iterable, Mapping
from typing import Any

from ctxmw.engine.effects import Usage
from ctxmw.engine.message import Call, Message
from ctxmw.formats.blocks import Json, parse_arguments, plain, read_content, rewrite_content
from ctxmw.formats.openai_chat import ROLES

Unit = Json | list[Json]
"""A message or a result, or the items of one answer. An item of an unknown kind stays with the answer beside it."""

_FUNCTIONS = {"function_call", "custom_tool_call"}
_CALLS = {*_FUNCTIONS, "computer_call", "local_shell_call", "shell_call", "apply_patch_call"}
_RESULTS = {f"{kind}_output" for kind in _CALLS}
_ONE_PIXEL = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


def split(items: str | Iterable[Any]) -> list[Unit]:
    """The units that `RESPONSES` reads."""
    if isinstance(items, str):
        return [{"role": "user", "content": items}]
    units: list[Unit] = []
    answer: list[Json] | None = None
    for item in items:
        if type(item) is not dict:
            item = plain(item)
        if (item.get("role", "assistant") != "assistant" and "content" in item) or item.get("type") in _RESULTS:
            units.append(item)
            answer = None
        elif answer is None:
            units.append(answer := [item])
        else:
            answer.append(item)
    return units


def join(units: Iterable[Unit]) -> list[Json]:
    """The items to send. It undoes `split`."""
    items: list[Json] = []
    for unit in units:
        if isinstance(unit, list):
            items += unit
        else:
            items.append(unit)
    return items


class ResponsesFormat:
    watched = ()

    def read(self, unit: Unit) -> Message:
        if isinstance(unit, list):
            calls = [item for item in unit if item.get("type") in _CALLS]
            blocks = [block for item in unit for block in _blocks_of(item)]
            return read_content("assistant", blocks, calls=tuple(map(_read_call, calls, range(len(calls)))))
        if unit.get("type") in _RESULTS:
            call_id = unit.get("call_id") or unit.get("id") or ""
            return read_content("tool", _output_of(unit), call_id=call_id, failed=unit.get("status") == "failed")
        return read_content(ROLES.get(unit.get("role", ""), "user"), unit.get("content"))

    def create(self, message: Message) -> Unit:
        if message.role == "tool":
            return {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
        if message.role == "assistant":
            return [_said({}, message.text)]
        return {"role": message.role, "content": message.text}

    def rewrite(self, original: Unit, was: Message, wanted: Message) -> Unit:
        if isinstance(original, list):
            return _rewrite_answer(original, was, wanted)
        if was.role != "tool":
            return _without_id({**original, "content": rewrite_content(original.get("content"), was, wanted)})
        result = {**original, "output": _rewrite_output(original, was, wanted)}
        return _without_id({**result, "call_id": wanted.call_id}) if "call_id" in original else result


RESPONSES = ResponsesFormat()


def read_usage(usage: Mapping[str, Any] | None) -> Usage:
    usage = usage or {}
    details = usage.get("input_tokens_details") or {}
    cached, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
    return Usage(usage.get("input_tokens") or 0, cached, usage.get("output_tokens") or 0, written)


def _is_message(item: Json) -> bool:
    return item.get("role") == "assistant" and "content" in item


def _blocks_of(item: Json) -> list[Any]:
    if not _is_message(item):
        return [item if item.get("type") else {**item, "type": "item_reference"}]
    content = item["content"] or []
    return [content] if isinstance(content, str) else list(map(plain, content))


def _read_call(item: Json, slot: int) -> Call:
    """A built-in tool's action has a shape of its own, so it is counted as opaque and never shortened."""
    arguments = parse_arguments(item.get("arguments", item.get("input"))) if item["type"] in _FUNCTIONS else {}
    return Call(item.get("call_id") or "", item.get("name") or item["type"].removesuffix("_call"), arguments, slot)


def _output_of(result: Json) -> Any:
    output = result.get("output")
    if result["type"] == "computer_call_output" and isinstance(output, dict):
        return [{**output, "type": "input_image"}]
    if result["type"] == "shell_call_output" and isinstance(output, list):
        return "\n".join(filter(None, (run.get(stream) for run in output for stream in ("stdout", "stderr"))))
    return output


def _rewrite_output(result: Json, was: Message, wanted: Message) -> Any:
    output = result.get("output")
    if result["type"] == "computer_call_output":  # it must be an image
        return output if wanted.media else {"type": "computer_screenshot", "image_url": _ONE_PIXEL}
    if result["type"] == "shell_call_output" and isinstance(output, list) and output:
        return output if wanted.text == was.text else [{**output[-1], "stdout": wanted.text, "stderr": ""}]
    return rewrite_content(output, was, wanted) if wanted.media or wanted.text == was.text else wanted.text


def _rewrite_answer(items: list[Json], was: Message, wanted: Message) -> list[Json]:
    """An item that keeps its id needs the reasoning that came before it, and reasoning needs the item after it."""
    new_text = wanted.text != was.text
    kept = {call.slot: call for call in wanted.calls}
    calls = iter(was.calls)
    unlinked = bool(was.thinking) and (not wanted.thinking or len(kept) < len(was.calls) or not (wanted.text or kept))
    text = wanted.text if new_text else ""
    written: list[Json] = []
    for item in items:
        kind = item.get("type")
        if _is_message(item) and (new_text or unlinked):
            said, text = text if new_text else read_content("assistant", _blocks_of(item)).text, ""
            written += [_said(item, said)] if said else []
        elif kind in _CALLS:
            if new := kept.get((old := next(calls)).slot):
                written.append(_rewrite_call(item, old, new, unlinked))
        elif not (kind == "reasoning" and unlinked):
            written.append(item)
    if text:
        written.insert(len(written) - len(kept), _said({}, text))
    return written


def _rewrite_call(item: Json, old: Call, new: Call, unlinked: bool) -> Json:
    if item["type"] not in _FUNCTIONS:  # the API requires these to have their id
        return {**item, "call_id": new.id}
    (item,) = rewrite_content([item], Message("assistant", calls=(old,)), Message("assistant", calls=(new,)))
    return _without_id(item) if unlinked or new.id != old.id else item


def _said(item: Json, text: str) -> Json:
    """A message without an id. It is spelled out, because llama.cpp refuses an assistant's in the short form."""
    content = [{"type": "output_text", "text": text, "annotations": []}]
    phase = {"phase": item["phase"]} if item.get("phase") else {}
    return {"type": "message", "role": "assistant", "content": content, **phase}


def _without_id(item: Json) -> Json:
    return {key: value for key, value in item.items() if key != "id"}
