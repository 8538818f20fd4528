"""How much of the variance in returns comes from the network, and how much from the initial state."""

import numpy as np

from toddle.analysis.records import VarianceShares
from toddle.core.arrays import Floats


class VarianceSplit:
    """One-way random-effects analysis of variance, gathered block by block."""

    def __init__(self) -> None:
        self._networks = self._episodes = 0
        self._mean = self._between = self._within = 0.0

    def add(self, returns: Floats) -> None:
        """Take in finite returns, shape (networks, episodes), by the pooling of Chan, Golub and LeVeque (1979)."""
        if not len(returns):
            return
        # Counted from each row's first return, equal returns have exactly no spread.
        offsets = returns - returns[:, :1]
        mean_offsets = offsets.mean(axis=1)
        means = returns[:, 0] + mean_offsets
        mean = means[0] + (means - means[0]).mean()
        total, shift = self._networks + len(means), mean - self._mean
        offsets -= mean_offsets[:, None]
        self._within += np.square(offsets, out=offsets).sum()
        self._between += np.square(means - mean).sum() + shift**2 * self._networks * len(means) / total
        self._mean += shift * (len(means) / total)
        self._networks, self._episodes = total, returns.shape[1]

    def shares(self) -> VarianceShares | None:
        """The two shares, which sum to 1. None without two networks, two episodes and some variance."""
        if min(self._networks, self._episodes) < 2:
            return None
        chance = self._within / (self._networks * (self._episodes - 1))
        network = max(0.0, self._between / (self._networks - 1) - chance / self._episodes)
        total = network + chance
        return {"network": network / total, "start": chance / total} if 0 < total < np.inf else None
