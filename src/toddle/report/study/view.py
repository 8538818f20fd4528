"""One task of a study, as its figures need it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from textwrap import shorten
from typing import Any

from matplotlib.figure import Figure

from toddle.report.drawing import BLUE, GREEN, INK, ORANGE, PURPLE, SKY
from toddle.report.page import Plot
from toddle.report.study.text import measure_name
from toddle.studies.design.file import RETURN
from toddle.studies.design.labels import cell_label, sets_task
from toddle.studies.results.curves import Unit, budget_unit
from toddle.studies.results.rows import Results

MOST_LINES = 12
_COLOURS = BLUE, ORANGE, GREEN, PURPLE, INK, SKY
"""Red is the threshold's."""
_DASHES = "-", "--", ":", "-."


def line_style(dash: int, colour: int, label: str) -> dict[str, Any]:
    return {"color": _COLOURS[colour], "linestyle": _DASHES[dash], "linewidth": 1.3, "label": label}


def numbered_style(index: int, label: str) -> dict[str, Any]:
    return line_style(*divmod(index, len(_COLOURS)), label)


@dataclass(frozen=True)
class TaskView:
    results: Results
    task: int
    order: list[int]
    """The cells that toddle played and that have results, best first."""

    @cached_property
    def unit(self) -> Unit:
        return budget_unit(self.results, self.order)

    def measure(self, metric: str) -> str:
        """The name of a ranking's metric on this task."""
        judge = self.results.design.tasks[self.task].spec.judged_by
        return judge.label if judge and metric == RETURN else measure_name(metric)

    @property
    def threshold(self) -> float | None:
        return self.results.design.tasks[self.task].spec.threshold

    @cached_property
    def round_name(self) -> str:
        design = self.results.design
        if design.command == "guess":
            return "guess"
        microbial = all("microbial" in str(design.cells[cell].options.get("method")) for cell in self.order)
        return "tournament" if microbial else "generation"

    def label(self, cell: int) -> str:
        return shorten(self.results.design.cell(cell).label, 70, placeholder="…")

    def plot(self, name: str, caption: str, figure: Figure, most: int | None = None) -> Plot:
        """`most` is how many cells the figure has room for."""
        some = f" These are the best {most} of {len(self.order)} cells." if most and len(self.order) > most else ""
        if len(self.results.design.tasks) > 1:
            name += f"-{self.task}"
        return Plot(name, caption + some, figure)

    @cached_property
    def places(self) -> dict[int, tuple[str, str]]:
        """Each cell's value on the grid's first axis, and on all the others."""
        places = {}
        for cell in sorted(self.order):
            varied = [pair for pair in self.results.design.cells[cell].varied.items() if not sets_task(pair[0])]
            places[cell] = cell_label(dict(varied[:1])), cell_label(dict(varied[1:]))
        return places

    def lines(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """The best cells, each with its style. Where the grid allows, the colour stands for its first axis."""
        cells = sorted(self.order[:MOST_LINES])
        firsts, rests = (list(dict.fromkeys(self.places[cell][side] for cell in cells)) for side in (0, 1))
        distinct = len({self.places[cell] for cell in cells}) == len(cells)
        by_axis = distinct and len(firsts) <= len(_COLOURS) and len(rests) <= len(_DASHES)
        for index, cell in enumerate(cells):
            first, rest = self.places[cell]
            if by_axis:
                yield cell, line_style(rests.index(rest), firsts.index(first), self.label(cell))
            else:
                yield cell, numbered_style(index, self.label(cell))
