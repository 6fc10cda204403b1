"""Find the lists of messages in a JSON file: bare, one message a line, or anywhere inside other JSON."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from ctxmw.cli.errors import BadInput
from ctxmw.cli.readers import langchain, message_list
from ctxmw.cli.readers.fields import Json, find
from ctxmw.cli.readers.json_file import JsonFile
from ctxmw.cli.readers.misreading import READS
from ctxmw.cli.transcript import Transcript
from ctxmw.engine.message import strings_in
from ctxmw.formats.openai_chat import ROLES

_LIST_KEYS = ("messages", "input", "contents")
"""Where a request's body has its messages."""


def conversations(file: JsonFile) -> dict[str, Callable[[], Transcript]]:
    values = file.values
    if len(values) == 1 and isinstance(values[0], list) and not _starts_with_message(values[0]):
        values = values[0] if values[0] and any(map(_has_lists, values[0])) else values
    if values and is_message(values[0]):
        return {"1": functools.partial(message_list.read, values, {}, lambda ref: f"line {file.lines[ref]}")}
    found = [list(lists_in(value)) for value in values]
    if values and not any(found):
        said = [entry["message"] for entry in file.as_entries().values if is_message(find(entry, "message"))]
        return {"1": functools.partial(_joined, [said])} if said else _refuse()
    pieces = [[record for _, records, _ in lists for record in records] for lists in found if lists]
    if any(map(_answers, pieces, pieces[1:])):
        return {"1": functools.partial(_joined, pieces)}
    loaders: dict[str, Callable[[], Transcript]] = {}
    for number, (value, lists) in enumerate(zip(values, found, strict=True), 1):
        if not lists and not _is_unstarted(value):
            loaders[str(number)] = _refuse
        if [path[path.rfind(".") :] for path, _, _ in lists] == [".input", ".output"] and _is_reply(lists[1][1][0]):
            loaders[str(number)] = functools.partial(_joined, [lists[0][1], lists[1][1]], lists[0][2])
            continue
        for path, records, body in lists:
            name = str(number) if len(lists) < 2 else f"{number}{path}" if len(values) > 1 else path.lstrip(".")
            loaders[name] = functools.partial(message_list.read, records, body)
    return loaders


def _answers(earlier: list[Any], later: list[Any]) -> bool:
    """Whether an entry begins with the result of the last one's call, as in a log of LangGraph's updates."""
    call_id = find(later[0], "toolCallId", "kwargs.toolCallId", "data.toolCallId") if later else None
    return isinstance(call_id, str) and bool(earlier) and call_id in strings_in(earlier[-1])


def _is_reply(record: Json) -> bool:
    """An output that begins otherwise repeats its input, as a graph's does."""
    return not langchain.is_dumped(record) and record.get("role", "assistant") == "assistant"


def _joined(pieces: list[list[Any]], body: Json | None = None) -> Transcript:
    transcript = message_list.read([record for records in pieces for record in records], body or {})
    transcript.awaits_results = body is not None  # a request and its reply
    if original := transcript.original:
        transcript.original = original._replace(doubt="its messages are spread among a log's other entries")
    return transcript


def _is_unstarted(value: object) -> bool:
    """As the oldest state in a LangGraph thread's history is."""
    return bool(find(value, "messages", "values.messages") == [])


def _refuse() -> NoReturn:
    raise BadInput(f"it holds no list of messages. {READS}")


def lists_in(value: object, path: str = "") -> Iterator[tuple[str, list[Any], Json]]:
    """Each list of messages, with its path and the object that holds it."""
    if isinstance(value, list):
        if _starts_with_message(value) or not (value or path):
            yield path, value, {}
        else:
            for position, item in enumerate(value, 1):
                yield from lists_in(item, f"{path}.{position}")
    elif isinstance(value, dict) and not is_message(value):
        # The nearest list is the conversation. Deeper ones, as in the steps of SWE-agent's runs, repeat parts of it.
        keys = [key for key, item in value.items() if _starts_with_message(item)]
        keys.sort(key=lambda key: key not in _LIST_KEYS)
        for key in [key for key in keys if key not in message_list.SYSTEM] or keys:
            yield f"{path}.{key}", value[key], value
        for key, item in () if keys else value.items():
            yield from lists_in(item, f"{path}.{key}")


def is_message(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    is_item = isinstance(value.get("type"), str) and ("call_id" in value or value["type"] == "reasoning")
    is_dumped = langchain.is_dumped(value) and not value.keys().isdisjoint(("content", "data", "kwargs"))
    has_role = "role" in value and ("content" in value or value["role"] in (*ROLES, "user"))  # people have roles too
    return is_item or is_dumped or has_role or "parts" in value


def _starts_with_message(value: object) -> bool:
    return isinstance(value, list) and bool(value) and is_message(value[0])


def _has_lists(value: object) -> bool:
    return any(lists_in(value, "."))
