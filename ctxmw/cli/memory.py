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

app = typer.Typer(help="List, search, review, export, import and erase notes.", no_args_is_help=True)

Url = Annotated[str, typer.Option(envvar="CTXMW_MEMORY_URL", help="The store, such as sqlite:///memory.db.")]
User = Annotated[str | None, typer.Option(help="Whose notes. Leave it out for a single-user store.")]
Project = Annotated[str | None, typer.Option(help="This project's shared notes: alone, or with --user beside theirs.")]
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
        _show(found := memory.recall(query, user=user, limit=limit))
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
    """Add the notes of an export, or of any JSON or JSON Lines with a `text` field. FILE may be -.

    With both --user and --project, only the notes that say `"shared": true` go to the project.
    """
    from ctxmw.cli.readers.notes import read_notes
    from ctxmw.memory.memory import checked_notes

    with _opened(url, project, embedder, create=True) as memory, at(getattr(file, "name", "-"), ValueError):
        notes = read_notes(file)
        if _names_both(user, project):
            checked_notes(notes, shared=False)  # a bad note for one scope must keep the other as it is too
            parts = {shared: [note for note in notes if note.shared == shared] for shared in (False, True)}
        elif project and len({note.shared for note in notes}) > 1:
            raise BadInput("it holds private notes beside shared ones. Give --user too, or they would be published.")
        else:
            parts = {bool(project): notes}
        added = sum(memory.restore(part, user=user, shared=shared) for shared, part in parts.items())
    typer.echo(f"Read {counted(len(notes), 'note')}, and added {added:,}.")


@app.command()
def forget(id: str, url: Url, user: User = None, project: Project = None) -> None:
    """Delete one note."""
    with _opened(url, project) as memory:
        memory.forget(id.strip("[]"), user=user, shared=_is_shared(memory, id, user, project))


@app.command()
def review(url: Url, user: User = None, project: Project = None, embedder: Model = None) -> None:
    """Show likely duplicates and stale notes. Settle them with merge, check or forget."""
    duplicates, stale = [], []
    with _opened(url, project, embedder) as memory:
        for shared in _scopes(user, project):
            memory.reindex(user=user, shared=shared)
            found = memory.review(user=user, shared=shared)
            duplicates += found.duplicates
            stale += found.stale
    typer.echo(f"{counted(len(duplicates), 'pair')} of likely duplicates, and {counted(len(stale), 'stale note')}.")
    for pair in duplicates:
        typer.echo("\nAlike, the newer first:")
        _show(pair)
    if stale:
        typer.echo("\nStale:")
        _show(stale)


@app.command()
def merge(keep: str, others: list[str], url: Url, user: User = None, project: Project = None) -> None:
    """Keep one note and delete the others. It is durable or important if any of them was."""
    with _opened(url, project) as memory, at("merge", LookupError, ValueError):
        ids = [id.strip("[]") for id in (keep, *others)]
        _show([memory.merge(*ids, user=user, shared=_is_shared(memory, keep, user, project))])


@app.command()
def check(ids: list[str], url: Url, user: User = None, project: Project = None) -> None:
    """Mark notes as still true and as differing from one another, so that review leaves them out."""
    with _opened(url, project) as memory, at("check", LookupError, ValueError):
        shared = _is_shared(memory, ids[0], user, project)
        memory.mark_checked(*(id.strip("[]") for id in ids), user=user, shared=shared)


@app.command()
def scopes(url: Url) -> None:
    """Show every user and project that has notes."""
    with _opened(url, None) as memory:
        for kind, name, notes in memory.scopes():
            whose = _whose(name, None) if kind == "user" else _whose(None, name)
            typer.echo(plain(f"{whose}: {counted(notes, 'note')}"))


@app.command()
def erase(
    url: Url,
    user: User = None,
    project: Project = None,
    yes: Annotated[bool, typer.Option("--yes", help="Don't ask.")] = False,
) -> None:
    """Delete everything that is kept for the user."""
    if _names_both(user, project):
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
    if not (notes := [note for shared in _scopes(user, project) for note in memory.notes(user=user, shared=shared)]):
        warn(f"{_whose(user, project)} has no notes{'' if user or project else '. For anyone else, give --user.'}")
    return sorted(notes, key=lambda note: note.updated, reverse=True)


def _names_both(user: str | None, project: str | None) -> bool:
    """An empty --user, as from an unset shell variable, is the single user. It must not select the project alone."""
    return user is not None and bool(project)


def _scopes(user: str | None, project: str | None) -> list[bool]:
    """The value of `shared` for each scope that the options name."""
    return [False, True] if _names_both(user, project) else [bool(project)]


def _is_shared(memory: "Memory", id: str, user: str | None, project: str | None) -> bool:
    for shared in _scopes(user, project):
        if any(note.id == id.strip("[]") for note in memory.notes(user=user, shared=shared)):
            return shared
    raise BadInput(f"{_whose(user, project)} has no note {id!r}")


def _show(notes: Sequence["Note"]) -> None:
    typer.echo(plain("".join(f"{note.line()}\n" for note in notes)), nl=False)


def _whose(user: str | None, project: str | None) -> str:
    if user and project:
        return f"user {user!r} on project {project!r}"
    return f"project {project!r}" if project else f"user {user!r}" if user else "the single user"
