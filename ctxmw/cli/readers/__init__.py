"""Read conversations from the files that people have. Nothing in a file is ever run or written to."""

import difflib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ctxmw.cli.errors import BadInput, at
from ctxmw.cli.readers import database, message_list, pi
from ctxmw.cli.readers.json_file import JsonFile
from ctxmw.cli.transcript import Transcript

_SQLITE = b"SQLite format 3\0"


@dataclass
class Source:
    """One file. Its conversations are read when they are asked for."""

    path: Path
    loaders: dict[str, Callable[[], Transcript]]
    file: JsonFile | None = None
    """None for a database."""
    unreadable: list[BadInput] = field(default_factory=list)
    """What `each` has passed over."""

    def names(self, wanted: str | None = None) -> list[str]:
        if wanted is None:
            return list(self.loaders)
        if wanted not in self.loaders:
            close = difflib.get_close_matches(wanted, self.loaders, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else "`ctxmw inspect` lists them."
            raise BadInput(f"{self.path}: there is no conversation {wanted!r}. {hint}")
        return [wanted]

    def each(self, wanted: str | None = None) -> Iterator[tuple[str, Transcript]]:
        """By name. Of several, one that can't be read does not hide the others."""
        names = self.names(wanted)
        for name in names:
            try:
                yield name, self.read(name)
            except BadInput as error:
                self.unreadable.append(error)
        if len(self.unreadable) == len(names):
            raise self.unreadable[0]

    def read(self, name: str) -> Transcript:
        is_named = len(self.loaders) > 1 or not self.file
        with at(f"{self.path}: conversation {name}" if is_named else self.path):
            transcript = self.loaders[name]()
        transcript.name = f"{self.path.name}: {name}" if is_named else self.path.name
        return transcript


def open_source(path: Path) -> Source:
    """Raises `BadInput`."""
    with at(path, OSError), path.open("rb") as stream:
        if stream.peek().startswith(_SQLITE):
            source = Source(path, database.conversations(path))
        else:
            file = JsonFile.read(stream)
            source = Source(path, (pi if pi.is_log(file) else message_list).conversations(file), file)
        if not source.loaders:
            raise BadInput("it holds no conversation")
    return source
