"""Read conversations from the files and stores that people have. Nothing in them is ever run or written to."""

import difflib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ctxmw.cli.errors import BadInput, at
from ctxmw.cli.readers import claude_code, codex, database, langfuse, langsmith, pi, wrapped
from ctxmw.cli.readers.json_file import JsonFile
from ctxmw.cli.transcript import Transcript

_SQLITE = b"SQLite format 3\0"
_LOGS = (pi, claude_code, codex, langsmith, langfuse)


@dataclass
class Source:
    """One file or database. Its conversations are read when they are asked for."""

    place: str
    """Its path, or its URL without the user, password and options."""
    loaders: dict[str, Callable[[], Transcript]]
    file: JsonFile | None = None
    """None for a database."""
    unreadable: list[BadInput] = field(default_factory=list)
    """What `each` has passed over."""

    @property
    def label(self) -> str:
        return self.place if "://" in self.place else Path(self.place).name

    def names(self, wanted: str | None = None) -> list[str]:
        if wanted is None:
            return list(self.loaders)
        if wanted not in self.loaders:
            close = difflib.get_close_matches(wanted, self.loaders, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else "`ctxmw inspect` lists them."
            raise BadInput(f"{self.place}: there is no conversation {wanted!r}. {hint}")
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
        with at(f"{self.place}: conversation {name}" if is_named else self.place):
            transcript = self.loaders[name]()
        transcript.name = f"{self.label}: {name}" if is_named else self.label
        return transcript


def open_source(location: str | Path) -> Source:
    """A file, or a database by its URL. Raises `BadInput`."""
    path = Path(location)
    if re.search(r":/|password\s*=", str(location)) and not path.drive and not os.path.exists(path):
        url = database.parse_url(str(location))
        if url.get_backend_name() != "sqlite":
            place = f"postgresql://{url.host or ''}{f':{url.port}' if url.port else ''}/{url.database or ''}"
            with at(place):
                return Source(place, database.in_postgres(url))
        path = Path(url.database or "")
    with at(path, OSError), path.open("rb") as stream:
        if stream.peek().startswith(_SQLITE):
            source = Source(str(path), database.in_sqlite(path))
        else:
            file = JsonFile.read(stream)
            log = next((log for log in _LOGS if log.is_log(file.as_entries())), None)
            source = Source(
                str(path), log.conversations(file.as_entries()) if log else wrapped.conversations(file), file
            )
        if not source.loaders:
            raise BadInput("it holds no conversation")
    return source
