"""How the window is shared out. A threshold that only one module uses is named at the top of that module."""

import sys
from typing import Literal, NamedTuple

from ctxmw.engine.model import Prices
from ctxmw.engine.options import Economy

Purpose = Literal["room", "money"]
"""Why a checkpoint is made: to make room in the window, or only to save money, which lets it keep more in view."""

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
"""An edit to a view fuller than this counts as forced by the limit, and is undone if the limit later grows a lot."""
SUMMARISE_AT = 0.72
"""Early enough that a slow summary is ready before the view stops fitting."""
PRUNE_AT = 0.88
"""Late enough for notes that were asked for at `SUMMARISE_AT` to be there."""

SHORT_CONVERSATION = 32_000
"""Below this, nothing is hidden to save money: there is little to save."""
SMALLEST_CHECKPOINT_BUDGET = 400
"""A checkpoint is sized for at least this budget, or its parts would be little but the marks of their cuts."""


class Share(NamedTuple):
    """A number of tokens that grows with the window, up to a point."""

    one_in: int
    at_most: int = sys.maxsize

    def of(self, tokens: int) -> int:
        return min(tokens // self.one_in, self.at_most)


# Shares of the limit.
_ESTIMATE_ERROR = Share(25, 8_000)
_USUAL_REPLY = Share(12, 16_000)
"""Reserved for the reply when the caller gives no max output."""
_LONGEST_REPLY = Share(4)
"""A max output is only a ceiling, so no more is reserved. A larger one is lowered if the provider objects."""
_SHORTEST_REPLY = Share(16)
"""A max output is never lowered below this, since a shorter reply would be of no use."""
_COUNT_ERROR = Share(30)

# Shares of the token budget. Together the checkpoint's parts take under half, so that it always makes room.
_SUMMARY = Share(5, 3_000)
_USERS_RULES = Share(8, 16_000)
_LEDGER = Share(25, 500)
_NAMES = Share(16, 3_500)
_USERS_MESSAGES = Share(12, 20_000)
_KEPT_UNDER_PRESSURE = Share(4)
"""The newest results, those in use and standing text each get this, which leaves a quarter for the next step."""
_LONGEST_PATIENCE = 60
"""Model calls. Under pressure the budget is what limits the results in use, not their age."""


def reserve(limit: int, max_output: int | None, output_shares_limit: bool) -> int:
    """Tokens left free for the reply, and for error in the estimate."""
    reply = min(max_output or _USUAL_REPLY.of(limit), _LONGEST_REPLY.of(limit)) if output_shares_limit else 0
    return _ESTIMATE_ERROR.of(limit) + reply


def free_for_output(limit: int, size: int) -> int:
    """What a prompt leaves for the reply, less a margin for error in its count."""
    return limit - size - _COUNT_ERROR.of(limit)


def least_output(limit: int) -> int:
    return _SHORTEST_REPLY.of(limit)


class CheckpointBudget(NamedTuple):
    """Token budgets for the checkpoint's parts."""

    summary: int
    rules: int
    ledger: int
    names: int

    @classmethod
    def of(cls, token_budget: int) -> "CheckpointBudget":
        return cls(*(share.of(token_budget) for share in (_SUMMARY, _USERS_RULES, _LEDGER, _NAMES)))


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
    """Whether what the agent has read since it last acted or answered stays."""
    clears_small: bool = False
    """Whether results under `stubs.SMALL_RESULT` tokens may go too."""

    @classmethod
    def under_pressure(cls, token_budget: int) -> "RetentionPolicy":
        kept, verbatim = _KEPT_UNDER_PRESSURE.of(token_budget), _USERS_MESSAGES.of(token_budget)
        return cls(kept, kept, _LONGEST_PATIENCE, verbatim, standing=kept, keeps_evidence=False)

    @classmethod
    def only_standing(cls, token_budget: int) -> "RetentionPolicy":
        return cls.under_pressure(token_budget)._replace(tail=0, in_use=0)

    @classmethod
    def last_resort(cls, token_budget: int) -> "RetentionPolicy":
        return cls.only_standing(token_budget)._replace(clears_small=True)

    @classmethod
    def for_money(cls, economy: Economy, token_budget: int, prices: Prices, ease: float = 1.0) -> "RetentionPolicy":
        """The policy for a setting of `economy`, its amounts multiplied by `ease`, up to those of `under_pressure`."""
        if prices.cache_read:
            # Spent text normally stays a while, until an edit pays. With cheap edits it goes at once, so keep more.
            wait = max(0.0, prices.cache_write - prices.cache_read) / prices.cache_read
            ease *= 1 + _EASE_WITHOUT_WAIT * max(0.0, 1 - wait / _USUAL_WAIT)
        chosen, most = _POLICIES[economy], cls.under_pressure(token_budget)
        return cls(
            tail=min(int(chosen.tail * ease), most.tail),
            in_use=min(int(chosen.in_use * ease), most.in_use),
            patience=min(int(chosen.patience * ease), most.patience),
            verbatim=min(chosen.verbatim, most.verbatim),
            standing=min(chosen.standing, most.standing),
        )


_USUAL_WAIT = 9
"""Calls for which spent text stays before an edit pays, at the prices that the policies were tuned for."""
_EASE_WITHOUT_WAIT = 0.2
"""How much more is kept where there is no such wait."""
_POLICIES = {
    "thrifty": RetentionPolicy(tail=1_000, in_use=18_000, patience=13, verbatim=6_000),
    "cautious": RetentionPolicy(tail=16_000, in_use=50_000, patience=50, verbatim=12_000),
}
