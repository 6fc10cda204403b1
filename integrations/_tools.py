"""The tools and the output schema of a request in any provider's wire form."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ctxmw.engine.budget import RECALL_TOKENS
from ctxmw.engine.detect.declarations import NO_KIND, ToolKind
from ctxmw.runtime import cache
from ctxmw.runtime.host import Tool
from ctxmw.runtime.own_tools import RECALL
from ctxmw.runtime.snapshot import freeze

_MOST_SCHEMAS = 16_384
_SEARCHED_CHARS = 2_000
"""Of a tool's description. The rest is mostly examples, and more than an embedder reads."""
_FREE_CHOICES: tuple[object, ...] = (None, False, True, "auto", "any", "required", {"auto": {}}, {"any": {}})


class Measured(NamedTuple):
    schema: object
    tool: Tool
    recall_name: str
    """Empty unless it is our recall."""


_by_name = cache.Latest[str, Measured](_MOST_SCHEMAS)
"""Hosts make their schemas anew for each call, and comparing one is far cheaper than measuring it."""


def measure_schema(schema: Any) -> Measured:
    name = ""
    if isinstance(schema, dict):
        if "cache_control" in schema:
            schema = {key: value for key, value in schema.items() if key != "cache_control"}
        name = str((schema.get("function") or schema.get("toolSpec") or schema).get("name") or "")
    if (known := _by_name.get(name)) and known.schema == schema:  # reading changes nothing, so it needs no lock
        return known
    printed = repr(schema)  # providers nest a tool in many ways
    recall_name = (name or RECALL.names[RECALL.names[1] in printed]) if RECALL.description in printed else ""
    # A deferred tool is not in the prompt until the model has searched for it.
    is_deferred = isinstance(schema, dict) and schema.get("defer_loading")
    text = None if recall_name else searched_text(schema)
    tool = Tool.of(name, name, ToolKind.DEFERRED) if is_deferred else Tool.of(name, schema, text=text)
    if isinstance(schema, dict) and schema.get("type") == "apply_patch":  # OpenAI's own, whose calls have no arguments
        tool = tool._replace(name="apply_patch", kind=ToolKind.MAY_WRITE)
    measured = Measured(freeze(schema), tool, recall_name)
    with cache.lock:
        _by_name.put(name, measured)
    return measured


def searched_text(schema: Any) -> str | None:
    """A function's description and the names of its arguments. None for any other kind of tool."""
    if not isinstance(schema, dict) or schema.get("type") not in (None, "function", "custom"):
        return None
    function = schema.get("function") or schema.get("toolSpec") or schema
    arguments = function.get("parameters") or function.get("input_schema") or function.get("inputSchema") or {}
    names = (arguments.get("json", arguments).get("properties") or ()) if isinstance(arguments, dict) else ()
    description = str(function.get("description") or "")[:_SEARCHED_CHARS]
    return f"{description} {' '.join(map(str, names))}" if function.get("name") else None


def annotated_kind(annotations: object) -> ToolKind:
    """What MCP's annotations state, in either spelling. One that is left out states nothing."""
    hints = annotations if isinstance(annotations, Mapping) else getattr(annotations, "__dict__", {})
    read_only = hints.get("readOnlyHint", hints.get("read_only_hint"))
    if read_only is True:
        return ToolKind.READ
    destructive = hints.get("destructiveHint", hints.get("destructive_hint"))
    return ToolKind.MAY_WRITE if read_only is False or destructive is True else NO_KIND


def bound_tools(schemas: Iterable[Any], choice: Any) -> tuple[list[Tool], str]:
    """Measure tools that the application bound, and find the name of ours, if it is there and the model may call it.

    Ours is listed with the rest, because it is sent whether or not anything is hidden.
    """
    may_choose = choice in _FREE_CHOICES or (isinstance(choice, dict) and choice.get("type") in ("auto", "any"))
    tools, name = [], ""
    for _, tool, recall_name in map(measure_schema, schemas):
        if recall_name and may_choose:
            name = recall_name
            tool = tool._replace(tokens=max(1, tool.tokens - RECALL_TOKENS))  # the engine counts those
        tools.append(tool)
    return tools, name
