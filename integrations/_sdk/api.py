"""What differs from one wire API to another, outside its messages."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

from ctxmw.engine.effects import Reply
from ctxmw.formats.blocks import Json
from ctxmw.runtime.host import Format


class Collector(ABC):
    """Builds from a stream's events the response that would have come without a stream."""

    ended = False
    response: Json

    @property
    def is_whole(self) -> bool:
        return self.ended

    @abstractmethod
    def add(self, event: Json) -> bool:
        """True if the event has content."""


class Api(ABC):
    path: str
    format: Format[Any]
    split: Callable[[Iterable[Any]], list[Any]]
    join: Callable[[Iterable[Any]], list[Json]]
    collector: type[Collector]
    history_key = "messages"
    system_key = ""
    allowance_keys: tuple[str, ...] = ("max_tokens",)
    answer_keys: tuple[str, ...]
    """Parameters that shape the agent's answer, and would spoil a summary."""
    format_holder = ""
    """The parameter whose "format" is the output schema."""
    inherited_keys: tuple[str, ...] = ()
    """Parameters that the server keeps with a chain, so that only its first request has them."""
    opt_in_cache = False

    @abstractmethod
    def read(self, reply: Reply, response: Json) -> None:
        """Fill in a reply from a whole response."""

    def is_manageable(self, body: Json) -> bool:
        """False if the server adds history that we can neither see nor replace."""
        return True

    def previous(self, body: Json) -> str:
        """The id of the response whose history the server is to put before this request's."""
        return ""

    def unchained(self, body: Json, *, aside: bool) -> Json:
        """The body, made to stand alone. Unless it is an aside, it starts a new chain."""
        return body

    def is_held(self, body: Json) -> bool:
        """Whether the server keeps this exchange for a later request to go on from."""
        return False

    def output(self, response: Json) -> list[Json] | None:
        """What a response adds to its chain, or None if it is not finished."""
        return None

    def with_allowance(self, body: Json, tokens: int) -> Json:
        return {**body, next((key for key in self.allowance_keys if body.get(key)), self.allowance_keys[0]): tokens}

    def with_breakpoints(self, body: Json, units: list[Any], counts: tuple[int, ...]) -> Json:
        """The body with cache breakpoints. Those among the messages are set in `units`."""
        return body
