"""Summaries and notes in progress."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from ctxmw.engine.effects import Reply
from ctxmw.engine.plan import PrefixHash
from ctxmw.engine.summary.notes import NotesResult
from ctxmw.engine.summary.summarise import SummaryResult
from ctxmw.runtime.host import Target

MOST_AT_ONCE = 64
"""In one process, since each may hold a thread."""
_GIVE_UP_SECONDS = 600
"""A job that hangs must not keep its conversation from starting another."""


@dataclass(eq=False)
class Job:
    """One summary, or one batch of notes. Its outcome waits here until a later call adopts it."""

    outcome: SummaryResult | NotesResult | None = None
    unbilled: list[tuple[Reply, Target]] = field(default_factory=list)
    prefix: PrefixHash = field(default_factory=PrefixHash)
    """Of the messages that it reads."""
    is_alive: Callable[[], bool] = lambda: True
    started: float = field(default_factory=time.monotonic)

    @property
    def pending(self) -> bool:
        return self.outcome is None and self.is_alive() and time.monotonic() - self.started < _GIVE_UP_SECONDS


_jobs: set[Job] = set()
_lock = threading.Lock()


def admit(prefix: PrefixHash) -> Job | None:
    """A new job, unless too many are running."""
    with _lock:
        _jobs.difference_update([job for job in _jobs if not job.pending])
        if len(_jobs) >= MOST_AT_ONCE:
            return None
        _jobs.add(job := Job(prefix=prefix))
        return job


def pending() -> int:
    with _lock:
        return sum(job.pending for job in _jobs)
