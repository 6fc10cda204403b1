"""ctxmw's own tools as the model sees them. Every word of a definition is paid for on every call."""

import copy
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

_OTHER_NAMES = {"recall": ["recall_history"], "find_tools": ["find_more_tools"]}
"""For a bot that has a tool of its own under the usual name."""


class ToolSpec(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON schema."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *_OTHER_NAMES.get(self.name, ())

    def free_name(self, taken: Collection[str]) -> str:
        return next((name for name in self.names if name not in taken), "")

    def named(self, name: str) -> "ToolSpec":
        if name not in self.names:
            choices = " or ".join(map(repr, self.names))
            raise ValueError(f"The {self.name} tool can't be named {name!r}. Choose {choices}.")
        return self._replace(name=name)

    def definition(self, schema_key: str = "parameters", strict: bool = False) -> dict[str, Any]:
        """The tool, ready to bind. A strict schema requires every argument, so the optional ones may be null."""
        schema = copy.deepcopy(self.parameters)
        definition: dict[str, Any] = {"name": self.name, "description": self.description, schema_key: schema}
        if strict:
            for name, value in schema["properties"].items():
                value["type"] = value["type"] if name in schema.get("required", ()) else [value["type"], "null"]
            schema |= {"required": list(schema["properties"]), "additionalProperties": False}
            definition["strict"] = True
        return definition


_QUERY = "Tool names, separated by commas, or a need in words."
"""The list of names is added here, since OpenAI and Azure may reject a tool's description of over 1,024 characters."""

RECALL = ToolSpec(
    "recall",
    "Search this whole conversation, hidden parts too (query), or read one message back (ref, offset).",
    {
        "type": "object",
        "properties": {"query": {"type": "string"}, "ref": {"type": "integer"}, "offset": {"type": "integer"}},
    },
)
FIND_TOOLS = ToolSpec(
    "find_tools",
    "You have more tools than are shown. Load those that you need, by name or by what they do, and then call them. "
    "Ask for all that the task needs at once.",
    {"type": "object", "properties": {"query": {"type": "string", "description": _QUERY}}, "required": ["query"]},
)
MEMORY_TOOL_NAMES = ("remember", "search_memory", "forget", "rate_prediction", "review_memory")

DEFERRED = "[ctxmw fills in this answer when it is sent to the model]"
"""What a tool returns where it can't see the messages that ctxmw was handed."""

_SMALLEST_ANSWER, _LEFT_FOR_PROMPT = 500, 8_000
"""In characters, and in tokens of the window."""


def recall(query: str | None = None, ref: int | None = None, offset: int | None = None, **_: object) -> str:
    """Run the `recall` tool. Store what it returns as the result: the answer is put in its place when that is sent."""
    return DEFERRED


def find_tools(query: str | None = None, **_: object) -> str:
    """Run the tool. Store what it returns as the result: the answer is put in its place when that is sent."""
    return DEFERRED


def answer_budget(limit: int) -> int:
    """The most characters in one answer of recall: about a quarter of the window, as prose. A search uses few of them.

    A small window gets half as much, since the system prompt and tools take more of it.
    """
    return max(_SMALLEST_ANSWER, limit - min(limit // 2, _LEFT_FOR_PROMPT))


def with_listing(schema: Any, listing: str) -> Any:
    """A copy of the definition of `find_tools`, in any provider's form, that names the deferred tools."""
    if isinstance(schema, dict):
        return {key: with_listing(value, listing) for key, value in schema.items()}
    return f"{_QUERY} {listing}" if schema == _QUERY else schema


def is_ctxmw_tool(call: object, own_tools: Collection[str] = ()) -> bool:
    """Whether this is `recall`, `find_tools` or one of memory's tools, so that a UI can hide it.

    Give a tool's name, or any host's call, result or tool event that has the name. If one of your own tools has the
    same name as one of ctxmw's, list it in `own_tools`.
    """
    if isinstance(own_tools, str):
        raise TypeError(f"own_tools takes a list of names, such as [{own_tools!r}].")
    name = _name_of(call)
    return name not in own_tools and name in (*RECALL.names, *FIND_TOOLS.names, *MEMORY_TOOL_NAMES)


def _name_of(call: object) -> object:
    if call is None or isinstance(call, str):
        return call
    # The name is one level down in a call of Chat Completions ("function"), and in Agno's events ("tool").
    for field in "tool_name", "name", "function", "tool":
        if value := call.get(field) if isinstance(call, Mapping) else getattr(call, field, None):
            return _name_of(value)
    return None
