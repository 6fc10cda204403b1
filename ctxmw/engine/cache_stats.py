"""What a bot's calls have shown of the prompt cache, over all its conversations in this process.

Two things are learned. From the calls' timing and prefixes: how often a request is followed by one that could read it.
That needs no write to observe, so it recovers by itself when the bot's habits change. From usage: whether the cache
exists, how long it lasts, and whether what we pay to write is read.
"""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ctxmw.engine.model import Prices
from ctxmw.engine.plan import Reuse

_MEMORY = 0.9
"""The weight that a count keeps at each new request, so that about the last ten decide."""
_BLANKS_TO_DOUBT = 4
"""Automatic caches miss now and then, so it takes a run of misses to show that there is none."""
_SHORTEST_LIFETIME = 60.0
"""A miss after a shorter pause is no sign of expiry."""
_MARGIN = 1.25
"""Pauses vary, so a learned lifetime lies this far beyond the pause that showed it."""
_LEARNED_FOR_SECONDS = 24 * 3_600.0
"""Nothing is written that is expected to expire, so a lifetime that was learned too short would never be corrected."""
_UNREAD_TO_PAUSE = 2
_PAUSES = (16, 64)
"""Calls without a write before one is tried again: the first time, and once such a trial has failed too."""


class Position(NamedTuple):
    """Where a request stands in its conversation. A bot's habits differ from one position to another."""

    is_first_turn: bool
    step: int


class Reading(NamedTuple):
    """What usage said of a prefix that an earlier request should have left in the cache."""

    pause: float
    is_hit: bool
    is_blank: bool
    """Nothing at all was read, not even the system prompt."""
    was_paid_for: bool
    """We asked for the write, and the provider charges for writes."""


class Observation(Struct, frozen=True):
    """One answered call."""

    now: float
    lifetime: float
    preamble: str
    position: Position | None
    """None where the provider caches by itself, so that there are no writes to decide on."""
    follows: Position | None
    """That of the conversation's last request, if this one could read it."""
    marked_preamble: bool
    read_any: bool
    reading: Reading | None


class LastPreamble(NamedTuple):
    """The system prompt and tools that were sent last, by whichever conversation."""

    digest: str = ""
    at: float = 0.0
    position: Position = Position(True, 0)
    is_cached: bool = False


class CacheStats(Struct, frozen=True):
    calls: int = 0
    prompts: dict[Position, Reuse] = {}
    """How often the next request of the conversation could read the whole prompt."""
    preambles: dict[Position, Reuse] = {}
    """How often the next request of any conversation could read the system prompt and tools."""
    last_preamble: LastPreamble = LastPreamble()
    blanks: int = 0
    """Calls in a row that should have read from the cache, and read nothing."""
    lifetime: float = 0.0
    """As usage has shown it, or 0."""
    lifetime_at: float = 0.0
    missed_after: float = 0.0
    """A pause within the lifetime after which the cache missed. A second such miss shortens the lifetime."""
    unread: int = 0
    """Writes in a row that we paid for, and that the next request failed to read."""
    paused_until: int = 0
    """No write is asked for before this many calls."""

    @property
    def is_paused(self) -> bool:
        return self.calls < self.paused_until

    def prices(self, listed: Prices, now: float) -> Prices:
        """The listed prices, corrected by what usage has shown."""
        if self.lifetime and now - self.lifetime_at < _LEARNED_FOR_SECONDS:
            listed = replace(listed, cache_seconds=self.lifetime)
        return replace(listed, cache_read=1.0) if self.blanks >= _BLANKS_TO_DOUBT else listed

    def repeats_preamble(self, preamble: str, now: float, lifetime: float) -> bool:
        return self.last_preamble.digest == preamble and now - self.last_preamble.at <= lifetime

    def after(self, call: Observation) -> "CacheStats":
        stats = replace(self, calls=self.calls + 1, blanks=0 if call.read_any else self.blanks)
        if call.position:
            is_repeat = self.repeats_preamble(call.preamble, call.now, call.lifetime)
            stats = replace(
                stats,
                prompts=_counted(self.prompts, call.position, call.follows),
                preambles=_counted(self.preambles, call.position, self.last_preamble.position if is_repeat else None),
                last_preamble=LastPreamble(call.preamble, call.now, call.position, call.marked_preamble),
            )
        if not (reading := call.reading):
            return stats
        return stats._after_hit(reading, call) if reading.is_hit else stats._after_miss(reading, call)

    def _after_hit(self, reading: Reading, call: Observation) -> "CacheStats":
        stats = replace(self, unread=0, missed_after=0.0 if reading.pause >= self.missed_after else self.missed_after)
        if reading.pause > call.lifetime:
            return replace(stats, lifetime=reading.pause * _MARGIN, lifetime_at=call.now)
        return stats

    def _after_miss(self, reading: Reading, call: Observation) -> "CacheStats":
        if reading.pause > call.lifetime:
            return self
        if reading.pause > _SHORTEST_LIFETIME:
            if not self.missed_after:
                return replace(self, missed_after=reading.pause)
            lifetime = max(max(reading.pause, self.missed_after) / _MARGIN, _SHORTEST_LIFETIME)
            return replace(self, missed_after=0.0, lifetime=lifetime, lifetime_at=call.now)
        stats = replace(self, blanks=self.blanks + reading.is_blank, unread=self.unread + reading.was_paid_for)
        if reading.was_paid_for and stats.unread >= _UNREAD_TO_PAUSE:
            return replace(stats, paused_until=self.calls + _PAUSES[stats.unread > _UNREAD_TO_PAUSE])
        return stats


NO_STATS = CacheStats()
NEVER_SENT = Reuse()


def _counted(counts: dict[Position, Reuse], sent: Position, reused: Position | None) -> dict[Position, Reuse]:
    """A request counts as never reused until it is, since nothing tells us that a conversation has ended."""
    counts = dict(counts)
    if reused:
        counts[reused] = counts.get(reused, NEVER_SENT).and_reused()
    counts[sent] = counts.get(sent, NEVER_SENT).and_sent(_MEMORY)
    return counts
