"""What one entry point holds for all its conversations: the options, and what it has learned of its models."""

import time
from typing import Any

from cachetools import LRUCache
from msgspec.structs import replace

from ctxmw.engine.budget import DEFAULT_LIMIT
from ctxmw.engine.cache_stats import NO_STATS, Observation
from ctxmw.engine.config import CallConfig, Routing
from ctxmw.engine.model import ModelFacts
from ctxmw.engine.options import Options, for_model, with_run_options
from ctxmw.engine.plan import Calibration, Plan
from ctxmw.runtime import cache
from ctxmw.runtime.first_calls import FirstCalls
from ctxmw.runtime.host import Host, Target, Tool, digest, measure_preamble
from ctxmw.runtime.memory_protocol import MemoryLike
from ctxmw.runtime.models import catalog
from ctxmw.runtime.reporting import say_once
from ctxmw.runtime.search.embedding import as_embedder
from ctxmw.runtime.store import PlanStore
from ctxmw.runtime.tool_options import Declarer, Deferrer, stable_name

_DIVIDES_CACHE = "prompt_cache_key"
"""A change in this field is among the reasons for a miss that openai/types/responses/response.py lists."""
_MOST_TARGETS = 256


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
        self._declarer = Declarer(options)
        self.deferrer = Deferrer(self.embedder)
        self.first_calls = FirstCalls()
        self._calibrations: LRUCache[tuple[str, str], Calibration] = LRUCache(_MOST_TARGETS)
        """By model and credentials, since two deployments of one model can differ."""
        self._unnamed_account = object()
        """Stands in for the credentials of a host that gives none."""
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
        """This manager under the options that the run sets for itself. The two share a store and calibrations."""
        if not host.run_options:
            return self
        options, has_id = self.options_for(host.run_options), host.scope.conversation and not host.scope.by_content
        manager = object.__new__(type(self))
        # A conversation with an id keeps its plan when its options change. Without one the plan may be a stranger's.
        vars(manager).update(vars(self), options=options, key=self.key if has_id else _digest_options(options))
        return manager

    def clock(self) -> float:
        return time.time()

    def config(self, host: Host[Any]) -> CallConfig:
        options, target = self.options, host.target
        preamble, system_tokens, tool_tokens = measure_preamble(host.system, tuple(host.tools))
        summary_target = host.summary_target
        facts, now = self.facts(target), self.clock()
        opt_in, adds_breakpoints = self._breakpoints(host, facts)
        with cache.lock:
            stats = cache.stats.get(self._bot(host, adds_breakpoints), NO_STATS)
        if not for_model(options.prices, target.model) and (prices := stats.prices(facts.prices, now)) != facts.prices:
            facts = replace(facts, prices=prices)
        return CallConfig(
            model=target.model,
            facts=facts,
            now=now,
            context_limit=for_model(options.context_limit, target.model),
            max_output=target.max_output,
            system=host.system,
            preamble=preamble,
            system_tokens=system_tokens,
            tool_tokens=tool_tokens,
            recall_tool=host.recall_tool if options.recall else "",
            opt_in_cache=opt_in,
            adds_breakpoints=adds_breakpoints,
            routing=_routing(host, facts) if options.cache_breakpoints else None,
            cache_stats=stats,
            server_edits=host.server_edits,
            summary_limit=self._summary_limit(summary_target) if summary_target else None,
            declared=self._declarer.declarations(host.tools),
            tool_choices=self.deferrer.choices(host, options),
            tooling=host.tooling(host.recall_tool if options.recall else ""),
        )

    def with_shared_calibration(self, plan: Plan, host: Host[Any]) -> Plan:
        """Spare a conversation the rejection that another one has already met."""
        model = host.target.model
        with cache.lock:
            shared, own = self._calibrations.get((model, host.scope.credentials)), plan.calibrations.get(model)
        if not shared or (own and own.learned_at >= shared.learned_at):
            return plan
        counts = {name: getattr(own, name) for name in ("estimated", "reported", "scale", "weight")} if own else {}
        return replace(plan, calibrations={**plan.calibrations, model: replace(shared, **counts)})

    def learn(self, host: Host[Any], calibration: Calibration) -> None:
        """Share what a rejection stated. A guessed limit may be the fault of one conversation, so it stays there."""
        if calibration.stated:
            shared = replace(calibration, estimated=0, reported=0, scale=1.0, weight=0)
            with cache.lock:
                self._calibrations[host.target.model, host.scope.credentials] = shared

    def learn_cache(self, host: Host[Any], call: Observation) -> None:
        bot = self._bot(host, self._breakpoints(host, self.facts(host.target))[1])
        with cache.lock:
            cache.stats[bot] = cache.stats.get(bot, NO_STATS).after(call)

    def facts(self, target: Target) -> ModelFacts:
        with cache.lock:
            facts = self._facts.get(target)
        if facts is None:
            facts = self._look_up(target)
            with cache.lock:
                self._facts[target] = facts
        return facts

    def _breakpoints(self, host: Host[Any], facts: ModelFacts) -> tuple[bool, bool]:
        """Whether the cache needs them, and whether we are to set them."""
        opt_in = host.opt_in_cache or host.cache_style in (facts.caching, facts.responses_caching)
        return opt_in, opt_in and self.options.cache_breakpoints and not host.arranged_cache

    def _bot(self, host: Host[Any], adds_breakpoints: bool) -> object:
        """Not by its system prompt, which may hold a clock or a user's name."""
        account, target = host.scope.credentials or self._unnamed_account, host.target._replace(max_output=None)
        return self.key, account, host.scope.agent, target, _digest_tools(tuple(host.tools)), adds_breakpoints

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

    def _summary_limit(self, target: Target) -> int:
        limits = self.options.context_limit
        given = for_model(limits, target.model)
        known = _known_limit(target, catalog.facts(target.model, provider=target.provider, base_url=target.base_url))
        if isinstance(limits, int):  # one number is the main model's, and says nothing of a smaller summariser
            return min(limits, known or limits)
        return given or known or DEFAULT_LIMIT


def _digest_options(options: Options) -> str:
    """Of those that shape a plan. It is part of stored keys."""
    stages = options.cap, options.prune, options.compact, options.economy, stable_name(options.protected_tools)
    return digest(options.context_limit, options.summary_instructions, *stages)


def _routing(host: Host[Any], facts: ModelFacts) -> Routing | None:
    name, is_header = facts.cache_key_field or facts.cache_key_header, not facts.cache_key_field
    if not (name and host.takes_cache_key(name, is_header)):
        return None
    # Without the credentials and the prompt, nobody can test a guess at the id against the key.
    salt = host.scope.credentials + _digest_tools(tuple(host.tools))
    return Routing(name, is_header, name == _DIVIDES_CACHE, salt, host.scope.conversation)


def _digest_tools(tools: tuple[Tool, ...]) -> str:
    return measure_preamble("", tools)[0]


def _known_limit(target: Target, facts: ModelFacts) -> int | None:
    return target.loaded_limit or min(filter(None, (facts.limit, target.limit)), default=None)
