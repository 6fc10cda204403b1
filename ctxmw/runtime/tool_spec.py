"""One of our own tools, and its definition in the form that a provider takes."""

import copy
from typing import Any, NamedTuple


class ToolSpec(NamedTuple):
    """`parameters` is a JSON schema."""

    name: str
    description: str
    parameters: dict[str, Any]

    def definition(self, schema_key: str = "parameters", strict: bool = False) -> dict[str, Any]:
        """The tool, for an application to bind. A strict schema requires every argument, so the others may be null."""
        schema = copy.deepcopy(self.parameters)
        if strict:
            for name, value in schema["properties"].items():
                value["type"] = value["type"] if name in schema.get("required", ()) else [value["type"], "null"]
            schema |= {"required": list(schema["properties"]), "additionalProperties": False}
        return {"name": self.name, "description": self.description, schema_key: schema} | (
            {"strict": True} if strict else {}
        )
