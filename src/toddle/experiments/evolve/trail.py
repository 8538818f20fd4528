"""What a search remembers of its past, in bounded memory."""

from typing import Any

import numpy as np

from toddle.core.arrays import Arrays, Floats
from toddle.policy.architecture import Architecture
from toddle.search.state import Stateful

Rows = np.ndarray
"""A structured array with one row for each generation kept."""

_MOST_NUMBERS = 2**20


class Trail(Stateful):
    """The row with the highest `score` in each of a few equal stretches of generations. Stretches double as needed."""

    def __init__(self, columns: list[tuple[Any, ...]], most: int) -> None:
        kind = np.dtype([("generation", int), ("score", float), *columns])
        self.rows = np.zeros(max(2, min(most, 4 * _MOST_NUMBERS // kind.itemsize) // 2 * 2), kind)
        self.count, self.stride = 0, 1

    def add(self, generation: int, score: float, *columns: Any) -> None:
        """Generations count from 1."""
        if generation > self.stride * len(self.rows):
            self.count, self.stride = len(self.rows) // 2, 2 * self.stride
            self.rows[: self.count] = best_of_stretches(self.rows, self.count)
        index = (generation - 1) // self.stride
        if index == self.count or score >= self.rows["score"][index]:
            self.rows[index], self.count = (generation, score, *columns), index + 1

    def kept(self) -> Rows:
        return self.rows[: self.count]


def best_of_stretches(rows: Rows, count: int) -> Rows:
    """The best row in each of `count` stretches. A tie goes to the later."""
    scores, stretches = rows["score"], np.arange(len(rows)) * min(count, len(rows)) // len(rows)
    order = np.lexsort((scores, stretches))
    return rows[order[np.diff(stretches, append=count) > 0]]


def leader_trail(network: Architecture) -> Trail:
    """Each generation's leader: the searcher's centre, or else the best genome."""
    return Trail([("episodes", int), ("steps", int), ("genome", "f4", (network.size,))], 256)


class Snapshots(Trail):
    """The population at evenly spaced generations. A large one is cut short, and a small one padded with NaN."""

    def __init__(self, network: Architecture, members: int) -> None:
        self.members = max(2, min(members, 64, _MOST_NUMBERS // network.size))
        super().__init__([("genomes", "f4", (self.members, network.size)), ("scores", "f4", (self.members,))], 32)

    def take(self, generation: int, genomes: Floats, scores: Floats) -> None:
        """The newest generation always has a row, so the last row is the population as it stands."""
        self.add(generation, generation, np.nan, np.nan)
        row, count = self.rows[self.count - 1], min(self.members, len(genomes))
        row["genomes"][:count], row["scores"][:count] = genomes[:count], scores[:count]


def by_column(rows: Rows) -> Arrays:
    return {name: rows[name].copy() for name in rows.dtype.names or ()}
