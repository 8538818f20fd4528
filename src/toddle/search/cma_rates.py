"""The weights and learning rates of CMA-ES. Equation numbers are those of Hansen's tutorial (2016)."""

from functools import lru_cache
from math import log, sqrt
from typing import NamedTuple

import numpy as np

from toddle.core.arrays import Floats


class Rates(NamedTuple):
    weights: Floats
    """Best first, shape (population,). The first `parents` sum to 1, and the rest are not positive."""
    parents: int
    mass: float
    """The variance-effective selection mass."""
    sigma_path: float
    damping: float
    path: float
    rank_one: float
    rank_mu: float
    expected_norm: float


@lru_cache(maxsize=64)
def rates(size: int, population: int, diagonal: bool) -> Rates:
    raw = log((population + 1) / 2) - np.log(np.arange(1, population + 1))  # (49)
    parents = population // 2
    good, bad = raw[:parents], raw[parents:]
    mass, bad_mass = (float(part.sum() ** 2 / (part**2).sum()) for part in (good, bad))
    sigma_path = (mass + 2) / (size + mass + 5)  # (55)
    damping = 1 + 2 * max(0, sqrt((mass - 1) / (size + 1)) - 1) + sigma_path
    path = (4 + mass / size) / (size + 4 + 2 * mass / size)  # (56)
    # A diagonal has fewer numbers to learn, and so learns faster (Ros and Hansen 2008).
    haste = (size + 2) / 3 if diagonal else 1
    rank_one = haste * 2 / ((size + 1.3) ** 2 + mass)  # (57)
    rank_mu = min(1 - rank_one, haste * 2 * (mass - 1.75 + 1 / mass) / ((size + 2) ** 2 + mass))  # (58)
    negative = min(1 + rank_one / rank_mu, 1 + 2 * bad_mass / (mass + 2), (1 - rank_one - rank_mu) / (size * rank_mu))
    weights = np.concatenate([good / good.sum(), negative * bad / -bad.sum()])  # (50) to (53)
    expected_norm = sqrt(size) * (1 - 1 / (4 * size) + 1 / (21 * size**2))
    return Rates(weights, parents, mass, sigma_path, damping, path, rank_one, rank_mu, expected_norm)
