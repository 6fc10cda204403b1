"""What differs from one wire API to another, outside its messages."""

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
    opt_in_cache = False
    cache_style: Caching | None = None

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

    def items(self, body: Json) -> list[Json]:
        """A request's messages as plain data. Empty if they are malformed, which is for the provider to say."""
        items = body.get(self.history_key)
        if not isinstance(items, Iterable) or isinstance(items, str | Mapping):
            return []
        if set(map(type, items)) == {dict}:
            return list(items)
        items = list(map(plain, items))
        return items if set(map(type, items)) == {dict} else []

    def split(self, items: list[Json], tools: Iterable[Json] = ()) -> list[Any]:
        """A request's history as the units that `format` reads."""
        return items

    def join(self, units: list[Any]) -> list[Json]:
        return units

    def with_allowance(self, body: Json, tokens: int) -> Json:
        return {**body, next((key for key in self.allowance_keys if body.get(key)), self.allowance_keys[0]): tokens}

    def with_breakpoints(self, body: Json, units: list[Any], counts: Sequence[int]) -> Json:
        """The body with a cache breakpoint after each count of `units`, in which those among the messages are set."""
        return body

    # The rest is for APIs whose server can hold the history.

    def is_manageable(self, body: Json, items: list[Json]) -> bool:
        """False if the server adds history that we can't replace."""
        return True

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
