"""Where a study's cells ended: violins, heatmaps, grids of tasks, and all tasks together in one column of a paper."""

from collections.abc import Callable, Sequence
from textwrap import fill, shorten
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from toddle.analysis.aggregate import STATISTICS
from toddle.analysis.results_table import CONSTANT, RANDOM, Result, ResultsTable, TaskResults
from toddle.analysis.scores import network_scores
from toddle.analysis.wording import number, percent
from toddle.core.arrays import Floats
from toddle.report.drawing import (
    BLUE,
    GREY,
    INK,
    SKY,
    WIDE,
    WIDTH,
    count_axis,
    dots,
    legend_above,
    mark_threshold,
    new_figure,
)
from toddle.report.page import Plot
from toddle.report.study.text import measure_name
from toddle.report.study.view import MOST_LINES, TaskView, jitter, numbered_style
from toddle.studies.design.file import RETURN
from toddle.studies.design.stored import Design
from toddle.studies.results.overview import AcrossTasks
from toddle.studies.results.records import Ranking, StudySummary
from toddle.studies.results.rows import Results, direction

_MOST_VIOLINS = 30
_MOST_SIDE = 16
_MOST_PANELS = 8, 6
_PANEL_RETURNS = 20_000
_COLUMN_WIDTH = 3.25
_TYPE_SIZE = 7
_MOST_TASKS, _MOST_METHODS = 12, 12
_MOST_DOTS = 200
_PANEL_INCHES, _ROW_INCHES = 0.45, 0.135
_TITLES = {"iqm": "Interquartile mean", "median": "Median of the tasks' means", "mean": "Mean"}
_TITLES["optimality_gap"] = "Optimality gap (lower is better)"


def violins(view: TaskView, ranking: Ranking, name: str) -> Plot:
    """Draw a violin of each cell's scores: those of its repeats, or of its networks if it has one guess repeat."""
    results, metric, cells = view.results, ranking["metric"], ranking["tasks"][view.task]["order"][:_MOST_VIOLINS]
    networks = results.design.command == "guess" and results.design.seeds == 1 and metric == RETURN
    long_labels = max(len(view.label(cell)) for cell in cells) > 32
    figure = new_figure(WIDE if long_labels else WIDTH, max(2.4, 1.1 + 0.3 * len(cells)))
    axes = figure.add_subplot(xlabel="Score of a network" if networks else view.measure(metric))
    for place, cell in enumerate(cells):
        returns = results.returns(cell) if networks and cell in view.order else None
        values = results.sample(cell, metric).scores if returns is None else network_scores(returns)
        _violin(axes, place, values := values[np.isfinite(values)])
        if returns is None:
            size = np.interp(len(values), [10, 300], [6, 2])
            dots(axes, values, place + jitter(len(values)), BLUE, size, alpha=0.7)
        low, middle, high = np.array([ranking["cells"][cell][key] for key in ("low", "iqm", "high")], float)
        axes.plot([low, high], [place, place], color=INK, linewidth=2)
        label = None if place else "champion, fresh" if networks else "interquartile mean"
        axes.plot(middle, place, "D", color=INK, markersize=4.5, label=label)
    axes.set_yticks(range(len(cells)), [view.label(cell) for cell in cells], fontsize="small")
    axes.set_ylim(len(cells) - 0.4, -0.6)
    mark_threshold(axes, view.threshold if metric == RETURN else None, "x")
    legend_above(axes)
    if networks:
        return view.plot(name, "Where each cell's random networks score, and its champion.", figure, _MOST_VIOLINS)
    caption = "A dot is a repeat, and a bar the 95% interval, which takes 10 repeats. Overlapping bars are not a test."
    return view.plot(name, caption, figure, _MOST_VIOLINS)


def _violin(axes: Axes, place: int, values: Floats) -> None:
    if len(values) >= 10 and np.ptp(values) > 1e-9 * np.abs(values).max():
        thinned = np.quantile(values, np.linspace(0, 1, min(len(values), 2000)))
        drawn: Any = axes.violinplot(thinned, [place], orientation="horizontal", widths=0.85, showextrema=False)
        drawn["bodies"][0].set(facecolor=SKY, edgecolor=BLUE, linewidth=0.4, alpha=0.5)


class _Heatmap(NamedTuple):
    rows: list[str]
    columns: list[str]
    values: Floats
    """The shape is (rows, columns), with NaN where there is no cell."""

    def figure(self, shades: Floats, title: str, text: Callable[..., str] = number) -> Figure:
        """Draw the values as text on their `shades`, which go from 0 to 1."""
        figure = new_figure(WIDE if len(self.columns) > 4 else WIDTH, 1.3 + 0.4 * len(self.rows))
        axes = figure.add_subplot(title=title)
        axes.imshow(shades, cmap="viridis", vmin=0, vmax=1, aspect="auto")
        for (row, column), value in np.ndenumerate(self.values):
            if np.isfinite(value):
                colour = "white" if shades[row, column] < 0.55 else INK
                axes.text(column, row, text(value), ha="center", va="center", color=colour, fontsize="small")
        width = max(8, int(10 * figure.get_figwidth() / (len(self.columns) + 1)))
        labels = [fill(column, width, break_long_words=False) for column in self.columns]
        axes.set_xticks(range(len(labels)), labels, fontsize="small")
        axes.set_yticks(range(len(self.rows)), self.rows, fontsize="small")
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        return figure


def _shades(values: Floats, metric: str) -> Floats:
    """Return a shade for each value, from 0 for the worst to 1 for the best."""
    if not (merits := np.ma.masked_invalid(direction(metric) * values)).count():
        return values
    return (1 + (merits - merits.max()) / (merits.max() - merits.min() or 1)).filled(np.nan)


def _laid_out(places: dict[int, tuple[str, str]], values: Sequence[Any]) -> _Heatmap | None:
    """Lay out each cell's value at its row and column, if those make a grid worth drawing."""
    rows, columns = (list(dict.fromkeys(place[side] for place in places.values())) for side in (0, 1))
    if len(set(places.values())) < len(places) or len(rows) < 2 or max(len(rows), len(columns)) > _MOST_SIDE:
        return None
    grid = np.full((len(rows), len(columns)), np.nan)
    for cell, (row, column) in places.items():
        grid[rows.index(row), columns.index(column)] = values[cell]
    return _Heatmap(rows, columns, grid)


def _on_axes(view: TaskView, values: Sequence[float | None]) -> _Heatmap | None:
    """Lay out the cells' values on the study's axes, if it has two and the values are not all zero."""
    grid = _laid_out(view.places, values)
    return grid if grid and len(grid.columns) > 1 and np.nan_to_num(grid.values).any() else None


def heatmap(view: TaskView, ranking: Ranking, name: str) -> Plot | None:
    if not (grid := _on_axes(view, [cell["iqm"] for cell in ranking["cells"]])):
        return None
    figure = grid.figure(_shades(grid.values, ranking["metric"]), view.measure(ranking["metric"]))
    return view.plot(name, "The interquartile mean of each cell. Lighter is better, by however little.", figure)


def solving_heatmap(view: TaskView, summary: StudySummary) -> Plot | None:
    """Draw the share of networks that solve the task in each cell. Only a guess study has those."""
    if not (grid := _on_axes(view, [cell.get("solving_share") for cell in summary["cells"]])):
        return None
    figure = grid.figure(np.sqrt(grid.values / np.nanmax(grid.values)), "Networks that solve it", percent)
    caption = "The share of random networks that reached the threshold in the search."
    return view.plot("solving-heatmap", caption, figure)


def _task_places(design: Design, cells: int) -> dict[int, tuple[str, str]]:
    return {cell: (design.task_of(cell).heading, design.heading(cell)) for cell in range(cells)}


def task_grid(design: Design, summary: StudySummary) -> Plot | None:
    if not (grid := _laid_out(_task_places(design, design.cell_count), [cell["iqm"] for cell in summary["cells"]])):
        return None
    shades = np.array([_shades(row, summary["metric"]) for row in grid.values])
    figure = grid.figure(shades, measure_name(summary["metric"]))
    return Plot("task-grid", "Interquartile means. Within a task, lighter is better, by however little.", figure)


def ranked_grid(results: Results) -> Plot | None:
    """Draw Oller, Glasmachers and Cuccu's figure for each task and cell."""
    design, places = results.design, _task_places(results.design, len(results.design.cells))
    columns = list(dict.fromkeys(label for _, label in places.values()))
    if design.command != "guess" or len(design.tasks) > _MOST_PANELS[0] or len(columns) > _MOST_PANELS[1]:
        return None
    figure = new_figure(WIDE, 0.7 + 1.8 * len(design.tasks))
    panels = figure.subplots(len(design.tasks), len(columns), sharex=True, sharey="row", squeeze=False)
    for index, cell in enumerate(design.cells):
        if (returns := results.returns(index)) is not None:
            _ranked(panels[cell.task, columns.index(places[index][1])], returns, design.tasks[cell.task].spec.threshold)
    for axes, label in zip(panels[0], columns, strict=True):
        axes.set_title(fill(label, 30))
    for axes, task in zip(panels[:, 0], design.tasks, strict=True):
        axes.set_ylabel(fill(task.heading, 26) + "\n" + (task.spec.metric or "Return"), fontsize="small")
    figure.supxlabel("Networks, sorted by score", fontsize="medium")
    caption = "The line is each network's mean return, the dots a sample of its episodes, and the dashes the threshold."
    if design.seeds > 1:
        caption += " From each cell's first repeat."
    return Plot("ranked-grid", caption, figure)


def _ranked(axes: Axes, returns: Floats, threshold: float | None) -> None:
    scores = network_scores(returns)
    order = np.argsort(scores)
    ranks = np.arange(0, len(order), -(-len(order) // _PANEL_RETURNS))
    episodes = returns[order[ranks], : _PANEL_RETURNS // len(ranks)]
    dots(axes, np.repeat(ranks, episodes.shape[1]), episodes.ravel(), SKY, 2, alpha=0.3, rasterized=True)
    axes.plot(scores[order], color=INK, linewidth=1.2)
    count_axis(axes)
    mark_threshold(axes, threshold)


def results_figure(table: ResultsTable, measure: str) -> Plot | None:
    """Draw the table of results, with a panel for each task."""
    rows = [row for row in table.rows[:_MOST_TASKS] if row.values]
    if not rows or max(len(row.values) for row in rows) > _MOST_METHODS:
        return None
    caption = "A diamond is the value in the table, a bar its 95% interval, a dot one seed, and dashes the threshold."
    caption += f" These are the first {_MOST_TASKS} tasks." if len(table.rows) > _MOST_TASKS else ""
    label = f"{measure}, or the metric named" if any(row.measure for row in rows) else measure
    return _panels("results", caption, rows, table.columns, label)


def aggregate_figure(summed: AcrossTasks) -> Plot:
    methods = summed.methods[:_MOST_METHODS]
    rows = [
        TaskResults(_TITLES[name], {each.label: Result(*np.array(each.statistics)[:, at]) for each in methods})
        for at, name in enumerate(STATISTICS)
    ]
    caption = "Normalised scores over all tasks, with 95% intervals by the stratified bootstrap (Agarwal et al. 2021)."
    return _panels("aggregate", caption, rows, [each.label for each in methods], "Normalised score")


def profile_figure(summed: AcrossTasks) -> Plot:
    methods = summed.methods[:MOST_LINES]
    figure = new_figure(_COLUMN_WIDTH, 2.3 + 0.12 * len(methods))
    axes = figure.add_subplot(ylim=(-0.02, 1.02))
    for index, method in enumerate(methods):
        style = numbered_style(index, shorten(method.label, 40, placeholder="…"))
        axes.plot(summed.levels, method.profile.value, **style)
        axes.fill_between(summed.levels, *method.profile[1:], color=style["color"], alpha=0.15, linewidth=0)
    axes.set_xlabel("Normalised score", fontsize=_TYPE_SIZE + 1)
    axes.set_ylabel("Runs that score more", fontsize=_TYPE_SIZE + 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(labelsize=_TYPE_SIZE)
    columns = int(np.clip(50 // (max(len(method.label) for method in methods) + 8), 1, 4))
    figure.legend(loc="outside upper center", ncols=columns, fontsize=_TYPE_SIZE)
    caption = "Performance profiles over all tasks, with 95% bands. A curve that is above another everywhere is better."
    return Plot("profile", caption, figure)


def _panels(name: str, caption: str, rows: list[TaskResults], columns: list[str], xlabel: str) -> Plot:
    names = [[heading for heading in columns if heading in row.values] for row in rows]
    labels = {heading: fill(heading, 22, max_lines=3, placeholder="…") for heading in columns}
    lines = 1 + max(labels[heading].count("\n") for own in names for heading in own)
    titles = [fill(f"{row.task} ({row.measure})" if row.measure else row.task, 40) for row in rows]
    heights = [_ROW_INCHES * lines * len(own) for own in names]
    margins = sum(_PANEL_INCHES + _ROW_INCHES * title.count("\n") for title in titles)
    figure = new_figure(_COLUMN_WIDTH, 0.2 + sum(heights) + margins)
    panels = figure.subplots(len(rows), squeeze=False, height_ratios=heights)[:, 0]
    for axes, row, own, title in zip(panels, rows, names, titles, strict=True):
        for place, heading in enumerate(own):
            _estimate(axes, place, row.values[heading], GREY if heading in (RANDOM, CONSTANT) else BLUE)
        mark_threshold(axes, row.threshold, "x")
        axes.set_yticks(range(len(own)), [labels[heading] for heading in own])
        axes.set_ylim(len(own) - 0.5, -0.5)
        axes.set_title(title, fontsize=_TYPE_SIZE, loc="right", pad=3)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.tick_params(labelsize=_TYPE_SIZE, length=2, pad=2)
    figure.supxlabel(xlabel, fontsize=_TYPE_SIZE + 1)
    return Plot(name, caption, figure)


def _estimate(axes: Axes, place: int, result: Result, colour: str) -> None:
    value, low, high = np.array([result.value, result.low, result.high], float)
    scores = np.sort(result.scores)[:: 1 + len(result.scores) // _MOST_DOTS]
    dots(axes, scores, place + jitter(len(scores)), SKY, 3)
    axes.plot([low, high], [place, place], color=colour, linewidth=2, solid_capstyle="butt")
    axes.plot(value, place, "D", color=INK if colour == BLUE else colour, markersize=3)
