"""`ctxmw memory` and `ctxmw mcp`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import msgspec
import typer

if TYPE_CHECKING:
    from ctxmw.memory import Memory

app = typer.Typer(help="List, search, export, import and erase one user's notes.", no_args_is_help=True)

Url = Annotated[str, typer.Option(envvar="CTXMW_MEMORY_URL", help="The store, such as sqlite:///memory.db.")]
User = Annotated[str | None, typer.Option(help="Whose notes. Leave it out for a single-user store.")]
Project = Annotated[str | None, typer.Option(help="Work on this project's shared notes instead.")]
Model = Annotated[str | None, typer.Option(help="An ONNX sentence model, by Hugging Face name or folder.")]


@app.command("list")
def list_notes(url: Url, user: User = None, project: Project = None) -> None:
    """Show every note, newest first."""
    with _opened(url, project) as memory:
        for note in memory.notes(user=user, shared=bool(project)):
            typer.echo(note.line())


@app.command()
def search(
    query: str, url: Url, user: User = None, project: Project = None, embedder: Model = None, limit: int = 10
) -> None:
    """Show the notes and predictions that match, best first."""
    with _opened(url, project, embedder) as memory:
        for note in memory.recall(query, user=user, limit=limit) + memory.predict(query, user=user, limit=limit):
            typer.echo(note.line())


@app.command()
def export(url: Url, user: User = None, project: Project = None) -> None:
    """Write every note to standard output, as JSON Lines."""
    with _opened(url, project) as memory:
        typer.echo(msgspec.json.Encoder().encode_lines(memory.notes(user=user, shared=bool(project))), nl=False)


@app.command("import")
def import_notes(
    file: typer.FileBinaryRead, url: Url, user: User = None, project: Project = None, embedder: Model = None
) -> None:
    """Add the notes of an export, or of any JSON Lines with a `text` field. FILE may be -."""
    with _opened(url, project, embedder, create=True) as memory:
        from ctxmw.memory import Note

        notes = msgspec.json.Decoder(Note).decode_lines(file.read())
        memory.restore(notes, user=user, shared=bool(project))
        typer.echo(f"Notes read: {len(notes)}.")


@app.command()
def forget(id: str, url: Url, user: User = None, project: Project = None) -> None:
    """Delete one note."""
    with _opened(url, project) as memory:
        if not memory.forget(id, user=user, shared=bool(project)):
            raise ValueError(f"There is no note {id!r}.")


@app.command()
def erase(
    url: Url,
    user: User = None,
    project: Project = None,
    yes: Annotated[bool, typer.Option("--yes", help="Don't ask.")] = False,
) -> None:
    """Delete everything that is kept for the user."""
    with _opened(url, project) as memory:
        whose = f"project {project!r}" if project else f"user {user!r}" if user else "the single user"
        if not yes:
            typer.confirm(f"Erase all notes of {whose}?", abort=True)
        typer.echo(f"Notes erased: {memory.erase(user=user, shared=bool(project))}.")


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
    try:
        from ctxmw.memory import Memory
        from ctxmw.runtime.database import SchemaTooNew, engine_for
        from ctxmw.runtime.search.embedding import LocalEmbedder
    except ImportError as error:
        _fail(error)
    from sqlalchemy.exc import DBAPIError

    try:
        where = engine_for(url).url
        if where.drivername == "sqlite" and not create and not Path(where.database or "").is_file():
            raise ValueError(f"There is no database at {where.database}.")
        embedder = LocalEmbedder(model) if model else None
        yield Memory(url, embedder=embedder, project=project, shared_writes=bool(project), single_user=True)
    except DBAPIError as error:
        _fail(f"The store failed: {error.orig}")
    except (ValueError, ImportError, OSError, SchemaTooNew, msgspec.DecodeError) as error:
        _fail(error)


def _fail(problem: object) -> NoReturn:
    typer.echo(f"Error: {problem}", err=True)
    raise typer.Exit(1)
