"""The figures of a guess run, after Oller, Glasmachers and Cuccu (2020)."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from toddle.analysis.clusters import Clusters
from toddle.analysis.records import Confirmed, GuessMeasures, Share
from toddle.analysis.scores import CONFIDENCE
from toddle.analysis.survey import BestCurve, Shown, Survey, score_counts
from toddle.analysis.wording import counted
from toddle.core.arrays import Floats
from toddle.core.metric import Metric
from toddle.policy.priors import Guesses
from toddle.report import drawing
from toddle.report.drawing import BLUE, GREEN, GREY, INK, ORANGE, legend_above, log_scale, mark_threshold, new_axes
from toddle.report.page import Plot
from toddle.runs.store import Store

_MOST_WEIGHTS = 8_000_000
_STANDOUTS = 20
_MOST_SHOWN_GENES = 60
_MARKERS = "os^Dv*"


def _score_label(metric: Metric | None) -> str:
    return f"Score ({metric.label if metric else 'mean return'})"


def _dots(axes: Axes, x: Any, y: Floats, label: str | None = None) -> None:
    """Draw dots that are smaller and fainter the more there are. In a PDF they are one image, to keep it small."""
    crowd = np.log10(max(y.size, 10))
    size, alpha = np.interp(crowd, [1, 4, 5.3], [7, 3, 2.2]), np.interp(crowd, [2, 4, 5.3], [0.8, 0.3, 0.15])
    drawing.dots(axes, x, y, BLUE, size, alpha=alpha, label=label, rasterized=True)


def _standouts(axes: Axes, scores: Floats, x: Any, y: Floats) -> None:
    """Mark the best networks. Where few get anywhere they matter most, and would be too faint among the rest."""
    best = np.argsort(-scores, kind="stable")[:_STANDOUTS]
    best = best[scores[best] > np.median(scores)]
    if len(scores) > 10 * _STANDOUTS and len(best):
        axes.plot(x[best], y[best], ".", color=INK, markersize=4, label="the best few")


def _sampling(shown: Shown) -> str:
    return f" Dots show one network in every {shown.stride:,}." if shown.stride > 1 else ""


def by_sample(survey: Survey, networks: int, threshold: float | None, metric: Metric | None) -> Plot:
    # With no threshold, it stands where the chance to solve would.
    figure, axes = new_axes("Guess", _score_label(metric), *(() if threshold is None else (drawing.WIDE, 3.0)))
    _dots(axes, survey.shown.samples + 1, survey.shown.scores, "a network")
    _standouts(axes, survey.shown.scores, survey.shown.samples + 1, survey.shown.scores)
    guesses, best = np.append(survey.record_samples + 1, networks), survey.record_scores
    axes.plot(guesses, np.append(best, best[-1]), color=INK, drawstyle="steps-post", linewidth=1.3, label="best so far")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    mark_threshold(axes, threshold)
    legend_above(axes, columns=4)
    caption = "Scores in the order guessed. Guesses are independent, so only the best so far can rise."
    return Plot("scores-by-guess", caption + _sampling(survey.shown), figure)


def histogram(store: Store, survey: Survey, threshold: float | None, metric: Metric | None) -> Plot:
    figure, axes = new_axes(_score_label(metric), "Networks")
    edges = drawing.bin_edges(survey.lowest_score, survey.record_scores[-1], 50)
    counts = score_counts(store, edges)
    axes.stairs(counts, edges, fill=True, color=BLUE)
    log_scale(axes, "y")
    axes.set_ylim(0.6, max(12, 1.5 * counts.max()))
    mark_threshold(axes, threshold, "x")
    legend_above(axes)
    return Plot("histogram", "How many networks got each score. The logarithmic scale keeps rare ones visible.", figure)


def ranked(shown: Shown, episodes: int, threshold: float | None, metric: Metric | None) -> Plot:
    figure, axes = new_axes("Networks, from worst to best", metric.label if metric else "Return")
    order = np.argsort(shown.scores, kind="stable")
    places, drawn = (np.arange(len(order)) + 0.5) / len(order), shown.returns.shape[1]
    _dots(axes, np.repeat(places, drawn), shown.returns[order].ravel(), "an episode")
    axes.plot(places, shown.scores[order], color=INK, linewidth=1.3, label="the network's score")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_xlim(-0.02, 1.02)
    mark_threshold(axes, threshold)
    legend_above(axes)
    caption = "Sorted scores, with the episodes behind. A flat stretch is a plateau, on which search has no guide."
    some = f" Each has its first {drawn:,} episodes drawn." if drawn < episodes else ""
    return Plot("ranked", caption + _sampling(shown) + some, figure)


def best_of_n(curve: BestCurve, summary: GuessMeasures) -> Plot:
    figure, axes = new_axes("Guesses", "Expected score of the best")
    marker = "o" if len(curve.counts) < 10 else ""
    axes.plot(curve.counts, curve.seen, color=GREY, linewidth=1.2, marker=marker, label="as the search sees it")
    caption = "What the best of so many guesses scores. With one episode each, luck inflates this curve."
    if curve.held_out is not None:
        axes.plot(curve.counts, curve.held_out, color=BLUE, linewidth=2, marker=marker, label="on other episodes")
        caption = "The best of so many guesses, chosen on half of the episodes and scored on the rest. The gap is luck."
        caption += " The right end rests on few networks."
    if baselines := summary["baselines"]:
        random, constant = baselines["random"]["score"], baselines["constant"]["score"]
        for name, score, colour, dashes in (("random", random, ORANGE, ":"), ("constant", constant, GREEN, "-.")):
            if score is not None:
                axes.axhline(score, color=colour, linestyle=dashes, linewidth=1.3, label=f"{name} action")
    log_scale(axes, "x")
    mark_threshold(axes, summary["threshold"])
    legend_above(axes)
    some = f" From the first {curve.counts[-1]:,} networks." if curve.counts[-1] < summary["samples"] else ""
    return Plot("best-of-n", caption + some, figure)


def chance_to_solve(solved: Share, confirmed: Confirmed | None) -> Plot:
    figure, axes = new_axes("Guesses", "Chance of a solving network")
    guesses = np.geomspace(1, max(10, 8 / (solved["fraction"] or solved["high"])), 120)

    def chance(fraction: float) -> Floats:
        return 1 - (1 - fraction) ** guesses

    axes.plot(guesses, chance(solved["fraction"]), color=BLUE, linewidth=2, label="in the search")
    low, high = chance(solved["low"]), chance(solved["high"])
    axes.fill_between(guesses, low, high, color=BLUE, alpha=0.2, linewidth=0, label="95% interval")
    if confirmed:
        lasting = chance(solved["fraction"] * confirmed["fraction"])
        axes.plot(guesses, lasting, color=ORANGE, linestyle="--", label="confirmed")
    axes.axhline(CONFIDENCE, color=GREY, linewidth=0.8)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    log_scale(axes, "x")
    legend_above(axes)
    caption = "The chance that so many guesses hold a network that reaches the threshold. The grey line is 95%."
    if not solved["count"]:
        caption += " None did, so the band is an upper bound."
    return Plot("chance-to-solve", caption, figure)


def _against_score(name: str, caption: str, scores: Floats, panels: dict[str, Floats], metric: Metric | None) -> Plot:
    figure = drawing.new_figure(drawing.WIDE, 3.0)
    for place, (label, values) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), place, xlabel=_score_label(metric), ylabel=label)
        axes.locator_params(nbins=5)
        _dots(axes, scores, values)
        _standouts(axes, scores, scores, values)
    if len(axes.lines) > 1:
        caption += " Black dots are the best few."
    return Plot(name, caption, figure)


def spread(shown: Shown, metric: Metric | None) -> Plot:
    panels = {
        "Standard deviation" if metric else "Standard deviation of returns": shown.deviations,
        "Lowest episode" if metric else "Lowest return": shown.lowest,
        "Highest episode" if metric else "Highest return": shown.highest,
    }
    caption = "How each network's episodes differ. A high score with one low episode depends on the initial state."
    return _against_score("spread", caption + _sampling(shown), shown.scores, panels, metric)


def weights(shown: Shown, guesses: Guesses, metric: Metric | None) -> Plot:
    count = min(len(shown.samples), _MOST_WEIGHTS // guesses.architecture.size)
    genomes = guesses.draw(shown.samples[:count])
    panels = {
        "Mean weight": genomes.mean(axis=1),
        "Mean absolute weight": np.abs(genomes).mean(axis=1),
        "Mean squared weight": np.square(genomes).mean(axis=1),
    }
    caption = (
        f"The weights and biases of {counted(count, 'network')}. "
        "A slope suggests that another prior, or --prior-scale, would do better."
    )
    return _against_score("weights", caption, shown.scores[:count], panels, metric)


def cluster_plane(found: Clusters) -> Plot:
    figure, axes = new_axes("t-SNE, first axis", "t-SNE, second axis")
    for label in np.unique(found.labels):
        places = found.places[found.labels == label].T
        axes.plot(*places, _MARKERS[label], color=drawing.COLOURS[label], markersize=4, label=f"cluster {label + 1}")
    axes.set(xticks=[], yticks=[])
    legend_above(axes)
    caption = "Near points have like weights; long distances mean little. Colours are k-means clusters."
    return Plot("clusters", caption, figure)


def cluster_centres(found: Clusters, genomes: Floats) -> Plot:
    figure, axes = new_axes("Place in the genome", "Mean weight")
    axes.axhline(0, color="0.8", linewidth=0.8)
    for label in np.unique(found.labels):
        centre = genomes[found.labels == label, :_MOST_SHOWN_GENES].mean(axis=0)
        axes.plot(centre, _MARKERS[label], color=drawing.COLOURS[label], markersize=4, label=f"cluster {label + 1}")
    axes.locator_params(axis="x", integer=True)
    legend_above(axes)
    caption = "Each cluster's mean weights. One far from 0 in all of them is what solving takes."
    return Plot("cluster-centres", caption, figure)
