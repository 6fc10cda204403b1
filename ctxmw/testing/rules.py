"""The switches that say which provider is being imitated."""

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from ctxmw.testing.request import Request
from ctxmw.testing.script import Failure, Refusal
from ctxmw.testing.tokens import count_tokens

OverflowStyle = Literal["numbers", "plain", "stream", "stop", "truncate"]
CacheKind = Literal["automatic", "breakpoints", "none"]

SHORT_ID_LENGTH = 9


@dataclass(kw_only=True, eq=False, repr=False)
class Rules:
    window: int | Mapping[str, int] = 8000
    """The most input tokens accepted: one number, or one for each model id."""
    overflow: OverflowStyle | Callable[[Request], Failure] = "numbers"
    """How a prompt over the window is answered: a 400 with or without the sizes, an error inside the stream,
    an empty answer with a stop reason, silent truncation, or a failure of your own."""
    reserve_output: bool = False
    """Refuse when the input plus the requested output exceeds the window."""
    max_bytes: int = 32 * 2**20
    """A larger request gets a 413."""
    count: Callable[[str], int] = count_tokens
    """Called once for each distinct text."""
    media_tokens: int = 1000
    """The cost of an image, document or audio clip, whatever its bytes."""
    cache_minimum: int = 1024
    """Shorter prefixes are not cached."""
    cache: CacheKind | None = None
    """Cache every prefix, only those that end at a breakpoint, or nothing. By default, as the API's maker does."""
    cache_lifetime: float | None = None
    """Seconds that an unused prefix stays cached; a one-hour breakpoint gets its hour. By default nothing expires."""
    clock: Callable[[], float] = lambda: time.time()  # looked up late, since tests patch it
    """The time by which the cache expires."""
    usage_iterations: bool = False
    """On Messages, list each pass of the model in `usage.iterations`, and leave a compaction out of the totals."""
    x_groq_usage: bool = False
    """On Chat Completions, a stream's last delta has the usage in `x_groq`, whether or not it was asked for."""
    report_usage: bool = True
    """Off, usage is left out (zero on Messages), as some gateways do."""
    bind_thinking: bool = True
    """Check that replayed thinking still has the prefix it was made with."""
    require_reasoning: bool = False
    """On Responses, refuse an item that keeps its `id` but not the reasoning item it was made with."""
    require_following_item: bool = False
    """On Responses, a stored reasoning item must be followed by the very item it was made with, `id` and all."""
    thought_signatures: bool = False
    """Sign calls on Chat Completions and demand the signatures back, as Gemini does."""
    reasoning_details: bool = False
    """The same with the signature in the message's `reasoning_details`, as for Gemini behind OpenRouter."""
    require_reasoning_content: bool = False
    """On Chat Completions, refuse a message with calls but no `reasoning_content`, unless thinking is disabled."""
    reasoning_field: str | None = "reasoning_content"
    """The field in which Chat Completions shows thinking, if any."""
    short_call_ids: bool = False
    """On Chat Completions, a call's id is nine letters and digits, as Mistral demands."""
    handwritten_calls: Collection[str] = ()
    """Ids of calls in a history that the test made up. They need no signature, reasoning or short id."""
    allow_prefill: bool = False
    """Let a Messages request end with the assistant's turn."""
    strict_roles: bool = False
    """One system message at most, then user and assistant in turn, as local chat templates demand."""
    mistral_roles: bool = False
    """Only the assistant follows tool results, and a system message never follows the assistant."""
    check_system_position: bool = False
    """On Messages, a system message follows the user's turn, and is last or comes before the assistant's."""
    check_tool_references: bool = False
    """On Messages, a `tool_reference` stands alone and names a defined tool, and a deferred tool's call needs one."""
    check_citations: bool = False
    """On Messages, a citation points at a document or search result that is in the request."""
    check_breakpoint_order: bool = False
    """Refuse a one-hour cache breakpoint that follows a five-minute one."""
    max_tools: int | None = None
    """Refuse a request that defines more."""
    refuse_tools_in_json_mode: bool = False
    """Refuse functions in a request that asks for JSON output."""
    refuse_mixed_tools: bool = False
    """Refuse functions beside the provider's built-in tools."""
    require_tools: bool = False
    """Refuse calls and results in a request that defines no tools, as Bedrock does."""
    refuse_tools: bool = False
    """Refuse any request that defines tools."""
    refuse_parameters: Collection[str] = ()
    """Top-level parameters to refuse, such as `temperature`."""
    known_parameters: Collection[str] | None = None
    """If given, every other top-level parameter is refused."""

    def __post_init__(self) -> None:
        if not callable(self.overflow) and self.overflow not in get_args(OverflowStyle):
            raise ValueError(f"overflow={self.overflow!r} must be a function or one of {get_args(OverflowStyle)}.")
        if self.cache is not None and self.cache not in get_args(CacheKind):
            raise ValueError(f"cache={self.cache!r} must be None or one of {get_args(CacheKind)}.")
        for option in ("refuse_parameters", "known_parameters", "handwritten_calls"):
            if isinstance(names := getattr(self, option), str):
                raise TypeError(f"{option} takes a list of names, such as [{names!r}].")
        sizes = self.window.values() if isinstance(self.window, Mapping) else [self.window]
        if not all(isinstance(size, int) and size > 0 for size in sizes):
            raise ValueError(f"window={self.window!r} must be a positive number of tokens, or a mapping to such.")

    def cache_of(self, request: Request) -> CacheKind:
        return self.cache or ("automatic" if request.api in ("chat", "responses") else "breakpoints")

    def window_of(self, model: str) -> int:
        if isinstance(self.window, int):
            return self.window
        if model not in self.window:
            raise Refusal("not_found", f"There is no model named {model!r}.", status=404, code="model_not_found")
        return self.window[model]
