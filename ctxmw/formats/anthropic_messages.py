"""Anthropic's Messages. A user turn can hold several results, so it is split into units that hold one each."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from ctxmw.engine.effects import Usage
from ctxmw.engine.message import Call, Message
from ctxmw.formats import server_tools
from ctxmw.formats.blocks import Json, parse_arguments, read_content, rewrite_content
from ctxmw.formats.caching import with_breakpoint
from ctxmw.formats.openai_chat import ROLES

_JOINS = "ctxmw_joins"
"""Marks a unit that shares a turn with the one before it."""
_LATE = "ctxmw_late"
"""Marks a further result of a call that was left running. It holds that call."""
_ANSWERS = ("message", "fallback_message")


def split(messages: list[Json]) -> list[Json]:
    """The units that `MESSAGES` reads. A message that needs no splitting is its own unit."""
    units: list[Json] = []
    for message in messages:
        content = message.get("content")
        if type(content) is list and len(content) > 1 and message.get("role") == "user":
            units += _pieces(message)
        else:
            units.append(message)
    return units


def mark_late_results(units: list[Json], start: int, running: dict[object, Json]) -> None:
    """Mark those from `start` on that add to a running call. As results they would answer no call, and be left out."""
    for position in range(start, len(units)):
        if not (result := _result_in(units[position])):
            continue
        call_id = result.get("tool_use_id")
        if call := running.pop(call_id, None):
            units[position] = {**units[position], _JOINS: True, _LATE: call}
        if result.get("status") == "running" and (call := call or _find_call(units[:position], call_id)):
            running[call_id] = call


def join(units: Iterable[Json], before: Iterable[Json] = ()) -> list[Json]:
    """The messages to send, after those `before`. It undoes `split`."""
    messages = list(before)
    merged: list[Any] | None = None
    for unit in units:
        if _JOINS not in unit:
            messages.append(unit)
            merged = None
            continue
        if _LATE in unit and not _find_call(messages, unit[_LATE]["id"]):  # it has been folded
            messages.append({"role": "assistant", "content": [unit[_LATE]]})
            merged = None
        if merged is None:
            goes_on = messages and messages[-1]["role"] == "user" and isinstance(messages[-1]["content"], list)
            turn = messages.pop() if goes_on else {"role": "user", "content": []}
            messages.append({**turn, "content": (merged := list(turn["content"]))})
        merged += unit["content"]
    return messages


class MessagesFormat:
    watched = ()

    def read(self, unit: Json) -> Message:
        if result := _result_in(unit):
            failed = bool(result.get("is_error")) or result.get("status") == "failed"
            read = read_content("tool", result.get("content"), call_id=result.get("tool_use_id") or "", failed=failed)
            return replace(read, role="user", injected=True) if _LATE in unit else read
        role, content = ROLES.get(unit.get("role", ""), "user"), unit.get("content")
        return read_content(role, content, calls=_read_calls(content) if role == "assistant" else ())

    def create(self, message: Message) -> Json:
        if message.role != "tool":
            return {"role": message.role, "content": message.text}
        result = {"type": "tool_result", "tool_use_id": message.call_id, "content": message.text}
        return {"role": "user", "content": [{**result, "is_error": message.failed}], _JOINS: True}

    def rewrite(self, original: Json, was: Message, wanted: Message) -> Json:
        if not (result := _result_in(original)):
            return {**original, "content": rewrite_content(original.get("content"), was, wanted)}
        content = rewrite_content(result.get("content", ""), replace(was, role="tool"), wanted)
        return {**original, "content": [{**result, "tool_use_id": wanted.call_id, "content": content}]}


MESSAGES = MessagesFormat()


def marked(unit: Json) -> Json | None:
    """The unit with a cache breakpoint at its end, if it can take one."""
    content = with_breakpoint(unit.get("content"), ("tool_result", "tool_use", "image", "document"))
    return {**unit, "content": content} if content and unit.get("role") != "system" else None


def read_usage(usage: Mapping[str, Any] | None, content: object = None) -> Usage:
    """With server tools or compaction there are several prompts, of which the last answer's is the context."""
    usage = usage or {}
    steps = usage.get("iterations") or ()
    # The totals cover the answers alone, and leave out a compaction or an advisor.
    answers = [replace(_one_pass(step), output=0) for step in steps if step.get("type") in _ANSWERS]
    apart = tuple(_one_pass(step) for step in steps if step.get("type") not in _ANSWERS)
    total = replace(_one_pass(usage), other_passes=apart)
    if answers:
        return replace(answers[-1], output=total.output, other_passes=(*apart, *answers[:-1]))
    return total.as_sum() if server_tools.in_usage(usage) or server_tools.in_content(content) else total


def _one_pass(usage: Mapping[str, Any]) -> Usage:
    cached, written = usage.get("cache_read_input_tokens") or 0, usage.get("cache_creation_input_tokens") or 0
    return Usage((usage.get("input_tokens") or 0) + cached + written, cached, usage.get("output_tokens") or 0, written)


def _pieces(message: Json) -> list[Json]:
    """Each result alone, and each run of other blocks together."""
    runs: list[list[Any]] = []
    for block in message["content"]:
        if not runs or _is_result(block) or _is_result(runs[-1][0]):
            runs.append([])
        runs[-1].append(block)
    if len(runs) == 1:
        return [message]
    return [{**message, "content": runs[0]}, *({"role": "user", "content": run, _JOINS: True} for run in runs[1:])]


def _is_result(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") == "tool_result"


def _result_in(unit: Json) -> Json | None:
    content = unit.get("content")
    return content[0] if isinstance(content, list) and len(content) == 1 and _is_result(content[0]) else None


def _uses_in(content: object) -> list[Json]:
    blocks = content if isinstance(content, list) else ()
    return [block for block in blocks if isinstance(block, dict) and block.get("type") == "tool_use"]


def _find_call(messages: list[Json], call_id: object) -> Json | None:
    uses = (use for message in reversed(messages) for use in _uses_in(message.get("content")))
    return next((use for use in uses if use.get("id") == call_id), None)


def _read_calls(content: object) -> tuple[Call, ...]:
    calls: list[Call] = []
    for use in _uses_in(content):
        calls.append(Call(use.get("id") or "", use.get("name") or "", parse_arguments(use.get("input")), len(calls)))
    return tuple(calls)
