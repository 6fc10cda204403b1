"""Tell the calls of ctxmw's tools from the application's, so that a UI can hide them."""

from collections.abc import Collection, Mapping

from ctxmw.runtime import find_tools, recall_tool
from ctxmw.runtime.memory_protocol import TOOL_NAMES

_NAME_FIELDS = ("tool_name", "name")
_HOLDERS = ("function", "tool")
"""Where the name is one level down: in a call of Chat Completions, and in Agno's events."""


def is_ctxmw_tool(call: object, own_tools: Collection[str] = ()) -> bool:
    """Whether this is `recall`, `find_tools` or one of memory's tools.

    Give a tool's name, or any host's call, result or tool event that has the name. If one of your own tools has the
    same name as one of ctxmw's, list it in `own_tools`.
    """
    if isinstance(own_tools, str):
        raise TypeError(f"own_tools takes a list of names, such as [{own_tools!r}].")
    name = _name_of(call)
    return name not in own_tools and name in (*recall_tool.NAMES, *find_tools.NAMES, *TOOL_NAMES)


def _name_of(call: object) -> object:
    if call is None or isinstance(call, str):
        return call
    for field in (*_NAME_FIELDS, *_HOLDERS):
        if value := call.get(field) if isinstance(call, Mapping) else getattr(call, field, None):
            return _name_of(value)
    return None
