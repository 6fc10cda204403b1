"""The geometry of a chart with one value for each model call."""

import math
from collections.abc import Sequence
from typing import NamedTuple


class Chart(NamedTuple):
    calls: int
    top: float
    """The value at the upper edge."""
    height: int
    width: int = 1_000
    left: int = 58
    right: int = 980
    above: int = 14

    @property
    def floor(self) -> int:
        return self.height - 26

    def x(self, call: float) -> float:
        return round(self.left + (self.right - self.left) * (call - 1) / max(1, self.calls - 1), 1)

    def y(self, value: float) -> float:
        return round(self.floor - (self.floor - self.above) * value / (self.top or 1), 1)

    def line(self, values: Sequence[float], first: int = 1) -> str:
        return " ".join(f"{self.x(call)},{self.y(value)}" for call, value in enumerate(values, first))

    def area(self, values: Sequence[float]) -> str:
        return f"{self.x(1)},{self.floor} {self.line(values)} {self.x(len(values))},{self.floor}"

    def levels(self) -> list[float]:
        return _round_steps(self.top, 5) if self.top else [0]

    def numbers(self) -> list[int]:
        """The calls that the axis names."""
        return sorted({max(1, round(call)) for call in _round_steps(max(self.calls, 1), 10)})


def short(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"


def _round_steps(top: float, most: int) -> list[float]:
    unit = 10.0 ** math.floor(math.log10(top / most))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if top / (unit * factor) <= most)
    return [step * count for count in range(int(top / step) + 1)]
