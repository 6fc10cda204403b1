"""Optional dependencies: a missing or outdated one is reported with the command that installs it."""

import functools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Wrap the imports that only work once the named extra is installed."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(f"{error}. {_how_to_install(extra)}", name=error.name) from error


@functools.cache
def require_version(distribution: str, lowest: str, extra: str) -> None:
    """Refuse a host that is older than its adapter supports, before a missing hook fails in the middle of a run."""
    from importlib import metadata

    from packaging.version import InvalidVersion, Version

    try:
        installed = Version(metadata.version(distribution))
    except (metadata.PackageNotFoundError, InvalidVersion):
        return  # a vendored or frozen copy has no version to judge by
    if Version(installed.base_version) < Version(lowest):
        raise ImportError(
            f"ctxmw needs {distribution} {lowest} or newer, and {installed} is installed. {_how_to_install(extra)}"
        )


def require_names(holder: object, names: Iterable[str], distribution: str, lowest: str, newest: str) -> None:
    """Refuse a host that has renamed something private which its adapter uses."""
    if missing := [name for name in names if not hasattr(holder, name)]:
        owner = getattr(holder, "__name__", type(holder).__name__)
        raise ImportError(
            f"ctxmw can't work with this version of {distribution}, whose {owner} has no {', '.join(missing)}. "
            f"It works with {lowest} to {newest}. Upgrade ctxmw, or run "
            f'pip install "{distribution}>={lowest},<={newest}"'
        )


def _how_to_install(extra: str) -> str:
    # Not by name: ctxmw is not on PyPI, where that name could be someone else's package.
    return f'Install ctxmw[{extra}]: in your clone of ctxmw, run pip install ".[{extra}]"'
