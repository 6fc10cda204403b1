"""Optional dependencies: a missing one is reported with the command that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Wrap the imports that only work once the named extra is installed."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(
            f'{error}. Install it with: pip install "ctxmw[{extra}]"',
            name=error.name,
        ) from error
