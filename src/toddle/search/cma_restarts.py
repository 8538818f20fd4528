"""When CMA-ES gives up a start."""

import numpy as np

from toddle.core.arrays import Floats
from toddle.search.state import Stateful


class Restarts(Stateful):
    """Follows each generation's median score, which luck moves less than it does the best."""

    def __init__(self, size: int) -> None:
        self.count = 0
        self.baseline = np.nan
        """The very first median, from which the search's gain is measured."""
        self.medians = np.empty(0)
        self.record = -np.inf
        self.record_centre: Floats = np.zeros(size)
        """Where the best start so far ended."""

    @property
    def patience(self) -> int:
        """The fewest generations over which progress is judged."""
        return min(100 + 20 * self.count, 400)

    def watch(self, scores: Floats, age: int) -> None:
        median = float(np.sort(scores)[len(scores) // 2])
        if not np.isfinite(self.baseline):
            self.baseline = median
        self.medians = np.append(self.medians, median)[-max(self.patience, age // 2) :]

    def stagnant(self, age: int) -> bool:
        """Whether the last third of the recent generations gained too little on their first third.

        Early starts are given up sooner, to sample several local optima. So is one that will not catch the record.
        """
        if age < self.patience or age % 10:
            return False
        before, now = self._thirds()
        least_share = max(0.1 * 0.7**self.count, 0.001)
        return not now - before > max(least_share * abs(now - self.baseline), (self.record - now) / 8)

    def end(self, centre: Floats) -> None:
        """Close the start that ended at `centre`."""
        if (now := self._thirds()[1]) > self.record:
            self.record, self.record_centre = now, centre
        self.count, self.medians = self.count + 1, np.empty(0)

    def _thirds(self) -> tuple[float, float]:
        third = max(1, len(self.medians) // 3)
        return float(np.median(self.medians[:third])), float(np.median(self.medians[-third:]))
