"""The section on a run's champion, which guess and evolve pages share."""

from pathlib import Path

import numpy as np
from matplotlib.ticker import MaxNLocator

from toddle.analysis.records import Champion, nan_if_unknown
from toddle.analysis.wording import counted, interval, number, with_interval
from toddle.core.arrays import Floats
from toddle.core.console import say
from toddle.core.metric import Metric
from toddle.engines.rollout import Rollout
from toddle.report.drawing import BLUE, WIDE, bin_edges, legend_above, mark_threshold, new_axes
from toddle.report.film import gif
from toddle.report.page import Fact, Film, Note, Part, Plot, Section, Table
from toddle.report.subject import Subject, film_seed
from toddle.report.text import metric_text
from toddle.runs.store import FIGURES

_FILM = "champion"
_FILM_BYTES = 1_500_000
_MOST_ACTIONS = 6


def champion_fact(champion: Champion | None) -> Fact:
    if champion is None:
        return Fact("Champion's score", "none yet", "the run is unfinished")
    detail = f"on {counted(champion['episodes'], 'fresh episode')}"
    if nan_if_unknown(champion["low"]) < nan_if_unknown(champion["high"]):
        detail = f"{interval(champion['low'], champion['high'])}, {detail}"
    return Fact("Champion's score", number(champion["score"]), detail)


def champion_section(subject: Subject, champion: Champion | None) -> Section:
    """Show the champion's scores, the spread of its returns, its actions over time, and its film."""
    if not (champion and (stored := subject.store.get("champion"))):
        return Section("The champion", ["A champion is chosen when the search ends."])
    parts: list[Part | None] = [
        "The best of many noisy scores is inflated. So finalists were retried to choose the champion, "
        "which was then scored on episodes that played no part in that choice.",
        _scores(champion),
        _film(subject) if subject.film else None,
        None if "count" in champion else _returns(stored["returns"], subject.threshold, subject.metric),
        _actions(subject.episode) if isinstance(subject.episode, Rollout) else None,
    ]
    return Section("The champion", parts)


def _scores(fresh: Champion) -> Table:
    rows = [("Score on fresh episodes (95% interval)", with_interval(fresh["score"], fresh["low"], fresh["high"]))]
    if (search_score := fresh["search_score"]) is not None:
        rows.append(("Score that the search saw", number(search_score)))
    if fresh["failures"]:
        rows.append(("Failed episodes, left out of the score", f"{fresh['failures']:,} of {fresh['episodes']:,}"))
    return Table((), rows + [(f"Mean of {name}", metric_text(fresh, name)) for name in fresh["metrics"]])


def _returns(returns: Floats, threshold: float | None, metric: Metric | None) -> Plot:
    figure, axes = new_axes(metric.label if metric else "Return of an episode", "Episodes")
    played = returns[~np.isnan(returns)].astype(float)
    if len(played):
        # An outline keeps narrow bars visible when a far threshold stretches the axis.
        counts, edges = np.histogram(played, bin_edges(played.min(), played.max(), 40))
        axes.stairs(counts, edges, fill=True, facecolor=BLUE, edgecolor=BLUE, linewidth=1.5)
    axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    mark_threshold(axes, threshold, "x")
    legend_above(axes)
    episodes = counted(len(returns), "fresh episode")
    results = "results" if metric else "returns"
    caption = f"The champion's {results} on {episodes}. A tail to the left comes from hard initial states."
    return Plot("champion-returns", caption, figure)


def _actions(episode: Rollout) -> Plot | None:
    if not episode.actions.size:
        return None
    actions = episode.actions.reshape(len(episode.actions), -1).astype(float)
    figure, axes = new_axes("Step", "Action", WIDE, 2.2)
    for index, values in enumerate(actions.T[:_MOST_ACTIONS]):
        label = f"action {index}" if actions.shape[1] > 1 else None
        axes.plot(np.append(values, values[-1]), drawstyle="steps-post", linewidth=1, label=label)
    if episode.actions.dtype.kind != "f":
        axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend_above(axes)
    some = f" These are the first {_MOST_ACTIONS} of {actions.shape[1]}." if actions.shape[1] > _MOST_ACTIONS else ""
    return Plot("champion-actions", f"The champion's actions through one fresh episode.{some}", figure)


def _film(subject: Subject) -> Part:
    episode = subject.episode
    if isinstance(episode, Rollout) and episode.footage:
        caption = f"One fresh episode, not picked for its result (seed {film_seed(subject.seed)}): {episode.outcome}."
        if (speed := episode.footage.speed) > 1:
            caption += f" It plays at {number(speed, 2)} times real speed."
        return Film(_FILM, caption, gif(episode.footage, _FILM_BYTES, subject.champion_mark))
    if earlier := subject.earlier_film(Path(FIGURES, f"{_FILM}.gif")):
        return Film(_FILM, "One fresh episode, filmed for an earlier report of this run.", earlier)
    message = f"No film: {episode.no_film if isinstance(episode, Rollout) else episode}"
    say(message)
    return Note(message)
