"""Standardising observations."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from toddle.core.arrays import Floats


class Scaling(NamedTuple):
    """A network sees `(observation - mean) * gain`. Both are float32, shape (inputs,) or (genomes, inputs)."""

    mean: Floats
    gain: Floats


@dataclass(frozen=True)
class Moments:
    """Running totals over raw, flat observations. `sums` and `squares` are float64, shape (inputs,)."""

    count: int
    sums: Floats
    squares: Floats

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.count + other.count, self.sums + other.sums, self.squares + other.squares)

    def scaling(self) -> Scaling:
        """Zero mean and unit variance. An input that has hardly varied is centred and not magnified."""
        count = max(self.count, 1)
        mean = self.sums / count
        spread = np.sqrt(np.maximum(self.squares / count - mean**2, 0))
        # Below this share of the mean, a spread is the rounding error of float32 sums.
        steady = spread <= 1e-8 + 2e-3 * np.abs(mean)
        gain = 1 / np.where(steady, np.maximum(spread, 1.0), spread)
        return Scaling(mean.astype(np.float32), gain.astype(np.float32))
