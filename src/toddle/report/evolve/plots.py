"""The figures of an evolve run."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from toddle.analysis.records import Champion
from toddle.analysis.scores import held_out_best_so_far, mean_interval
from toddle.analysis.wording import counted
from toddle.core.arrays import Arrays
from toddle.report.drawing import (
    BLUE,
    GREEN,
    INK,
    ORANGE,
    SKY,
    WIDE,
    WIDTH,
    legend_above,
    log_scale,
    mark_threshold,
    new_axes,
)
from toddle.report.page import Plot
from toddle.runs.store import Store

_MOST_POINTS = 4000
_LABELS = {"episodes": "Episodes played", "steps": "Steps played"}


def history(store: Store, generations: int) -> Arrays:
    """The table of generations with `best_so_far`. A long one is thinned to rows that suit either kind of axis."""
    wanted = np.union1d(*(space(1, generations, _MOST_POINTS // 2).round() for space in (np.linspace, np.geomspace)))
    parts, record = [], -np.inf
    for chunk in store.chunks("generations"):
        records = np.maximum(np.maximum.accumulate(chunk["best"]), record)
        kept, record = np.isin(chunk["generation"], wanted), records[-1]
        parts.append({name: values[kept] for name, values in (chunk | {"best_so_far": records}).items()})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _count_axis(axes: Axes, counts: Any, logarithmic: bool) -> None:
    if logarithmic and counts[-1] > 100 * counts[0]:
        log_scale(axes, "x")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def learning_curve(
    rows: Arrays,
    fresh: Arrays | None,
    guessing: Arrays | None,
    champion: Champion | None,
    against: str,
    round_name: str,
    threshold: float | None,
    outcome_label: str,
) -> Plot:
    """`against` is "episodes", drawn wide and with a long search on a logarithmic axis, or "steps"."""
    wide, spent = against == "episodes", rows[against]
    figure, axes = new_axes(_LABELS[against], outcome_label, WIDE if wide else WIDTH, 3.8 if wide else 3.4)
    size = np.interp(np.log10(len(spent)), [1, 3.5], [7, 2.5])
    axes.plot(spent, rows["best"], ".", color=SKY, markersize=size, label=f"{round_name} best", rasterized=True)
    axes.plot(spent, rows["best_so_far"], color=INK, drawstyle="steps-post", linewidth=1.1, label="best so far")
    if guessing:
        scores = held_out_best_so_far(guessing["returns"])
        axes.plot(guessing[against], scores, color=ORANGE, drawstyle="steps-post", label="guessing, fresh")
    if fresh:
        _fresh_scores(axes, fresh, against)
    if champion and champion["score"] is not None:
        axes.plot(spent[-1], champion["score"], "*", color=INK, markersize=10, label="champion", zorder=4)
    _count_axis(axes, spent, logarithmic=wide)
    mark_threshold(axes, threshold)
    legend_above(axes, 6 if wide else 3)
    if not wide:
        return Plot("learning-by-steps", "The same against steps, which is how sample efficiency is compared.", figure)
    caption = "Search scores include luck, and the best so far collects it."
    if fresh:
        episodes = counted(fresh["returns"].shape[1], "episode")
        caption += f" Trust the fresh scores: the leader of the time, on {episodes} that the search never met."
    return Plot("learning-curve", caption, figure)


def _fresh_scores(axes: Axes, fresh: Arrays, against: str) -> None:
    """Draw the finalists' scores. The `--from` policy gets a line, as a logarithmic axis cannot show a cost of 0."""
    described = [mean_interval(returns[~np.isnan(returns)]) for returns in fresh["returns"]]
    score, low, high = np.transpose(described)
    evolved = fresh["generation"] > 0
    if not evolved[0]:
        axes.axhline(score[0], color=GREEN, linestyle=":", label="first policy, fresh")
    spent = fresh[against][evolved]
    if fresh["returns"].shape[1] >= 5:  # fewer give intervals that dwarf the curve
        axes.fill_between(spent, low[evolved], high[evolved], color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(spent, score[evolved], "o-", color=BLUE, markersize=3, linewidth=1.4, label="leader, fresh")


def diversity(rows: Arrays, round_name: str) -> Plot:
    figure, axes = new_axes(round_name.capitalize(), "Standard deviation of a gene")
    spreads = rows["diversity"]
    axes.plot(rows["generation"], spreads, "." if len(spreads) < 3 else "-", color=GREEN, linewidth=1.2)
    if spreads.min() > 0 and spreads.max() > 100 * spreads.min():
        log_scale(axes, "y")
    else:
        axes.set_ylim(bottom=0)
    _count_axis(axes, rows["generation"], logarithmic=False)
    caption = "How far apart the population's genomes are. A fall is convergence, and a leap a restart or a plateau."
    return Plot("diversity", caption, figure)
