"""Quality diversity in the loop: the measures that a searcher is told, and the archive that a run ends with."""

from typing import TYPE_CHECKING

import numpy as np

from toddle.analysis.scores import network_scores
from toddle.core.arrays import Floats
from toddle.core.errors import InputError, suggest
from toddle.core.randomness import Stream
from toddle.engines.base import Batch, Outcome, Plan
from toddle.experiments.archive import ARCHIVE, archive_arrays
from toddle.experiments.champion import shared_keys
from toddle.runs.store import Store
from toddle.search.methods import checked_archive

if TYPE_CHECKING:
    from toddle.experiments.evolve.state import Evolution

_MOST_CHAMPIONS = 200
"""Scoring the archive takes at most as many episodes as scoring so many champions, and a tenth of the search's."""
_FEWEST_EPISODES = 4


def told_measures(search: Evolution, outcome: Outcome) -> Floats | None:
    """Return each genome's mean of the metrics that the searcher names, or None if it names none."""
    if not (names := search.searcher.measure_names):
        return None
    if not search.tally.generations and (missing := [name for name in names if name not in outcome.metrics]):
        hint = suggest(missing[0], outcome.metrics) if outcome.metrics else "Its episodes end with no number in `info`."
        raise InputError(f'{search.setup.task.spec.name} has no metric "{missing[0]}" to use as a measure. {hint}')
    return _measures(outcome, names)


def store_archive(search: Evolution, store: Store) -> Plan[None]:
    """Play the elites of the searcher's archive on fresh episodes, and store them with those scores and measures.

    Where two now share a cell, the search's own scores choose, so that the fresh ones stay free of selection.
    """
    setup, names = search.setup, search.searcher.measure_names
    given = type(search.searcher).final_archive(search.searcher)
    if not (archive := checked_archive(given, setup.architecture.size, len(names))):
        return
    genomes, search_scores, grid = archive
    affordable = min(search.tally.episodes // 10, _MOST_CHAMPIONS * setup.final_episodes) // len(genomes)
    episodes = min(setup.final_episodes, max(_FEWEST_EPISODES, affordable))
    keys = shared_keys(setup.seed, Stream.ARCHIVE, len(genomes))
    outcome = yield Batch(setup.architecture, genomes, keys, episodes, search.scaling, metrics=True, real=True)
    measures = _measures(outcome, names)
    sound = np.flatnonzero(np.isfinite(network_scores(outcome.returns)) & np.isfinite(measures).all(axis=1))
    order, ranks = grid.ranked(measures[sound], search_scores[sound])
    kept = sound[order[ranks == 0]]
    metrics = {name: _means(values[kept]) for name, values in outcome.metrics.items()}
    store.put(ARCHIVE, **archive_arrays(genomes[kept], outcome.returns[kept], metrics, names, grid))


def _measures(outcome: Outcome, names: tuple[str, ...]) -> Floats:
    """Return each genome's mean of each named metric, shape (genomes, measures)."""
    absent = np.full(outcome.returns.shape, np.nan)
    return np.column_stack([_means(outcome.metrics.get(name, absent)) for name in names])


def _means(values: Floats) -> Floats:
    """Return each row's mean over the episodes that had the metric, or NaN if none did."""
    return np.ma.masked_invalid(values).mean(axis=1, dtype=float).filled(np.nan)
