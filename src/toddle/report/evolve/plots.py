"""The figures of an evolve run."""

import numpy as np
from matplotlib.axes import Axes

from toddle.analysis.records import Champion
from toddle.analysis.scores import held_out_best_so_far, mean_interval
from toddle.analysis.wording import counted
from toddle.core.arrays import Arrays
from toddle.report import drawing
from toddle.report.drawing import BLUE, GREEN, INK, ORANGE, SKY, WIDE, WIDTH, new_axes
from toddle.report.page import Plot
from toddle.report.subject import Subject
from toddle.runs.store import Store

_MOST_POINTS = 4000


def history(store: Store, generations: int) -> Arrays:
    """Return the table of generations, with `best_so_far`. A long one is thinned to suit either kind of axis."""
    wanted = np.union1d(*(space(1, generations, _MOST_POINTS // 2).round() for space in (np.linspace, np.geomspace)))
    parts, record = [], -np.inf
    for chunk in store.chunks("generations"):
        records = np.maximum(np.maximum.accumulate(chunk["best"]), record)
        kept, record = np.isin(chunk["generation"], wanted), records[-1]
        parts.append({name: values[kept] for name, values in (chunk | {"best_so_far": records}).items()})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def learning_curve(subject: Subject, rows: Arrays, champion: Champion | None, against: str, round_name: str) -> Plot:
    """Draw the scores `against` "episodes" or "steps". An unfinished run has no `champion`, and no fresh scores."""
    fresh, guessing = (subject.store.get(name) if champion else None for name in ("fresh", "guessing"))
    wide, spent = against == "episodes", rows[against]
    figure, axes = new_axes(
        f"{against.capitalize()} played", subject.outcome_label, WIDE if wide else WIDTH, 3.8 if wide else 3.4
    )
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
    if wide and spent[-1] > 100 * spent[0]:
        drawing.log_scale(axes, "x")
    else:
        drawing.count_axis(axes, 6)
    drawing.mark_threshold(axes, subject.threshold)
    drawing.legend_above(axes, 6 if wide else 3)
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
    if fresh["returns"].shape[1] >= 5:  # Fewer episodes give intervals that dwarf the curve.
        axes.fill_between(spent, low[evolved], high[evolved], color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(spent, score[evolved], "o-", color=BLUE, markersize=3, linewidth=1.4, label="leader, fresh")


def diversity(rows: Arrays, round_name: str) -> Plot:
    figure, axes = new_axes(round_name.capitalize(), "Standard deviation of a gene")
    spreads = rows["diversity"]
    axes.plot(rows["generation"], spreads, "." if len(spreads) < 3 else "-", color=GREEN, linewidth=1.2)
    if spreads.min() > 0 and spreads.max() > 100 * spreads.min():
        drawing.log_scale(axes, "y")
    else:
        axes.set_ylim(bottom=0)
    drawing.count_axis(axes, 6)
    caption = "How far apart the population's genomes are. A fall is convergence, and a leap a restart or a plateau."
    return Plot("diversity", caption, figure)
