"""Standardising observations."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from toddle.core.arrays import Floats

FIRST_RELEASE_SPREAD = 2e-3
"""The `least_relative_spread` of runs in format version 1."""
_FLOAT32_ROUNDING = 2 * float(np.finfo(np.float32).eps)


class Scaling(NamedTuple):
    """A network sees `(observation - mean) * gain`. Both are float32, shape (inputs,) or (genomes, inputs)."""

    mean: Floats
    gain: Floats

    @classmethod
    def none(cls, inputs: int) -> Scaling:
        """Return the scaling that changes nothing."""
        return cls(np.zeros(inputs, np.float32), np.ones(inputs, np.float32))


@dataclass(frozen=True)
class Moments:
    """Running totals over raw, flat observations. `sums` and `squares` are float64, shape (inputs,)."""

    count: int
    sums: Floats
    squares: Floats

    @staticmethod
    def of(totals: Floats) -> Moments:
        """Read the count, the sums and the squares from one row."""
        inputs = len(totals) // 2
        return Moments(int(totals[0]), totals[1 : 1 + inputs], totals[1 + inputs :])

    def __add__(self, other: Moments) -> Moments:
        return Moments(self.count + other.count, self.sums + other.sums, self.squares + other.squares)

    def scaling(self, least_relative_spread: float = _FLOAT32_ROUNDING) -> Scaling:
        """Return the scaling to zero mean and unit variance.

        An input is only centred if its standard deviation is within `least_relative_spread` of its mean's size, or
        within the rounding error of the sums. Magnifying that would give the network noise.
        """
        count = max(self.count, 1)
        mean = self.sums / count
        spread = np.sqrt(np.maximum(self.squares / count - mean**2, 0))
        sums_rounding = np.sqrt(2 * count * np.finfo(float).eps)
        steady = spread <= 1e-8 + max(least_relative_spread, sums_rounding) * np.abs(mean)
        gain = 1 / np.where(steady, np.maximum(spread, 1.0), spread)
        return Scaling(mean.astype(np.float32), gain.astype(np.float32))
