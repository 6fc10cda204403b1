"""A shorter layout for a result that is JSON. Every key and value stays, in its order and as it was written.

Indentation and escapes go, a list of like records names its keys once, and a document that was wrapped in an object
is shown as plain text. Tools often cut their own output short, so JSON that breaks off is laid out as far as it goes.
"""

import json
import re
from typing import Any

import msgspec

from ctxmw.engine.detect.side_effects import command_of, paths_of
from ctxmw.engine.detect.subjects import subjects
from ctxmw.engine.message import Call, Message
from ctxmw.engine.tokens import estimate

_SHORTEST = 1_000
"""Characters. Below this there is little to gain, and the model might as well see what the tool returned."""
_WORTH_IT = 0.9
"""The most that the new layout may take of the old one's tokens."""
_FEWEST_ROWS = 4
_MOST_COLUMNS = 12
"""A model matches a value to its key by counting, which it does badly in a wide row."""
_TABLES = "[JSON, with each list of like objects written as table(keys) and a row of values for each object]\n"
_LAST_RECORD = 3_000
"""Characters before a break in which to look for the end of the last whole record."""
# A redactor that runs after ctxmw knows a secret by the key beside it, so such a key never moves to a header.
_SECRET_KEY = re.compile(r"secret|passw|token|key|auth|credential|ssn", re.IGNORECASE)
_NEVER_JSON = re.compile(r"\.(?:xls\w?|ods|[ct]sv|pdf|docx?|pptx?|db|sqlite3?|parquet)$", re.IGNORECASE)
_OPENS = re.compile(r"\s*[\[{]")
_STRING_BODY = r'(?:[^"\\]++|\\["\\/nrt]|\\u(?!00[01])[\da-fA-F]{4})*+'
_WRAPPER = re.compile(rf'(?P<before>\s*\{{[^{{\[]{{0,200}}?": ?)"(?=[^"]{{200}}|[^"]*\\)(?P<text>{_STRING_BODY})"?')
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"|[][{}]')
_CLOSING = {"[": "]", "{": "}"}
_encode = msgspec.json.Encoder().encode


def may_gain(result: Message) -> bool:
    """A quick test that most results fail."""
    return len(result.text) >= _SHORTEST and _OPENS.match(result.text) is not None


def may_be_a_file(call: Call) -> bool:
    """Whether JSON in the call's result may be a file's own text, which an edit must quote to the last space."""
    named = paths_of(call) or (subjects(call) if command_of(call) else ())
    return not all(map(_NEVER_JSON.search, named))


def of_data(result: Message) -> str | None:
    """The result's text in the shorter layout, or None if that would gain little."""
    return _if_shorter(result.text, _laid_out(result.text, keeps_text=False))


def of_file(result: Message) -> str | None:
    """The same for what may be a file: only a wrapper is taken off, which shows the file as it really is."""
    return _if_shorter(result.text, _laid_out(result.text, keeps_text=True))


def _if_shorter(original: str, text: str) -> str | None:
    return text if text is not original and estimate(text) <= estimate(original) * _WORTH_IT else None


def _laid_out(text: str, *, keeps_text: bool) -> str:
    if len(text) < _SHORTEST or not _OPENS.match(text):
        return text
    try:
        if (wrapper := _WRAPPER.match(text)) and len(wrapper["text"]) > len(text) * 3 // 4:
            inner = json.loads(f'"{wrapper["text"]}"', strict=False)
            inner = inner if keeps_text else _laid_out(inner, keeps_text=False)
            return f'{wrapper["before"]}"""\n{inner}\n"""{text[wrapper.end() :]}'
        return text if keeps_text else _compact(text)
    except (ValueError, RecursionError):  # not JSON, or JSON that would not come back the same
        return text


def _compact(text: str) -> str:
    end, closing = len(text), ""
    try:
        value = _parse(text)
    except json.JSONDecodeError as error:
        end, closing = _last_whole_record(text, error.pos)
        value = _parse(text[:end] + closing)
    tables: list[object] = []
    body = _encode(_with_tables(value, tables)).decode()
    return (_TABLES if tables else "") + body[: len(body) - len(closing)] + text[end:]


def _last_whole_record(text: str, broken_at: int) -> tuple[int, str]:
    """Where the outermost record near the break ends, and the brackets that are open there, as they would close."""
    closing, best = "", (0, "")
    for token in _STRING_OR_BRACKET.finditer(text, 0, broken_at):
        if token[0] in _CLOSING:
            closing = _CLOSING[token[0]] + closing
        elif token[0] == closing[:1]:
            closing = closing[1:]
            if best[0] < broken_at - _LAST_RECORD or len(closing) <= len(best[1]) or not best[0]:
                best = token.end(), closing
    return best


def _parse(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_object, parse_float=msgspec.Raw, parse_constant=msgspec.Raw)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


def _with_tables(value: Any, tables: list[object]) -> Any:
    """`tables` collects the lists that became tables."""
    if isinstance(value, dict):
        return {key: _with_tables(item, tables) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    items = [_with_tables(item, tables) for item in value]
    if not _is_table(items):
        return items
    tables.append(value)
    rows = b",\n".join([_encode(list(item.values())) for item in items])
    return msgspec.Raw(b"table(%s)[\n%s]" % (_encode(list(items[0]))[1:-1], rows))


def _is_table(items: list[Any]) -> bool:
    if len(items) < _FEWEST_ROWS or not all(isinstance(item, dict) for item in items):
        return False
    keys = list(items[0])
    is_plain = 0 < len(keys) <= _MOST_COLUMNS and not any(map(_SECRET_KEY.search, keys))
    return is_plain and all(list(item) == keys for item in items)
