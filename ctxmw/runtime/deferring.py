"""Joins a host's tools and the application's options into what the engine needs to defer them."""

from typing import Any

from cachetools import LRUCache

from ctxmw.engine.deferral.toolset import ToolChoices
from ctxmw.engine.message import strings_in
from ctxmw.engine.options import Options
from ctxmw.engine.plan import Deferral
from ctxmw.runtime import cache
from ctxmw.runtime.host import Host
from ctxmw.runtime.search.embedding import Embedder
from ctxmw.runtime.search.tools import catalog_of

_MOST_TARGETS = 256


class Deferrer:
    def __init__(self, embedder: Embedder | None) -> None:
        self._embedder_name = embedder.name if embedder else ""
        self._caps: LRUCache[tuple[str, str], int] = LRUCache(_MOST_TARGETS)
        """By model and credentials, so that only one conversation meets the rejection."""

    def choices(self, host: Host[Any], options: Options) -> ToolChoices | None:
        if not (host.tools and (host.find_tool or host.how_to_offer_find_tools)):
            return None
        memory_tools = (spec.name for spec in options.memory.tools) if options.memory else ()
        catalog = catalog_of(tuple(host.tools), frozenset((*options.keep_tools, *memory_tools)), self._embedder_name)
        bound = "" if catalog.find_position is None else catalog.tools[catalog.find_position].name
        with cache.lock:
            most_tools = self._caps.get((host.target.model, host.scope.credentials), 0)
        return ToolChoices(
            catalog=catalog,
            find_tool=host.find_tool or bound,
            how_to_offer=host.how_to_offer_find_tools,
            forced=tuple(dict.fromkeys(filter(catalog.sizes.get, _names_in(host.tool_choice)))),
            takes_references=host.takes_references,
            most_tools=most_tools,
        )

    def learn(self, host: Host[Any], deferral: Deferral | None) -> None:
        if deferral and deferral.most_tools:
            with cache.lock:
                self._caps[host.target.model, host.scope.credentials] = deferral.most_tools


def _names_in(tool_choice: object) -> list[str]:
    """Each provider nests the name in its own way, and some take a list of those that are allowed."""
    return list(strings_in(tool_choice)) if tool_choice else []
