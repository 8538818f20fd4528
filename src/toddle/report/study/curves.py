"""How the cells of one task got to their scores: figures 3 to 10 of Shepherd (2021), and solve curves."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from toddle.analysis.aggregate import FEWEST_FOR_BAND, latest_points, shared_moments
from toddle.analysis.comparisons import solve_curve
from toddle.report.drawing import BLUE, GREY, SKY, WIDE, WIDTH, count_axis, dots, log_scale, mark_threshold, new_figure
from toddle.report.page import Plot
from toddle.report.study.view import MOST_LINES, TaskView
from toddle.studies.design.file import RETURN
from toddle.studies.results.curves import Unit, learning_curve

_MOST_PANELS = 30
_OUTSIDE_DASHES = ":", "-.", "--"
_PROGRESS = {
    "evolve": ("Best leader so far, fresh", "What stopping here would give, on episodes that chose nothing"),
    "guess": ("Best score so far", "The best guess so far, luck included"),
}


def _spent_label(unit: Unit) -> str:
    return f"{unit.capitalize()} played"


def _spent_axis(view: TaskView, axes: Axes, unit: Unit) -> None:
    """Put steps on a linear axis, as papers do, and episodes on a logarithmic one if they span a wide range."""
    spans = [view.results.tables[cell]["curve_episodes"] for cell in view.order]
    if unit == "episodes" and max(spent.max() for spent in spans) > 300 * min(spent.min() for spent in spans):
        log_scale(axes, "x")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    else:
        count_axis(axes)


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
        spent, alpha = table[f"curve_{view.unit}"], np.clip(4 / np.sqrt(view.results.repeats(cell)) / 1.5, 0.05, 1)
        dots(axes, spent.ravel(), table["curve_best"].ravel(), SKY, 2, alpha=alpha, rasterized=True)
        records = np.stack([spent, np.where(np.isinf(table["curve_record"]), np.nan, table["curve_record"])], axis=-1)
        lines = LineCollection(list(records), color=BLUE, linewidth=0.7, alpha=alpha, zorder=3, rasterized=True)
        axes.add_collection(lines)
        axes.set_title(view.label(cell), fontsize="small", wrap=True)
        mark_threshold(axes, view.threshold)
    for axes in panels[len(cells) :]:
        axes.set_visible(False)
    _spent_axis(view, panels[0], view.unit)
    figure.supxlabel(_spent_label(view.unit), fontsize="medium")
    figure.supylabel("Search score", fontsize="medium")
    caption = f"Every repeat: dots are the best of each {view.round_name}, and lines the best so far."
    return view.plot("repeats", f"{caption} Both include luck.", figure, _MOST_PANELS)


def mean_curves(view: TaskView) -> Plot:
    names = {"curve_best": f"{view.round_name.capitalize()} best", "curve_record": "Best so far"}
    figure = new_figure(WIDE, 6.4)
    means, spreads = figure.subplots(2, 2, sharex=True, sharey="row")
    for mean, spread, (column, name) in zip(means, spreads, names.items(), strict=True):
        for cell, style in view.lines():
            table = view.results.tables[cell]
            moments = shared_moments(spent := table[f"curve_{view.unit}"])
            latest = np.take_along_axis(table[column], latest_points(spent, moments), 1)
            values = np.ma.masked_invalid(latest.astype(float))
            mean.plot(moments, values.mean(axis=0), **style)
            spread.plot(moments, values.std(axis=0, ddof=1), **style)
        mark_threshold(mean, view.threshold)
        mean.set(title=name)
        spread.set(xlabel=_spent_label(view.unit))
    means[0].set(ylabel="Mean of the repeats")
    spreads[0].set(ylabel="Standard deviation across repeats")
    _spent_axis(view, means[0], view.unit)
    _legend(figure, means[0])
    caption = "Search scores, averaged over repeats, and how much repeats differ. One that has stopped keeps its last."
    return view.plot("mean-curves", caption, figure, MOST_LINES)


def _one_panel(view: TaskView, unit: Unit, ylabel: str) -> tuple[Figure, Axes]:
    figure = new_figure(WIDE if len(view.order) > 6 else WIDTH, 3.3 + 0.1 * min(len(view.order), MOST_LINES))
    return figure, figure.add_subplot(xlabel=_spent_label(unit), ylabel=ylabel)


def progress(view: TaskView) -> Plot:
    """Draw each cell's learning curve, and the final scores of outside results."""
    results, design = view.results, view.design
    marker = "." if design.command == "evolve" else ""
    ylabel, caption = _PROGRESS[design.command]
    figure, axes = _one_panel(view, view.unit, ylabel)
    for cell, style in view.lines():
        spent, (middle, low, high) = learning_curve(results, cell, view.unit)
        axes.plot(spent[view.unit], middle, marker=marker, drawstyle="steps-post", **style)
        axes.fill_between(spent[view.unit], low, high, step="post", color=style["color"], alpha=0.15, linewidth=0)
    finals = {cell: results.sample(cell, RETURN).iqm for cell in design.compared_groups[view.task]}
    outside = [(cell, score) for cell, score in finals.items() if design.is_outside(cell) and score is not None]
    for (cell, score), dashes in zip(outside, _OUTSIDE_DASHES, strict=False):
        axes.axhline(score, color=GREY, linestyle=dashes, linewidth=1.3, label=f"{view.label(cell)}, final")
    mark_threshold(axes, view.threshold)
    _spent_axis(view, axes, view.unit)
    _legend(figure, axes)
    if design.seeds > 1:
        band = ", with its 95% band" if design.seeds >= FEWEST_FOR_BAND else f". A band takes {FEWEST_FOR_BAND} of them"
        caption += f": the interquartile mean of the repeats{band}"
    return view.plot("progress", f"{caption}.", figure, MOST_LINES)


def solving(view: TaskView) -> Plot | None:
    if not any(view.results.tables[cell].get("solved", np.zeros(0)).any() for cell in view.order[:MOST_LINES]):
        return None
    figure, axes = _one_panel(view, "episodes", "Repeats that have solved it")
    for cell, style in view.lines():
        if "solved" in (table := view.results.tables[cell]):
            curve, start = solve_curve(table["solve_episodes"], table["solved"]), table["curve_episodes"].min()
            axes.step(np.append(start, curve.times), np.append(0, curve.share), where="post", **style)
            if len(view.order) <= 4:
                band = curve.times, curve.low, curve.high
                axes.fill_between(*band, step="post", color=style["color"], alpha=0.12, linewidth=0)
    axes.set(ylim=(-0.02, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _spent_axis(view, axes, "episodes")
    _legend(figure, axes)
    caption = "A repeat that never solved the task counts as unsolved for as long as it ran."
    return view.plot("solving", f"Kaplan and Meier's estimate. {caption}", figure, MOST_LINES)
