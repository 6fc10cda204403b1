"""OpenAI's Responses items. The reasoning, text and calls of one answer are separate items, and make one unit."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from ctxmw.engine.effects import Usage
from ctxmw.engine.message import Call, Message
from ctxmw.formats import server_tools
from ctxmw.formats.blocks import Json, parse_arguments, read_content, rewrite_content
from ctxmw.formats.openai_chat import ROLES

Unit = Json | list[Json]
"""A message or a result, or the items of one answer. An item of an unknown kind stays with the answer beside it."""

_FUNCTIONS = {"function_call", "custom_tool_call"}
_ID_OPTIONAL = {*_FUNCTIONS, "shell_call", "apply_patch_call"}
_CALLS = {*_ID_OPTIONAL, "computer_call", "local_shell_call"}
_RESULTS = {f"{kind}_output" for kind in _CALLS}
_SETTINGS = {"additional_tools", "configuration_update"}
"""They hold from there on, as a system message does."""
_LATE = "ctxmw_late"
"""Marks an output that need not follow a call, and so is no result. It holds its asynchronous call, or None."""
_MISSING = "ctxmw_missing"
"""Marks a result that ctxmw wrote. Its form depends on the kind of its call."""
_TIED = "ctxmw_tied"
"""Marks a call that may be of the answer before it, as where a loop stores each call beside its result. It holds the id
of that answer's reasoning, without which the call's own id is refused."""
_ONE_PIXEL = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


def split(items: Iterable[Json], before: Iterable[Unit] = (), running: dict[object, Json] | None = None) -> list[Unit]:
    """The units that `RESPONSES` reads, after those `before`, whose asynchronous calls are in `running`."""
    units, running = list(before), {} if running is None else running
    if units and isinstance(units[-1], list):  # the answer may go on, and those before must stay as they are
        units[-1] = units[-1][:]
    for item in items:
        kind = item.get("type")
        if kind in _RESULTS:
            call = running.get(call_id := item.get("call_id"))
            is_late = call or (call_id is None and kind == "function_call_output")
            units.append({**item, _LATE: call} if is_late else item)
        elif kind in _SETTINGS or (item.get("role", "assistant") != "assistant" and "content" in item):
            units.append(item)
        elif units and isinstance(units[-1], list):
            units[-1].append(item)
        else:
            reasoning = kind in _ID_OPTIONAL and "id" in item and _last_reasoning(units)
            units.append([{**item, _TIED: reasoning} if reasoning else item])
        if item.get("async"):
            running[item.get("call_id")] = item
    return units


def join(units: Iterable[Unit], before: Iterable[Json] = ()) -> list[Json]:
    """The items to send, after those `before`. It undoes `split`."""
    items = list(before)
    ids, known = set[object](), 0  # the ids of `items[:known]`, gathered only once a tied call needs them
    for unit in units:
        if isinstance(unit, list):
            for item in unit:
                if reasoning := item.get(_TIED):
                    ids.update(earlier.get("id") for earlier in items[known:])
                    known = len(items)
                    item = _without(item, _TIED)
                    if reasoning not in ids:
                        item = _without(item, "id")
                items.append(item)
        elif _MISSING in unit:
            items.append(_missing_result(_call_of(unit, items) or {}, unit["call_id"], unit["output"]))
        elif _LATE in unit:
            if unit[_LATE] and not _call_of(unit, items):  # it has been folded
                items.append(_without(unit[_LATE], "id"))
            items.append(_without(unit, _LATE))
        else:
            items.append(unit)
    return items


class ResponsesFormat:
    watched = ()

    def read(self, unit: Unit) -> Message:
        if isinstance(unit, list):
            calls = list(filter(_awaits_result, unit))
            blocks = [block for item in unit for block in _blocks_of(item)]
            return read_content("assistant", blocks, calls=tuple(map(_read_call, calls, range(len(calls)))))
        if unit.get("type") in _RESULTS:
            call_id = unit.get("call_id") or unit.get("id") or ""
            read = read_content("tool", _output_of(unit), call_id=call_id, failed=unit.get("status") == "failed")
            return replace(read, role="user", injected=True) if _LATE in unit else read
        if unit.get("type") in _SETTINGS:
            return read_content("system", [unit])
        return read_content(ROLES.get(unit.get("role", ""), "user"), unit.get("content"))

    def create(self, message: Message) -> Unit:
        if message.role == "tool":
            return {"call_id": message.call_id, "output": message.text, _MISSING: True}
        if message.role == "assistant":
            return [_said({}, message.text)]
        return {"role": message.role, "content": message.text}

    def rewrite(self, original: Unit, was: Message, wanted: Message) -> Unit:
        if isinstance(original, list):
            return _rewrite_answer(original, was, wanted)
        if original.get("type") not in _RESULTS:
            return _without({**original, "content": rewrite_content(original.get("content"), was, wanted)}, "id")
        result = {**original, "output": _rewrite_output(original, replace(was, role="tool"), wanted)}
        return _without({**result, "call_id": wanted.call_id}, "id") if original.get("call_id") is not None else result


RESPONSES = ResponsesFormat()


def read_usage(usage: Mapping[str, Any] | None, output: object = None) -> Usage:
    usage = usage or {}
    details = usage.get("input_tokens_details") or {}
    cached, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
    total = Usage(usage.get("input_tokens") or 0, cached, usage.get("output_tokens") or 0, written)
    return total.as_sum() if server_tools.in_usage(usage) or server_tools.in_content(output) else total


def _is_message(item: Json) -> bool:
    return item.get("role") == "assistant" and "content" in item


def _awaits_result(item: Json) -> bool:
    return item.get("type") in _CALLS and not item.get("async")


def _last_reasoning(units: list[Unit]) -> str | None:
    """Its id, if the last answer has any and ends in a call."""
    answer = next((unit for unit in reversed(units) if isinstance(unit, list)), None)
    if not answer or answer[-1].get("type") not in _CALLS:
        return None
    return next((item.get("id") for item in reversed(answer) if item.get("type") == "reasoning"), answer[0].get(_TIED))


def _call_of(result: Json, items: list[Json]) -> Json | None:
    return next((i for i in reversed(items) if i.get("call_id") == result["call_id"] and i.get("type") in _CALLS), None)


def _missing_result(call: Json, call_id: str, text: str) -> Json:
    kind = call.get("type", "function_call")
    forms: dict[str, Json] = {
        "computer_call": {"output": {"type": "computer_screenshot", "image_url": _ONE_PIXEL}},
        "shell_call": {"output": [{"stdout": "", "stderr": text, "outcome": {"type": "exit", "exit_code": 1}}]},
        "local_shell_call": {"id": call_id},
        "apply_patch_call": {"status": "failed"},
    }
    return {"type": f"{kind}_output", "call_id": call_id, "output": text, **forms.get(kind, {})}


def _blocks_of(item: Json) -> list[Any]:
    if item.get("async"):
        return [{**item, "type": "async_call"}]
    if not _is_message(item):
        return [item if item.get("type") else {**item, "type": "item_reference"}]
    content = item["content"] or []
    return [content] if isinstance(content, str) else content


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
    kept = {call.slot: call for call in wanted.calls}
    calls = iter(was.calls)
    unlinked = bool(was.thinking) and not wanted.thinking
    is_linked = was.signed and not unlinked
    new_text = wanted.text != was.text
    text = wanted.text if new_text else ""
    added = text.removesuffix(was.text) if is_linked and text.endswith(was.text) else ""
    if added:
        new_text, text = False, ""
    written: list[Json] = []
    lost_reasoning = False
    for item in items:
        lost_reasoning &= item.get("type") != "reasoning"
        if _is_message(item) and (new_text or unlinked):
            said, text = text if new_text else read_content("assistant", _blocks_of(item)).text, ""
            if is_linked and item.get("id") and written and written[-1].get("type") == "reasoning":
                written.append({**item, **_said(item, said or "…")})
            elif said:
                written.append(_said(item, said))
        elif _awaits_result(item):
            if new := kept.get((old := next(calls)).slot):
                written.append(_rewrite_call(item, old, new, unlinked or lost_reasoning))
            elif written and written[-1].get("type") == "reasoning":
                written.pop()
                lost_reasoning = True
        elif not (item.get("type") == "reasoning" and unlinked):
            written.append(_without(item, "id") if unlinked and item.get("async") else item)
    if added := added or text:  # ahead of the reasoning, but the server ignores what precedes a compaction
        compactions = (at + 1 for at, item in enumerate(written) if item.get("type") == "compaction")
        written.insert(max(compactions, default=0), _said({}, added))
    return written


def _rewrite_call(item: Json, old: Call, new: Call, unlinked: bool) -> Json:
    if item["type"] in _FUNCTIONS:
        (item,) = rewrite_content([item], Message("assistant", calls=(old,)), Message("assistant", calls=(new,)))
        unlinked |= new.id != old.id
    else:
        item = {**item, "call_id": new.id}
    return _without(item, "id") if unlinked and item["type"] in _ID_OPTIONAL else item


def _said(item: Json, text: str) -> Json:
    """A message without an id. It is spelled out, because llama.cpp refuses an assistant's in the short form."""
    content = [{"type": "output_text", "text": text, "annotations": []}]
    phase = {"phase": item["phase"]} if item.get("phase") else {}
    return {"type": "message", "role": "assistant", "content": content, **phase}


def _without(item: Json, key: str) -> Json:
    return {name: value for name, value in item.items() if name != key}
