"""The picture in the manual: one request of a scripted support bot, as stored and as the provider got it."""

import json
from collections.abc import Iterator

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from openai import OpenAI

from benchmarks.harness.replay import instruction_in
from benchmarks.harness.settings import Settings
from benchmarks.harness.tables import table
from ctxmw.engine.tokens import estimate
from ctxmw.integrations.openai import manage, recall_tool
from ctxmw.testing import FakeProvider, Reply, Request, ToolCall

_LIMIT = 48_000
_TURNS = {
    "Why was order 4417 late? Never promise a refund.": (
        ("orders", "depot_log"),
        "It was held at the depot for 3 days.",
    ),
    "Were other orders held there too?": (("shipments", "scans"), "Yes, 12 orders, all on route N7."),
    "Is route N7 running again?": (("routes", "drivers"), "Yes, since Tuesday."),
    "Who should I tell?": (("contacts",), "The 12 customers, and the depot's manager."),
}
_SUMMARY = "## Findings\nOrder 4417 and 12 others on route N7 were held at the depot for 3 days."
_NOTES = "## Notes\n4417 and 12 other orders on route N7 were held for 3 days."
_COLOURS = {"user": "#e8a33d", "assistant": "#0b62c4", "tool": "#8a8a8a"}
_CHARACTERS = 68


def run(settings: Settings) -> bool:
    stored, sent = _play(managed=False), _play(managed=True)
    figure = Figure(figsize=(11, 5.4), layout="constrained")
    largest = max(estimate(message.text) for message in stored.messages)
    for axes, title, request in zip(figure.subplots(1, 2), ("History", "View"), (stored, sent), strict=True):
        _draw(axes, title, request, largest, len(stored.messages))
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "ctxmw"}):
        figure.savefig(path := settings.output / "request.svg", metadata={"Date": None, "Creator": None})
    table(str(path), ["tokens stored", "tokens sent"], [[stored.tokens, sent.tokens]])
    return sent.tokens < stored.tokens


def _play(*, managed: bool) -> Request:
    """The bot's last request."""
    script = _replies()

    def model(request: Request) -> Reply | str:
        if asked := instruction_in(request):
            return _NOTES if "## Notes" in asked else _SUMMARY
        return next(script)

    with FakeProvider(model, window=4 * _LIMIT) as provider:
        client = OpenAI(base_url=provider.openai_url, api_key="unused")
        client = manage(client, context_limit=_LIMIT, background=False) if managed else client
        tools = [{"type": "function", "function": {"name": "query", "parameters": {"type": "object"}}}, recall_tool()]
        messages: list = []
        for question in _TURNS:
            messages.append({"role": "user", "content": question})
            while True:
                said = client.chat.completions.create(model="any", messages=messages, tools=tools).choices[0].message
                messages.append(said)
                if not said.tool_calls:
                    break
                table = json.loads(said.tool_calls[0].function.arguments)["table"]
                messages.append({"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": _rows(table)})
    return provider.accepted[-1]


def _replies() -> Iterator[Reply | str]:
    for tables, answer in _TURNS.values():
        yield from (Reply(calls=[ToolCall("query", {"table": table})]) for table in tables)
        yield answer


def _rows(table: str) -> str:
    return "\n".join(f"{table} row {n}: status {'held' if n % 40 == 0 else 'fine'}, day {n % 28}" for n in range(620))


def _draw(axes: Axes, title: str, request: Request, largest: int, rows: int) -> None:
    axes.set(xlim=(0, largest), ylim=(rows - 0.4, -0.6), xticks=[], yticks=[])
    axes.set_title(f"{title}: {request.tokens:,} tokens", loc="left")
    axes.spines[:].set_visible(False)
    for row, message in enumerate(request.messages):
        calls = (f"{call.name}({', '.join(map(str, call.arguments.values()))})" for call in message.calls)
        text = " ".join(" ".join([message.text, *calls]).split())
        text = text if len(text) <= _CHARACTERS else f"{text[: _CHARACTERS - 1]}…"
        axes.barh(row, max(estimate(message.text), largest / 150), color=_COLOURS[message.role], alpha=0.35)
        axes.text(largest / 70, row, f"{message.role}: {text}", size=8, va="center", parse_math=False)
