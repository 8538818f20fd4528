"""How many episodes it takes to tell a generation's genomes apart."""

import numpy as np

from toddle.core.arrays import Floats
from toddle.search.state import Stateful, fields

_MEMORY = 0.85
_TOLERATED_NOISE = 2.0
"""The variance that luck may add to a score, as a multiple of the variance between genomes."""
_PROBE_INTERVAL = 8


class EpisodeNoise(Stateful):
    """Follows the share of one return's variance that is luck, by a two-way analysis of variance."""

    checkpoint_fields = fields("share", "unmeasured")

    def __init__(self) -> None:
        self.share = 0.0
        self.unmeasured = 0
        """The generations since one had enough episodes to show the noise."""

    def episodes(self, most: int) -> int:
        """A power of two, up to `most`. One episode shows no noise, so now and then there are two."""
        episodes = 2 if self.unmeasured >= _PROBE_INTERVAL else 1
        while episodes < most and self.share > episodes * _TOLERATED_NOISE * (1 - self.share):
            episodes *= 2
        return min(episodes, most)

    def add(self, returns: Floats) -> None:
        """Take a generation's returns, shape (genomes, episodes). All its genomes met the same starts."""
        self.unmeasured += 1
        episodes = returns.shape[1]
        if episodes < 2 or len(returns := returns[np.isfinite(returns).all(axis=1)].astype(float)) < 2:
            return
        self.unmeasured = 0
        # A start that is easy for every genome changes no rank.
        leads = returns - returns.mean(axis=0)
        if total := np.square(leads).mean():
            luck = leads.var(axis=1, ddof=1).mean()
            self.share += (1 - _MEMORY) * (min(1.0, float(luck / total)) - self.share)
