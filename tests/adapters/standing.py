"""What the tests of each framework's standing text share."""

from ctxmw.testing import FakeProvider
from tests.adapters.playing import answers, calling, filler, is_summary, reader

RULE = "Label every crate before it leaves the yard."
WORDS = f"{filler(1, 200)} {RULE} {filler(2, 200)}"
"""Too long to stay as a small result, and with the rule where no stub or ledger shows it."""
WINDOW = 16_000
LARGE_WINDOW = 400_000
PAGES = 16


def playing(*steps, window=WINDOW):
    """A provider that takes these steps first."""
    pending = list(steps)

    def model(request):
        if is_summary(request):
            return f"## Findings\nThe pages hold codes, such as {filler(3, 60)}.\n## Next step\nGo on reading."
        return pending.pop(0) if pending else reader(request)

    return FakeProvider(model, window=window)


def assert_outlasts(provider, ask, text=RULE):
    """`ask` runs a turn. The text must be in every request, through prunes and a checkpoint."""
    start = len(answers(provider))
    ask("read 25")
    for turn in range(12):
        ask(f"Turn {turn}: {filler(turn, 1_500)}")
    requests = answers(provider)[start:]
    assert any("cleared" in request.text for request in requests) and "[Checkpoint" in requests[-1].text
    assert [number for number, request in enumerate(requests) if text not in request.text] == []
    assert not provider.refused


def source(number: int) -> str:
    """Read one source."""
    return f"{filler(number, 1_500)} finding-{number}. {filler(number + 50, 1_500)}"


def researching(tool):
    """A provider whose model calls this tool after each source that it reads."""
    steps = [step for number in range(PAGES) for step in (calling("source", number=number), calling(tool, depot="a"))]
    return playing(*steps, window=LARGE_WINDOW)


def has_all_findings(provider):
    return all(f"finding-{number}." in answers(provider)[-1].text for number in range(PAGES))


def depot_server():
    """An MCP server with two tools that differ only in their annotations."""
    from mcp.server.mcpserver import MCPServer
    from mcp.types import ToolAnnotations

    server = MCPServer("depots")
    for name, read_only in (("stock", True), ("restock", False)):
        server.tool(name, annotations=ToolAnnotations(read_only_hint=read_only))(_depot)
    return server


def _depot(depot: str) -> str:
    """Deal with a depot."""
    return "Fine."
