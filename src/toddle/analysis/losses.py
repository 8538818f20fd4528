"""The losses that a run has seen, which a policy that has not met them may only have been lucky to miss."""

import numpy as np

from toddle.analysis.scores import reaches
from toddle.core.arrays import Floats
from toddle.search.state import Stateful, fields

_SIZE_CLASSES = 128
"""Each class holds shortfalls twice as large as the class before."""
_EXPECTED_MEETINGS = 10
"""A policy is free of a loss once it should have met it this often, and has not."""


class Losses(Stateful):
    """A histogram of how far episodes fell short of `threshold`, among policies that reach it more often than not.

    The shortfalls of other policies say only that those policies are bad.
    """

    checkpoint_fields = fields("episodes", "counts", "shortfalls")

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self.episodes = 0
        self.counts = np.zeros(_SIZE_CLASSES, np.int64)
        self.shortfalls = np.zeros(_SIZE_CLASSES)

    @property
    def threshold(self) -> float:
        return self._threshold

    def add(self, returns: Floats) -> None:
        """Count the returns of some policies, shape (policies, episodes)."""
        reached = reaches(returns, self._threshold)
        # Most random networks never reach it, so counting the episodes that do is quicker than summing every row.
        counts = np.bincount(np.flatnonzero(reached) // returns.shape[1], minlength=len(returns))
        good = np.flatnonzero(2 * counts >= returns.shape[1])
        if not len(good):
            return
        self.episodes += len(good) * returns.shape[1]
        short = returns[good][~reached[good]].astype(float)
        shortfalls = self._threshold - short[np.isfinite(short)]
        classes = _size_class(shortfalls)
        self.counts += np.bincount(classes, minlength=_SIZE_CLASSES)
        self.shortfalls += np.bincount(classes, shortfalls, _SIZE_CLASSES)

    def add_if_short(self, returns: Floats) -> None:
        """Count one policy's returns, shape (episodes,), if their mean falls short of the threshold.

        A policy's own clean record would only make the losses of the others look rarer.
        """
        if not reaches(returns.mean(dtype=float), self._threshold):
            self.add(returns[None])

    def add_guesses(self, returns: Floats) -> None:
        """Count random networks' returns. If each played one episode, they count as the one policy that draws them."""
        self.add(returns if returns.shape[1] > 1 else returns.T)

    def unmet_cost(self, returns: Floats) -> float:
        """What a policy's mean would lose to the losses that its `returns`, shape (episodes,), are too few to rule out.

        Those are larger than any of its own, and rare. They count only if they outweigh the common losses that it has
        plainly escaped, since otherwise they are just the far end of those.
        """
        own = self._threshold - float(returns.min())
        larger = np.arange(_SIZE_CLASSES) > (_size_class(np.array(own)) if own > 0 else -1)
        at_least_as_large = np.cumsum(self.counts[::-1])[::-1]
        rare = at_least_as_large * len(returns) < _EXPECTED_MEETINGS * self.episodes
        unmet = larger & rare
        if self.shortfalls[unmet].sum() <= self.shortfalls[larger & ~rare].sum():
            return 0.0
        margin = max(0.0, float(returns.mean(dtype=float)) - self._threshold)
        return float(self.shortfalls[unmet].sum() + margin * self.counts[unmet].sum()) / self.episodes


def _size_class(shortfalls: Floats) -> np.ndarray:
    return np.clip(np.frexp(shortfalls)[1] + _SIZE_CLASSES // 2, 0, _SIZE_CLASSES - 1)
