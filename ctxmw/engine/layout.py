"""A shorter layout for a result that is JSON, or numbered lines. Every key, value and number stays as it was written.

Indentation and escapes go, a list of like records gives what they share once, and a document that was wrapped in an
object is shown as plain text. Tools often cut their own output short, so JSON that breaks off is laid out as far as it
goes. Numbered lines lose only the spaces before their numbers.
"""

import json
import re
from typing import Any

import msgspec

from ctxmw.engine.detect.mentions import files_of
from ctxmw.engine.detect.side_effects import command_of, paths_of
from ctxmw.engine.message import Call, Message
from ctxmw.engine.tokens import estimate

_SHORTEST = 1_000
"""Characters. Below this there is little to gain, and the model might as well see what the tool returned."""
_LEAST_SAVED = 200
"""Tokens. A smaller saving is not worth showing the model an unfamiliar form."""
_LONGEST_HEADER = 300
"""Characters that a tool may print before the first numbered line."""
_WRAPPED_SHARE = 0.75
"""An object is a mere wrapper if one string makes up more of it than this."""
_FEWEST_ROWS = 4
"""With fewer records, a table saves less than its explanation costs."""
_MOST_COLUMNS = 12
"""A model matches a value to its key by counting, which it does badly in a wide row."""
TABLES = "[JSON. objects(...)[...] is a list: each_has gives shared fields, columns the keys of each row.]\n"
_LAST_RECORD = 0.9
"""In JSON that breaks off, the last whole record is looked for after this share of the text."""
# A redactor that runs after ctxmw knows a secret by the key beside it, so such a key never moves to a header.
_SECRET_KEY = re.compile(r"secret|passw|token|key|auth|credential|ssn", re.IGNORECASE)
_NEVER_JSON = re.compile(r"\.(?:xls\w?|ods|[ct]sv|pdf|docx?|pptx?|db|sqlite3?|parquet)$", re.IGNORECASE)
_OPENS = re.compile(r"\s*[\[{]")
_STRING_BODY = r'(?:[^"\\]++|\\["\\/nrt]|\\u(?!00[01])[\da-fA-F]{4})*+'
_WRAPPER = re.compile(rf'(?P<before>\s*\{{[^{{\[]{{0,200}}?": ?)"(?=[^"]{{200}}|[^"]*\\)(?P<text>{_STRING_BODY})"?')
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]')  # the text may break off within a string
_CLOSING = {"[": "]", "{": "}"}
_PADDING = re.compile(r"^ ++(?=\d++[→\t])", re.MULTILINE)
"""What `cat -n` and many a `read_file` put before a line's number. It takes two tokens a line."""
_encode = msgspec.json.Encoder().encode


def may_gain(result: Message) -> bool:
    """Whether the result may have a shorter layout. This is a quick test, which most results fail."""
    text = result.text
    return len(text) >= _SHORTEST and bool(_OPENS.match(text) or _PADDING.search(text, 0, _LONGEST_HEADER))


def may_be_a_file(call: Call) -> bool:
    """Whether JSON in the call's result may be a file's own text, which an edit must quote to the last space."""
    named = paths_of(call) or (files_of(call) if command_of(call) else ())
    return not all(map(_NEVER_JSON.search, named))


def of_data(result: Message, *, keeps_text: bool = False) -> str | None:
    """The result's text in the shorter layout, or None if that would gain little."""
    text = _laid_out(result.text, keeps_text=keeps_text)
    unpadded, lines = _PADDING.subn("", text)
    if 2 * lines >= _LEAST_SAVED:
        return unpadded
    return text if text is not result.text and estimate(result.text) - estimate(text) >= _LEAST_SAVED else None


def of_file(result: Message) -> str | None:
    """The same for what may be a file: only what the tool added is taken off, which shows the file as it really is."""
    return of_data(result, keeps_text=True)


def _laid_out(text: str, *, keeps_text: bool) -> str:
    if len(text) < _SHORTEST or not _OPENS.match(text):
        return text
    try:
        if (wrapper := _WRAPPER.match(text)) and len(wrapper["text"]) > len(text) * _WRAPPED_SHARE:
            inner = json.loads(f'"{wrapper["text"]}"', strict=False)
            inner = inner if keeps_text else _laid_out(inner, keeps_text=False)
            return f'{wrapper["before"]}"""\n{inner}\n"""{text[wrapper.end() :]}'
        return text if keeps_text else _compact(text)
    except (ValueError, RecursionError):  # not JSON, or JSON that would not come back the same
        return text


def _compact(text: str) -> str:
    """The JSON without indentation and with tables. Whatever follows its last whole record stays as it is."""
    end, closing = len(text), ""
    try:
        value = _parse(text)
    except json.JSONDecodeError as error:
        end, closing = _last_whole_record(text, error.pos)
        value = _parse(text[:end] + closing)
    body = _encode(_with_tables(value, len(closing))).decode()
    has_tables = "\n" in body  # compact JSON has no line break of its own
    return (TABLES if has_tables else "") + body[: len(body) - len(closing)] + text[end:]


def _last_whole_record(text: str, broken_at: int) -> tuple[int, str]:
    """Where the outermost record near the break ends, and the brackets that are open there, as they would close."""
    closing, best = "", (0, "")
    for token in _STRING_OR_BRACKET.finditer(text, 0, broken_at):
        if token[0] in _CLOSING:
            closing = _CLOSING[token[0]] + closing
        elif token[0] == closing[:1]:
            closing = closing[1:]
            if best[0] < broken_at * _LAST_RECORD or len(closing) <= len(best[1]):
                best = token.end(), closing
    return best


def _parse(text: str) -> Any:
    """Numbers stay as written: 1.10 and a 20-digit id would not survive as floats."""
    return json.loads(
        text, object_pairs_hook=_object, parse_int=msgspec.Raw, parse_float=msgspec.Raw, parse_constant=msgspec.Raw
    )


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


def _with_tables(value: Any, unclosed: int = 0) -> Any:
    """The value with each list of like records as a table.

    `unclosed` counts the brackets at its end that were supplied to parse a text that broke off.
    """
    if not isinstance(value, dict | list):
        return value
    children = list(value.values() if isinstance(value, dict) else value)
    items = [_with_tables(item, (unclosed - 1) * (n == len(children))) for n, item in enumerate(children, 1)]
    if isinstance(value, dict):
        return dict(zip(value, items, strict=True))
    # A record that breaks off must stay as it is, since its text goes on after it.
    if unclosed > 1 or len(items) < _FEWEST_ROWS or not all(isinstance(item, dict) for item in items):
        return items
    return msgspec.Raw(table) if (table := _table(items)) else items


def _table(records: list[dict[str, Any]]) -> bytes | None:
    """The records with what they have in common said once: their keys, or whole fields. None if that is nothing."""
    rows = [{key: msgspec.Raw(_encode(item)) for key, item in record.items()} for record in records]
    common = {key: item for key, item in rows[0].items() if all(row.get(key) == item for row in rows)}
    rows = [{key: item for key, item in row.items() if key not in common} for row in rows]
    keys, header = list(rows[0]), [b"each_has=" + _encode(common)] if common else []
    is_plain = 0 < len(keys) <= _MOST_COLUMNS and not any(map(_SECRET_KEY.search, keys))
    if is_plain and all(list(row) == keys for row in rows):
        header.append(b"columns=" + _encode(keys))
        lines = [_encode(list(row.values())) for row in rows]
    else:
        lines = list(map(_encode, rows))
    return b"objects(%s)[\n%s]" % (b", ".join(header), b",\n".join(lines)) if header else None
