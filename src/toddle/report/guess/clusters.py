"""The section of a guess page on the kinds of network that solve the task."""

from importlib.util import find_spec

import numpy as np
from loky import ProcessPoolExecutor

from toddle.analysis import clusters as analysis
from toddle.analysis.scores import reaches
from toddle.analysis.survey import Shown
from toddle.analysis.wording import number
from toddle.core.arrays import Floats
from toddle.core.errors import install_hint
from toddle.policy.priors import Guesses
from toddle.report.drawing import COLOURS, legend_above, new_axes
from toddle.report.page import Later, Part, Plot, Section

_TITLE = "The networks that solve it"
_MARKERS = "os^Dv*"
_MOST_GENES = 10_000
_MOST_SHOWN_GENES = 60


def sections(shown: Shown, guesses: Guesses, threshold: float | None, aside: bool = False) -> list[Section]:
    """Return the section on clusters, if enough networks solve the task.

    Loading scikit-learn takes as long as drawing a whole page. With `aside`, another process does that meanwhile.
    """
    if threshold is None:
        return []
    solvers = shown.samples[reaches(shown.scores, threshold)][: analysis.MOST_NETWORKS]
    if len(solvers) < analysis.FEWEST_NETWORKS or guesses.architecture.size > _MOST_GENES:
        return []
    if find_spec("sklearn") is None:
        return [Section(_TITLE, [f'The "cluster" extra can sort them into clusters. {install_hint("cluster")}'])]
    genomes = guesses.draw(solvers)
    if not aside:
        return [Section(_TITLE, _parts(analysis.cluster(genomes, guesses.seed), genomes, guesses))]
    process = ProcessPoolExecutor(1)
    job = process.submit(analysis.cluster, genomes, guesses.seed)
    process.shutdown(wait=False)
    return [Section(_TITLE, Later(lambda: _parts(job.result(), genomes, guesses)))]


def _parts(found: analysis.Clusters, genomes: Floats, guesses: Guesses) -> list[Part]:
    solvers, count, silhouette = f"{len(genomes)} solvers", found.labels.max() + 1, number(found.silhouette, 2)
    if found.silhouette >= analysis.CLEAR_SILHOUETTE:
        finding = f"By their weights, {solvers} fall into {count} clusters, with a silhouette of {silhouette}."
    else:
        finding = f"The weights of {solvers} form no clear clusters: the best split, into {count}, "
        finding += f"has a silhouette of only {silhouette}."
    if guesses.architecture.hidden:
        finding += " Hidden units can swap places and signs, so distant weights may still be one behaviour."
    return [finding, _plane(found), _centres(found, genomes)]


def _plane(found: analysis.Clusters) -> Plot:
    figure, axes = new_axes("t-SNE, first axis", "t-SNE, second axis")
    for label in np.unique(found.labels):
        places = found.places[found.labels == label].T
        axes.plot(*places, _MARKERS[label], color=COLOURS[label], markersize=4, label=f"cluster {label + 1}")
    axes.set(xticks=[], yticks=[])
    legend_above(axes)
    caption = "Near points have like weights; long distances mean little. Colours are k-means clusters."
    return Plot("clusters", caption, figure)


def _centres(found: analysis.Clusters, genomes: Floats) -> Plot:
    figure, axes = new_axes("Place in the genome", "Mean weight")
    axes.axhline(0, color="0.8", linewidth=0.8)
    for label in np.unique(found.labels):
        centre = genomes[found.labels == label, :_MOST_SHOWN_GENES].mean(axis=0)
        axes.plot(centre, _MARKERS[label], color=COLOURS[label], markersize=4, label=f"cluster {label + 1}")
    axes.locator_params(axis="x", integer=True)
    legend_above(axes)
    caption = "Each cluster's mean weights. One far from 0 in all of them is what solving takes."
    return Plot("cluster-centres", caption, figure)
