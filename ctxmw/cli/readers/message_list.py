"""One list of messages, in whichever dialect it is spelled."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from ctxmw.cli.errors import WRONG_SHAPE, BadInput, at
from ctxmw.cli.readers import dialects, langchain
from ctxmw.cli.readers.fields import Json, find
from ctxmw.cli.readers.misreading import READS
from ctxmw.cli.readers.units import last_text, numbered, transcript_of
from ctxmw.cli.transcript import NEUTRAL, Transcript
from ctxmw.engine.message import Message
from ctxmw.formats import anthropic_messages, openai_responses
from ctxmw.formats.blocks import read_content
from ctxmw.formats.openai_chat import CHAT
from ctxmw.runtime.host import PLAN_KEY, Format, Tool

SYSTEM = ("system", "instructions", "systemInstruction", "config.systemInstruction")
_TOOLS = ("tools", "toolConfig.tools", "config.tools")
_HELD_BY_PROVIDER = ("previousResponseId", "conversation.id", "conversation")


class _Wire(NamedTuple):
    """A dialect that an adapter speaks, and that can therefore be written too."""

    kind: str
    format: Format[Any]
    split: Callable[[list[Any]], list[Any]] = list
    join: Callable[[list[Any]], list[Any]] = list


def _split_items(items: list[Any]) -> list[Any]:
    """An empty message would go unseen among an answer's other items. Reasoning must stay with what follows it."""
    units: list[Any] = []
    for unit in openai_responses.split(items):
        if isinstance(unit, list) and all(item.get("type") != "reasoning" for item in unit):
            units += [[item] for item in unit if item.get("content") == ""]
            unit = [item for item in unit if item.get("content") != ""]
        units += [unit] if unit else []
    return units


_CHAT = _Wire("OpenAI chat messages", CHAT)
_RESPONSES = _Wire("OpenAI Responses items", openai_responses.RESPONSES, _split_items, openai_responses.join)
_ANTHROPIC = _Wire("Anthropic messages", anthropic_messages.MESSAGES, anthropic_messages.split, anthropic_messages.join)


class _Shape(msgspec.Struct):
    """What the formats take for granted, since an SDK has checked it before they see a message."""

    role: Literal["system", "developer", "user", "assistant", "model", "tool", "function"]
    content: str | list[Any] | dict[str, Any] | None = None
    tool_calls: list[dict[str, Any]] | None = None


def read(records: list[Any], body: Json, place: Callable[[int], str] = numbered) -> Transcript:
    """`body` is the object that holds the list, which may be a request with a system prompt, tools and a model."""
    if not records:
        raise BadInput("it holds no messages")
    for position, record in enumerate(records):
        if not isinstance(record, dict):
            raise BadInput(f"{place(position)}: it is not a JSON object")
    if any(langchain.is_dumped(record) or record.get("role") in ("human", "ai") for record in records):
        transcript = langchain.from_dumps(records, place)
    elif dialect := dialects.dialect_of(records):
        transcript = _converted(dialect, records, place)
    else:
        transcript = _from_wire(records, place)
    with at("its system prompt or tools", *WRONG_SHAPE):
        system = find(body, *SYSTEM)
        system = read_content("system", find(system, "parts") or system).text
        groups = (find(tool, "functionDeclarations") or [tool] for tool in find(body, *_TOOLS) or ())
        transcript.tools = tuple(Tool.of(_tool_name(tool), tool) for group in groups for tool in group)
    transcript.system = "\n".join(filter(None, [system, transcript.system]))
    models = [record.get("model") for record in records]
    transcript.model = last_text([*models, transcript.model, find(body, "model", "modelId")])
    transcript.plan = body.get(PLAN_KEY)
    if transcript.original and isinstance(find(body, *_HELD_BY_PROVIDER), str):
        transcript.original = transcript.original._replace(doubt="it goes on from messages that the provider holds")
    return transcript


def _converted(dialect: dialects.Dialect, records: list[Json], place: Callable[[int], str]) -> Transcript:
    messages, positions = list[Message](), list[int]()
    for position, record in enumerate(records):
        with at(f"{place(position)}, read as one of {dialect.kind}", *WRONG_SHAPE):
            messages += dialect.read(record)
        positions += [position] * (len(messages) - len(positions))
    fields = [records[position] for position in positions]
    return transcript_of(
        dialect.kind,
        NEUTRAL,
        dialects.with_ids(messages),
        fields,
        place=lambda ref: place(positions[ref]),
        stored=fields,
    )


def _from_wire(records: list[Any], place: Callable[[int], str]) -> Transcript:
    wires = [_wire_of(record) for record in records]
    wire = next(filter(None, wires), _CHAT)
    for position, record in enumerate(records):
        with at(place(position), msgspec.ValidationError):
            if (own := wires[position]) and own is not wire:
                raise BadInput(f"it is one of {own.kind}, among {wire.kind}")
            _check(record, wire)
    with at("a message", *WRONG_SHAPE):
        units = wire.split(records)
    fields = [unit[0] if isinstance(unit, list) else unit for unit in units]
    positions = {id(record): position for position, record in enumerate(records)}

    def place_of_unit(ref: int) -> str:
        return place(positions[id(fields[ref])]) if id(fields[ref]) in positions else f"the item at ref {ref}"

    def replace(refs: Sequence[int], new: list[Any], was_cut: bool) -> None:
        records[:] = wire.join(new)

    return transcript_of(wire.kind, wire.format, units, fields, place=place_of_unit, stored=units, replace=replace)


def _check(record: dict[str, Any], wire: _Wire) -> None:
    if wire is _RESPONSES and "role" not in record and isinstance(record.get("type"), str):
        if record["type"] == "function_call" and "call_id" not in record:
            raise BadInput(f'it is a call with no "call_id", in a spelling that ctxmw does not read. {READS}')
        return
    if "role" not in record:
        raise BadInput(f'it has no "role". {READS}')
    has_calls = any(key in record for key in ("tool_calls", "function_call", "refusal", "audio"))
    if not (msgspec.convert(record, _Shape).role == "assistant" and has_calls) and "content" not in record:
        raise BadInput(f'it has no "content". {READS}')


def _wire_of(record: dict[str, Any]) -> _Wire | None:
    """None for a message that all of them spell alike."""
    if record.get("tool_calls") or record.get("role") == "tool":
        return _CHAT
    content = record.get("content")
    kinds = [block.get("type") for block in content if isinstance(block, dict)] if isinstance(content, list) else []
    is_item = "role" not in record and ("call_id" in record or record.get("type") == "reasoning")
    if is_item or "input_text" in kinds or "output_text" in kinds:
        return _RESPONSES
    return _ANTHROPIC if "tool_use" in kinds or "tool_result" in kinds else None


def _tool_name(tool: Any) -> str:
    return str(find(tool, "function.name", "toolSpec.name", "name") or "") if isinstance(tool, dict) else str(tool)
