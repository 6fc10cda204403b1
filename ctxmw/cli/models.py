"""The model that a stored conversation is judged against."""

from typing import NamedTuple

from ctxmw.engine.budget import DEFAULT_LIMIT
from ctxmw.engine.model import ModelFacts, Prices, Reasoning
from ctxmw.runtime.models import catalog


class Model(NamedTuple):
    name: str
    limit: int
    limit_is_assumed: bool
    prices: Prices
    reasoning: Reasoning

    def __str__(self) -> str:
        window = f"{'an assumed' if self.limit_is_assumed else 'a'} limit of {self.limit:,} tokens"
        return f"{self.name or 'an unnamed model'}, {window}"


def look_up(name: str, limit: int | None = None) -> Model:
    facts = catalog.facts(name) if name else ModelFacts()
    known = limit or facts.limit
    return Model(name, known or DEFAULT_LIMIT, not known, facts.prices, facts.reasoning)
