"""Whether two samples of returns may come from one distribution."""

import math

import numpy as np

from toddle.core.arrays import Floats
from toddle.engines.audited.steps import Disagreement

_FALSE_ALARMS = 5e-4
"""The chance that any comparison of returns in a run fails by luck."""
_NEGLIGIBLE_SHARE = 0.01
"""Near zero, returns are tied as if their size were this share of a random network's."""


class ReturnsAuditor:
    def __init__(self, tied: float, usual_returns: Floats) -> None:
        """`tied` is as for `distance`. `usual_returns` are those of random networks."""
        self._tied, self._comparisons = tied, 0
        self._negligible = tied * _NEGLIGIBLE_SHARE * float(np.median(np.abs(np.nan_to_num(usual_returns))))

    def compare(self, compiled: Floats, real: Floats, whose: str) -> None:
        """Raises `Disagreement`. Both have shape (genomes, episodes)."""
        self._comparisons += 1
        chance = _FALSE_ALARMS / (self._comparisons * (self._comparisons + 1))
        if (compiled == compiled[:, :1]).all() and (real == real[:, :1]).all():
            # Without chance a policy has one episode, however often it is played.
            compiled, real = compiled[:, :1], real[:, :1]
        if distance(compiled, real, self._tied, self._negligible) > largest_distance_by_chance(real.size, chance):
            means = f"a mean of {_mean(real):.5g} and compiled {_mean(compiled):.5g}"
            raise Disagreement(f"the returns of {whose} differ, with {means}")


def _mean(returns: Floats) -> float:
    played = returns[~np.isnan(returns)]
    return float(played.mean()) if len(played) else np.nan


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
