"""What the tests of each framework's standing text share."""

from itertools import chain, count, islice

from ctxmw.testing import FakeProvider
from tests.adapters.playing import answers, calling, filler, reader
from tests.conformance.world import is_summary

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


def offer(turn):
    prose = "The depot is open, and there is room for more crates in the yard. " * 20
    return f"{prose}Offer-{turn}. {prose}Shall I take route A or route B?"


def answering(give, reads=0, window=WINDOW):
    """A provider whose model reads so many sources in each turn, and ends it with the call `give(text)`."""
    turns = (
        [*(calling("source", number=turn * reads + n) for n in range(reads)), give(offer(turn))] for turn in range(40)
    )
    return playing(*(step for steps in turns for step in steps), window=window)


def assert_answers_end_turns(provider, ask):
    """In a large window, what was read for an answer goes, and the answer stays."""
    for turn in range(12):
        ask(f"Look into depot {turn}.")
    last = answers(provider)[-1].text
    assert "finding-0." not in last and all(offer(turn) in last for turn in range(11))
    assert not provider.refused


def assert_answers_are_dialogue(provider, ask):
    """In a small window, answers are summarised and not cleared, and a bare reply keeps its question."""
    for turn in range(30):
        ask("B" if turn == 2 else f"Is depot {turn} open on Sundays?")
    assert not any("cleared" in request.text for request in answers(provider))
    before = answers(provider)[-1].text.partition(">B</said>")[0]
    assert "route A or route B?" in before[-100:] and "Offer-3." not in answers(provider)[-1].text
    assert not provider.refused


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


def short_task(last, steps=18):
    """A provider whose model reads and stores just enough for notes from the cache to pay, and ends with `last`."""
    pairs = ((calling("source", number=n), calling("write_file", path=f"{n}.md", content="Fine.")) for n in count())
    return playing(*islice(chain.from_iterable(pairs), steps), last, window=LARGE_WINDOW)


def write_file(path: str, content: str) -> str:
    """Write a file."""
    return "Written."
