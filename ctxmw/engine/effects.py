"""What the engine asks its driver to do, and what it is told in return."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from ctxmw.engine.deferral.toolset import Toolset
from ctxmw.engine.message import Message


class Usage(Struct, frozen=True):
    input: int = 0
    """The whole prompt, cached or not. 0 if its size is not known."""
    cached: int = 0
    output: int = 0
    cache_written: int = 0
    other_passes: tuple["Usage", ...] = ()
    """Also billed, but no measure of the prompt: the rounds of the provider's own tools, and its own compaction."""

    def as_sum(self) -> "Usage":
        """For figures that add up several passes over the prompt."""
        if not self.input:
            return self
        passes = Usage(self.input, self.cached, 0, self.cache_written)
        return Usage(output=self.output, other_passes=(*self.other_passes, passes))


class Reply(Struct):
    """The engine's reading of one response."""

    result: Any = None
    """The host's own response."""
    usage: Usage = Usage()
    text: str = ""
    calls: list[object] = []
    """Its tool calls or their arguments, as plain data in any shape."""
    answers_by_call: bool = False
    """The host will give the user the result of those calls, and end the turn."""
    cut_off: bool = False
    """It stopped early, for whatever reason."""
    at_length: bool = False
    """The reason was its length, which can mean the output allowance or the window."""
    window_full: bool = False
    """It stopped because the context window was full."""
    delivered: bool = False
    """Part of it has reached the caller, or will as the stream goes on, so it can't be asked for again."""
    ran_server_tools: bool = False
    """For a host that reads a stream, in which the usage comes after the signs that it is a sum."""
    sent_tools: Toolset | Literal["all"] | None = None
    """Set by a host that did not send the request's `toolset` as it was, since other middleware changed the tools."""


class CacheKey(NamedTuple):
    """A field of the body, or a header, that sends requests with one value to one cache."""

    name: str
    value: str
    is_header: bool = False


class Request(Struct, frozen=True):
    """One call to the model. `refs` says which of the history's messages each message is made from."""

    refs: Sequence[int]
    messages: Sequence[Message]
    offer_recall: bool = False
    max_output: int | None = None
    """Set only to change an allowance that the caller gave."""
    breakpoints: tuple[int, ...] = ()
    """Ask for caching after this many messages, 0 being the system prompt, and at the end if `caches_end`."""
    aside: bool = False
    """It is ours, not the agent's: no forced tool or output schema, and nothing of it reaches the caller."""
    bare: bool = False
    """An aside that goes without the agent's system prompt and tools, and to `summary_model` if there is one."""
    caches_end: bool = True
    """False if nothing is likely to read the end of this request, which then need not be written."""
    cache_key: CacheKey | None = None
    offer_memory: bool = True
    """False to leave out the tools that the host adds for memory."""
    has_fallback: bool = False
    """If it is rejected, it will be sent again without ctxmw's optional changes."""
    toolset: Toolset | None = None
    """The tools to send, if the others are deferred."""
    has_own_breakpoints: bool = False
    """The application has put some in these messages, so `breakpoints` must not be added."""

    @property
    def all_breakpoints(self) -> tuple[int, ...]:
        return (*self.breakpoints, len(self.messages)) if self.breakpoints and self.caches_end else self.breakpoints


class Delivered(Exception):
    """Raised by a host around an error that came after part of the reply had reached the caller."""


class ContextOverflowError(Exception):
    """The request can't be made to fit. The provider's rejection is its `__cause__`."""

    def __init__(self, message: str, *, limit: int = 0, size: int = 0, fixed: int = 0) -> None:
        super().__init__(message)
        self.limit = limit
        self.size = size
        """Tokens in the smallest request that was tried."""
        self.fixed = fixed
        """How many of them are the system prompt and tools."""
