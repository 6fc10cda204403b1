"""Many tools, and a model that works through some of them."""

import json

from ctxmw.testing import Reply, ToolCall
from tests.conformance.world import is_summary

THINGS = ("invoice", "ticket", "parcel", "contact", "meeting", "album", "recipe", "flight", "lesson", "garden")
VERBS = ("create", "show", "rename", "archive")
NAMES = [f"{thing}s__{verb}_{thing}" for thing in THINGS for verb in VERBS]
FINDERS = ("find_more_tools", "find_tools")
_SMALL_PRINT = "It is subject to the usual terms, which apply in full and without exception to everyone involved. "


def function(name, ran, description=None, padding=6):
    def tool() -> str:
        ran.append(name)
        return f"{name} has run."

    words = name.rpartition("__")[2].replace("_", " one ")
    tool.__name__, tool.__doc__ = name, f"{words}. {_SMALL_PRINT * padding}" if description is None else description
    return tool


def functions(ran, names=NAMES, padding=6):
    """Forty take about 7,000 tokens."""
    return [function(name, ran, padding=padding) for name in names]


class Worker:
    """It makes the calls that it is given. A name alone it must be offered, or see in the list and ask for."""

    def __init__(self, *steps):
        self.steps, self._asked = list(steps), None

    def __call__(self, request):
        if is_summary(request):
            return "## Findings\nThe work is under way, and all has gone well so far."
        if not self.steps:
            return "Done."
        if not isinstance(step := self.steps[0], str):
            return Reply(calls=[self.steps.pop(0)])
        if step in request.tools:
            return Reply(calls=[ToolCall(self.steps.pop(0), {})])
        definitions = request.body.get("tools") or request.body["toolConfig"]
        assert step in json.dumps(definitions) and self._asked != step, f"{step} is out of reach"
        self._asked = step
        return Reply(calls=[ToolCall(next(name for name in FINDERS if name in request.tools), {"query": step})])


def find(query):
    return ToolCall("find_tools", {"query": query})


def offered(request):
    """Those of `NAMES`."""
    return [name for name in request.tools if name in NAMES]


def serve():
    """As an MCP server, on standard input and output."""
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("toolbox")
    for each in functions([]):
        server.tool()(each)
    server.run()


if __name__ == "__main__":
    serve()
