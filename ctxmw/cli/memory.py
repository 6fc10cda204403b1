"""`ctxmw memory` and `ctxmw mcp`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctxmw.cli.errors import BadInput, at
from ctxmw.cli.terminal import counted, plain, warn

if TYPE_CHECKING:
    from ctxmw.memory import Memory, Note

app = typer.Typer(help="List, search, export, import and erase one user's notes.", no_args_is_help=True)

Url = Annotated[str, typer.Option(envvar="CTXMW_MEMORY_URL", help="The store, such as sqlite:///memory.db.")]
User = Annotated[str | None, typer.Option(help="Whose notes. Leave it out for a single-user store.")]
Project = Annotated[str | None, typer.Option(help="Work on this project's shared notes instead.")]
AlsoProject = Annotated[str | None, typer.Option(help="This project's shared notes too.")]
Model = Annotated[str | None, typer.Option(help="An ONNX sentence model, by Hugging Face name or folder.")]


@app.command("list")
def list_notes(url: Url, user: User = None, project: Project = None) -> None:
    """Show every note, newest first."""
    with _opened(url, project) as memory:
        _show(_all_notes(memory, user, project))


@app.command()
def search(
    query: str,
    url: Url,
    user: User = None,
    project: AlsoProject = None,
    embedder: Model = None,
    limit: Annotated[int, typer.Option(min=1, help="The most notes to show.")] = 10,
) -> None:
    """Show the notes and predictions that match, best first."""
    with _opened(url, project, embedder) as memory:
        _show(found := memory.recall(query, user=user, limit=limit) + memory.predict(query, user=user, limit=limit))
    if not found:
        warn(f"no note of {_whose(user, None)} matches")


@app.command()
def export(url: Url, user: User = None, project: Project = None) -> None:
    """Write every note to standard output, as JSON Lines."""
    import msgspec

    with _opened(url, project) as memory:
        typer.echo(msgspec.json.Encoder().encode_lines(_all_notes(memory, user, project)), nl=False)


@app.command("import")
def import_notes(
    file: typer.FileBinaryRead, url: Url, user: User = None, project: Project = None, embedder: Model = None
) -> None:
    """Add the notes of an export, or of any JSON or JSON Lines with a `text` field. FILE may be -."""
    from ctxmw.cli.readers.notes import read_notes

    with _opened(url, project, embedder, create=True) as memory, at(getattr(file, "name", "-"), ValueError):
        notes = read_notes(file)
        added = memory.restore(notes, user=user, shared=bool(project))
    typer.echo(f"Read {counted(len(notes), 'note')}, and added {added:,}.")


@app.command()
def forget(id: str, url: Url, user: User = None, project: Project = None) -> None:
    """Delete one note."""
    with _opened(url, project) as memory:
        if not memory.forget(id.strip("[]"), user=user, shared=bool(project)):
            raise BadInput(f"{_whose(user, project)} has no note {id!r}")


@app.command()
def erase(
    url: Url,
    user: User = None,
    project: Project = None,
    yes: Annotated[bool, typer.Option("--yes", help="Don't ask.")] = False,
) -> None:
    """Delete everything that is kept for the user."""
    if user and project:
        raise BadInput("give --user or --project, not both: a project's notes are everyone's")
    with _opened(url, project) as memory:
        if not yes:
            typer.confirm(f"Erase all notes of {_whose(user, project)}?", abort=True)
        count = memory.erase(user=user, shared=bool(project))
    typer.echo(f"Erased {counted(count, 'note')} of {_whose(user, project)}.")


def mcp(
    url: Url,
    user: User = None,
    project: Annotated[str | None, typer.Option(help="Also read and write this project's shared notes.")] = None,
    embedder: Model = None,
) -> None:
    """Serve one user's memory to an MCP client over stdio."""
    with _opened(url, project, embedder, create=True) as memory:
        from ctxmw.memory.server import serve

        serve(memory, user)


@contextmanager
def _opened(url: str, project: str | None, model: str | None = None, create: bool = False) -> Iterator["Memory"]:
    """The memory, with whatever the user can put right reported in one line."""
    from ctxmw.memory import Memory
    from ctxmw.runtime.database import DatabaseError, SchemaTooNew, engine_for
    from ctxmw.runtime.search.embedding import LocalEmbedder

    with at("--url", ValueError):
        where = engine_for(url).url
    if where.drivername == "sqlite" and not create and not Path(where.database or "").is_file():
        raise BadInput(f"there is no database at {where.database}")
    with at("--embedder", OSError, ValueError):
        embedder = LocalEmbedder(model) if model else None
    try:
        yield Memory(url, embedder=embedder, project=project, shared_writes=bool(project), single_user=True)
    except (DatabaseError, SchemaTooNew) as error:
        raise BadInput(f"the store failed: {getattr(error, 'orig', error)}") from error


def _all_notes(memory: "Memory", user: str | None, project: str | None) -> list["Note"]:
    if not (notes := memory.notes(user=user, shared=bool(project))):
        warn(f"{_whose(user, project)} has no notes{'' if user or project else '. For anyone else, give --user.'}")
    return notes


def _show(notes: Sequence["Note"]) -> None:
    typer.echo(plain("".join(f"{note.line()}\n" for note in notes)), nl=False)


def _whose(user: str | None, project: str | None) -> str:
    return f"project {project!r}" if project else f"user {user!r}" if user else "the single user"
