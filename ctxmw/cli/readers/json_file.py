"""JSON and JSON Lines, gzipped or not: read within limits, and written back in the same layout."""

import codecs
import gzip
import io
import json
import re
import zlib
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Self

from ctxmw.cli.errors import BadInput, at

MOST_BYTES = 256 * 2**20
MOST_DEPTH = 100

_GZIP = b"\x1f\x8b"
_GAP = re.compile(r"[\s\ufeff]*")
_TOO_DEEP = f"it is nested more than {MOST_DEPTH} levels deep"


@dataclass
class JsonFile:
    values: list[Any] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    """The line on which each value starts."""
    gzipped: bool = False
    indented: bool = False
    cut_line: int = 0
    """The number of a last line that was cut off, and so left out."""

    @classmethod
    def read(cls, stream: BinaryIO, *, takes_strings: bool = False) -> Self:
        data = stream.read(MOST_BYTES + 1)
        file = cls(gzipped=data.startswith(_GZIP))
        with at("it can't be unpacked", EOFError, zlib.error, gzip.BadGzipFile):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MOST_BYTES + 1) if file.gzipped else data
        if len(data) > MOST_BYTES:
            raise BadInput(f"it is larger than the limit of {MOST_BYTES >> 20} MiB, unpacked")
        try:
            # Not final: a crash can cut the last character in half.
            text = codecs.getincrementaldecoder(json.detect_encoding(data))().decode(data)
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise BadInput(f"line {line}: it is not UTF-8 text. Save it as UTF-8.") from error
        del data  # or three copies of a large file would be held at once
        file._parse(text, takes_strings)
        return file

    def as_entries(self) -> "JsonFile":
        """The same for a log and for a list of its entries, as `jq --slurp` makes. It shares this file's values."""
        if len(self.values) == 1 and isinstance(entries := self.values[0], list):
            return JsonFile(entries, self.lines * len(entries))
        return self

    def dump(self) -> bytes:
        indent = 2 if self.indented else None
        text = "".join(json.dumps(value, ensure_ascii=False, indent=indent) + "\n" for value in self.values)
        data = text.encode(errors="backslashreplace")  # which spells a lone surrogate as JSON does
        return gzip.compress(data, 6, mtime=0) if self.gzipped else data

    def _parse(self, text: str, takes_strings: bool) -> None:
        decoder, start, end, line = json.JSONDecoder(), 0, 0, 1
        while (following := _after_gap(text, end)) < len(text):
            line += text.count("\n", start, following)
            start = following
            try:
                value, end = decoder.raw_decode(text, start)
            except json.JSONDecodeError as error:
                if self.values and _is_cut_line(text[start:].rstrip(), error.pos - start, error.msg):
                    self.cut_line = line
                    return
                cause = "it ends too soon" if error.pos >= len(text.rstrip()) else error.msg.removesuffix(" at")
                raise BadInput(f"line {error.lineno}, column {error.colno}: it is not JSON ({cause})") from error
            except RecursionError as error:
                raise BadInput(f"line {line}: {_TOO_DEEP}") from error
            except ValueError as error:
                raise BadInput(f"line {line}: a number has too many digits") from error
            with at(f"line {line}"):
                check_depth(value)
                if not (isinstance(value, dict | list) or (takes_strings and isinstance(value, str))):
                    raise BadInput("it is neither an object nor a list")
            self.values.append(value)
            self.lines.append(line)
        self.indented = len(self.values) == 1 and text.find("\n", start, end) >= 0


def check_depth(value: object) -> None:
    level = [value]
    for _ in range(MOST_DEPTH + 1):
        nested = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not nested:
            return
        level = [item for items in nested for item in items]
    raise BadInput(_TOO_DEEP)


def _is_cut_line(rest: str, failed_at: int, cause: str) -> bool:
    """A last line that is whole but malformed is an error like any other."""
    ran_out = failed_at >= len(rest) or cause.startswith("Unterminated") or not rest.endswith(("}", "]"))
    return ran_out and rest.startswith(("{", "[")) and "\n" not in rest


def _after_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position
