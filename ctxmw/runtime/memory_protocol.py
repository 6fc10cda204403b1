"""What the runtime asks of the object given as `memory=`. It never imports `ctxmw.memory`, which provides one."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from ctxmw.engine.effects import Request
from ctxmw.engine.message import Message
from ctxmw.runtime.drivers import Blocking
from ctxmw.runtime.own_tools import ToolSpec


class MemorySessionLike(Protocol):
    """One conversation's access to memory. Any method may block, or raise if the store fails. Budgets are tokens."""

    def durable(self, budget: int) -> str:
        """The notes that every conversation opens with."""

    def hint(self, message: str, shown: Iterable[str], budget: int) -> str:
        """The notes that bear on a message, less those in blocks that are already shown."""

    def epoch(self) -> str:
        """Changes whenever a note is forgotten or superseded."""

    def erased_at(self) -> float:
        """When the user or the project was last erased, or -1."""

    def record_times(self, messages: Sequence[Message]) -> None:
        """Record that the user's unanswered messages were said now."""

    def filled(self, blocks: Sequence[str]) -> list[tuple[str, str]]:
        """Put the notes' text back into earlier answers of `durable` and `hint`, which a stored plan has without it.

        Gives two forms of each block: as it was shown, less the text of removed notes, and without their lines at all.
        """

    def call(self, name: str, arguments: Mapping[str, Any], messages: Sequence[Message]) -> str:
        """Run a tool. Only what the user says in `messages` can be saved as theirs."""

    def extract(
        self, messages: Sequence[Message], cached: Request | None, limit: int
    ) -> Generator[Request | Blocking, Any, int]:
        """Save what is worth keeping, and count the new notes. If it can, it extends `cached`, an earlier request."""


@runtime_checkable
class MemoryLike(Protocol):
    @property
    def tools(self) -> Sequence[ToolSpec]: ...

    def session(self, user: str, conversation: str, *, private: bool, started: float = 0.0) -> MemorySessionLike | None:
        """None if memory is closed to this user. Without `private`, only shared notes are in reach.

        `started` is the time of the conversation's first call, if that is known.
        """

    def users(self) -> Sequence[str]:
        """Everyone who has notes."""
