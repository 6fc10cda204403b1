"""Every size, as a share of the space that the window leaves for messages."""

from typing import NamedTuple

from ctxmw.engine.model import Prices
from ctxmw.engine.options import Economy

DEFAULT_LIMIT = 128_000

SUMMARISE_AT = 0.72
"""Early enough that a slow summary is ready before the view stops fitting."""
PRUNE_AT = 0.88
FILE_CAP = 2.5
SHORT_CONVERSATION = 32_000
"""Below this, nothing is hidden to save money: there is little to save."""


def reserve(limit: int, max_output: int | None, output_shares_limit: bool) -> int:
    """Room left free for the reply, and for error in the estimate."""
    margin = min(limit // 25, 8_000)
    if not output_shares_limit:
        return margin
    # An allowance is only a ceiling. One that would take much of the window is lowered if the provider objects.
    return margin + min(max_output or min(limit // 12, 16_000), limit // 4)


class Shares(NamedTuple):
    """Token budgets for the checkpoint's parts."""

    summary: int
    rules: int
    ledger: int
    names: int

    @classmethod
    def of(cls, space: int) -> "Shares":
        return cls(
            summary=min(space // 5, 3_000),
            rules=min(space // 8, 16_000),
            ledger=min(space // 25, 500),
            names=min(space // 16, 3_500),
        )


class Thrift(NamedTuple):
    """What one setting of `economy` lets go."""

    tail: int
    """Tokens of the newest results, kept whatever they are."""
    in_use: int
    """Tokens of older results that recent steps still have to do with."""
    patience: int
    """Model calls for which a file's text stays after its last use."""
    cap: int
    """Tokens of one step's results. A file that was asked for by name gets `FILE_CAP` times as much."""
    verbatim: int
    """Tokens of the user's messages that a checkpoint keeps whole."""

    @classmethod
    def of(cls, economy: Economy, space: int, prices: Prices | None = None) -> "Thrift":
        under_pressure = cls(space // 4, space // 4, 60, space * 2 // 5, min(space // 12, 20_000))
        chosen = _THRIFT.get(economy, under_pressure)
        if prices and prices.cache_read:
            # The settings count on stale text lingering until an edit pays. Where edits are cheap, it doesn't.
            wait = max(0.0, prices.cache_write - prices.cache_read) / prices.cache_read
            more = 1 + _UNLINGERING * max(0.0, 1 - wait / _USUAL_WAIT)
            chosen = chosen._replace(in_use=int(chosen.in_use * more), patience=int(chosen.patience * more))
        return cls(*map(min, under_pressure, chosen))


_USUAL_WAIT = 9
_UNLINGERING = 0.2
_THRIFT = {
    "thrifty": Thrift(tail=2_000, in_use=18_000, patience=15, cap=10_000, verbatim=1_500),
    "cautious": Thrift(tail=16_000, in_use=50_000, patience=50, cap=30_000, verbatim=6_000),
}
