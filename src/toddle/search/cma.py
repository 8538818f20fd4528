"""CMA-ES, with the active update and with restarts. Equation numbers are those of Hansen's tutorial (2016).

Samples come from the covariance's Cholesky factor (Krause, Arbonès and Igel 2016), which costs a small part of an
eigendecomposition. An attempt is the search between two restarts. The population grows with the restarts (Auger and
Hansen 2005), and also as each attempt goes on.
"""

from math import exp, sqrt
from typing import ClassVar

import numpy as np

from toddle.core import limits
from toddle.core.arrays import Floats
from toddle.core.errors import InputError
from toddle.search.base import Population, Scale, Start, growth
from toddle.search.centred import LARGE_GENOME, Centred, CentredSettings
from toddle.search.cma_rates import Rates, rates
from toddle.search.cma_restarts import Restarts
from toddle.search.state import fields

_ORIGIN_SIGMA = 0.1
"""The first step size of a search from a stored policy."""
_GENTLE_SIGMA = 1.5
"""Over the fourth root of a genome's size, this is a gentle attempt's first step size. Larger robots break sooner."""
_FIRST_POPULATION, _GROWTH_UNIT = 24, 4000
_GENTLE_POPULATION, _GENTLE_DOUBLING, _GENTLE_GROWTH_UNIT = 32, 2000, 16_000


class CmaSettings(CentredSettings):
    population: Population | None = None
    sigma: Scale | None = None
    diagonal: bool | None = None
    restarts: bool = True


class Cma(Centred):
    Settings = CmaSettings
    step_settings = ("sigma",)
    usual_steps: ClassVar[dict[str, float]] = {"sigma": _ORIGIN_SIGMA}
    checkpoint_fields = Centred.checkpoint_fields | fields(
        "diagonal",
        "first_sigma",
        "sampled",
        "restarts",
        "steps",
        "sigma",
        "covariance",
        "factor",
        "path",
        "sigma_path",
        age="attempt_generations",
    )

    def __init__(self, start: Start, settings: CmaSettings | None = None) -> None:
        super().__init__(start, settings)
        self.diagonal = start.size > LARGE_GENOME if self.settings.diagonal is None else self.settings.diagonal
        if not self.diagonal and start.size**2 > limits.MAX_GENERATION_NUMBERS:
            raise InputError(f"A full covariance of {start.size:,} parameters is too large. Use --set diagonal=true.")
        self.first_sigma = self.settings.sigma or (0.5 if start.origin is None else _ORIGIN_SIGMA)
        self.checked_count(self.settings.population or 1)
        self.sampled, self.restarts = 0, Restarts(start.size, self.plays_centre)
        self.steps = self.normals
        self.reset()

    def reset(self) -> None:
        """Forget the step size, the covariance and the evolution paths."""
        size = self.start.size
        self.sigma, self.attempt_generations = self.first_sigma, 0
        spreads: Floats = np.ones(size)
        if self.gentle and self.gentle.active and not self.settings.sigma:
            self.sigma = self.first_sigma = _GENTLE_SIGMA / size**0.25
            spreads = self.gentle.spreads
        self.factor: Floats = spreads if self.diagonal else np.diag(spreads)
        self.covariance: Floats = self.factor**2
        self.path: Floats = np.zeros(size)
        self.sigma_path: Floats = np.zeros(size)

    @property
    def plays_centre(self) -> bool:
        """Whether a generation's last genome is the centre. Attempts with unlike steps can be compared only there."""
        return self.gentle is not None and self.settings.restarts and not self.settings.population

    def tell(self, scores: Floats, lengths: Floats | None = None) -> None:
        if self.plays_centre and not self.guessing:
            standing_pay = self.bonus.of(lengths[-1]) if self.bonus and self.is_gentle and lengths is not None else 0.0
            self.restarts.record(scores[-1], self.attempt_generations, self.is_gentle, standing_pay)
            scores, lengths = scores[:-1], None if lengths is None else lengths[:-1]
        else:
            self.restarts.record(np.sort(scores)[len(scores) // 2], self.attempt_generations, self.is_gentle)
        super().tell(scores, lengths)

    def begin_at_guess(self, guess: Floats) -> None:
        super().begin_at_guess(guess)
        self.fit_sigma(0.5)

    def fit_sigma(self, share: float) -> None:
        """Set the step size to a share of the centre's typical weight, unless the user chose one."""
        self.sigma = self.first_sigma = self.settings.sigma or share * sqrt(np.mean(self.mean**2)) or self.first_sigma

    def sample(self) -> Floats:
        count = self.settings.population or self.default_population()
        self.sampled += count
        self.normals = self.noise(count - self.plays_centre)  # (38)
        mean, factor = self.like_normals(self.mean), self.like_normals(self.factor)
        self.steps = self.normals * factor if self.diagonal else self.normals @ factor.T  # (39)
        genomes = mean + self.like_normals(self.sigma) * self.steps  # (40)
        return np.vstack([genomes, mean]) if self.plays_centre else genomes

    def default_population(self) -> int:
        if not self.is_gentle:
            return self.grown_count(_FIRST_POPULATION, growth(self.sampled, _GROWTH_UNIT))
        first_doubling = 1 + (self.sampled >= _GENTLE_DOUBLING)
        return self.grown_count(_GENTLE_POPULATION, first_doubling * growth(self.sampled, _GENTLE_GROWTH_UNIT))

    def update(self, scores: Floats) -> None:
        order = np.argsort(-scores, kind="stable")
        if scores[order[0]] == scores[order[-1]]:
            self.sigma *= 1.2  # Equal scores teach nothing, so look further.
        else:
            self.learn(order, rates(self.start.size, len(scores), self.diagonal))
        self.attempt_generations += 1
        if self.settings.restarts and (
            self.degenerate() or self.restarts.stagnant(self.attempt_generations, self.is_gentle)
        ):
            self.restart()
        elif self.degenerate():
            self.reset()

    def learn(self, order: np.ndarray, rate: Rates) -> None:
        size, weights = self.start.size, rate.weights[np.argsort(order)]
        good = self.like_normals(np.maximum(weights, 0))
        step = good @ self.steps  # (41)
        self.mean = self.mean + self.sigma * step  # (42)

        self.sigma_path = _cumulate(self.sigma_path, good @ self.normals, rate.sigma_path, rate.mass)  # (43)
        length = sqrt(self.sigma_path @ self.sigma_path) / rate.expected_norm
        self.sigma *= exp(min(1, rate.sigma_path / rate.damping * (length - 1)))  # (44)
        steady = length / sqrt(1 - (1 - rate.sigma_path) ** (2 * self.attempt_generations + 2)) < 1.4 + 2 / (size + 1)
        self.path = _cumulate(self.path, step * steady, rate.path, rate.mass)  # (45)

        kept = 1 - rate.rank_one * (1 if steady else 1 - rate.path * (2 - rate.path)) - rate.rank_mu * weights.sum()
        weights = np.where(weights < 0, weights * size / np.einsum("ij,ij->i", self.normals, self.normals), weights)
        vectors = np.vstack([self.steps, self.like_normals(self.path)])
        shares = self.like_normals(np.append(rate.rank_mu * weights, rate.rank_one))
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

    def restart(self) -> None:
        """Begin a new attempt. They take turns: gentle, from guesses, and from the best centre so far."""
        if self.restarts.end_attempt(self.mean) and self.scaling:
            self.scaling.best_totals = self.scaling.totals
        if self.gentle:
            self.gentle.end()
        self.reset()
        count = self.restarts.count
        self.sampled = count * _GROWTH_UNIT // 8
        if self.gentle and count % 3 == 0:
            self.gentle.due = True
        elif count % 3 == 2:
            self.begin_at(self.restarts.best_centre)
            self.fit_sigma(0.1 if self.gentle else 0.2)
            if self.scaling:
                self.scaling.hold(self.scaling.best_totals)
        elif self.guess_count:
            # Large weights are forceful, and small ones less so.
            small = count % 6 == 4 if self.gentle else count % 3 == 1
            self.guess_scale = 0.25 if small else 1.0
            self.guess_count, self.guessing = self.grown_count(self.settings.guesses, growth(count, 1)), True
        else:
            self.begin_at(self.first_mean)


def _cumulate(path: Floats, step: Floats, rate: float, mass: float) -> Floats:
    return (1 - rate) * path + sqrt(rate * (2 - rate) * mass) * step
