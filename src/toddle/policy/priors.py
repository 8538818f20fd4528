"""The distributions that guessed weights come from. Weights are a function of (seed, sample)."""

from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from toddle.core.arrays import Floats, Integers, Keys
from toddle.core.randomness import Stream, derive, mix, stream_key
from toddle.policy.architecture import Architecture

Prior = Literal["normal", "uniform", "xavier-normal", "xavier-uniform", "furuta-normal", "furuta-uniform"]

# A weight is one of 65,536 equally likely quantiles. A look-up is quick, and gives the same bits on every device.
QUANTILE_BITS = 16
QUANTILE_SHIFT = np.uint64(64 - QUANTILE_BITS)
_TANH_GAIN = 5 / 3
_GENES_AT_ONCE = 2**15
"""Hashing takes several times the memory of the genes that it gives."""


@cache
def quantile_table(normal: bool) -> Floats:
    middles = (np.arange(2**QUANTILE_BITS) + 0.5) / 2**QUANTILE_BITS
    return np.array(list(map(NormalDist().inv_cdf, middles.tolist())) if normal else 2 * middles - 1, np.float32)


@dataclass(frozen=True)
class Guesses:
    """Genomes not yet drawn, so that an engine can draw them where it needs them."""

    architecture: Architecture
    prior: Prior
    scale: float
    seed: int
    samples: range

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, part: slice) -> Guesses:
        return replace(self, samples=self.samples[part])

    @property
    def key(self) -> int:
        return stream_key(self.seed, Stream.WEIGHTS)

    @property
    def quantiles(self) -> Floats:
        return quantile_table(self.prior.endswith("normal"))

    @property
    def spreads(self) -> Floats:
        """What each parameter's quantile is multiplied by, shape (size,).

        Xavier priors (Glorot and Bengio 2010) give a layer's weights and biases the variance 2 / (fan in + fan out).
        In the code of Furuta et al. (2021) they also have the gain for tanh, and the bias counts as one more input.
        """
        spreads = np.full(self.architecture.size, self.scale)
        if self.prior.startswith(("xavier", "furuta")):
            gain, bias_inputs = (_TANH_GAIN, self.architecture.bias) if self.prior.startswith("furuta") else (1, 0)
            for layer in self.architecture.layers:
                fans = layer.fan_in + bias_inputs + layer.units
                spread = gain * np.sqrt((2 if self.prior.endswith("normal") else 6) / fans)
                spreads[layer.weights] *= spread
                spreads[layer.biases] *= spread
        return spreads.astype(np.float32)

    def draw(self, samples: Integers | None = None) -> Floats:
        """Return the genomes, or those with the given sample numbers: float32, shape (samples, size)."""
        keys: Keys = derive(self.key, np.arange(self.samples.start, self.samples.stop) if samples is None else samples)
        parameters: Any = np.arange(self.architecture.size, dtype=np.uint64)
        genomes, step = np.empty((len(keys), len(parameters)), np.float32), max(1, _GENES_AT_ONCE // len(parameters))
        for start in range(0, len(keys), step):
            rows = slice(start, start + step)
            genomes[rows] = self.quantiles[mix(keys[rows, None], parameters) >> QUANTILE_SHIFT]
        genomes *= self.spreads
        return genomes
