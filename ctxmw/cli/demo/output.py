"""What the demo prints."""

from typing import TYPE_CHECKING, Any

from rich.text import Text

from ctxmw.cli.comparison import edit_counts
from ctxmw.cli.demo.task import Task
from ctxmw.cli.record import Record
from ctxmw.cli.terminal import console, one_line, say
from ctxmw.engine.tokens import estimate

if TYPE_CHECKING:
    from ctxmw.cli.demo.running import Run

_BLOCKS = " ▁▂▃▄▅▆▇█"
_ROWS = 6
_COLUMNS = 60
_MARKS = {"recall": "magenta", "checkpoint": "yellow", "fallback": "red", "prune": "blue", "cap": "cyan"}
_LINES = {"LangChain": "middleware=[ContextMiddleware(context_limit={})]", "Agno": "manage(agent, context_limit={})"}


def introduce(task: Task, window: int, model: str | None) -> None:
    tokens = sum(map(estimate, task.files.values()))
    say(f"Two real agents read {len(task.files)} files of {task.source}:", "bold")
    say(f"about {tokens:,} tokens through a window of {window:,}. Then they are asked for an early detail.")
    if model:
        say(f"The model is {model}, and the files are sent to it.", "dim")
    else:
        say("The model is scripted, on a local server that refuses what a provider would.", "dim")
        say("It can quote only what its request shows. For a real one: --model, --base-url.", "dim")


def show(framework: str, task: Task, unmanaged: "Run", managed: "Run") -> None:
    say(f"\n{framework}", "bold")
    _show_outcome("without ctxmw", unmanaged)
    _show_outcome("with ctxmw", managed)
    if not (record := managed.record):
        return
    say(f"    {_LINES[framework].format(record.model.limit)}", "dim")
    say(f"    peak {record.peak:,} tokens; {edit_counts(record)}\n")
    _show_chart(record)
    searched = any(edit.event.kind == "recall" for edit in record.edits)
    say(f"\n  user:  {task.question}")
    if searched:
        say("         (the model calls recall)", "magenta")
    say(f"  model: {one_line(managed.answer, 200)}")
    if task.line in managed.answer:
        say("         That is the line in the file, character for character.", "green")
    else:
        say(f"         That is not the line in the file, which is: {task.line}", "red")


def figures(unmanaged: "Run", managed: "Run") -> dict[str, Any]:
    runs = {"without_ctxmw": unmanaged, "with_ctxmw": managed}
    return {
        **{name: {"calls": run.calls, "error": run.error or None, "answer": run.answer} for name, run in runs.items()},
        "record": managed.record and managed.record.figures(),
    }


def _show_outcome(label: str, run: "Run") -> None:
    if run.error:
        say(f"  {label}: dies at call {run.calls}", "red")
        say(f"    {run.error}", "dim")
    else:
        say(f"  {label}: finishes all {run.calls} calls", "green")


def _show_chart(record: Record) -> None:
    """A column for each call, or for the largest of a few."""
    each, limit = -(-len(record.points) // _COLUMNS), record.model.limit
    sizes = [max(point.tokens for point in record.points[n : n + each]) for n in range(0, len(record.points), each)]
    for row in reversed(range(_ROWS)):
        axis = f"{limit:,} ┤" if row == _ROWS - 1 else "0 ┤" if row == 0 else "│"
        bars = "".join(_BLOCKS[min(8, max(0, round(size / limit * _ROWS * 8) - row * 8))] for size in sizes)
        console().print(Text.assemble((f"{axis:>11}", "dim"), (bars, "cyan")))
    marks = {(e.call - 1) // each: kind for kind in reversed(_MARKS) for e in record.edits if e.event.kind == kind}
    letters = ((_letter(marks[n]), _MARKS[marks[n]]) if n in marks else " " for n in range(len(sizes)))
    console().print(Text.assemble(" " * 11, *letters))
    key = ", ".join(f"{_letter(kind)} {kind}" for kind in reversed(_MARKS) if kind in marks.values())
    say(f"{' ' * 11}tokens sent in each call; {key}", "dim")


def _letter(kind: str) -> str:
    return "C" if kind == "checkpoint" else kind[0]
