"""Bill against blind steps."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

_OUR_COLOUR, _THEIR_COLOUR = "#0b62c4", "#555555"
_CROWDED = 0.035
"""Labels closer than this share of the plot's height would touch."""

Point = tuple[float, float]
"""Blind steps in per cent, and a bill in millions."""


def draw(points: Mapping[str, Sequence[Point]], ours: Collection[str], path: Path) -> None:
    """Each bot has two points: with the knowing summariser, and with the fact-free one."""
    width, height = (max([*(point[axis] for pair in points.values() for point in pair), 0.1]) for axis in (0, 1))
    figure = Figure(figsize=(8, 4.8), layout="constrained")
    axes = figure.subplots()
    axes.set(xlim=(-0.03 * width, 1.35 * width), ylim=(0, 1.08 * height), title="Lower and further left is better")
    axes.set(xlabel="Blind steps, from a knowing summariser (hollow) to a fact-free one (solid)")
    axes.set(ylabel="Bill, in millions of plain input tokens")
    axes.xaxis.set_major_formatter(PercentFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    labels: list[tuple[float, float]] = []
    for name, (best, (x, y)) in sorted(points.items(), key=lambda item: item[1][1][1]):
        colour = _OUR_COLOUR if name in ours else _THEIR_COLOUR
        level = max([y, *(top + _CROWDED * height for left, top in labels if abs(left - x) < width / 3)])
        labels.append((x, level))
        axes.plot((best[0], x), (best[1], y), color=colour, linewidth=1)
        marker = "o" if name in ours else "s"
        axes.scatter((best[0], x), (best[1], y), c=["white", colour], edgecolors=colour, marker=marker, zorder=3)
        line = {"arrowstyle": "-", "color": colour, "linewidth": 0.5, "relpos": (0, 0.5)}
        axes.annotate(name, (x, y), (x + width / 25, level), color=colour, size=8, va="center", arrowprops=line)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "ctxmw"}):  # the same figures give the same file
        figure.savefig(path, metadata={"Date": None, "Creator": None})
