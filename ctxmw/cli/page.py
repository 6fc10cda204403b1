"""The HTML report: one file, with no script and nothing to fetch."""

import heapq
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import jinja2

from ctxmw.cli.chart import Chart, short
from ctxmw.cli.comparison import BLIND_STEPS, basis, blindness, change, edit_counts
from ctxmw.cli.errors import at
from ctxmw.cli.record import Record
from ctxmw.cli.terminal import counted, plain
from ctxmw.cli.transcript import label, preview

_HIDDEN_LISTED = 8


def write_page(records: Sequence[Record], path: Path) -> None:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"n": "{:,.0f}".format, "short": short, "counted": counted, "change": change}
    environment.globals |= {"Chart": Chart, "edit_counts": edit_counts, "largest": _largest}
    environment.globals |= {"basis": basis, "blindness": blindness, "BLIND_STEPS": BLIND_STEPS}
    template = environment.from_string(files("ctxmw.cli").joinpath("page.html").read_text(encoding="utf-8"))
    with at(path, OSError):
        path.write_text(plain(template.render(records=records)), encoding="utf-8")


def _largest(record: Record, refs: Sequence[int]) -> list[tuple[int, str, int, str]]:
    history = record.history
    largest = heapq.nlargest(_HIDDEN_LISTED, (ref for ref in refs if ref < len(history)), history.tokens.__getitem__)
    return [(ref, label(history, ref), history.tokens[ref], preview(history, ref)) for ref in sorted(largest)]
