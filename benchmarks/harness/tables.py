"""Results as Markdown."""

from collections.abc import Iterable, Sequence


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Rows are printed as they come, since some take minutes."""
    print(f"\n### {title}\n")
    _row(header)
    print("|---|" + "--:|" * (len(header) - 1))
    for row in rows:
        _row(row)


def _row(cells: Sequence[object]) -> None:
    texts = (f"{cell:,}" if isinstance(cell, int) else str(cell).replace("|", r"\|") for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def share(part: float, whole: float, digits: int = 0) -> str:
    return f"{part / whole:.{digits}%}" if whole else "–"


def millions(tokens: float) -> str:
    return f"{tokens / 1e6:.2f}"
