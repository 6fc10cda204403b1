"""Turn what a host says of a call into the engine's `CallConfig`. Most of that is the same from call to call."""

import functools
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from ctxmw.engine.cache_stats import NO_STATS, Observation
from ctxmw.engine.config import CallConfig, Routing
from ctxmw.engine.context import Context
from ctxmw.engine.options import for_model
from ctxmw.runtime import cache
from ctxmw.runtime.host import Host, digest, system_tokens
from ctxmw.runtime.snapshot import freeze
from ctxmw.runtime.tool_options import tool_choices

if TYPE_CHECKING:
    from ctxmw.runtime.manager import Manager

_DIVIDES_CACHE = "prompt_cache_key"
"""A change in this field is among the reasons for a miss that openai/types/responses/response.py lists."""
_NOT_COMPARED = {"scope", "system", "stored", "storable", "persistent", "run_options", "tools", "tool_choice"}
"""These differ from call to call, or are compared as copies. Any other fact of a `Host` counts, even a new one."""
_FACTS = {name for name, value in vars(Host).items() if not (name.startswith("_") or callable(value))}
_lasting_facts = attrgetter("target", "scope.credentials", "scope.agent", *sorted(_FACTS - _NOT_COMPARED))
_digest_preamble = functools.lru_cache(maxsize=64)(digest)


def inputs_of(manager: "Manager", host: Host[Any]) -> object:
    """All that a `Setup` reads when it is made. Calls for which this is equal share one."""
    tool_choice = host.tool_choice and freeze(host.tool_choice)
    options = manager.options
    # The application still holds the collections that it gave, and may edit them.
    editable = for_model(options.context_limit, host.target.model), *options.keep_tools
    return _lasting_facts(host), tuple(host.tools), tool_choice, options, editable, manager.key


class Setup:
    """A bot's options, model and tools. The system prompt is not part of it, since that may hold a clock or a name."""

    def __init__(self, manager: "Manager", host: Host[Any]) -> None:
        options, target, scope = manager.options, host.target, host.scope
        self.inputs = inputs_of(manager, host)
        self.rejections = manager.rejections(target.model, scope.credentials)
        facts, recall = manager.facts(target), host.recall_tool if options.recall else ""
        opt_in_cache = host.opt_in_cache or host.cache_style in (facts.caching, facts.responses_caching)
        self._config = config = CallConfig(
            model=target.model,
            facts=facts,
            now=0.0,
            context_limit=for_model(options.context_limit, target.model),
            max_output=target.max_output,
            tool_tokens=sum(tool.tokens for tool in host.tools),
            recall_tool=recall,
            opt_in_cache=opt_in_cache,
            adds_breakpoints=opt_in_cache and options.cache_breakpoints and not host.arranged_cache,
            server_edits=host.server_edits,
            constrains_answer=host.constrains_answer,
            summary_limit=manager.summary_limit(host.summary_target) if host.summary_target else None,
            declared=manager.declarer.declarations(host.tools),
            tool_choices=tool_choices(host, options, manager.embedder),
            tooling=host.tooling(recall),
        )
        self._tools = ("\0".join(tool.digest for tool in host.tools),) if host.tools else ()
        self._has_own_prices = bool(for_model(options.prices, target.model))
        tools, account = digest("", *self._tools), scope.credentials or manager.unnamed_account
        self._bot = manager.key, account, scope.agent, target._replace(max_output=None), tools, config.adds_breakpoints
        name = options.cache_breakpoints and (facts.cache_key_field or facts.cache_key_header)
        # Without the credentials and the prompt, nobody can test a guess at the id against the key.
        salt = scope.credentials + tools
        self._routing = Routing(name, not facts.cache_key_field, name == _DIVIDES_CACHE, salt) if name else None

    def config(self, host: Host[Any], now: float) -> CallConfig:
        config, stats, routing = self._config, cache.stats.get(self._bot, NO_STATS), self._routing
        facts, choices, most_tools = config.facts, config.tool_choices, self.rejections.most_tools
        if not self._has_own_prices and (prices := stats.prices(facts.prices, now)) is not facts.prices:
            facts = replace(facts, prices=prices)
        return replace(
            config,
            facts=facts,
            now=now,
            conversation=host.scope.conversation,
            system=host.system,
            system_tokens=system_tokens(host.system),
            preamble=_digest_preamble(host.system, *self._tools),
            routing=routing if routing and host.takes_cache_key(routing.name, routing.is_header) else None,
            cache_stats=stats,
            tool_choices=replace(choices, most_tools=most_tools) if choices and most_tools else choices,
        )

    def learn(self, context: Context, observation: Observation) -> None:
        """Pass on what an answered call has shown to the bot's other conversations."""
        self.rejections.learn(context)
        with cache.lock:
            cache.stats.put(self._bot, cache.stats.get(self._bot, NO_STATS).after(observation))
