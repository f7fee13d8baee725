"""Line charts for a model's card, as one SVG file."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

MAX_POINTS = 60
SHORTEST_AXIS = 0.01


class Series(NamedTuple):
    name: str
    points: Sequence[tuple[float, float]]
    is_reference: bool = False
    """It is drawn in grey."""


class Chart(NamedTuple):
    title: str
    across: str
    up: str
    series: Sequence[Series]
    dots: bool = False
    diagonal: bool = False
    """Both axes run from 0 to 1."""

    def ticks(self, axis: int) -> list[float]:
        """Round numbers from 0 to at least the largest value."""
        values = [point[axis] for series in self.series for point in series.points]
        largest = 1 if self.diagonal else max(*values, SHORTEST_AXIS)
        unit = 10.0 ** np.floor(np.log10(largest / 5))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 5 >= largest)
        return [round(step * number, 12) for number in range(int(np.ceil(largest / step)) + 1)]


def smoothed(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """The means of runs of neighbours, since the loss of a single step is mostly noise."""
    runs = np.array_split(np.array(points, float), min(len(points), MAX_POINTS))
    return [(run[-1, 0], run[:, 1].mean()) for run in runs]


def write_charts(path: Path, charts: Sequence[Chart]) -> None:
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    path.write_text(templates.get_template("charts.svg").render(charts=charts), "utf-8")
