"""The grid of MAP-Elites: equal cells over a box of measures."""

import numpy as np

from toddle.core.arrays import Floats, Integers
from toddle.search.state import Stateful, fields

_MARGIN = 0.1
"""A range that must widen gains this share more, so that it seldom has to."""


class MeasureGrid(Stateful):
    """`bins` has shape (measures,). `ranges` has each measure's lowest and highest value, shape (measures, 2).

    Given ranges are fixed, and a value beyond one counts in the cell at that edge. With None they cover what is seen.
    """

    checkpoint_fields = fields("ranges")

    def __init__(self, bins: Integers, ranges: Floats | None) -> None:
        self.bins, self._fixed = bins, ranges is not None
        self.ranges: Floats = np.full((len(bins), 2), np.nan) if ranges is None else ranges

    def cover(self, measures: Floats) -> None:
        """Widen the ranges to hold these measures, shape (genomes, measures), unless the ranges are fixed."""
        if self._fixed or not len(measures):
            return
        (low, high), least, most = self.ranges.T, measures.min(axis=0), measures.max(axis=0)
        if np.isnan(low).any():
            self.ranges = np.column_stack([least, most])
            return
        margin = _MARGIN * (np.maximum(high, most) - np.minimum(low, least))
        low, high = np.where(least < low, least - margin, low), np.where(most > high, most + margin, high)
        self.ranges = np.column_stack([low, high])

    def shares(self, measures: Floats) -> Floats:
        """Measures as shares of their ranges, from 0 to 1. Both have shape (genomes, measures)."""
        low, high = self.ranges.T
        return ((measures - low) / np.where(high > low, high - low, 1)).clip(0, 1)

    def places(self, measures: Floats) -> Integers:
        """Each genome's bin along each measure, shape (genomes, measures)."""
        return np.minimum((self.shares(measures) * self.bins).astype(int), self.bins - 1)

    def ranked(self, measures: Floats, scores: Floats) -> tuple[Integers, Integers]:
        """The genomes' indices in order of cell and then best first, and each one's rank in its cell, from 0.

        A tie goes to the earlier genome.
        """
        cells = np.ravel_multi_index(tuple(self.places(measures).T), tuple(self.bins))
        order = np.lexsort((-scores, cells))
        return order, np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
