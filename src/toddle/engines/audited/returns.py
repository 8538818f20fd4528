"""Whether two samples of returns may come from one distribution."""

import math

import numpy as np

from toddle.core.arrays import Floats


def distance(a: Floats, b: Floats, tied: float, negligible: float = 0.0) -> float:
    """Kolmogorov and Smirnov's. Failures rank last, and a difference below the share `tied` of the returns is none.

    Nor is one that is `negligible`, which matters where returns are near zero.
    """
    a, b = (np.sort(np.where(np.isnan(x), -np.inf, x).astype(float), axis=None) for x in (a, b))
    both = np.concatenate([a, b])
    finite = np.abs(both[np.isfinite(both)])
    slack = negligible + tied * (
        np.abs(np.nan_to_num(both, posinf=0, neginf=0)) + (np.median(finite) if len(finite) else 0)
    )

    def lead(ahead: Floats, behind: Floats) -> float:
        shares = np.searchsorted(ahead, both, "right") / len(ahead)
        return float((shares - np.searchsorted(behind, both + slack, "right") / len(behind)).max())

    return max(lead(a, b), lead(b, a), 0.0)


def largest_distance_by_chance(count: int, false_alarms: float) -> float:
    """Two samples of this size exceed it with at most that chance (Wei and Dudley 2012)."""
    return math.sqrt(math.log(math.e / false_alarms) / count)
