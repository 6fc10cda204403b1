"""How the window is shared out. A threshold that only one module uses is named at the top of that module."""

from typing import NamedTuple

from ctxmw.engine.model import Prices
from ctxmw.engine.options import Economy

DEFAULT_LIMIT = 128_000
"""Assumed for a model that nothing is known of."""
RECALL_TOKENS = 90
"""The size of recall's definition."""
MOSTLY_FIXED = 0.7
"""The share of the limit from which the system prompt and tools are named as the reason for a lack of room."""
LEAST_BUDGET = 1 / 20
"""The share of the limit that the messages get even if the system prompt and tools seem to leave nothing."""

# Shares of the token budget of the messages.
CRAMPED = 0.6
"""An edit that is made above this counts as made for room, and so is lifted under a far higher limit."""
SUMMARISE_AT = 0.72
"""Early enough that a slow summary is ready before the view stops fitting."""
PRUNE_AT = 0.88
"""Late enough for notes that were asked for at `SUMMARISE_AT` to be there."""

SHORT_CONVERSATION = 32_000
"""Below this, nothing is hidden to save money: there is little to save."""
SMALLEST_CHECKPOINT_BUDGET = 400
"""A checkpoint is sized for at least this budget, or its parts would be little but the marks of their cuts."""


def reserve(limit: int, max_output: int | None, output_shares_limit: bool) -> int:
    """Room left free for the reply, and for error in the estimate."""
    margin = min(limit // 25, 8_000)
    if not output_shares_limit:
        return margin
    # An allowance is only a ceiling. One that would take much of the window is lowered if the provider objects.
    return margin + min(max_output or min(limit // 12, 16_000), limit // 4)


def free_for_output(limit: int, size: int) -> int:
    """What a prompt leaves for the reply, less a margin for error in its count."""
    return limit - size - limit // 30


def least_output(limit: int) -> int:
    """A max output is never lowered below this, since a shorter reply would be of no use."""
    return limit // 16


class CheckpointBudget(NamedTuple):
    """Token budgets for the checkpoint's parts."""

    summary: int
    rules: int
    ledger: int
    names: int

    @classmethod
    def of(cls, token_budget: int) -> "CheckpointBudget":
        return cls(
            summary=min(token_budget // 5, 3_000),
            rules=min(token_budget // 8, 16_000),
            ledger=min(token_budget // 25, 500),
            names=min(token_budget // 16, 3_500),
        )


class RetentionPolicy(NamedTuple):
    """How much an edit leaves in view."""

    tail: int
    """Tokens of the newest results, kept whatever they are."""
    in_use: int
    """Tokens of older results that recent steps still have to do with."""
    patience: int
    """Model calls for which a file's text stays after its last use."""
    verbatim: int
    """Tokens of the user's messages that a checkpoint keeps whole."""
    standing: int = 30_000
    """Tokens of standing text."""
    keeps_evidence: bool = True
    clears_small: bool = False

    @classmethod
    def under_pressure(cls, token_budget: int) -> "RetentionPolicy":
        return cls(
            token_budget // 4,
            token_budget // 4,
            60,
            min(token_budget // 12, 20_000),
            token_budget // 4,
            keeps_evidence=False,
        )

    @classmethod
    def only_standing(cls, token_budget: int) -> "RetentionPolicy":
        return cls.under_pressure(token_budget)._replace(tail=0, in_use=0)

    @classmethod
    def last_resort(cls, token_budget: int) -> "RetentionPolicy":
        return cls.only_standing(token_budget)._replace(clears_small=True)

    @classmethod
    def for_money(cls, economy: Economy, token_budget: int, prices: Prices, ease: float = 1.0) -> "RetentionPolicy":
        """What a setting of `economy` keeps, `ease` times over, but never more than there is room for."""
        if prices.cache_read:
            # The settings count on spent text lingering until an edit pays. Where edits are cheap, it doesn't.
            wait = max(0.0, prices.cache_write - prices.cache_read) / prices.cache_read
            ease *= 1 + _UNLINGERING * max(0.0, 1 - wait / _USUAL_WAIT)
        chosen, most = _POLICIES[economy], cls.under_pressure(token_budget)
        return cls(
            tail=min(int(chosen.tail * ease), most.tail),
            in_use=min(int(chosen.in_use * ease), most.in_use),
            patience=min(int(chosen.patience * ease), most.patience),
            verbatim=min(chosen.verbatim, most.verbatim),
            standing=min(chosen.standing, most.standing),
        )


_USUAL_WAIT = 9
_UNLINGERING = 0.2
_POLICIES = {
    "thrifty": RetentionPolicy(tail=1_000, in_use=18_000, patience=13, verbatim=6_000),
    "cautious": RetentionPolicy(tail=16_000, in_use=50_000, patience=50, verbatim=12_000),
}
