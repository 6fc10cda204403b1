"""What an adapter provides: a format for its messages, and a host for each model call."""

import functools
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from ctxmw.engine.config import Tooling
from ctxmw.engine.detect.declarations import NO_KIND, ToolKind
from ctxmw.engine.effects import ContextOverflowError, Reply, Request
from ctxmw.engine.events import Event
from ctxmw.engine.message import Message
from ctxmw.engine.model import Caching, Feature
from ctxmw.engine.tokens import estimate, estimate_json
from ctxmw.runtime.drivers import Steps

M = TypeVar("M")

PLAN_KEY = "ctxmw"
"""The one key under which a host stores the plan."""
_FRAMING = 8
"""Tokens that a chat template puts around the system prompt, and around each tool."""


class Format(Protocol[M]):
    """Reads and writes one kind of message."""

    @property
    def watched(self) -> tuple[str, ...] | None:
        """The attributes in which an edit in place would show. Empty for plain data, which is compared whole.

        None if the adapter hands over copies that never change.
        """

    def read(self, message: M, /) -> Message: ...

    def create(self, message: Message, /) -> M:
        """A host message for one that ctxmw wrote: plain text, or a tool result."""

    def rewrite(self, original: M, was: Message, wanted: Message, /) -> M:
        """A copy of `original`, which read as `was`, changed as far as `wanted` differs."""


class Scope(NamedTuple):
    """Whose conversation this is."""

    conversation: str = ""
    user: str = ""
    agent: str = ""
    credentials: str = ""
    """A digest of the endpoint and key."""
    by_content: bool = False
    """The id is shared by several histories, so that they must be told apart by what they hold."""
    delegated: bool = False
    """It is a sub-agent's, so its user messages were written by a model."""


class Target(NamedTuple):
    """The model being called."""

    model: str
    provider: str = ""
    base_url: str = ""
    limit: int | None = None
    """What the host says of its limit. The lower of this and the catalog's counts."""
    loaded_limit: int | None = None
    """The window that a local server was told to load, which comes before the catalog's."""
    max_output: int | None = None
    cache_seconds: float | None = None
    """The lifetime that the application asked for, if not the default."""
    cache_write: float | None = None
    """The price of a write with that lifetime, if it is dearer."""


class Tool(NamedTuple):
    """What a tool's schema adds to a request, and what its framework knows of it."""

    name: str
    digest: str
    tokens: int
    kind: ToolKind = NO_KIND
    text: str | None = None
    """What `find_tools` searches beside its name. None if it is always sent, as a provider's built-in tool is."""

    @classmethod
    def of(cls, name: str, schema: object, kind: ToolKind = NO_KIND, text: str | None = None) -> "Tool":
        return cls(name, digest(repr(schema)), estimate_json(schema) + _FRAMING, kind, text)


class Host(ABC, Generic[M]):
    """One model call, as an adapter sees it."""

    format: Format[M]
    messages: Sequence[M]
    """The whole history, without the system prompt."""
    target: Target
    scope = Scope()
    run_options: object = None
    """What the run's own context has under our name, unchecked: see `RunOptions`."""
    system = ""
    tools: Sequence[Tool] = ()
    """The application's tools, without ours."""
    recall_tool = ""
    """The name under which `send` can offer recall, or "" if it can't."""
    find_tool = ""
    """The name under which `send` can add `find_tools`. It is found among `tools` if the application binds it."""
    how_to_offer_find_tools = ""
    """What the application must do where there is none. Empty if `send` can't follow a request's `toolset`."""
    tool_choice: object = None
    constrains_answer = False
    """The call has an output schema or a forced tool. Our own calls drop those, and so can't read its prompt cache."""
    takes_references = False
    """`send` can flag tools with `defer_loading`, and its format can write a result as references to them."""
    memory_tools = 0
    """How many of `tools` the host itself has added for memory, and leaves out unless a request has `offer_memory`."""
    features: tuple[Feature, ...] = ()
    """What the call uses that some providers don't combine with functions. It matters only if `send` adds tools."""
    stored: object = None
    """The plan, as the host's storage gave it back."""
    persistent = False
    """The host stores what `keep` is given, from one turn to the next."""
    storable: int | None = None
    """How many of the messages the host will store, if not all."""
    opt_in_cache = False
    """Its API caches only up to breakpoints, whatever the model, and `send` sets them."""
    cache_style: Caching | None = None
    """Otherwise, the way in which `send` can set them for a model that is known to need them."""
    arranged_cache = False
    """The application has its own breakpoints, or has no way to take ours."""
    server_edits = False
    summary_target: Target | None = None

    def tooling(self, recall: str) -> Tooling:
        """`recall` is the tool's name, if it is turned on."""
        names = [tool.name for tool in self.tools]  # a provider's built-in tools mostly have none
        own = len(names) - self.memory_tools
        return Tooling(
            own, own - names.count(""), bool(recall) and recall not in names, self.memory_tools, self.features
        )

    @abstractmethod
    def send(self, request: Request, messages: list[M]) -> Steps[Reply]:
        """Call the model with these messages in place of the history."""

    def takes_cache_key(self, name: str, is_header: bool) -> bool:
        """Whether `send` can add this field or header, and the application has no routing key of its own."""
        return False

    def keep(self, plan: dict[str, Any]) -> None:
        """Hand the plan to the host's storage."""

    def earlier_plans(self) -> Steps[Sequence[object]]:
        """For a sub-agent, which starts each run with no plan: those that its earlier runs left in storage."""
        yield from ()
        return ()

    def report(self, event: Event) -> None:
        """Pass an event on through the host's own channel."""

    def account(self, reply: Reply) -> None:
        """Add one of our own calls to the host's usage figures."""

    def before_background(self) -> None:
        """The next requests will come from the background, and may come after this call has returned."""

    def overflow(self, error: ContextOverflowError) -> ContextOverflowError:
        """The error in a form that the host's own handlers recognise."""
        return error


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode("utf-8", "surrogatepass")).hexdigest()[:24]


@functools.lru_cache(maxsize=64)
def system_tokens(system: str) -> int:
    return estimate(system) + _FRAMING
