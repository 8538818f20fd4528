"""When CMA-ES gives up an attempt, and restarts."""

import numpy as np

from toddle.core.arrays import Floats
from toddle.search.state import Stateful, fields

_PATIENCE, _GENTLE_PATIENCE = 100, 200
_LEAST_GAIN, _LEAST_GENTLE_GAIN = 0.1, 0.03
"""As shares of the search's whole gain. A gait keeps improving slowly for long after it is found."""


class Restarts(Stateful):
    """Follows one level for each generation: the centre's score if it plays, or else the median score."""

    checkpoint_fields = fields(
        "count", "baseline", "standing_pays", medians="levels", record="best_level", record_centre="best_centre"
    )

    def __init__(self, size: int, follows_centre: bool) -> None:
        # The mean counts a centre's rare falls.
        self._typical = np.mean if follows_centre else np.median
        self.count = 0
        self.baseline = np.nan
        """The very first level, from which the search's gain is measured."""
        self.levels = np.empty(0)
        self.standing_pays = np.empty(0) if follows_centre else None
        """The part of each level that is a bonus for staying alive."""
        self.best_level = -np.inf
        self.best_centre: Floats = np.zeros(size)
        """Where the best attempt so far ended."""

    def patience(self, gentle: bool) -> int:
        """The fewest generations over which progress is judged. Falls make a young gait's level noisy."""
        return min((_GENTLE_PATIENCE if gentle else _PATIENCE) + 20 * self.count, 400)

    def record(self, level: float, age: int, gentle: bool, standing_pay: float = 0.0) -> None:
        """Note a generation's level. `age` is how many generations the attempt has had."""
        if not np.isfinite(self.baseline):
            self.baseline = float(level)
        self.levels = np.append(self.levels, level)[-max(self.patience(gentle), age // 2) :]
        if self.standing_pays is not None:
            self.standing_pays = np.append(self.standing_pays, standing_pay)[-len(self.levels) :]

    def stagnant(self, age: int, gentle: bool) -> bool:
        """Whether the last third of the recent generations gained too little on their first third.

        Early attempts are given up sooner, to sample several local optima. So is one that will not catch the best.
        A robot that stops standing and starts to walk has gained, though its falls lower its level for a while.
        """
        if age < self.patience(gentle) or age % 10:
            return False
        before, now = self._thirds(self.levels)
        gain = now - before
        if self.standing_pays is not None:
            pay_before, pay_now = self._thirds(self.standing_pays)
            gain += max(0.0, pay_before - pay_now)
        least_share = max(min(_LEAST_GAIN * 0.7**self.count, _LEAST_GENTLE_GAIN if gentle else 1), 0.001)
        return not gain > max(least_share * abs(now - self.baseline), (self.best_level - now) / 8)

    def end_attempt(self, centre: Floats) -> bool:
        """Close the attempt that ended at `centre`, and say whether it was the best so far."""
        now = self._thirds(self.levels)[1]
        if is_best := now > self.best_level:
            self.best_level, self.best_centre = now, centre
        self.count, self.levels = self.count + 1, np.empty(0)
        return is_best

    def _thirds(self, values: Floats) -> tuple[float, float]:
        """The typical value in the first third of the recent generations, and in the last."""
        third = max(1, len(values) // 3)
        return float(self._typical(values[:third])), float(self._typical(values[-third:]))
