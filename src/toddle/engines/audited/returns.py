"""Whether real returns and compiled ones may come from one distribution."""

import math

import numpy as np

from toddle.core.arrays import Floats, Keys
from toddle.engines.audited import evidence

_FALSE_ALARMS = 1.5e-4
"""The chance that any of a run's comparisons of returns fails wrongly: for the bets, and again for the distance."""
_NEGLIGIBLE_SHARE = 0.01
"""Near zero, returns are tied as if their size were this share of a random network's."""
MOST_COMPARED = 2000
"""Many more episodes than this would tell a pool of initial states from the distribution that it was drawn from."""


def independent_episodes(keys: Keys, real: Floats, compiled: Floats) -> np.ndarray:
    """Return the numbers of a batch's episodes, genome by genome, of which no two repeat the same draws."""
    chosen = np.zeros(real.shape, bool)
    for key in np.unique(keys):
        genomes, episodes = np.flatnonzero(keys == key), np.arange(real.shape[1])
        chosen[genomes[episodes % len(genomes)], episodes] = True
    if (real == real[:, :1]).all() and (compiled == compiled[:, :1]).all():
        # Without chance a policy has one episode, however often it is played.
        chosen &= chosen.cumsum(axis=1) == 1
    return np.flatnonzero(chosen)


class ReturnsAuditor:
    def __init__(self, tied: float, usual_returns: Floats, threshold: float | None) -> None:
        """`tied` is as for `distance`. `usual_returns` are those of random networks."""
        self._tied, self._threshold, self._comparisons = tied, threshold, 0
        self._negligible = tied * _NEGLIGIBLE_SHARE * float(np.median(np.abs(np.nan_to_num(usual_returns))))

    def difference(self, real: Floats, rivals: Floats) -> str | None:
        """Say what differs, if more does than chance allows.

        `real` has shape (episodes,), and `rivals` a row of the same policy's compiled returns for each.
        """
        self._comparisons += 1
        chance = _FALSE_ALARMS / (self._comparisons * (self._comparisons + 1))
        apart = distance(rivals[:, 0], real, self._tied, self._negligible)
        if apart <= largest_distance_by_chance(len(real), chance) and not self._loses_bets(real, rivals, chance):
            return None
        found = f"a mean of {_mean(real):.5g} and compiled {_mean(rivals):.5g}"
        if self._threshold is not None:
            shares = [float(np.mean(returns >= self._threshold)) for returns in (real, rivals)]
            found += ", and {:.1%} of episodes at the threshold and compiled {:.1%}".format(*shares)
        return found

    def _loses_bets(self, real: Floats, rivals: Floats, chance: float) -> bool:
        rows, bets = evidence.rows_of(real, rivals), list[Floats]()
        sizes = np.median(np.abs(np.where(rows == evidence.FAILURE, 0, rows)), axis=1, keepdims=True)
        slack = self._negligible + self._tied * (sizes + np.median(sizes))
        for sign in (1, -1):
            # Each bet is on a real return that is higher by more than the slack.
            handicapped = sign * rows - slack * (np.arange(rows.shape[1]) == 0)
            bets += [*evidence.bets_on_ranks(handicapped, 2 * slack), *evidence.bets_on_the_mean(handicapped)]
            if self._threshold is not None:
                bets += evidence.bets_on_passing(handicapped, sign * self._threshold - 2 * slack)
        return evidence.is_decisive(np.array(bets), chance)


def most_surprising_first(real: Floats, rivals: Floats) -> np.ndarray:
    """Order the rows by how far their real returns lie outside their rivals'."""
    rows = evidence.rows_of(real, rivals)
    return np.argsort(
        np.minimum(rows[:, 1:].max(axis=1) - rows[:, 0], rows[:, 0] - rows[:, 1:].min(axis=1)), stable=True
    )


def _mean(returns: Floats) -> float:
    played = returns[~np.isnan(returns)]
    return float(played.mean()) if len(played) else np.nan


def distance(a: Floats, b: Floats, tied: float, negligible: float = 0.0) -> float:
    """Return the Kolmogorov-Smirnov distance. Failures rank last, and returns within the share `tied` count as equal.

    So do returns whose difference is `negligible`, which matters where they are near zero.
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
    """Return the distance that two samples of this size exceed with at most that chance (Wei and Dudley 2012)."""
    return math.sqrt(math.log(math.e / false_alarms) / count)
