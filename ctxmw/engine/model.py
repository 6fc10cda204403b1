"""What the engine needs to know about a model."""

from typing import Literal

from msgspec import Struct

Reasoning = Literal["bound", "required", "harmless", "unknown"]
"""What an edit means for the reasoning that is replayed after it.

bound: it is signed with all that preceded it, so it must be dropped. required: it must come back with its calls.
harmless: it may stay or go. unknown: it stays, unless the provider then rejects it.
"""
Caching = Literal["automatic", "breakpoints", "cache_point", "top_level", "none", "unknown"]
"""How the prompt cache is switched on.

breakpoints: by `cache_control`. cache_point: by `cachePoint` blocks on Bedrock's Converse API. top_level: by a
`cache_control` field of the request. A host that speaks Anthropic's Messages API can use `cache_control` whatever this
says, since it is part of that API.
"""
Feature = Literal["built_in_tools", "json_mode", "chat_completions"]
"""Something that a request uses, and that some providers refuse to combine with function tools."""


class Prices(Struct, frozen=True, kw_only=True):
    """A model's prices, as multiples of one plain input token."""

    cache_read: float = 0.1
    """1 where there is no prompt cache."""
    cache_write: float = 1.25
    """1 where writing costs no extra."""
    output: float = 5.0
    cache_seconds: float = 300.0
    tier_tokens: int | None = None
    """The input size above which the whole request costs `tier_factor` times as much."""
    tier_factor: float = 1.0
    usd_per_million: float | None = None
    """Dollars for a million plain input tokens, if known."""


class ModelFacts(Struct, frozen=True, kw_only=True):
    """What is published about a model where it is served. The defaults are for one that nothing is known of."""

    limit: int | None = None
    """The most input it takes."""
    output_shares_limit: bool = True
    """False where `limit` is an input cap that the output allowance does not count against."""
    hosted: bool = False
    """A provider known to reject an oversized request rather than cut it silently."""
    cuts_silently: bool = False
    """A server known to do the opposite, so that a low count is most likely a cut."""
    prices: Prices = Prices()
    """`prices.cache_seconds` is the cache's default lifetime."""
    reasoning: Reasoning = "unknown"
    most_tools: int | None = None
    loads_by_reference: bool = False
    """It takes Anthropic's `defer_loading`, and `tool_reference` blocks in a result."""
    no_functions_with: tuple[Feature, ...] = ()
    """A request that uses any of these, and has no function tool of its own, must not be given one."""
    caching: Caching = "unknown"
    responses_caching: Caching = "unknown"
    """Another way, for the Responses API, whose items can't all take a breakpoint."""
    cache_minimum: int = 1_024
    """The shortest prefix that is cached."""
    cache_key_field: str = ""
    """The field of the request's body that routes requests with one value to one cache."""
    cache_key_header: str = ""
    """The header that does so, where there is no such field."""

    @property
    def binds_thinking(self) -> bool:
        """Whether an edit spoils the reasoning that follows it."""
        return self.reasoning == "bound"
