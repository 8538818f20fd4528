"""How the cells of one task got to their scores: figures 3 to 10 of Shepherd (2021), and solve curves."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from textwrap import shorten
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from toddle.analysis.survival import solve_curve
from toddle.core.arrays import Arrays, Floats, Integers
from toddle.experiments.study.labels import cell_label, sets_task
from toddle.experiments.study.results import Results
from toddle.report.drawing import (
    BLUE,
    GREEN,
    INK,
    ORANGE,
    PURPLE,
    SKY,
    WIDE,
    WIDTH,
    log_scale,
    mark_threshold,
    new_figure,
)
from toddle.report.page import Plot

_MOST_LINES = 12
_MOST_PANELS = 30
_COLOURS = BLUE, ORANGE, GREEN, PURPLE, INK, SKY
"""Red is the threshold's."""
_DASHES = "-", "--", ":", "-."
_SPENT = "Episodes played"


@dataclass(frozen=True)
class TaskView:
    """One task's cells, as its figures need them."""

    results: Results
    task: int
    order: list[int]
    """The cells that have results, best first."""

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
        return shorten(self.results.design.cells[cell].label, 60, placeholder="…")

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

    def lines(self) -> Iterator[tuple[Arrays, dict[str, Any]]]:
        """The best cells' tables, each with its style. Where the grid allows, the colour stands for its first axis."""
        cells = sorted(self.order[:_MOST_LINES])
        firsts, rests = (list(dict.fromkeys(self.places[cell][side] for cell in cells)) for side in (0, 1))
        distinct = len({self.places[cell] for cell in cells}) == len(cells)
        by_axis = distinct and len(firsts) <= len(_COLOURS) and len(rests) <= len(_DASHES)
        for index, cell in enumerate(cells):
            first, rest = self.places[cell]
            dash, colour = (rests.index(rest), firsts.index(first)) if by_axis else divmod(index, len(_COLOURS))
            style = {"color": _COLOURS[colour], "linestyle": _DASHES[dash], "linewidth": 1.3, "label": self.label(cell)}
            yield self.results.tables[cell], style


def _aligned(spent: Integers, values: Floats) -> tuple[Integers, Floats]:
    """Each repeat's latest value at shared moments, shape (repeats, moments). One that has stopped keeps its last."""
    moments = np.union1d(spent[spent[:, -1].argmax()], spent[:, 0].max())
    moments = moments[moments >= spent[:, 0].max()]
    latest = np.array([row[np.searchsorted(own, moments, "right") - 1] for own, row in zip(spent, values, strict=True)])
    return moments, np.ma.masked_invalid(latest.astype(float))


def _spent_axis(view: TaskView, axes: Axes) -> None:
    spans = [view.results.tables[cell]["curve_episodes"] for cell in view.order]
    if max(spent.max() for spent in spans) > 300 * min(spent.min() for spent in spans):
        log_scale(axes, "x")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _legend(figure: Figure, axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    columns = int(figure.get_figwidth() // (0.07 * max(map(len, labels)) + 0.7))
    figure.legend(handles, labels, loc="outside upper center", ncols=max(1, min(columns, 6)))


def every_repeat(view: TaskView) -> Plot:
    cells = sorted(view.order[:_MOST_PANELS])
    rows = -(-len(cells) // 5)
    columns = -(-len(cells) // rows)
    figure = new_figure(WIDE, 0.6 + 2 * rows)
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, cell in zip(panels, cells, strict=False):
        table = view.results.tables[cell]
        spent, alpha = table["curve_episodes"], float(np.clip(4 / np.sqrt(view.results.repeats(cell)) / 1.5, 0.05, 1))
        dots = {"markersize": 2, "markeredgewidth": 0, "alpha": alpha, "rasterized": True}
        axes.plot(spent.ravel(), table["curve_best"].ravel(), ".", color=SKY, **dots)
        records = np.stack([spent, np.where(np.isinf(table["curve_record"]), np.nan, table["curve_record"])], axis=-1)
        axes.add_collection(
            LineCollection(list(records), color=BLUE, linewidth=0.7, alpha=alpha, zorder=3, rasterized=True)
        )
        axes.set_title(view.label(cell), fontsize="small", wrap=True)
        mark_threshold(axes, view.threshold)
    for axes in panels[len(cells) :]:
        axes.set_visible(False)
    _spent_axis(view, panels[0])
    figure.supxlabel(_SPENT, fontsize="medium")
    figure.supylabel("Search score", fontsize="medium")
    caption = (
        f"Every repeat: dots are the best of each {view.round_name}, and lines the best so far. Both include luck."
    )
    return view.plot("repeats", caption, figure, _MOST_PANELS)


def mean_curves(view: TaskView) -> Plot:
    names = {"curve_best": f"{view.round_name.capitalize()} best", "curve_record": "Best so far"}
    figure = new_figure(WIDE, 6.4)
    means, spreads = figure.subplots(2, 2, sharex=True, sharey="row")
    for mean, spread, (column, name) in zip(means, spreads, names.items(), strict=True):
        for table, style in view.lines():
            moments, values = _aligned(table["curve_episodes"], table[column])
            mean.plot(moments, values.mean(axis=0), **style)
            spread.plot(moments, values.std(axis=0, ddof=1), **style)
        mark_threshold(mean, view.threshold)
        mean.set(title=name)
        spread.set(xlabel=_SPENT)
    means[0].set(ylabel="Mean of the repeats")
    spreads[0].set(ylabel="Standard deviation across repeats")
    _spent_axis(view, means[0])
    _legend(figure, means[0])
    caption = "Search scores, averaged over repeats, and how much repeats differ. One that has stopped keeps its last."
    return view.plot("mean-curves", caption, figure, _MOST_LINES)


def _one_panel(view: TaskView, ylabel: str) -> tuple[Figure, Axes]:
    figure = new_figure(WIDE if len(view.order) > 6 else WIDTH, 3.3 + 0.1 * min(len(view.order), _MOST_LINES))
    return figure, figure.add_subplot(xlabel=_SPENT, ylabel=ylabel)


def progress(view: TaskView) -> Plot:
    """Each cell's learning curve: of evolution on fresh episodes, or of guessing."""
    fresh = view.results.design.command == "evolve"
    figure, axes = _one_panel(view, "Best leader so far, fresh" if fresh else "Best score so far")
    columns = ("fresh_episodes", "fresh_score") if fresh else ("curve_episodes", "curve_record")
    for table, style in view.lines():
        moments, values = _aligned(table[columns[0]], table[columns[1]])
        axes.plot(moments, values.mean(axis=0), marker="." if fresh else "", drawstyle="steps-post", **style)
    mark_threshold(axes, view.threshold)
    _spent_axis(view, axes)
    _legend(figure, axes)
    caption = (
        "What stopping here would give, on episodes that chose nothing"
        if fresh
        else "The best guess so far, luck included"
    )
    return view.plot(
        "progress",
        caption + (": the mean of the repeats." if view.results.design.seeds > 1 else "."),
        figure,
        _MOST_LINES,
    )


def solving(view: TaskView) -> Plot | None:
    if not any(view.results.tables[cell].get("solved", np.zeros(0)).any() for cell in view.order[:_MOST_LINES]):
        return None
    figure, axes = _one_panel(view, "Repeats that have solved it")
    for table, style in view.lines():
        if "solved" in table:
            curve, start = solve_curve(table["solve_episodes"], table["solved"]), table["curve_episodes"].min()
            axes.step(np.append(start, curve.times), np.append(0, curve.share), where="post", **style)
            if len(view.order) <= 4:
                axes.fill_between(
                    curve.times, curve.low, curve.high, step="post", color=style["color"], alpha=0.12, linewidth=0
                )
    axes.set(ylim=(-0.02, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _spent_axis(view, axes)
    _legend(figure, axes)
    caption = (
        "Kaplan and Meier's estimate. A repeat that never solved the task counts as unsolved for as long as it ran."
    )
    return view.plot("solving", caption, figure, _MOST_LINES)
