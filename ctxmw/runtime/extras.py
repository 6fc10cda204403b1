"""Optional dependencies: a missing or outdated one is reported with the command that installs it."""

import functools
import re
from collections.abc import Iterator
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

    try:
        installed = metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return  # a vendored or frozen copy has no metadata to judge by
    if _release(installed) < _release(lowest):
        raise ImportError(
            f"ctxmw needs {distribution} {lowest} or newer, and {installed} is installed. {_how_to_install(extra)}"
        )


def _how_to_install(extra: str) -> str:
    # Not by name: ctxmw is not on PyPI, where that name could be someone else's package.
    return f'Install ctxmw[{extra}]: in your clone of ctxmw, run pip install ".[{extra}]"'


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, [*re.findall(r"\d+", re.split(r"[^\d.]", version)[0]), 0, 0, 0][:3]))
