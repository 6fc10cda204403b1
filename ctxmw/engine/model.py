"""What the engine needs to know about a model."""

from msgspec import Struct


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
    """What is published about a model."""

    limit: int | None = None
    """The most input it takes."""
    output_shares_limit: bool = True
    """False where `limit` is an input cap that the output allowance does not count against."""
    prices: Prices = Prices()
    binds_thinking: bool = True
    """False where reasoning stays valid after an edit, and may be demanded back."""
    hosted: bool = False
    """A provider known to refuse an oversized request rather than cut it silently."""
