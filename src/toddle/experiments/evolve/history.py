"""The table "generations", which has one row for each generation of a search."""

from math import sqrt

import numpy as np

from toddle.core.arrays import Floats
from toddle.experiments.evolve.stopping import Tally
from toddle.runs.store import Store

_COLUMNS = ("generation", "episodes", "steps", "seconds", "best", "mean", "diversity", "failures")
"""The first four are totals so far."""
_CHUNK_ROWS = 4096


class History:
    """Gathers rows, and appends them to the store a chunk at a time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows: list[tuple[float, ...]] = []

    def add(self, tally: Tally, best: float, mean: float, population: Floats | None, failures: int) -> None:
        """`population` has shape (genomes, size). Without one, the diversity is NaN."""
        totals = tally.generations, tally.episodes, tally.steps, tally.seconds
        self._rows.append((*totals, best, mean, np.nan if population is None else _diversity(population), failures))
        if len(self._rows) == _CHUNK_ROWS:
            self.flush()

    def flush(self) -> None:
        if self._rows:
            self._store.append("generations", **dict(zip(_COLUMNS, zip(*self._rows, strict=True), strict=True)))
            self._rows = []


def _diversity(genomes: Floats) -> float:
    """The root mean square of each gene's standard deviation across the population."""
    offsets = genomes - genomes.sum(axis=0) / len(genomes)
    return sqrt(np.einsum("ij,ij->", offsets, offsets) / offsets.size)
