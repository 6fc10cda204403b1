"""What the runtime asks of the object given as `memory=`. It never imports `ctxmw.memory`, which provides one."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from ctxmw.engine.effects import Request
from ctxmw.engine.message import Message
from ctxmw.runtime.drivers import Blocking


class ExtractionError(Exception):
    """Not all of a conversation could be read into memory. What was left is read at the next attempt."""


class ToolSpec(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]


class VisitLike(Protocol):
    """One conversation's access to memory. Any method may block, or raise if the store fails. Budgets are tokens."""

    def durable(self, budget: int) -> str:
        """The notes that every conversation opens with."""

    def hint(self, message: str, shown: Iterable[str], budget: int) -> str:
        """The notes that bear on a message, less those in blocks that are already shown."""

    def epoch(self) -> str:
        """Changes whenever a note is forgotten or superseded."""

    def still_known(self, blocks: Sequence[str]) -> list[str]:
        """Earlier answers of `durable` and `hint`, less the notes that no longer stand."""

    def call(self, name: str, arguments: Mapping[str, Any], messages: Sequence[Message]) -> str:
        """Run a tool. Only what the user says in `messages` can be saved as theirs."""

    def extract(
        self, messages: Sequence[Message], cached: Request | None, limit: int
    ) -> Generator[Request | Blocking, Any, int]:
        """Save what is worth keeping, going on from `cached` if it can. Returns the number of new notes."""


@runtime_checkable
class MemoryLike(Protocol):
    @property
    def tools(self) -> Sequence[ToolSpec]: ...

    def visit(self, user: str, conversation: str, *, private: bool) -> VisitLike | None:
        """None if memory is closed to this user. Without `private`, only shared notes are in reach."""
