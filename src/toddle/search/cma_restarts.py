"""When CMA-ES gives up an attempt, and restarts."""

import numpy as np

from toddle.core.arrays import Floats
from toddle.search.state import Stateful, fields


class Restarts(Stateful):
    """Follows each generation's median score, which luck moves less than it does the best."""

    checkpoint_fields = fields("count", "baseline", "medians", record="best_median", record_centre="best_centre")

    def __init__(self, size: int) -> None:
        self.count = 0
        self.baseline = np.nan
        """The very first median, from which the search's gain is measured."""
        self.medians = np.empty(0)
        self.best_median = -np.inf
        self.best_centre: Floats = np.zeros(size)
        """Where the best attempt so far ended."""

    @property
    def patience(self) -> int:
        """The fewest generations over which progress is judged."""
        return min(100 + 20 * self.count, 400)

    def record(self, scores: Floats, age: int) -> None:
        """Note a generation's scores. `age` is how many generations the attempt has had."""
        median = float(np.sort(scores)[len(scores) // 2])
        if not np.isfinite(self.baseline):
            self.baseline = median
        self.medians = np.append(self.medians, median)[-max(self.patience, age // 2) :]

    def stagnant(self, age: int) -> bool:
        """Whether the last third of the recent generations gained too little on their first third.

        Early attempts are given up sooner, to sample several local optima. So is one that will not catch the best.
        """
        if age < self.patience or age % 10:
            return False
        before, now = self._thirds()
        least_share = max(0.1 * 0.7**self.count, 0.001)
        return not now - before > max(least_share * abs(now - self.baseline), (self.best_median - now) / 8)

    def end_attempt(self, centre: Floats) -> None:
        """Close the attempt that ended at `centre`."""
        if (now := self._thirds()[1]) > self.best_median:
            self.best_median, self.best_centre = now, centre
        self.count, self.medians = self.count + 1, np.empty(0)

    def _thirds(self) -> tuple[float, float]:
        """The typical median in the first third of the recent generations, and in the last."""
        third = max(1, len(self.medians) // 3)
        return float(np.median(self.medians[:third])), float(np.median(self.medians[-third:]))
