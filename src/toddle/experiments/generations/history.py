"""What a search keeps of its past generations: a table with a row for each, and some genomes in bounded memory."""

from math import sqrt
from typing import Any

import numpy as np

from toddle.core.arrays import Arrays, Floats
from toddle.experiments.limits import Tally
from toddle.policy.architecture import Architecture
from toddle.policy.scaling import Scaling
from toddle.runs.store import Store
from toddle.search.state import Stateful, fields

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
    """Return the root mean square of each gene's standard deviation across the population."""
    offsets = genomes - genomes.sum(axis=0) / len(genomes)
    return sqrt(np.einsum("ij,ij->", offsets, offsets) / offsets.size)


Rows = np.ndarray
"""A structured array with one row for each generation kept."""

_MOST_NUMBERS = 2**20


class BestOfIntervals(Stateful):
    """The row with the highest `score` in each of a few equal intervals of generations, which double as needed."""

    checkpoint_fields = fields("rows", "count", stride="interval")

    def __init__(self, columns: list[tuple[Any, ...]], most: int) -> None:
        kind = np.dtype([("generation", int), ("score", float), *columns])
        self.rows = np.zeros(max(2, min(most, 4 * _MOST_NUMBERS // kind.itemsize) // 2 * 2), kind)
        self.count, self.interval = 0, 1

    def add(self, generation: int, score: float, *columns: Any) -> None:
        """Offer a generation's row. Generations count from 1."""
        if generation > self.interval * len(self.rows):
            self.count, self.interval = len(self.rows) // 2, 2 * self.interval
            self.rows[: self.count] = best_of_intervals(self.rows, self.count)
        index = (generation - 1) // self.interval
        if index == self.count or score >= self.rows["score"][index]:
            self.rows[index], self.count = (generation, score, *columns), index + 1

    def kept(self) -> Rows:
        return self.rows[: self.count]


def best_of_intervals(rows: Rows, count: int) -> Rows:
    """Return the best row in each of `count` intervals. A tie goes to the later."""
    scores, intervals = rows["score"], np.arange(len(rows)) * min(count, len(rows)) // len(rows)
    order = np.lexsort((scores, intervals))
    return rows[order[np.diff(intervals, append=count) > 0]]


def scaling_in(rows: Rows | Arrays, index: int | slice, fixed: Scaling | None) -> Scaling | None:
    """Return the scaling of some past bests or snapshots: their own if they hold one, and else the `fixed` one."""
    if "scaling" not in (rows.dtype.names or () if isinstance(rows, np.ndarray) else rows):
        return fixed
    return Scaling(*np.moveaxis(rows["scaling"][index], -2, 0).copy())


def _scaling_column(network: Architecture, running: bool) -> list[tuple[Any, ...]]:
    return [("scaling", "f4", (2, network.inputs))] if running else []


def record_of_bests(network: Architecture, running_scaling: bool = False) -> BestOfIntervals:
    """Return an empty record of the generations' bests. For a searcher's centre, `score` is that of its best genome."""
    columns = [("episodes", int), ("steps", int), ("genome", "f4", (network.size,))]
    return BestOfIntervals([*columns, *_scaling_column(network, running_scaling)], 256)


class Snapshots(BestOfIntervals):
    """The population at evenly spaced generations. A large one is cut short, and a small one padded with NaN."""

    checkpoint_fields = BestOfIntervals.checkpoint_fields | fields("members")

    def __init__(self, network: Architecture, members: int, running_scaling: bool = False) -> None:
        self.members = max(2, min(members, 64, _MOST_NUMBERS // network.size))
        columns = [("genomes", "f4", (self.members, network.size)), ("scores", "f4", (self.members,))]
        super().__init__([*columns, *_scaling_column(network, running_scaling)], 32)

    def take(self, generation: int, genomes: Floats, scores: Floats, *scaling: Scaling | None) -> None:
        """Keep the population. The newest generation always has a row, so the last row is the present one."""
        self.add(generation, generation, np.nan, np.nan, *scaling)
        row, count = self.rows[self.count - 1], min(self.members, len(genomes))
        row["genomes"][:count], row["scores"][:count] = genomes[:count], scores[:count]


def by_column(rows: Rows) -> Arrays:
    return {name: rows[name].copy() for name in rows.dtype.names or ()}
