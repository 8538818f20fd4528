"""Time to solve, when some runs never did: those are censored at what they spent, not counted as solved there."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from toddle.analysis.shares import CONFIDENCE
from toddle.core.arrays import Floats, Integers


class SolveCurve(NamedTuple):
    """Kaplan and Meier's estimate of the share solved from each of `times` on, with Greenwood's interval."""

    times: Floats
    share: Floats
    low: Floats
    high: Floats

    def median(self) -> dict[str, float]:
        """When half have solved the task, with its interval. What lies past the budget is NaN."""
        curves = {"median": self.share, "low": self.high, "high": self.low}
        return {name: float(np.append(self.times[share >= 0.5 - 1e-9], np.nan)[0]) for name, share in curves.items()}


def solve_curve(spent: Integers, solved: NDArray[np.bool_]) -> SolveCurve:
    """Each run's time, until it solved the task or was stopped, and whether it solved it. Shapes (runs,)."""
    from scipy.stats import CensoredData, ecdf

    estimate = ecdf(CensoredData.right_censored(spent, ~solved)).cdf
    with warnings.catch_warnings(action="ignore"):  # the interval is undefined where none, or all, have solved it
        interval = estimate.confidence_interval(CONFIDENCE, method="log-log")
    share, tail = estimate.probabilities, ((1 - CONFIDENCE) / 2) ** (1 / len(spent))
    low, high = np.sort([interval.low.probabilities, interval.high.probabilities], axis=0)
    # There Clopper and Pearson's bound applies.
    low = np.select([share <= 0, share >= 1], [0, tail], low)
    high = np.select([share <= 0, share >= 1], [1 - tail, 1], high)
    return SolveCurve(estimate.quantiles, share, low, high)
