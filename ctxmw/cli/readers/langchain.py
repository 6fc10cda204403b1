"""Dumped LangChain messages. Only the message classes are ever built, whatever class a dump names."""

from collections.abc import Callable, Sequence
from typing import Any

from ctxmw.cli.errors import WRONG_SHAPE, BadInput, at
from ctxmw.cli.readers.units import last_text, numbered, transcript_of
from ctxmw.cli.transcript import Transcript
from ctxmw.runtime.extras import needs

_TYPES = {
    "HumanMessage": "human",
    "AIMessage": "ai",
    "SystemMessage": "system",
    "ToolMessage": "tool",
    "FunctionMessage": "function",
    "ChatMessage": "chat",
}


def is_dumped(record: dict[str, Any]) -> bool:
    is_typed = record.get("type") in (*_TYPES.values(), "AIMessageChunk")
    return "lc" in record or (is_typed and ("role" not in record or record["type"] == "chat"))


def from_dumps(records: list[Any], place: Callable[[int], str] = numbered) -> Transcript:
    """Reads what `dumpd`, `messages_to_dict` and `model_dump` write, and the short forms that agents accept."""
    with needs("langchain-core"):
        from langchain_core.load import dumpd
        from langchain_core.messages import message_to_dict

        from ctxmw.integrations._langchain_messages import FORMAT

    units = []
    for position, record in enumerate(records):
        with at(place(position), *WRONG_SHAPE, NotImplementedError):
            units.append(_message(record))
    stored = {id(unit): record for unit, record in zip(units, records, strict=True)}

    def replace(refs: Sequence[int], new: list[Any], was_cut: bool) -> None:
        sample: dict[str, Any] = next(filter(is_dumped, records), {})
        dump = dumpd if "lc" in sample else message_to_dict if "data" in sample else lambda unit: unit.model_dump()
        # A changed message keeps the fields that LangChain does not know.
        kept: list[Any] = [records[ref] if ref >= 0 and is_dumped(records[ref]) else {} for ref in refs]
        records[:] = [stored.get(id(unit)) or old | dump(unit) for old, unit in zip(kept, new, strict=True)]

    fields = [record if isinstance(record, dict) else {} for record in records]
    transcript = transcript_of(
        "LangChain messages", FORMAT, units, fields, place=place, stored=records, replace=replace
    )
    transcript.model = last_text([unit.response_metadata.get(key) for unit in units for key in ("model", "model_name")])
    return transcript


def _message(record: Any) -> Any:
    from langchain_core.messages import convert_to_messages, messages_from_dict

    if not isinstance(record, dict) or not is_dumped(record):
        return convert_to_messages([record])[0]
    if "lc" in record:
        kind, fields = record["id"][-1].removesuffix("Chunk"), record["kwargs"]
    else:
        kind, fields = record["type"].replace("AIMessageChunk", "ai"), record.get("data", record)
    if (kind := _TYPES.get(kind, kind)) not in _TYPES.values():
        raise BadInput(f"it is a {kind:.60}, not a message")
    if calls := fields.get("tool_calls"):  # LangChain refuses a field of a call that it doesn't know
        fields = {**fields, "tool_calls": [{key: call.get(key) for key in ("name", "args", "id")} for call in calls]}
    return messages_from_dict([{"type": kind, "data": {**fields, "type": kind}}])[0]
