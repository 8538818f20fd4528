"""One task of a study, as its figures need it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from textwrap import shorten
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from toddle.core.arrays import Floats
from toddle.report.drawing import BLUE, GREEN, INK, ORANGE, PURPLE, SKY
from toddle.report.page import Plot
from toddle.report.study.text import measure_name
from toddle.studies.design.file import RETURN
from toddle.studies.design.labels import cell_label, sets_task
from toddle.studies.design.stored import Design
from toddle.studies.results.curves import Unit, budget_unit
from toddle.studies.results.rows import Results

MOST_LINES = 12
_COLOURS = BLUE, ORANGE, GREEN, PURPLE, INK, SKY
"""Red is left out, since it marks the threshold."""
_DASHES = "-", "--", ":", "-."


def _line_style(dash: int, colour: int, label: str) -> dict[str, Any]:
    return {"color": _COLOURS[colour], "linestyle": _DASHES[dash], "linewidth": 1.3, "label": label}


def numbered_style(index: int, label: str) -> dict[str, Any]:
    return _line_style(*divmod(index, len(_COLOURS)), label)


def jitter(count: int) -> Floats:
    """Return offsets that spread dots evenly over half a row, by steps of the golden ratio."""
    return (np.arange(count) * 0.618034 + 0.5) % 1 * 0.5 - 0.25


@dataclass(frozen=True)
class TaskView:
    results: Results
    task: int
    order: list[int]
    """The cells that toddle played and that have results, best first."""

    @property
    def design(self) -> Design:
        return self.results.design

    @cached_property
    def unit(self) -> Unit:
        return budget_unit(self.results, self.order)

    def measure(self, metric: str) -> str:
        """Return the name of a ranking's metric on this task."""
        judge = self.design.tasks[self.task].spec.judged_by
        return judge.label if judge and metric == RETURN else measure_name(metric)

    @property
    def threshold(self) -> float | None:
        return self.design.tasks[self.task].spec.threshold

    @cached_property
    def round_name(self) -> str:
        if self.design.command == "guess":
            return "guess"
        microbial = all("microbial" in self.design.cells[cell].resolved.method for cell in self.order)
        return "tournament" if microbial else "generation"

    def label(self, cell: int) -> str:
        return shorten(self.design.cell(cell).label, 70, placeholder="…")

    def plot(self, name: str, caption: str, figure: Figure, most: int | None = None) -> Plot:
        """Name and caption a figure of this task. `most` is how many cells it has room for."""
        some = f" These are the best {most} of {len(self.order)} cells." if most and len(self.order) > most else ""
        if len(self.design.tasks) > 1:
            name += f"-{self.task}"
        return Plot(name, caption + some, figure)

    @cached_property
    def places(self) -> dict[int, tuple[str, str]]:
        """Return each cell's label on the grid's first axis, and its label on all the others."""
        places = {}
        for cell in sorted(self.order):
            varied = [pair for pair in self.design.cells[cell].varied.items() if not sets_task(pair[0])]
            places[cell] = cell_label(dict(varied[:1])), cell_label(dict(varied[1:]))
        return places

    def lines(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield the best cells, each with its style. Where the grid allows, the colour stands for its first axis."""
        cells = sorted(self.order[:MOST_LINES])
        firsts, rests = (list(dict.fromkeys(self.places[cell][side] for cell in cells)) for side in (0, 1))
        distinct = len({self.places[cell] for cell in cells}) == len(cells)
        by_axis = distinct and len(firsts) <= len(_COLOURS) and len(rests) <= len(_DASHES)
        for index, cell in enumerate(cells):
            first, rest = self.places[cell]
            if by_axis:
                yield cell, _line_style(rests.index(rest), firsts.index(first), self.label(cell))
            else:
                yield cell, numbered_style(index, self.label(cell))
