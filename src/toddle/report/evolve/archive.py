"""The section on a MAP-Elites archive: its map, and a few elites that differ."""

from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import Normalize

from toddle.analysis.scores import mean_return
from toddle.analysis.wording import counted, number, percent, with_interval
from toddle.core.arrays import Integers
from toddle.core.errors import ToddleError
from toddle.engines.rollout import Rollout, roll_out
from toddle.experiments.archive import ARCHIVE, Archive, makes_archive
from toddle.report.drawing import INK, WIDE, WIDTH, new_figure
from toddle.report.film import gif
from toddle.report.page import Film, Note, Plot, Section, Table
from toddle.report.subject import Subject, film_seed

_TITLE = "The archive"
_SHOWN, _MOST_PANELS, _FILM_BYTES = 4, 6, 500_000


def archive_sections(subject: Subject) -> list[Section]:
    if not (subject.store.record.finished and makes_archive(subject.store)):
        return []
    if not len((subject.store.get(ARCHIVE) or {}).get("genomes", ())):
        return [Section(_TITLE, [Note("It is empty: every genome failed, lacked a measure or scored too little.")])]
    archive = Archive.of_run(subject.store)
    shown = different_elites(archive)
    text = (
        f"{counted(len(archive), 'elite')} fill {percent(len(archive) / archive.cells)} of {archive.cells:,} cells. "
        f"Their scores and measures are means of {counted(archive.returns.shape[1], 'fresh episode')}, which played no "
        f"part in the search. Below are some good ones that differ. To take one: toddle export RUN --elite {shown[0]} "
        "--out elite.json."
    )
    films = [_film(subject, archive, elite) for elite in shown if subject.film]
    return [Section(_TITLE, [text, _map(archive, shown, subject.outcome_label), _table(archive, shown), *films])]


def different_elites(archive: Archive) -> Integers:
    """Choose the best elite, and then each time the one in the better half that is furthest from those chosen."""
    places, chosen = archive.grid.shares(archive.measures), [archive.scores.argmax()]
    good = np.flatnonzero(archive.scores >= np.median(archive.scores))
    for _ in range(min(_SHOWN, len(good)) - 1):
        chosen.append(good[np.linalg.norm(places[good, None] - places[chosen], axis=2).min(axis=1).argmax()])
    return np.array(chosen)


def _map(archive: Archive, shown: Integers, label: str) -> Plot:
    """Draw a panel for each pair of measures. With many measures, each is drawn only against the next."""
    count = len(archive.measure_names)
    pairs = list(combinations(range(count), 2)) or [(0, 0)]
    if len(pairs) > _MOST_PANELS:
        pairs = [(first, (first + 1) % count) for first in range(count)]
    rows, columns = -(-len(pairs) // 3), min(len(pairs), 3)
    figure = new_figure(WIDE if columns > 1 else 1.3 * WIDTH, rows * (3.1 if columns > 1 else 4.6 if count > 1 else 2))
    colours = Normalize(archive.scores.min(), archive.scores.max())
    panels = [figure.add_subplot(rows, columns, place + 1) for place in range(len(pairs))]
    meshes = [_panel(axes, archive, pair, shown, colours) for axes, pair in zip(panels, pairs, strict=True)]
    figure.colorbar(meshes[0], ax=panels, label=f"{label}, mean")
    what = "its elite's score" if count <= 2 else "the best score over the other measures"
    caption = f"The map. A cell's colour is {what}, and a blank cell is empty. Numbers name elites."
    return Plot("archive", caption, figure)


def _panel(axes: Axes, archive: Archive, pair: tuple[int, int], shown: Integers, colours: Normalize) -> QuadMesh:
    grid, (x, y) = archive.grid, pair
    # A measure that never varied has a range of no width.
    x_edges, y_edges = (
        np.linspace(low, high if high > low else low + 1, grid.bins[axis] + 1)
        for axis in pair
        for low, high in [grid.ranges[axis]]
    )
    columns, rows = grid.places(archive.measures)[:, pair].T
    axes.set(xlabel=archive.measure_names[x], ylabel=archive.measure_names[y])
    if x == y:
        y_edges, rows = np.arange(2.0), np.zeros_like(rows)
        axes.set(ylabel="", yticks=[])
    best = np.full((len(y_edges) - 1, len(x_edges) - 1), np.nan)
    np.fmax.at(best, (rows, columns), archive.scores)
    box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": INK, "linewidth": 0.5}
    for row, column in set(zip(rows[shown], columns[shown], strict=True)):
        names = "\n".join(map(str, shown[(rows[shown] == row) & (columns[shown] == column)]))
        middle = x_edges[column : column + 2].mean(), y_edges[row : row + 2].mean()
        axes.text(*middle, names, ha="center", va="center", fontsize="x-small", bbox=box)
    return axes.pcolormesh(x_edges, y_edges, best, cmap="viridis", norm=colours, rasterized=True)


def _table(archive: Archive, shown: Integers) -> Table:
    """Give each elite a column, since there may be many measures."""
    means = [mean_return(archive.returns[elite]) for elite in shown]
    rows = [["Score (95% interval)", *(with_interval(mean["score"], mean["low"], mean["high"]) for mean in means)]]
    rows += [[name, *(number(value, 3) for value in archive.metrics[name][shown])] for name in archive.measure_names]
    return Table(["", *(f"Elite {elite}" for elite in shown)], rows)


def _film(subject: Subject, archive: Archive, elite: int) -> Film | None:
    """Film an elite. If the task cannot be filmed, the champion's section says why."""
    if not (subject.task and isinstance(subject.episode, Rollout) and subject.episode.footage):
        return None
    try:
        episode = roll_out(subject.task, archive.policy(elite), film_seed(subject.seed), film=True)
    except ToddleError:
        return None
    caption = f"Elite {elite} in one fresh episode: {episode.outcome}."
    return Film(f"elite-{elite}", caption, gif(episode.footage, _FILM_BYTES)) if episode.footage else None
