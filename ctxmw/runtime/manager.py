"""What one entry point holds for all its conversations: the options, and what it has learned of its models."""

import time
from collections import deque
from typing import Any

from cachetools import LRUCache
from msgspec.structs import replace

from ctxmw.engine.budget import DEFAULT_LIMIT
from ctxmw.engine.model import ModelFacts
from ctxmw.engine.options import Options, for_model, with_run_options
from ctxmw.runtime import cache
from ctxmw.runtime.host import Host, Target, digest
from ctxmw.runtime.memory_protocol import MemoryLike
from ctxmw.runtime.models import catalog
from ctxmw.runtime.rejections import Rejections
from ctxmw.runtime.reporting import say_once
from ctxmw.runtime.search.embedding import as_embedder
from ctxmw.runtime.setup import Setup, inputs_of
from ctxmw.runtime.store import PlanStore
from ctxmw.runtime.tool_options import Declarer, stable_name

_MOST_TARGETS = 256
_SETUPS_KEPT = 8
"""Enough for a router's models or a bot's sub-agents. They are compared one by one, so more would cost time."""


class Manager:
    """Shared by the copies of a bot and by its threads. It holds nothing of any one conversation."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.embedder = None if options.embedder is None else as_embedder(options.embedder)
        self.store = None if options.store is None else PlanStore(options.store)
        self.memory: MemoryLike | None = options.memory
        if self.memory is not None and not isinstance(self.memory, MemoryLike):
            raise ValueError('memory= is not valid: give a ctxmw.memory.Memory, such as Memory("sqlite:///memory.db").')
        self.key = _digest_options(options)
        self.declarer = Declarer(options)
        self.unnamed_account = object()
        """Stands in for the credentials of a host that gives none."""
        self._setups: deque[Setup] = deque(maxlen=_SETUPS_KEPT)
        self._rejections: LRUCache[tuple[str, str], Rejections] = LRUCache(_MOST_TARGETS)
        self._facts: LRUCache[Target, ModelFacts] = LRUCache(_MOST_TARGETS)

    def __deepcopy__(self, memo: object) -> "Manager":
        return self  # hosts copy their agents and models, and the copies share one manager

    def __getstate__(self) -> Options:
        return self.options

    def __setstate__(self, options: Options) -> None:
        Manager.__init__(self, options)

    def options_for(self, run_options: object) -> Options:
        return with_run_options(self.options, run_options) if run_options else self.options

    def for_run(self, host: Host[Any]) -> "Manager":
        """This manager under the options that the run sets for itself. The two share a store and what they learn."""
        if not host.run_options:
            return self
        options, has_id = self.options_for(host.run_options), host.scope.conversation and not host.scope.by_content
        manager = object.__new__(type(self))
        # A conversation with an id keeps its plan when its options change. Without one the plan may be a stranger's.
        vars(manager).update(vars(self), options=options, key=self.key if has_id else _digest_options(options))
        return manager

    def clock(self) -> float:
        return time.time()

    def setup(self, host: Host[Any]) -> Setup:
        inputs = inputs_of(self, host)
        for setup in tuple(self._setups):  # another thread may add one
            if setup.inputs == inputs:
                return setup
        self._setups.appendleft(setup := Setup(self, host))
        return setup

    def rejections(self, model: str, credentials: str) -> Rejections:
        with cache.lock:
            known: Rejections = self._rejections.setdefault((model, credentials), Rejections(model))
        return known

    def facts(self, target: Target) -> ModelFacts:
        with cache.lock:
            facts = self._facts.get(target)
        if facts is None:
            facts = self._look_up(target)
            with cache.lock:
                self._facts[target] = facts
        return facts

    def summary_limit(self, target: Target) -> int:
        limits = self.options.context_limit
        given = for_model(limits, target.model)
        known = _known_limit(target, catalog.facts(target.model, provider=target.provider, base_url=target.base_url))
        if isinstance(limits, int):  # one number is the main model's, and says nothing of a smaller summariser
            return min(limits, known or limits)
        return given or known or DEFAULT_LIMIT

    def _look_up(self, target: Target) -> ModelFacts:
        facts = catalog.facts(target.model, provider=target.provider, base_url=target.base_url)
        limit = _known_limit(target, facts)
        if not limit and not for_model(self.options.context_limit, target.model):
            say_once(
                f"The context limit of {target.model!r} is not known, so {DEFAULT_LIMIT:,} tokens is assumed until "
                "the provider says otherwise. Set context_limit= to be sure."
            )
        prices = for_model(self.options.prices, target.model) or facts.prices
        if target.cache_seconds and prices is facts.prices:
            prices = replace(
                prices, cache_seconds=target.cache_seconds, cache_write=target.cache_write or prices.cache_write
            )
        return replace(facts, limit=limit, prices=prices)


def _digest_options(options: Options) -> str:
    """Of those that shape a plan. It is part of stored keys."""
    stages = options.cap, options.prune, options.compact, options.economy, stable_name(options.protected_tools)
    return digest(options.context_limit, options.summary_instructions, *stages)


def _known_limit(target: Target, facts: ModelFacts) -> int | None:
    return target.loaded_limit or min(filter(None, (facts.limit, target.limit)), default=None)
