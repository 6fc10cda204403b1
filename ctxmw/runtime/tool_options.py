"""Joins the application's options about tools with the host's tools: what each one does, and which may be deferred."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from ctxmw.engine.deferral.toolset import ToolChoices
from ctxmw.engine.detect.declarations import NO_KIND, Declarations, Selector
from ctxmw.engine.message import Call, strings_in
from ctxmw.engine.options import Options, Tools
from ctxmw.runtime.host import Host, Tool
from ctxmw.runtime.reporting import say_once
from ctxmw.runtime.search.embedding import Embedder
from ctxmw.runtime.search.tools import catalog_of


class Declarer:
    def __init__(self, options: Options) -> None:
        self._last = Declarations(
            write_tools=_selector("write_tools", options.write_tools),
            protected_tools=_selector("protected_tools", options.protected_tools),
            read_tools=_selector("read_tools", options.read_tools),
        )

    def declarations(self, tools: Sequence[Tool]) -> Declarations:
        """The same object for as long as the tools' kinds are, since the engine's caches have it in their keys."""
        kinds = {tool.name: tool.kind for tool in tools if tool.kind is not NO_KIND}
        if kinds != (declared := self._last).kinds:
            declared = self._last = replace(declared, kinds=kinds)
        return declared


def tool_choices(host: Host[Any], options: Options, embedder: Embedder | None) -> ToolChoices | None:
    if not (host.tools and (host.find_tool or host.how_to_offer_find_tools)):
        return None
    memory_tools = (spec.name for spec in options.memory.tools) if options.memory else ()
    always_sent = frozenset((*options.keep_tools, *memory_tools))
    catalog = catalog_of(tuple(host.tools), always_sent, embedder.name if embedder else "")
    bound = "" if catalog.find_position is None else catalog.tools[catalog.find_position].name
    # Each provider nests a forced tool's name in its own way, and some take a list of those that are allowed.
    forced = tuple(dict.fromkeys(filter(catalog.sizes.get, strings_in(host.tool_choice))))
    return ToolChoices(catalog, host.find_tool or bound, host.how_to_offer_find_tools, forced, host.takes_references)


def stable_name(tools: Tools) -> object:
    """What stands for the option in a stored key. A function's `repr` holds its address, which no two runs share."""
    if not callable(tools):
        return sorted(tools)
    while isinstance(tools, functools.partial):
        tools = tools.func
    return getattr(tools, "__qualname__", type(tools).__qualname__)


def _selector(option: str, tools: Tools) -> Selector:
    return _Guarded(option, tools) if callable(tools) else frozenset(tools)


@dataclass(frozen=True)
class _Guarded:
    """The application's function, made safe to call. It is part of cache keys, though the function may have no hash."""

    option: str
    function: Callable[[Call], object] = field(hash=False)

    def __call__(self, call: Call) -> bool | None:
        try:
            return bool(self.function(call))
        except Exception as error:
            # Only the error's type is logged, since its text may quote the conversation.
            say_once(
                f"The function given as {self.option} raised {type(error).__name__}. ctxmw keeps more in view for "
                "such a call. The function is asked about every tool, so have it check the call's name first."
            )
            return None
