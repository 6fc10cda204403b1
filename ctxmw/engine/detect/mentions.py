"""Which files and lines a call or a message is about, whatever the tools are called."""

import re

from ctxmw.engine.message import Call, Message, has_body, strings_in

_PATH = re.compile(r"(?:[A-Za-z]:)?[\w./\\~@+\[\]()-]{0,300}[\w\])]\.[A-Za-z]\w{0,7}")
_FILE_NAME = re.compile(r"(?<![\w.-])[\w.-]{1,80}\.[A-Za-z]\w{0,7}\b(?![/.(]\w)")
_ID = re.compile(r"(?<![\w@.-])(?=[\w.-]{0,80}[\d@])\w[\w@.-]{2,80}\w")
_FIELD = re.compile(r"""[^"',;|\t\n\\]+""")
_FIELD_LENGTHS = range(4, 80)
_SCANNED = 600
_LINE_PREFIX = "0123456789→:|+- \t"
_DISTINCTIVE = 24
_LONGEST = 120_000


def is_path(text: str) -> bool:
    return len(text) < 300 and _PATH.fullmatch(text) is not None


def target_file(call: Call) -> str:
    """The name of the file that is one of the call's arguments, or ""."""
    paths = (value for value in call.arguments.values() if isinstance(value, str) and is_path(value))
    return next(paths, "").replace("\\", "/").rpartition("/")[2]


def files_of(call: Call) -> frozenset[str]:
    """The names of the files that a call is about: its target, or else those that its command mentions."""
    if name := target_file(call):
        return frozenset([name])
    return frozenset(name for text in strings_in(call.arguments) for name in _FILE_NAME.findall(text[:_SCANNED]))


def files_mentioned(message: Message) -> frozenset[str]:
    return frozenset(_FILE_NAME.findall(message.text[: 4 * _SCANNED])).union(*map(files_of, message.calls))


def files_written(message: Message) -> frozenset[str]:
    return frozenset().union(*(files_of(call) for call in message.calls if has_body(call)))


def line_hashes(message: Message) -> frozenset[int]:
    """Hashes of its distinctive lines, less line numbers and diff marks, so that a quote matches its source."""
    texts = [message.text, *strings_in([call.arguments for call in message.calls])]
    lines = "\n".join([text[:_LONGEST] for text in texts if "\n" in text]).splitlines()
    return frozenset([hash(bare) for line in lines if len(bare := line.lstrip(_LINE_PREFIX).rstrip()) >= _DISTINCTIVE])


def keys_in_calls(message: Message) -> frozenset[int]:
    """Hashes of what its calls may have taken from a record: ids, addresses and short values. Files don't count."""
    texts = (text[:_SCANNED] for call in message.calls for text in strings_in(call.arguments))
    keys = (key for text in texts for key in (text, *_ID.findall(text)))
    return frozenset(hash(key) for key in keys if len(key) in _FIELD_LENGTHS and ("@" in key or not is_path(key)))


def keys_in_result(result: Message) -> frozenset[int]:
    """Hashes of its ids, addresses and cells."""
    text = result.text[:_LONGEST]
    return frozenset(map(hash, [*_ID.findall(text), *map(str.strip, _FIELD.findall(text))]))
