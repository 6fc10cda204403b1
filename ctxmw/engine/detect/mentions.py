"""Which files, lines and records a call or a message is about. The working set is built from these."""

import re
from itertools import filterfalse

from ctxmw.engine.message import Call, Message, has_body, strings_in
from ctxmw.engine.paths import FILE_NAME, is_path

_ID = re.compile(r"(?<![\w@.-])(?=[\w.-]{0,80}[\d@])\w[\w@.-]{2,80}\w")
_FIELD_SEPARATORS = "\"',;|\t\\"
_LINE_PREFIX = "0123456789→:|+- \t"
_FIELD_LENGTHS = range(4, 80)
"""A shorter value matches by chance, and a longer one is prose and not a key."""
_SHORTEST_LINE = 24
"""Characters. Shorter lines, such as "return None", occur in every file."""

# Characters that are read. A command or a remark names its subject early, and the rest may be a whole file.
_SCANNED_ARGUMENT = 600
_SCANNED_TEXT = 2_400
_SCANNED_RESULT = 120_000


def target_file(call: Call) -> str:
    """The name of the file that is one of the call's arguments, or ""."""
    paths = (value for value in call.arguments.values() if isinstance(value, str) and is_path(value))
    return next(paths, "").replace("\\", "/").rpartition("/")[2]


def files_of(call: Call) -> frozenset[str]:
    """The names of the files that a call is about: its target, or else those that its command mentions."""
    if name := target_file(call):
        return frozenset([name])
    return frozenset(
        name for text in strings_in(call.arguments) for name in FILE_NAME.findall(text[:_SCANNED_ARGUMENT])
    )


def files_mentioned(message: Message) -> frozenset[str]:
    """The names of the files in a message's text and in its calls."""
    return frozenset(FILE_NAME.findall(message.text[:_SCANNED_TEXT])).union(*map(files_of, message.calls))


def files_written(message: Message) -> frozenset[str]:
    """The names of the files that its calls send a body of text to."""
    return frozenset().union(*(files_of(call) for call in message.calls if has_body(call)))


def line_hashes(message: Message) -> frozenset[int]:
    """Hashes of its distinctive lines, less line numbers and diff marks, so that a quote matches its source."""
    texts = [message.text, *strings_in([call.arguments for call in message.calls])]
    lines = "\n".join([text[:_SCANNED_RESULT] for text in texts if "\n" in text]).splitlines()
    return frozenset(
        [hash(bare) for line in lines if len(bare := line.lstrip(_LINE_PREFIX).rstrip()) >= _SHORTEST_LINE]
    )


def keys_in_calls(message: Message) -> frozenset[int]:
    """Hashes of what its calls may have taken from a record: ids, addresses and short values. Files don't count."""
    texts = (text[:_SCANNED_ARGUMENT] for call in message.calls for text in strings_in(call.arguments))
    keys = (key for text in texts for key in (text, *_ID.findall(text)))
    return frozenset(hash(key) for key in keys if len(key) in _FIELD_LENGTHS and ("@" in key or not is_path(key)))


def keys_in_result(result: Message) -> frozenset[int]:
    """Hashes of a result's ids, addresses and table cells, to match with `keys_in_calls`."""
    text = result.text[:_SCANNED_RESULT]
    for separator in _FIELD_SEPARATORS:
        text = text.replace(separator, "\n")
    fields = set(text.split("\n"))
    # The search for ids is slow, so it is spared repeats and plain words, which are most of any text.
    words = filterfalse(str.isalpha, set(" ".join(fields).split()))
    return frozenset(map(hash, [*_ID.findall(" ".join(words)), *map(str.strip, fields)]))
