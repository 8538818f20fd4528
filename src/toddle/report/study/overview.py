"""A study's tasks together, in figures as wide as one column of a paper."""

from textwrap import fill, shorten

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from toddle.analysis.aggregate import STATISTICS
from toddle.analysis.results_table import CONSTANT, RANDOM, Result, ResultsTable, TaskResults
from toddle.report.drawing import BLUE, GREY, INK, SKY, dots, mark_threshold, new_figure
from toddle.report.page import Plot
from toddle.report.study.view import MOST_LINES, jitter, numbered_style
from toddle.studies.results.overview import AcrossTasks

_COLUMN_WIDTH = 3.25
_TYPE_SIZE = 7
_MOST_TASKS, _MOST_METHODS = 12, 12
_MOST_DOTS = 200
_PANEL_INCHES, _ROW_INCHES = 0.45, 0.135
_TITLES = {"iqm": "Interquartile mean", "median": "Median of the tasks' means", "mean": "Mean"}
_TITLES["optimality_gap"] = "Optimality gap (lower is better)"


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
