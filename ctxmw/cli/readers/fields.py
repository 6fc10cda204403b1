"""Fields of stored JSON, which one SDK spells in camel case and another in snake case."""

import functools
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ctxmw.cli.readers.json_file import check_depth
from ctxmw.formats.blocks import parse_json

Json = dict[str, Any]


def find(record: object, *paths: str) -> Any:
    """The value at the first of the dotted paths that has one, or None. Write the paths in camel case."""
    for path in paths:
        value = record
        for camel, snake in _spellings(path):
            value = value.get(camel, value.get(snake)) if isinstance(value, Mapping) else None
        if value is not None:
            return value
    return None


def decoded(value: Any) -> Any:
    """Exports often hold JSON as text, and some encode it twice."""
    with suppress(ValueError, RecursionError):
        while isinstance(value, str) and value.startswith(("{", "[", '"')):
            check_depth(value := parse_json(value))
    return value


@functools.cache
def _spellings(path: str) -> list[tuple[str, str]]:
    return [(key, re.sub("(?=[A-Z])", "_", key).lower()) for key in path.split(".")]
