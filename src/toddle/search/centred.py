"""What the evolution strategies share: they sample round one centre, and adapt to what their first generations show."""

from abc import abstractmethod
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field

from toddle.core import limits
from toddle.core.arrays import Floats
from toddle.core.validation import Budget, Count, Model
from toddle.policy.priors import QUANTILE_BITS, quantile_table
from toddle.policy.scaling import Scaling
from toddle.search.adaptation import EpisodeNoise, RunningScaling, SmallStart, SurvivalBonus
from toddle.search.base import PlayedGeneration, Population, Searcher, Start, one_thread
from toddle.search.state import fields

LARGE_GENOME = 400


def _even(count: int) -> int:
    if count % 2:
        raise ValueError(f"should be even, because genomes come in mirrored pairs, not {count}")
    return count


Pairs = Annotated[Population, AfterValidator(_even)]
GuessCount = Annotated[Count, Field(ge=0, le=limits.MAX_POPULATION)]


class CentredSettings(Model):
    guesses: GuessCount = 64
    adaptive: bool = True
    running_scaling: bool | None = None
    survival_bonus: Annotated[float, Field(ge=-1e12, le=1e12, strict=True)] | None = None
    bonus_ramp: Budget | None = None


class Centred(Searcher):
    """A searcher that samples round one centre. An attempt is its search from one first centre.

    That centre is the origin if there is one, and zero if there are no guesses. Otherwise it has small weights, or is
    the best guess. In a small-weight attempt the scaling runs, and the scores lose the survival bonus.
    """

    checkpoint_fields = Searcher.checkpoint_fields | fields(
        "mean", "guessing", "normals", gentle="small_start", scaling="scaling", bonus="bonus", luck="episode_noise",
        home="first_mean", round="guess_count", scale="guess_scale",
    )  # fmt: skip
    not_stored = ("small_start", "scaling", "bonus", "episode_noise")  # where the settings leave them None

    def __init__(self, start: Start, settings: CentredSettings | None = None) -> None:
        super().__init__(start, settings)
        settings, network, fresh = self.settings, start.architecture, start.origin is None
        self.first_mean = np.zeros(start.size) if fresh else np.array(start.origin, float)
        self.guess_count = settings.guesses if fresh else 0
        self.mean, self.guessing = self.first_mean, self.guess_count > 0
        self.guess_scale = 1.0
        self.normals: Floats = np.empty((0, start.size))
        """The random numbers behind the generation that awaits its scores."""
        self.small_start = SmallStart(network) if network and settings.adaptive and self.guessing else None
        running = settings.adaptive if settings.running_scaling is None else settings.running_scaling
        self.scaling = RunningScaling(network.inputs) if network and running and fresh and start.scaled else None
        named = settings.survival_bonus is not None
        self.bonus = SurvivalBonus(settings.survival_bonus, settings.bonus_ramp) if named or self.small_start else None
        self.episode_noise = EpisodeNoise() if self.small_start else None
        if self.scaling and not self.guessing:
            self.scaling.begin()

    @property
    def wants_observation_totals(self) -> bool:  # type: ignore[override]
        return self.scaling is not None and self.scaling.wants_totals

    def adapts_scaling(self) -> bool:
        return self.scaling is not None

    def observation_scaling(self) -> Scaling | None:
        return self.scaling.current if self.scaling else None

    @property
    def has_small_weights(self) -> bool:
        return self.small_start is not None and self.small_start.active

    def episodes_per_genome(self, usual: int) -> int:
        """A small-weight attempt takes only as many episodes as it needs."""
        return self.episode_noise.episodes(usual) if self.episode_noise and self.has_small_weights else usual

    def ask(self) -> Floats:
        if self.guessing:
            if self.scaling:
                self.scaling.hold()
            guesses = self.guess(self.guess_count) * self.guess_scale
            return (
                np.vstack([guesses, np.zeros(self.start.size)])
                if self.small_start and self.small_start.due
                else guesses
            )
        if self.small_start and self.small_start.due:
            self.begin_at(self.small_start.begin(self.noise(1)[0]))
        with one_thread():
            return self.sample()

    def tell_generation(self, played: PlayedGeneration) -> None:
        if self.scaling and played.observation_totals is not None:
            self.scaling.add(played.observation_totals)
        if self.episode_noise and self.has_small_weights:
            self.episode_noise.add(played.returns)
        self.tell(played.scores, played.steps / played.returns.shape[1])

    def tell(self, scores: Floats, lengths: Floats | None = None) -> None:
        """Take the scores. `lengths` are the genomes' mean steps in an episode."""
        if self.guessing:
            self._choose_guess(scores, lengths)
        elif self.small_start and self.small_start.falls_behind(scores.max()):
            self.begin_at_guess(self.small_start.rival)
        else:
            if self.bonus and lengths is not None and (self.has_small_weights or self.bonus.given is not None):
                scores = self.bonus.removed(scores, lengths)
            with one_thread():
                self.update(scores)

    def _choose_guess(self, scores: Floats, lengths: Floats | None) -> None:
        scores, idle = scores[: self.guess_count], scores[self.guess_count :]
        best = np.argmax(scores, keepdims=True)
        self.mean = self.start.prior(self.guessed - len(scores) + best)[0].astype(float) * self.guess_scale
        # Equal scores point nowhere, and guessing leaves a plateau sooner than small steps do.
        self.guessing = len(scores) > 1 and bool(scores.min() == scores.max())
        if self.small_start and self.small_start.due and not (self.guessing and idle[0] <= scores[0]):
            self.guessing = False
            if self.bonus and lengths is not None:
                self.bonus.measure(idle[0], lengths[-1])
            if scores.max() > idle[0]:
                self.small_start.rival, self.small_start.rival_score = self.mean, float(scores.max())
            return
        self.begin_at_guess(self.mean)

    def begin_at_guess(self, guess: Floats) -> None:
        if self.small_start:
            self.small_start.end()
        self.begin_at(guess)

    def begin_at(self, centre: Floats) -> None:
        """Start an attempt."""
        self.mean = centre
        self.reset()
        if self.scaling and (self.has_small_weights or not self.small_start):
            self.scaling.begin()
        elif self.scaling:
            self.scaling.hold()
        if self.episode_noise:
            self.episode_noise = EpisodeNoise()

    def noise(self, count: int) -> Floats:
        """A large genome gets float32 quantiles, as guesses do, since exact normals would starve the engine."""
        if not self.settings.adaptive or self.start.size <= LARGE_GENOME:
            return super().noise(count)
        places = self.random.integers(2**QUANTILE_BITS, size=(self.checked_count(count), self.start.size), dtype="u2")
        return quantile_table(normal=True).take(places)

    def reset(self) -> None:
        """Forget what has been learnt of the steps."""

    def step_size(self, setting: str) -> Floats | float:
        """Return one of the `step_settings`. With small weights, a layer with more inputs has a smaller default."""
        spreads = self.small_start.spreads if self.small_start and self.has_small_weights else 1.0
        return getattr(self.settings, setting) or self.usual_steps[setting] * spreads

    def centre(self) -> Floats:
        return self.mean

    def mirrored(self, count: int, sigma: Floats | float) -> Floats:
        """Return `count` genomes: steps from the centre, then the same steps reversed."""
        self.normals = self.noise(self.checked_count(count) // 2)
        mean, steps = self.like_normals(self.mean), self.like_normals(sigma) * self.normals
        return np.vstack([mean + steps, mean - steps])

    def like_normals(self, values: Floats | float) -> Floats:
        """Convert values to the type of the `normals`, so that arithmetic on a generation does not widen it."""
        return np.asarray(values, self.normals.dtype)

    @abstractmethod
    def sample(self) -> Floats:
        """Return the next generation round the centre, shape (genomes, size)."""

    @abstractmethod
    def update(self, scores: Floats) -> None:
        """Move the centre, given the scores of the last `sample`, shape (genomes,)."""
