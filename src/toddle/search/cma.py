"""CMA-ES, with the active update and with restarts. Equation numbers are those of Hansen's tutorial (2016).

Samples come from the covariance's Cholesky factor (Krause, Arbonès and Igel 2016), which costs a small part of an
eigendecomposition. The population grows, as Auger and Hansen's (2005) does, but also between restarts.
"""

from math import exp, sqrt

import numpy as np

from toddle.core import limits
from toddle.core.arrays import Floats
from toddle.core.errors import InputError
from toddle.search.base import Population, Scale, Start, growth
from toddle.search.centred import Centred, CentredSettings
from toddle.search.cma_rates import Rates, rates

_LARGEST_FULL = 400
_FIRST_POPULATION, _GROWTH_UNIT = 24, 4000
_PATIENCE = 200
"""The fewest generations over which a lack of progress is judged."""
_LEAST_PROGRESS = 1e-3
"""As a share of all that the search has gained."""
_SMALL = 0.25
"""Every second restart scales its guesses by this. Large weights find forceful policies, and small ones gentle."""


class CmaSettings(CentredSettings):
    population: Population | None = None
    sigma: Scale | None = None
    diagonal: bool | None = None
    restarts: bool = True


class Cma(Centred):
    Settings = CmaSettings

    def __init__(self, start: Start, settings: CmaSettings | None = None) -> None:
        super().__init__(start, settings)
        self.diagonal = start.size > _LARGEST_FULL if self.settings.diagonal is None else self.settings.diagonal
        if not self.diagonal and start.size**2 > limits.MAX_GENERATION_NUMBERS:
            raise InputError(f"A full covariance of {start.size:,} parameters is too large. Use --set diagonal=true.")
        self.first_sigma = self.settings.sigma or (0.5 if start.origin is None else 0.1)
        self.fitting(self.settings.population or 1)
        self.sampled = self.restarts = 0
        self.baseline = np.nan
        """The median score of the first generation, from which progress is measured."""
        self.steps = self.normals
        self.reset()

    def reset(self) -> None:
        size = self.start.size
        self.sigma, self.age = self.first_sigma, 0
        self.covariance = np.ones(size) if self.diagonal else np.eye(size)
        self.factor = self.covariance.copy()
        self.path: Floats = np.zeros(size)
        self.sigma_path: Floats = np.zeros(size)
        self.medians = np.empty(0)

    def tell(self, scores: Floats) -> None:
        if not np.isfinite(self.baseline):
            self.baseline = float(np.sort(scores)[len(scores) // 2])
        guessed = self.guessing
        super().tell(scores)
        if guessed and not self.settings.sigma:
            self.sigma = self.first_sigma = 0.5 * sqrt(np.mean(self.mean**2))

    def sample(self) -> Floats:
        count = self.settings.population or self.grown(_FIRST_POPULATION, growth(self.sampled, _GROWTH_UNIT))
        self.sampled += count
        self.normals = self.noise(count)  # (38)
        self.steps = self.normals * self.factor if self.diagonal else self.normals @ self.factor.T  # (39)
        return self.mean + self.sigma * self.steps  # (40)

    def update(self, scores: Floats) -> None:
        order = np.argsort(-scores, kind="stable")
        if scores[order[0]] == scores[order[-1]]:
            self.sigma *= 1.2  # Equal scores teach nothing, so look further.
        else:
            self.learn(order, rates(self.start.size, len(scores), self.diagonal))
        self.age += 1
        self.medians = np.append(self.medians, scores[order[len(order) // 2]])[-max(_PATIENCE, self.age // 2) :]
        if self.settings.restarts and (self.degenerate() or self.stagnant()):
            self.restart()
        elif self.degenerate():
            self.reset()

    def learn(self, order: np.ndarray, rate: Rates) -> None:
        size, weights = self.start.size, rate.weights[np.argsort(order)]
        good = np.maximum(weights, 0)
        step = good @ self.steps  # (41)
        self.mean = self.mean + self.sigma * step  # (42)

        self.sigma_path = _cumulate(self.sigma_path, good @ self.normals, rate.sigma_path, rate.mass)  # (43)
        length = sqrt(self.sigma_path @ self.sigma_path) / rate.expected_norm
        self.sigma *= exp(min(1, rate.sigma_path / rate.damping * (length - 1)))  # (44)
        steady = length / sqrt(1 - (1 - rate.sigma_path) ** (2 * self.age + 2)) < 1.4 + 2 / (size + 1)
        self.path = _cumulate(self.path, step * steady, rate.path, rate.mass)  # (45)

        kept = 1 - rate.rank_one * (1 - (not steady) * rate.path * (2 - rate.path)) - rate.rank_mu * weights.sum()
        weights = np.where(weights < 0, weights * size / np.einsum("ij,ij->i", self.normals, self.normals), weights)
        vectors, shares = np.vstack([self.steps, self.path]), np.append(rate.rank_mu * weights, rate.rank_one)
        self.covariance *= kept  # (46) and (47)
        self.covariance += shares @ vectors**2 if self.diagonal else (vectors.T * shares) @ vectors
        try:
            self.factor = np.sqrt(self.covariance) if self.diagonal else np.linalg.cholesky(self.covariance)
        except np.linalg.LinAlgError:
            self.sigma = 0.0

    def degenerate(self) -> bool:
        """Whether the steps have shrunk to nothing, grown past all use, or become too unequal for the arithmetic."""
        scales = self.factor if self.diagonal else self.factor.diagonal()
        widest = scales.max()
        return not (1e-9 < self.sigma * widest / self.first_sigma < 1e4 and scales.min() > 1e-7 * widest)

    def stagnant(self) -> bool:
        """Whether the last third of the recent generations did hardly better than their first third."""
        if self.age < _PATIENCE or self.age % 10:
            return False
        third = len(self.medians) // 3
        before, now = float(np.median(self.medians[:third])), float(np.median(self.medians[-third:]))
        return not now - before > _LEAST_PROGRESS * abs(now - self.baseline)

    def restart(self) -> None:
        self.restarts += 1
        self.reset()
        if self.round:
            self.scale = _SMALL if self.restarts % 2 else 1.0
            self.round, self.guessing = self.grown(self.settings.guesses, 2**self.restarts), True
        else:
            self.mean = self.home


def _cumulate(path: Floats, step: Floats, rate: float, mass: float) -> Floats:
    return (1 - rate) * path + sqrt(rate * (2 - rate) * mass) * step
