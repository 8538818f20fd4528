"""Where a study's cells ended: violins, heatmaps and grids of tasks."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from toddle.analysis.scores import network_scores
from toddle.analysis.wording import number, percent
from toddle.core.arrays import Floats
from toddle.report.drawing import BLUE, INK, SKY, WIDE, WIDTH, legend_above, mark_threshold, new_figure
from toddle.report.page import Plot
from toddle.report.study.text import measure_name
from toddle.report.study.view import TaskView
from toddle.studies.design.file import RETURN
from toddle.studies.results.records import Ranking, StudySummary
from toddle.studies.results.rows import Results
from toddle.studies.results.sample import direction

_MOST_VIOLINS = 30
_MOST_SIDE = 16
_MOST_PANELS = 8, 6
_PANEL_RETURNS = 20_000


def violins(view: TaskView, ranking: Ranking, name: str) -> Plot:
    """A violin plot of each cell's repeats' scores, or with a single guess repeat of its networks' scores."""
    results, metric, cells = view.results, ranking["metric"], ranking["tasks"][view.task]["order"][:_MOST_VIOLINS]
    networks = results.design.command == "guess" and results.design.seeds == 1 and metric == RETURN
    long_labels = max(len(view.label(cell)) for cell in cells) > 32
    figure = new_figure(WIDE if long_labels else WIDTH, max(2.4, 1.1 + 0.3 * len(cells)))
    axes = figure.add_subplot(xlabel="Score of a network" if networks else view.measure(metric))
    for place, cell in enumerate(cells):
        returns = results.returns(cell) if networks and cell in view.order else None
        values = results.sample(cell, metric).scores if returns is None else network_scores(returns)
        _violin(axes, place, values[np.isfinite(values)], dots=returns is None)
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


def _violin(axes: Axes, place: int, values: Floats, dots: bool) -> None:
    if len(values) >= 10 and np.ptp(values) > 1e-9 * np.abs(values).max():
        thinned = np.quantile(values, np.linspace(0, 1, min(len(values), 2000)))
        drawn: Any = axes.violinplot(thinned, [place], orientation="horizontal", widths=0.85, showextrema=False)
        drawn["bodies"][0].set(facecolor=SKY, edgecolor=BLUE, linewidth=0.4, alpha=0.5)
    if dots:
        offsets = (np.arange(len(values)) * 0.618034 + 0.5) % 1 * 0.5 - 0.25
        size = np.interp(len(values), [10, 300], [6, 2])
        axes.plot(values, place + offsets, ".", color=BLUE, markersize=size, markeredgewidth=0, alpha=0.7)


def _heatmap(
    rows: Sequence[str], columns: Sequence[str], shades: Floats, texts: Sequence[Sequence[str]], title: str
) -> Any:
    """`shades`, from 0 to 1, and `texts` have shape (rows, columns)."""
    figure = new_figure(WIDE if len(columns) > 4 else WIDTH, 1.3 + 0.4 * len(rows))
    axes = figure.add_subplot(title=title)
    axes.imshow(shades, cmap="viridis", vmin=0, vmax=1, aspect="auto")
    for (row, column), shade in np.ndenumerate(shades):
        colour = "white" if shade < 0.55 else INK
        axes.text(column, row, texts[row][column], ha="center", va="center", color=colour, fontsize="small")
    width = max(8, int(10 * figure.get_figwidth() / (len(columns) + 1)))
    axes.set_xticks(
        range(len(columns)), [fill(column, width, break_long_words=False) for column in columns], fontsize="small"
    )
    axes.set_yticks(range(len(rows)), rows, fontsize="small")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return figure


def _shades(values: Floats, metric: str) -> Floats:
    """A shade for each value, from 0 for the worst to 1 for the best."""
    merits = np.ma.masked_invalid(direction(metric) * values)
    return (
        (1 + (merits - merits.max()) / (merits.max() - merits.min() or 1)).filled(np.nan) if merits.count() else values
    )


def _laid_out(places: dict[int, tuple[str, str]], values: Sequence[Any]) -> tuple[list[str], list[str], Floats] | None:
    """Row names, column names and the cells' values, if the places make a grid worth drawing."""
    rows, columns = (list(dict.fromkeys(place[side] for place in places.values())) for side in (0, 1))
    if len(set(places.values())) < len(places) or len(rows) < 2 or max(len(rows), len(columns)) > _MOST_SIDE:
        return None
    grid = np.full((len(rows), len(columns)), np.nan)
    for cell, (row, column) in places.items():
        grid[rows.index(row), columns.index(column)] = values[cell]
    return rows, columns, grid


def _texts(grid: Floats, text: Any = number) -> list[list[str]]:
    return [[text(value) if np.isfinite(value) else "" for value in row] for row in grid]


def _cell_grid(view: TaskView, values: Sequence[float | None]) -> tuple[list[str], list[str], Floats] | None:
    """The cells' values on the study's axes, if it has two and the values are not all zero."""
    laid_out = _laid_out(view.places, values)
    return laid_out if laid_out and len(laid_out[1]) > 1 and np.nan_to_num(laid_out[2]).any() else None


def heatmap(view: TaskView, ranking: Ranking, name: str) -> Plot | None:
    if not (laid_out := _cell_grid(view, [cell["iqm"] for cell in ranking["cells"]])):
        return None
    rows, columns, grid = laid_out
    figure = _heatmap(rows, columns, _shades(grid, ranking["metric"]), _texts(grid), view.measure(ranking["metric"]))
    return view.plot(name, "The interquartile mean of each cell. Lighter is better, by however little.", figure)


def solving_heatmap(view: TaskView, summary: StudySummary) -> Plot | None:
    """The share of networks that solve the task in each cell. Only a guess study has one."""
    if not (laid_out := _cell_grid(view, [cell.get("solving_share") for cell in summary["cells"]])):
        return None
    rows, columns, grid = laid_out
    figure = _heatmap(rows, columns, np.sqrt(grid / np.nanmax(grid)), _texts(grid, percent), "Networks that solve it")
    caption = "The share of random networks that reached the threshold in the search."
    return view.plot("solving-heatmap", caption, figure)


def _task_places(results: Results, count: int) -> dict[int, tuple[str, str]]:
    design = results.design
    return {index: (design.tasks[design.cell(index).task].heading, design.heading(index)) for index in range(count)}


def task_grid(results: Results, summary: StudySummary) -> Plot | None:
    if not (
        laid_out := _laid_out(
            _task_places(results, results.design.cell_count), [cell["iqm"] for cell in summary["cells"]]
        )
    ):
        return None
    rows, columns, grid = laid_out
    shades = np.array([_shades(row, summary["metric"]) for row in grid])
    figure = _heatmap(rows, columns, shades, _texts(grid), measure_name(summary["metric"]))
    return Plot("task-grid", "Interquartile means. Within a task, lighter is better, by however little.", figure)


def ranked_grid(results: Results) -> Plot | None:
    """Oller, Glasmachers and Cuccu's figure, for each task and cell."""
    design, places = results.design, _task_places(results, len(results.design.cells))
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
    dots: dict[str, Any] = {"markersize": 2, "markeredgewidth": 0, "alpha": 0.3, "rasterized": True}
    axes.plot(np.repeat(ranks, episodes.shape[1]), episodes.ravel(), ".", color=SKY, **dots)
    axes.plot(scores[order], color=INK, linewidth=1.2)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    mark_threshold(axes, threshold)
