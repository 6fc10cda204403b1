"""Lists of OpenAI, Anthropic or LangChain messages: bare, one a line, or inside a request's body."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from ctxmw.cli.errors import WRONG_SHAPE, BadInput, at
from ctxmw.cli.readers import langchain
from ctxmw.cli.readers.json_file import JsonFile
from ctxmw.cli.readers.units import last_text, transcript_of
from ctxmw.cli.transcript import Transcript
from ctxmw.formats import anthropic_messages, openai_responses
from ctxmw.formats.blocks import read_content
from ctxmw.formats.openai_chat import CHAT
from ctxmw.runtime.host import PLAN_KEY, Format, Tool

_LIST_KEYS = ("messages", "input")


class _Dialect(NamedTuple):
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


_CHAT = _Dialect("OpenAI chat messages", CHAT)
_RESPONSES = _Dialect("OpenAI Responses items", openai_responses.RESPONSES, _split_items, openai_responses.join)
_ANTHROPIC = _Dialect(
    "Anthropic messages", anthropic_messages.MESSAGES, anthropic_messages.split, anthropic_messages.join
)


class _Shape(msgspec.Struct):
    """What the formats take for granted, since an SDK has checked it before they see a message."""

    role: Literal["system", "developer", "user", "assistant", "model", "tool", "function"]
    content: str | list[Any] | dict[str, Any] | None = None
    tool_calls: list[dict[str, Any]] | None = None


def conversations(file: JsonFile) -> dict[str, Callable[[], Transcript]]:
    values = file.values
    if len(values) == 1 and isinstance(values[0], list) and values[0] and all(map(_is_conversation, values[0])):
        values = values[0]
    if values and not _is_conversation(values[0]):
        return {"1": functools.partial(_read, values, {}, lambda position: f"line {file.lines[position]}")}
    return {str(number): functools.partial(_unwrap, value) for number, value in enumerate(values, 1)}


def _is_conversation(value: object) -> bool:
    return isinstance(value, list) or _list_in(value) is not None


def _list_in(value: object) -> list[Any] | None:
    lists = (value.get(key) for key in _LIST_KEYS) if isinstance(value, dict) and "role" not in value else ()
    return next((found for found in lists if isinstance(found, list)), None)


def _unwrap(value: Any) -> Transcript:
    records, body = (value, {}) if isinstance(value, list) else (_list_in(value), value)
    if records is None:
        raise BadInput('it has no list under "messages"')
    return _read(records, body, lambda position: f"message {position + 1}")


def _read(records: list[Any], body: dict[str, Any], place: Callable[[int], str]) -> Transcript:
    if not records:
        raise BadInput("it holds no messages")
    for position, record in enumerate(records):
        if not isinstance(record, dict):
            raise BadInput(f"{place(position)}: it is not a JSON object")
    if any(map(langchain.is_dumped, records)):
        transcript = langchain.from_dumps(records, place)
    else:
        transcript = _from_wire(records, place)
    with at("its system prompt or tools", *WRONG_SHAPE):
        system = read_content("system", body.get("system") or body.get("instructions")).text
        transcript.tools = tuple(Tool.of(_tool_name(tool), tool) for tool in body.get("tools") or ())
    transcript.system = "\n".join(filter(None, [system, transcript.system]))
    transcript.model = last_text([transcript.model, body.get("model")])
    transcript.plan = body.get(PLAN_KEY)
    return transcript


def _from_wire(records: list[Any], place: Callable[[int], str]) -> Transcript:
    dialects = [_dialect_of(record) for record in records]
    dialect = next(filter(None, dialects), _CHAT)
    for position, record in enumerate(records):
        with at(place(position), msgspec.ValidationError):
            if (own := dialects[position]) and own is not dialect:
                raise BadInput(f"it is one of {own.kind}, among {dialect.kind}")
            _check(record, dialect)
    with at("a message", *WRONG_SHAPE):
        units = dialect.split(records)
    fields = [unit[0] if isinstance(unit, list) else unit for unit in units]
    positions = {id(record): position for position, record in enumerate(records)}

    def place_of_unit(ref: int) -> str:
        return place(positions[id(fields[ref])]) if id(fields[ref]) in positions else f"the result at ref {ref}"

    def replace(refs: Sequence[int], new: list[Any], was_cut: bool) -> None:
        records[:] = dialect.join(new)

    transcript = transcript_of(dialect.kind, dialect.format, units, fields=fields, place=place_of_unit, replace=replace)
    transcript.model = last_text([record.get("model") for record in records])
    return transcript


def _check(record: dict[str, Any], dialect: _Dialect) -> None:
    if dialect is _RESPONSES and "role" not in record and isinstance(record.get("type"), str):
        return
    if "role" not in record:
        raise BadInput('it has neither a "role" nor a list under "messages", so it is no format that ctxmw reads')
    has_calls = any(key in record for key in ("tool_calls", "function_call", "refusal", "audio"))
    if not (msgspec.convert(record, _Shape).role == "assistant" and has_calls) and "content" not in record:
        raise BadInput('it has no "content"')


def _dialect_of(record: dict[str, Any]) -> _Dialect | None:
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
    return str(tool.get("function", tool).get("name") or "") if isinstance(tool, dict) else str(tool)
