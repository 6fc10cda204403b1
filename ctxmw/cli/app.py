"""The commands and their options. Each imports what it needs when it runs, so that start-up is quick."""

import enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from ctxmw.cli import memory, terminal
from ctxmw.cli.errors import BadInput, at
from ctxmw.runtime.extras import needs

if TYPE_CHECKING:
    from ctxmw.cli.readers import Source

FOUND_PROBLEM, BAD_INPUT = 1, 2


class _ReportingBadInput(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BadInput as error:
            terminal.warn(error)
            raise typer.Exit(BAD_INPUT) from error


app = typer.Typer(
    cls=_ReportingBadInput,
    help="See what ctxmw would do for your agent, on conversations that you already have.",
    epilog="Try: ctxmw demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


class Economy(enum.StrEnum):
    thrifty = "thrifty"
    cautious = "cautious"
    off = "off"


_FILES = "Messages as JSON, an agent's log, a tracer's export, or an Agno or LangGraph store: SQLite file or URL."
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Html = Annotated[Path | None, typer.Option(metavar="OUT", help="Write a self-contained page with charts.")]
Name = Annotated[str | None, typer.Option("--conversation", "-c", metavar="NAME", help="Only this conversation.")]
ModelId = Annotated[str | None, typer.Option(metavar="ID", help="For its limit and prices. Default: the file's own.")]
Limit = Annotated[int | None, typer.Option(min=1_000, max=10**9, metavar="TOKENS", help="Default: the model's.")]


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, typer.Option("--version", help="Print the version and exit.")] = False) -> None:
    if version:
        from importlib import metadata

        typer.echo(f"ctxmw {metadata.version('ctxmw')}")
        raise typer.Exit


@app.command()
def demo(
    folder: Annotated[Path | None, typer.Argument(help="Default: part of Python's standard library.")] = None,
    model: Annotated[str | None, typer.Option(metavar="ID", help="A real model. Its key is OPENAI_API_KEY.")] = None,
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="Its OpenAI-compatible endpoint.")] = None,
    context_limit: Annotated[int, typer.Option(min=4_000, max=10**9, metavar="TOKENS", help="The window.")] = 12_000,
    html: Html = None,
    as_json: Json = False,
) -> None:
    """Watch a LangChain and an Agno agent die of overflow, then finish with ctxmw.

    \b
    Examples:
      ctxmw demo
      ctxmw demo src --html demo.html
      ctxmw demo --model qwen3 --base-url http://localhost:11434/v1
    """
    if base_url and not model:
        raise BadInput("--base-url needs --model")
    with needs("demo"):
        from ctxmw.cli.demo import run_demo

        succeeded = run_demo(folder, model, base_url, context_limit, html, as_json)
    raise typer.Exit(0 if succeeded else FOUND_PROBLEM)


@app.command()
def inspect(
    file: Annotated[str, typer.Argument(help=_FILES)],
    conversation: Name = None,
    model: ModelId = None,
    context_limit: Limit = None,
    as_json: Json = False,
) -> None:
    """Show where the tokens are, and what a provider would refuse (exit code 1).

    \b
    Examples:
      ctxmw inspect chat.json --model gpt-4o
      ctxmw inspect checkpoints.sqlite
      ctxmw inspect postgresql://reader@localhost/bot --conversation session-7
    """
    from ctxmw.cli import inspecting

    source, found = _open(file), {}
    with terminal.progress(source.label, len(source.names(conversation))) as advance:
        for name, transcript in source.each(conversation):
            found[name] = inspecting.inspect(transcript, model, context_limit)
            advance()
    if as_json:
        terminal.emit_json({"conversations": found})
    elif len(found) > 1:
        inspecting.show_list(found)
    else:
        inspecting.show(*found.values())
    _finish(source.unreadable, any(item.refusals for item in found.values()))


@app.command()
def replay(
    files: Annotated[list[str], typer.Argument(help=_FILES)],
    conversation: Name = None,
    model: ModelId = None,
    context_limit: Limit = None,
    economy: Annotated[Economy, typer.Option(help="How much is hidden to save money.")] = Economy.thrifty,
    html: Html = None,
    as_json: Json = False,
) -> None:
    """Estimate the bill and peak context with and without ctxmw. Offline, with no key.

    \b
    Examples:
      ctxmw replay chat.json --model claude-sonnet-4-5
      ctxmw replay logs/*.jsonl --context-limit 32000 --html report.html
    """
    from ctxmw.cli import comparison
    from ctxmw.cli.replay import replay
    from ctxmw.engine.options import Options

    if html and any(html.resolve() == Path(file).resolve() for file in files):
        raise BadInput(f"{html}: the page would replace a conversation. Name another file with --html.")
    options, records = Options(context_limit=context_limit, economy=economy.value), []
    unreadable = []
    for source in map(_open, files):
        for _, transcript in source.each(conversation):
            with terminal.progress(transcript.name, len(transcript.replies)) as advance:
                records.append(replay(transcript, options, model=model, observe=lambda step: advance()))
        unreadable += source.unreadable
    if html:
        from ctxmw.cli.page import write_page

        write_page(records, html)
    if as_json:
        terminal.emit_json({"conversations": [record.figures() for record in records], "note": records[0].note})
    else:
        comparison.show(records, html)
    _finish(unreadable, any(record.failure for record in records))


@app.command()
def repair(
    file: Annotated[str, typer.Argument(help="OpenAI, Anthropic or LangChain messages, or a pi log.")],
    fit: Annotated[int | None, typer.Option(min=1, max=10**9, metavar="TOKENS", help="Cut it to this size.")] = None,
    keep_turns: Annotated[int | None, typer.Option(min=1, metavar="N", help="Cut it to its last N turns.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: NAME.repaired.json.")] = None,
    in_place: Annotated[bool, typer.Option("--in-place", help="Replace the file, keeping a backup.")] = False,
    as_json: Json = False,
) -> None:
    """Mend a conversation that a provider refuses. A cut keeps the first request.

    \b
    Examples:
      ctxmw repair chat.json
      ctxmw repair session.jsonl --fit 100000 --in-place
      ctxmw repair chat.json --keep-turns 8 -o short.json
    """
    from ctxmw.cli import repairing
    from ctxmw.cli.readers.misreading import check_parted

    if output and in_place:
        raise BadInput("give --output or --in-place, not both")
    source = _open(file)
    if not source.file:
        raise BadInput(
            f"{source.place}: a database is never written to. ctxmw mends its conversations as they are sent."
        )
    transcripts = [source.read(name) for name in source.names()]
    with at(file):
        check_parted([transcript.messages for transcript in transcripts])
        reports = [repairing.repair(transcript, fit, keep_turns) for transcript in transcripts]
    written = backup = None
    if source.file.cut_line or any(report.changed for report in reports):
        target = None if in_place else output or repairing.default_target(Path(file))
        written, backup = repairing.save(source.file.dump(), Path(file), target)
    if as_json:
        paths = {"written": written and str(written), "backup": backup and str(backup)}
        terminal.emit_json({**paths, "dropped_line": source.file.cut_line or None, "conversations": reports})
        return
    for report in reports:
        repairing.show(report)
    terminal.say(f"Wrote {written}." if written else f"{file} is sound, and was left alone.")
    if backup:
        terminal.say(f"Its backup is {backup}.")


app.add_typer(memory.app, name="memory")
app.command()(memory.mcp)


def _finish(unreadable: list[BadInput], found_problem: bool) -> None:
    for error in unreadable:
        terminal.warn(error)
    raise typer.Exit(BAD_INPUT if unreadable else FOUND_PROBLEM if found_problem else 0)


def _open(path: str) -> "Source":
    from ctxmw.cli.readers import open_source

    source = open_source(path)
    if source.file and source.file.cut_line:
        terminal.warn(f"{path}: line {source.file.cut_line}: warning: the last line is cut off, and was left out")
    return source
