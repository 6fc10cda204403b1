"""The definitions that a request carries while tools are deferred, in any host's form."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ctxmw.engine.deferral.toolset import Toolset
from ctxmw.runtime.own_tools import with_listing
from ctxmw.runtime.search.tools import catalog_in

T = TypeVar("T")

HOW_TO_BIND = "add find_tools_tool() to the tools, and run its calls as you run the others"


def deferring(schema: dict[str, Any]) -> dict[str, Any]:
    """Anthropic leaves such a tool out of the prompt, and shows it where a result refers to it."""
    return {**schema, "defer_loading": True}


def arranged(toolset: Toolset, definitions: Sequence[T], finder: T, defer: Callable[[T], T]) -> list[T]:
    """`definitions` are in the catalog's order. What every conversation has comes first, for the prompt cache."""
    catalog = catalog_in(toolset)
    return [
        *(definitions[position] for position in catalog.kept),
        *(defer(definitions[catalog.positions[name]]) for name in toolset.flagged),
        finder,
        *(definitions[catalog.positions[name]] for name in toolset.loaded),
    ]


def bound_schemas(toolset: Toolset, schemas: Sequence[Any]) -> list[Any]:
    """The definitions to send for an application that binds its own tools, `find_tools` among them."""
    position = catalog_in(toolset).find_position
    assert position is not None
    sent = arranged(toolset, schemas, with_listing(schemas[position], toolset.listing), deferring)
    # A cache breakpoint on a tool means the end of the tools, and that tool may now be missing or in the middle.
    if mark := next((s["cache_control"] for s in reversed(schemas) if type(s) is dict and "cache_control" in s), None):
        sent = [{key: value for key, value in schema.items() if key != "cache_control"} for schema in sent]
        sent[-1]["cache_control"] = mark
    return sent
