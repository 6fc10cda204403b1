"""What differs from one wire API to another, outside its messages."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ctxmw.engine.effects import Reply
from ctxmw.engine.model import Caching
from ctxmw.formats.blocks import Json
from ctxmw.runtime.drivers import Steps
from ctxmw.runtime.host import Format
from ctxmw.runtime.stream_guard import Kind


class Collector(ABC):
    """Builds from a stream's events the response that would have come without a stream."""

    ended = False

    @property
    def is_whole(self) -> bool:
        return self.ended

    @abstractmethod
    def add(self, event: Json) -> bool:
        """True if the event has content."""

    @abstractmethod
    def response(self) -> Json: ...


class Api(ABC):
    path: str
    format: Format[Any]
    collector: type[Collector]
    history_key = "messages"
    system_key = ""
    allowance_keys: tuple[str, ...] = ("max_tokens",)
    not_for_summaries: tuple[str, ...] = ()
    """Parameters that would spoil a summary on this API, beyond those that `for_summary` knows."""
    inherited_keys: tuple[str, ...] = ()
    """Parameters that the server keeps with a chain, so that only its first request has them."""
    conversation_key = ""
    """The parameter with which the server adds history that we can't replace."""
    opt_in_cache = False
    cache_style: Caching | None = None

    def __init__(self) -> None:
        self.format = copy.copy(self.format)
        vars(self.format)["watched"] = None  # it is given a mirror's copies

    @abstractmethod
    def read(self, reply: Reply, response: Json) -> None:
        """Fill in a reply from a whole response."""

    @abstractmethod
    def kind(self, event: Json) -> Kind:
        """Whether a stream's event is part of a call that the application would run, or else has content."""

    @abstractmethod
    def continuation(self, sent: list[Json], held: list[Json], again: list[Json]) -> list[Json]:
        """Events that end a stream, after those `sent`, with the calls of another, or with its text if it has none.

        The other's thinking is left out: it followed another prompt than the thinking that was sent.
        """

    def items(self, body: Json) -> list[Any]:
        """A request's messages. Empty if they are malformed, which is for the provider to say."""
        items = body.get(self.history_key)
        if type(items) is list:
            return items
        return list(items) if isinstance(items, Iterable) and not isinstance(items, str | Mapping) else []

    def plain(self, item: Any) -> Any:
        """The item itself, if it is plain data already."""
        return plain(item)

    def split(self, items: list[Json], before: list[Any], running: dict[object, Json]) -> list[Any]:
        """The units that `format` reads: those `before`, and these items'. It keeps `running` up to date."""
        return before + items

    def join(self, units: list[Any], before: Sequence[Json] = ()) -> list[Json]:
        return [*before, *units]

    def with_allowance(self, body: Json, tokens: int) -> Json:
        return {**body, next((key for key in self.allowance_keys if body.get(key)), self.allowance_keys[0]): tokens}

    def with_breakpoints(self, body: Json, units: list[Any], counts: Sequence[int]) -> Json:
        """The body with a cache breakpoint after each count of `units`, in which those among the messages are set."""
        return body

    # The rest is for APIs whose server can hold the history.

    def has_references(self, items: list[Json]) -> bool:
        """Whether any of them stands for an item that only the server has."""
        return False

    def previous(self, body: Json) -> str:
        """The id of the response whose history the server is to put before this request's."""
        return ""

    def unchained(self, body: Json, *, aside: bool) -> Json:
        """The body, made to stand alone. Unless it is an aside, it starts a new chain."""
        return body

    def held_output(self, body: Json, response: Json) -> list[Json] | None:
        """What a response adds to its chain. None if it is not finished, or the server doesn't keep it."""
        return None

    def fetch(self, get: Callable[[str, Json], Any], response_id: str) -> Steps[list[Json]]:
        """A chain's history, read back from the server. Empty if the API has no way to."""
        yield from ()
        return []

    def truncating(self, body: Json) -> Json | None:
        """The body, changed so that the server drops what doesn't fit. None if it can't, or was told not to."""
        return None


def plain(value: Any) -> Any:
    """An SDK's model object as the data that the SDK would send for it. Anything else is returned as it is."""
    if type(value) is dict:
        return value
    if not hasattr(value, "model_dump"):
        return dict(value) if isinstance(value, Mapping) else value
    private = getattr(value, "__api_exclude__", None)
    return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=private, warnings=False)
