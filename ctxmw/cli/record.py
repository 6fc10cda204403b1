"""The record of a run, call by call, from which the figures and the page are made."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ctxmw.cli.models import Model
from ctxmw.engine.costs import cost
from ctxmw.engine.effects import Usage
from ctxmw.engine.events import Event
from ctxmw.engine.history import History
from ctxmw.engine.message import Message

EDITS = ("cap", "notes", "prune", "checkpoint", "fallback", "recovery", "recall", "compaction_failed")
"""The events that the page marks."""


class Step(NamedTuple):
    """One of the agent's model calls."""

    ref: int
    """The position of its reply: the history was the messages before it."""
    sent: Sequence[Message]
    usage: Usage
    unmanaged: Usage
    """The same call with the whole history."""
    summaries: Sequence[Usage] = ()
    events: Sequence[Event] = ()
    checkpoint: str = ""
    """Its text, if this call was the first to show it."""
    missing: int = 0
    """How many names, figures and quotations its reply repeats that ctxmw had hidden. If any, the step is blind."""


class Point(NamedTuple):
    """A call's sizes, and the bills so far in plain input tokens."""

    tokens: int
    unmanaged_tokens: int
    bill: float
    unmanaged_bill: float
    blind_steps: int = 0

    @property
    def saving(self) -> float:
        """As a share of the bill without ctxmw. It can be negative."""
        return 1 - self.bill / self.unmanaged_bill if self.unmanaged_bill else 0.0


class Edit(NamedTuple):
    call: int
    event: Event
    checkpoint: str


@dataclass
class Record:
    name: str
    model: Model
    history: History
    note: str = ""
    """How the figures were obtained."""
    points: list[Point] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    summaries: int = 0
    failure: str = ""
    """Why the run with ctxmw stopped early, if it did."""
    is_recorded: bool = False
    """The run without ctxmw is the one that really took place, with the usage that its file records."""
    is_what_if: bool = True
    """The limit is not the one that the conversation really had, and evidently outlived."""

    def add(self, step: Step) -> None:
        prices, last = self.model.prices, self.last
        bill = last.bill + sum(cost(prices, usage) for usage in (step.usage, *step.summaries))
        unmanaged_bill = last.unmanaged_bill + cost(prices, step.unmanaged)
        blind = last.blind_steps + bool(step.missing)
        self.points.append(Point(step.usage.input, step.unmanaged.input, bill, unmanaged_bill, blind))
        self.summaries += len(step.summaries)
        for event in step.events:
            if event.kind in EDITS:
                compacts = event.kind in ("checkpoint", "fallback")
                self.edits.append(Edit(len(self.points), event, step.checkpoint if compacts else ""))

    @property
    def last(self) -> Point:
        return self.points[-1] if self.points else Point(0, 0, 0.0, 0.0)

    @property
    def peak(self) -> int:
        return max((point.tokens for point in self.points), default=0)

    @property
    def unmanaged_peak(self) -> int:
        return max((point.unmanaged_tokens for point in self.points), default=0)

    @property
    def outgrows_at(self) -> int | None:
        """The first call, from 1, at which the estimate of the whole history is over the limit."""
        calls = (n for n, point in enumerate(self.points, 1) if point.unmanaged_tokens > self.model.limit)
        return None if self.is_recorded else next(calls, None)

    @property
    def dies_at(self) -> int | None:
        """The first call that the provider would have refused without ctxmw."""
        return self.outgrows_at if self.is_what_if else None

    @property
    def fate(self) -> str:
        """Of the run without ctxmw."""
        if call := self.outgrows_at:
            return f"{'would die' if self.dies_at else 'outgrows the limit'} at call {call:,}"
        return "finished" if self.is_recorded else "finishes"

    @property
    def compared_calls(self) -> int:
        """Past the limit, the run without ctxmw is one that nobody could have paid for, so it is no comparison."""
        return self.outgrows_at - 1 if self.outgrows_at else len(self.points)

    @property
    def compared(self) -> Point:
        return self.points[self.compared_calls - 1] if self.compared_calls else Point(0, 0, 0.0, 0.0)

    @property
    def saving(self) -> float:
        return self.compared.saving

    def usd(self, bill: float) -> float | None:
        price = self.model.prices.usd_per_million
        return None if price is None else bill * price / 1e6

    def money(self, bill: float) -> str:
        usd = self.usd(bill)
        return f"{bill:,.0f}" if usd is None else f"${usd:,.{2 if usd >= 0.1 else 4}f}"

    @property
    def pricing(self) -> str:
        prices = self.model.prices
        cache = f"a cache read costs {prices.cache_read:g}, a cache write {prices.cache_write:g}"
        rates = f"{cache} and output {prices.output:g}"
        if prices.usd_per_million is None:
            return f"The model's prices are not known, so bills are in plain input tokens: {rates}."
        return f"Input costs ${prices.usd_per_million:.3g} a million tokens; relative to that, {rates}."

    def figures(self) -> dict[str, Any]:
        last = self.last
        return {
            "name": self.name,
            "model": self.model.name,
            "limit": self.model.limit,
            "limit_is_assumed": self.model.limit_is_assumed,
            "prices": self.model.prices,
            "calls": len(self.points),
            "with_ctxmw": {
                "bill": round(last.bill),
                "usd": self.usd(last.bill),
                "peak": self.peak,
                "summaries": self.summaries,
                "blind_steps": last.blind_steps,
                "failure": self.failure or None,
            },
            "without_ctxmw": {
                "bill": round(last.unmanaged_bill),
                "usd": self.usd(last.unmanaged_bill),
                "peak": self.unmanaged_peak,
                "dies_at_call": self.dies_at,
                "outgrows_at_call": self.outgrows_at,
                "recorded": self.is_recorded,
            },
            "compared_calls": self.compared_calls,
            "saving": round(self.saving, 4),
            "edits": [
                {"call": call, "kind": e.kind, "reason": e.reason, "before": e.tokens_before, "after": e.tokens_after}
                for call, e, _ in self.edits
            ],
        }
