"""A run as its file records it, and the conditions that put a replay on the same footing."""

from collections.abc import Sequence

from ctxmw.cli.calibration import DRIFT, Calibration
from ctxmw.cli.simulation import Conditions
from ctxmw.cli.transcript import Spent
from ctxmw.engine.costs import cost
from ctxmw.engine.model import Prices

_LEAST_RECORDED = 0.8
"""The share of calls that must have their usage, for the sum to stand for the run."""
_CACHE_HIT = 0.9
"""A call that read this share of the last request from the cache lost no more than the provider's rounding."""


class Recording:
    def __init__(self, calibration: Calibration) -> None:
        self.spent: dict[int, Spent] = calibration.spent
        self._scale = calibration.scale
        self._charges_writes = any(spent.usage.cache_written for spent in self.spent.values())
        self._has_cache = any(spent.usage.cached for spent in self.spent.values())
        self._last_input = self._last_whole = 0

    def covers(self, replies: Sequence[int]) -> bool:
        return bool(replies) and sum(ref in self.spent for ref in replies) >= _LEAST_RECORDED * len(replies)

    @property
    def peak(self) -> int:
        return max(spent.usage.input for spent in self.spent.values())

    def usd_per_million(self, prices: Prices) -> float | None:
        """The rate at which the recorded tokens come to the recorded dollars, so that both runs are billed at one."""
        priced = [(spent.usd, cost(prices, spent.usage)) for spent in self.spent.values() if spent.usd]
        return 1e6 * sum(usd for usd, _ in priced) / sum(bill for _, bill in priced) if priced else None

    def conditions(self, ref: int, whole: int) -> Conditions:
        """Call it for each reply in order. `whole` is the estimate of its request with nothing hidden.

        With these, a call from which ctxmw hides nothing costs what it really cost, missed caches included.
        """
        if ref not in self.spent:
            return Conditions(self._scale, has_cache=self._has_cache, charges_writes=self._charges_writes)
        usage, last = self.spent[ref].usage, self._last_input
        added, self._last_input, self._last_whole = whole - self._last_whole, usage.input, whole
        ratio = usage.input / (self._scale * whole)
        # Far below the estimate, the host had hidden a part of the history itself, which ctxmw's run still has.
        scale = self._scale * (1 if ratio < 1 - DRIFT else min(ratio, 1 + DRIFT))
        host_compacted = usage.input < (1 - DRIFT) * last
        missed = usage.cached < _CACHE_HIT * last and not (host_compacted and usage.cached)
        return Conditions(
            scale=scale,
            extra=max(0, usage.input - round(scale * whole)),
            uncached=0 if missed or host_compacted else usage.input - usage.cached - round(scale * added),
            least_cached=usage.cached,
            most_cached=usage.cached if missed else None,
            has_cache=self._has_cache,
            output=usage.output,
            charges_writes=self._charges_writes,
        )
