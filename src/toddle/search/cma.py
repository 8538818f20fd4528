"""CMA-ES, with the active update and with restarts. Equation numbers are those of Hansen's tutorial (2016).

Samples come from the covariance's Cholesky factor (Krause, Arbonès and Igel 2016), which costs a small part of an
eigendecomposition. An attempt is the search between two restarts. The population grows with the restarts (Auger and
Hansen 2005), and also as each attempt goes on.
"""

from functools import lru_cache
from math import exp, log, sqrt
from typing import ClassVar, NamedTuple

import numpy as np

from toddle.core import limits
from toddle.core.arrays import Floats
from toddle.core.errors import InputError
from toddle.search.base import Population, Scale, Start, growth
from toddle.search.centred import LARGE_GENOME, Centred, CentredSettings
from toddle.search.state import Stateful, fields

_ORIGIN_SIGMA = 0.1
"""The first step size of a search from a stored policy."""
_SMALL_SIGMA = 1.5
"""With small weights, the first step size is this over the fourth root of a genome's size: large robots fall sooner."""
_FIRST_POPULATION, _GROWTH_UNIT = 24, 4000
_SMALL_POPULATION, _SMALL_DOUBLING, _SMALL_GROWTH_UNIT = 32, 2000, 16_000
_PATIENCE, _SMALL_PATIENCE = 100, 200
_LEAST_GAIN, _LEAST_SMALL_GAIN = 0.1, 0.03
"""The least progress, as shares of the search's whole gain. A gait keeps improving slowly long after it is found."""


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
        "diagonal", "first_sigma", "sampled", "restarts", "steps", "sigma", "covariance", "factor", "path",
        "sigma_path", age="attempt_generations",
    )  # fmt: skip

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
        if self.small_start and self.small_start.active and not self.settings.sigma:
            self.sigma = self.first_sigma = _SMALL_SIGMA / size**0.25
            spreads = self.small_start.spreads
        self.factor: Floats = spreads if self.diagonal else np.diag(spreads)
        self.covariance: Floats = self.factor**2
        self.path: Floats = np.zeros(size)
        self.sigma_path: Floats = np.zeros(size)

    @property
    def plays_centre(self) -> bool:
        """Whether a generation's last genome is the centre. Attempts with unlike steps can be compared only there."""
        return self.small_start is not None and self.settings.restarts and not self.settings.population

    def tell(self, scores: Floats, lengths: Floats | None = None) -> None:
        if self.plays_centre and not self.guessing:
            survival_reward = (
                self.bonus.of(lengths[-1]) if self.bonus and self.has_small_weights and lengths is not None else 0.0
            )
            self.restarts.record(scores[-1], self.attempt_generations, self.has_small_weights, survival_reward)
            scores, lengths = scores[:-1], None if lengths is None else lengths[:-1]
        else:
            self.restarts.record(np.sort(scores)[len(scores) // 2], self.attempt_generations, self.has_small_weights)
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
        if not self.has_small_weights:
            return self.grown_count(_FIRST_POPULATION, growth(self.sampled, _GROWTH_UNIT))
        first_doubling = 1 + (self.sampled >= _SMALL_DOUBLING)
        return self.grown_count(_SMALL_POPULATION, first_doubling * growth(self.sampled, _SMALL_GROWTH_UNIT))

    def update(self, scores: Floats) -> None:
        order = np.argsort(-scores, kind="stable")
        if scores[order[0]] == scores[order[-1]]:
            self.sigma *= 1.2  # Equal scores teach nothing, so look further.
        else:
            self.learn(order, rates(self.start.size, len(scores), self.diagonal))
        self.attempt_generations += 1
        if self.settings.restarts and (
            self.degenerate() or self.restarts.stagnant(self.attempt_generations, self.has_small_weights)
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
        """Begin a new attempt. They take turns: from small weights, from guesses, and from the best centre so far."""
        if self.restarts.end_attempt(self.mean) and self.scaling:
            self.scaling.best_totals = self.scaling.totals
        if self.small_start:
            self.small_start.end()
        self.reset()
        count = self.restarts.count
        self.sampled = count * _GROWTH_UNIT // 8
        if self.small_start and count % 3 == 0:
            self.small_start.due = True
        elif count % 3 == 2:
            self.begin_at(self.restarts.best_centre)
            self.fit_sigma(0.1 if self.small_start else 0.2)
            if self.scaling:
                self.scaling.hold(self.scaling.best_totals)
        elif self.guess_count:
            # Large weights are forceful, and small ones less so.
            small = count % 6 == 4 if self.small_start else count % 3 == 1
            self.guess_scale = 0.25 if small else 1.0
            self.guess_count, self.guessing = self.grown_count(self.settings.guesses, growth(count, 1)), True
        else:
            self.begin_at(self.first_mean)


def _cumulate(path: Floats, step: Floats, rate: float, mass: float) -> Floats:
    return (1 - rate) * path + sqrt(rate * (2 - rate) * mass) * step


class Rates(NamedTuple):
    """The weights and learning rates for one size of population."""

    weights: Floats
    """The weight of each rank, best first. The better half sum to 1, and the rest are not positive."""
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
    good, bad = np.split(raw, [population // 2])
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
    return Rates(weights, mass, sigma_path, damping, path, rank_one, rank_mu, expected_norm)


class Restarts(Stateful):
    """Decides when to give up an attempt. A generation's level is its centre's score if that plays, or its median."""

    checkpoint_fields = fields(
        "count", "baseline", standing_pays="survival_rewards", medians="levels", record="best_level",
        record_centre="best_centre",
    )  # fmt: skip

    def __init__(self, size: int, follows_centre: bool) -> None:
        # The mean counts a centre's rare falls.
        self._typical = np.mean if follows_centre else np.median
        self.count = 0
        self.baseline = np.nan
        """The very first level, from which the search's gain is measured."""
        self.levels = np.empty(0)
        self.survival_rewards = np.empty(0) if follows_centre else None
        """The part of each level that is a bonus for staying alive."""
        self.best_level = -np.inf
        self.best_centre: Floats = np.zeros(size)
        """The centre at which the best attempt so far ended."""

    def patience(self, small_weights: bool) -> int:
        """Return the fewest generations over which progress is judged. Falls make a young gait's level noisy."""
        return min((_SMALL_PATIENCE if small_weights else _PATIENCE) + 20 * self.count, 400)

    def record(self, level: float, age: int, small_weights: bool, survival_reward: float = 0.0) -> None:
        """Note a generation's level. `age` is how many generations the attempt has had."""
        if not np.isfinite(self.baseline):
            self.baseline = float(level)
        self.levels = np.append(self.levels, level)[-max(self.patience(small_weights), age // 2) :]
        if self.survival_rewards is not None:
            self.survival_rewards = np.append(self.survival_rewards, survival_reward)[-len(self.levels) :]

    def stagnant(self, age: int, small_weights: bool) -> bool:
        """Whether the last third of the recent generations gained too little on their first third.

        Early attempts are given up sooner, to sample several local optima. So is one that will not catch the best.
        A robot that stops standing and starts to walk has gained, though its falls lower its level for a while.
        """
        if age < self.patience(small_weights) or age % 10:
            return False
        before, now = self._thirds(self.levels)
        gain = now - before
        if self.survival_rewards is not None:
            bonus_before, bonus_now = self._thirds(self.survival_rewards)
            gain += max(0.0, bonus_before - bonus_now)
        least_share = max(min(_LEAST_GAIN * 0.7**self.count, _LEAST_SMALL_GAIN if small_weights else 1), 0.001)
        return not gain > max(least_share * abs(now - self.baseline), (self.best_level - now) / 8)

    def end_attempt(self, centre: Floats) -> bool:
        """Close the attempt that ended at `centre`, and say whether it was the best so far."""
        now = self._thirds(self.levels)[1]
        if is_best := now > self.best_level:
            self.best_level, self.best_centre = now, centre
        self.count, self.levels = self.count + 1, np.empty(0)
        return is_best

    def _thirds(self, values: Floats) -> tuple[float, float]:
        """Return the typical value in the first third of the recent generations, and in the last."""
        third = max(1, len(values) // 3)
        return float(self._typical(values[:third])), float(self._typical(values[-third:]))
