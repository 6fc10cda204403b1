"""What the readers of a store need of its database."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from ctxmw.cli.transcript import Transcript


class Connection(Protocol):
    def execute(self, query: str, parameters: Sequence[Any] = ..., /) -> Iterable[Sequence[Any]]:
        """The query marks its parameters with "?"."""


class Schema(NamedTuple):
    name: str
    tables: dict[str, set[str]]
    """Each table's columns."""

    def quoted(self, table: str) -> str:
        return ".".join('"{}"'.format(name.replace('"', '""')) for name in (self.name, table))


Readers = dict[str, Callable[[Connection], Transcript]]
"""By the name of each conversation."""
