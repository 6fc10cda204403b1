"""What one entry point holds for all its conversations: the options, and what it has learned of its models."""

import time
from typing import Any

from msgspec.structs import replace

from ctxmw.engine.budget import DEFAULT_LIMIT
from ctxmw.engine.draft import Setting
from ctxmw.engine.model import ModelFacts
from ctxmw.engine.options import Options, for_model
from ctxmw.engine.plan import Lesson, Plan
from ctxmw.runtime.declaring import Declarer, stable_name
from ctxmw.runtime.host import Host, Target, digest, measure_frame
from ctxmw.runtime.memory_protocol import MemoryLike
from ctxmw.runtime.models import catalog
from ctxmw.runtime.reporting import say_once
from ctxmw.runtime.search.embedding import as_embedder
from ctxmw.runtime.store import PlanStore

_LONG_CACHE_WRITE = 2.0
_MOST_TARGETS = 256


class Manager:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.embedder = None if options.embedder is None else as_embedder(options.embedder)
        self.store = None if options.store is None else PlanStore(options.store)
        self.memory: MemoryLike | None = options.memory
        if self.memory is not None and not isinstance(self.memory, MemoryLike):
            raise ValueError('memory= is not valid: give a ctxmw.memory.Memory, such as Memory("sqlite:///memory.db").')
        stages = options.cap, options.prune, options.compact, options.economy, stable_name(options.protected_tools)
        self.key = digest(options.context_limit, options.summary_instructions, *stages)
        self._declarer = Declarer(options)
        self._lessons: dict[tuple[str, str], Lesson] = {}
        """By model and credentials, since two deployments of one model can differ."""
        self._facts: dict[Target, ModelFacts] = {}

    def __deepcopy__(self, memo: object) -> "Manager":
        return self  # hosts copy their agents and models, and the copies share one manager

    def setting(self, host: Host[Any]) -> Setting:
        options, target = self.options, host.target
        frame, system_tokens, tool_tokens = measure_frame(host.system, tuple(host.tools))
        summary_target = host.summary_target
        return Setting(
            model=target.model,
            facts=self.facts(target),
            now=time.time(),
            context_limit=for_model(options.context_limit, target.model),
            max_output=target.max_output,
            system=host.system,
            frame=frame,
            system_tokens=system_tokens,
            tool_tokens=tool_tokens,
            recall_tool=host.recall_tool if options.recall else "",
            opt_in_cache=host.opt_in_cache,
            adds_breakpoints=host.opt_in_cache and options.cache_breakpoints and not host.arranged_cache,
            server_edits=host.server_edits,
            summary_limit=self._summary_limit(summary_target) if summary_target else None,
            declared=self._declarer.declarations(host.tools),
        )

    def teach(self, plan: Plan, host: Host[Any]) -> Plan:
        """Spare a conversation the refusal that another one has already met."""
        model = host.target.model
        shared, own = self._lessons.get((model, host.scope.credentials)), plan.lessons.get(model)
        if not shared or (own and own.learned_at >= shared.learned_at):
            return plan
        counts = {name: getattr(own, name) for name in ("estimated", "reported", "scale", "weight")} if own else {}
        return replace(plan, lessons={**plan.lessons, model: replace(shared, **counts)})

    def learn(self, host: Host[Any], lesson: Lesson) -> None:
        """Share what a refusal stated. A guessed limit may be the fault of one conversation, so it stays there."""
        if lesson.stated:
            if len(self._lessons) >= _MOST_TARGETS:
                self._lessons.clear()
            shared = replace(lesson, estimated=0, reported=0, scale=1.0, weight=0)
            self._lessons[host.target.model, host.scope.credentials] = shared

    def facts(self, target: Target) -> ModelFacts:
        if (facts := self._facts.get(target)) is None:
            if len(self._facts) >= _MOST_TARGETS:
                self._facts.clear()
            facts = self._facts[target] = self._look_up(target)
        return facts

    def _look_up(self, target: Target) -> ModelFacts:
        facts = catalog.facts(target.model, provider=target.provider, base_url=target.base_url)
        limit = _known_limit(target, facts)
        if not limit and not for_model(self.options.context_limit, target.model):
            say_once(
                f"The context limit of {target.model!r} is not known, so {DEFAULT_LIMIT:,} tokens is assumed until "
                "the provider says otherwise. Set context_limit= to be sure."
            )
        prices = for_model(self.options.prices, target.model) or facts.prices
        if target.cache_seconds and target.cache_seconds > prices.cache_seconds and prices is facts.prices:
            prices = replace(prices, cache_seconds=target.cache_seconds, cache_write=_LONG_CACHE_WRITE)
        return replace(facts, limit=limit, prices=prices)

    def _summary_limit(self, target: Target) -> int:
        limits = self.options.context_limit
        given = for_model(limits, target.model)
        known = _known_limit(target, catalog.facts(target.model, provider=target.provider, base_url=target.base_url))
        if isinstance(limits, int):  # one number is the main model's, and says nothing of a smaller summariser
            return min(limits, known or limits)
        return given or known or DEFAULT_LIMIT


def _known_limit(target: Target, facts: ModelFacts) -> int | None:
    return target.loaded_limit or min(filter(None, (facts.limit, target.limit)), default=None)
