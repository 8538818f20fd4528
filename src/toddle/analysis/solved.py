"""The one definition of "solved": fresh episodes show that a policy's mean return reaches a threshold.

No sample can rule out a loss that it never met. So a claim needs enough episodes to have met any loss that strikes
`RAREST_LOSS` of them, a lower bound that allows for skew, and room for the rarer losses that the run has seen.
benchmarks/calibration.py measures how often the claims are false.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from toddle.analysis.scores import CONFIDENCE, reaches
from toddle.core.arrays import Floats
from toddle.search.state import Stateful, fields

_SIZE_CLASSES = 128
"""Each class holds shortfalls twice as large as the class before."""
_EXPECTED_MEETINGS = 10
"""A policy is free of a loss once it should have met it this often, and has not."""


class Losses(Stateful):
    """A histogram of how far episodes fell short of `threshold`, among policies that reach it more often than not.

    A policy that has not met these losses may have missed them by chance. The shortfalls of other policies say only
    that those policies are bad.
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
        """Return the cost to a policy's mean of the losses that its `returns`, shape (episodes,), cannot rule out.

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


ERROR = 1 - CONFIDENCE
"""The chance of any false claim in one run. All of the run's claims share it."""
RAREST_LOSS = 0.005
"""A loss of any size that strikes this share of episodes, or more, is allowed for."""
_TAIL_REACH = 4
"""A sample understates a heavy tail, so the bound allows for a return this many times as far down as the worst."""
_SPENT_SHARE = 0.5
"""The share of a claim's error that its bound spends. The rest is a reserve, because the bound is approximate."""
_MOST_EPISODES_FACTOR = 16
"""A claim that the run's rare losses keep in doubt is given up at this many times its fewest episodes."""
_FIRST_EPISODES = 100


def attempt_error(attempt: int) -> float:
    """Return the error that attempt 1, 2, 3, ... at one target may spend. All of these add up to `ERROR`."""
    return ERROR / (attempt * (attempt + 1))


def missed_losses(episodes: int) -> str:
    """Return the sentence that follows a claim. So many episodes miss a rarer loss with a chance above `ERROR`."""
    one_in = math.floor(-1 / math.expm1(math.log(ERROR) / episodes))
    return f"A loss that strikes fewer than 1 in {one_in:,} episodes could have been missed."


def lower_bound(returns: Floats, error: float) -> float:
    """Return a bound on the true mean of `returns`, shape (episodes,), that is too high with a chance of about `error`.

    It is Gaffke's (2005): a quantile of the mean under Dirichlet weights, after the least possible return has joined
    the sample. That return is unknown, so `_TAIL_REACH` sets it. The quantile comes from the first three moments,
    through Pearson's type III curve.
    """
    from scipy.special import gammainccinv, gammaincinv, ndtri

    worst, span = float(returns.min()), float(returns.max()) - float(returns.min())
    if not span:
        return worst
    scaled = (returns.astype(float) - worst) / span
    scaled = np.append(scaled, (1 - _TAIL_REACH) * scaled.mean())
    count, offsets = len(scaled), scaled - scaled.mean()
    deviation = math.sqrt(np.mean(offsets**2) / (count + 1))
    skew = 2 * np.mean(offsets**3) / ((count + 1) * (count + 2)) / deviation**3
    if abs(skew) < 1e-3:
        quantile = ndtri(error)
    else:
        shape = 4 / skew**2
        quantile = ((gammaincinv if skew > 0 else gammainccinv)(shape, error) - shape) * skew / 2
    return worst + span * max(0.0, float(scaled.mean() + deviation * quantile))


@dataclass(frozen=True)
class Claim:
    """That a policy's mean return reaches `losses.threshold`. It is false with a chance of at most `error`.

    Each method takes all the policy's fresh returns so far, shape (episodes,), with NaN for a failed episode.
    """

    losses: Losses
    error: float = ERROR

    @property
    def fewest_episodes(self) -> int:
        return math.ceil(math.log(_SPENT_SHARE * self.error) / math.log1p(-RAREST_LOSS))

    def holds(self, returns: Floats) -> bool:
        return len(returns) >= self.fewest_episodes and self._reached_by(self.bound(returns))

    def bound(self, returns: Floats) -> float:
        """Return the least mean return that the policy's own episodes and the run's rare losses leave likely."""
        return self._own_bound(returns) - self.losses.unmet_cost(returns)

    def episodes_owed(self, returns: Floats) -> int:
        """Return how many more fresh episodes to play before asking again. 0 once `holds` has its last word.

        More are played only while the claim is at stake, and it must pass every look, so looking costs no error.
        """
        played, fewest = len(returns), self.fewest_episodes
        if not played:
            return _FIRST_EPISODES
        if played < fewest:
            at_stake = self._reached_by(returns.mean(dtype=float))
            return min(max(played, _FIRST_EPISODES), fewest - played) if at_stake else 0
        in_doubt = self._reached_by(self._own_bound(returns)) and not self.holds(returns)
        return max(0, min(played, _MOST_EPISODES_FACTOR * fewest - played)) if in_doubt else 0

    def consistent_low(self, returns: Floats, low: float) -> float:
        """Return the lower end of an interval on the mean: `low`, or the claim's bound where `holds` disagrees."""
        solved = self.holds(returns)
        if self._reached_by(low) == solved:
            return low
        bound = self.bound(returns[~np.isnan(returns)])
        return bound if self._reached_by(bound) == solved else low

    def _own_bound(self, returns: Floats) -> float:
        return lower_bound(returns, _SPENT_SHARE * self.error) if np.isfinite(returns).all() else -math.inf

    def _reached_by(self, score: Any) -> bool:
        return bool(reaches(score, self.losses.threshold))
