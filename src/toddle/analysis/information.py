"""Policy information capacity (Furuta et al., ICML 2021): what a network's weights tell of its returns, in nats.

Every function takes finite returns, shape (networks, episodes).
"""

from typing import Final

import numpy as np

from toddle.analysis.records import Capacities, known
from toddle.core.arrays import Floats

CAPACITIES: Final = ("pic", "poic", "pic_shuffled", "poic_shuffled")
_BINS = 100_000
_TEMPERATURES = (1e-4, 2e4)
_GRID_POINTS = 28
_REFINEMENTS = 7
_LEAST_EXPONENT = -700.0  # Below this, exp gives denormal numbers, slowly.


def capacities(returns: Floats, random: np.random.Generator) -> Capacities:
    """Return PIC and POIC, and their values with the returns shuffled among the networks, which shows their bias."""
    if not returns.size:
        return Capacities(pic=None, poic=None, pic_shuffled=None, poic_shuffled=None)
    shuffled = random.permutation(returns.ravel()).reshape(returns.shape)
    return Capacities(
        pic=known(pic(returns)),
        poic=known(poic(returns)),
        pic_shuffled=known(pic(shuffled)),
        poic_shuffled=known(poic(shuffled)),
    )


def pic(returns: Floats) -> float:
    """Return the entropy of all returns less the mean entropy of each network's, on shared equal bins."""
    low, high = returns.min(), returns.max()
    if low == high:
        return 0.0
    bins = np.minimum(((returns - low) / (high - low) * _BINS).astype(np.int32), _BINS - 1)
    bins.sort(axis=1)
    opens_group = np.ones(bins.shape, bool)
    opens_group[:, 1:] = bins[:, 1:] != bins[:, :-1]
    counts_by_network = np.diff(np.flatnonzero(opens_group), append=bins.size)
    overall = _surprise(np.bincount(bins.ravel()) / bins.size).sum()
    return max(0.0, float(overall - _surprise(counts_by_network / bins.shape[1]).sum() / len(bins)))


def poic(returns: Floats) -> float:
    """Return the most that the network tells of whether an episode is optimal, over the paper's temperatures."""
    shortfall = returns - returns.max()
    scratch = np.empty_like(shortfall)
    episode_weights = np.full(returns.shape[1], 1 / returns.shape[1])

    def information(log_temperature: float) -> float:
        np.multiply(shortfall, np.exp(-log_temperature), out=scratch)
        np.exp(np.maximum(scratch, _LEAST_EXPONENT, out=scratch), out=scratch)
        optimal = np.minimum(np.einsum("ne,e->n", scratch, episode_weights), 1)
        return float(_coin_entropy(optimal.mean()) - _coin_entropy(optimal).mean())

    # The curve can have several humps, so a grid finds the highest before its top is closed in on.
    coldest, hottest = np.log(_TEMPERATURES)
    grid, step = np.linspace(coldest, hottest, _GRID_POINTS, retstep=True)
    best = max((information(point), point) for point in grid)
    for _ in range(_REFINEMENTS):
        step /= 2
        best = max(best, *((information(at), at) for at in np.clip(best[1] + [-step, step], coldest, hottest)))
    return max(0.0, best[0])


def _surprise(probabilities: Floats) -> Floats:
    return -probabilities * np.log(np.maximum(probabilities, np.finfo(float).tiny))


def _coin_entropy(heads: Floats) -> Floats:
    return _surprise(heads) + _surprise(1 - heads)
