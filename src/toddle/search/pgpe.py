"""Parameter-exploring policy gradients (Sehnke et al. 2010), with centred ranks and ClipUp (Toklu et al. 2020)."""

from typing import ClassVar

import numpy as np

from toddle.core.arrays import Floats
from toddle.core.validation import Budget
from toddle.search.base import PlayedGeneration, Scale, Share, Start
from toddle.search.centred import Centred, CentredSettings, Pairs
from toddle.search.es import centred_ranks
from toddle.search.state import fields

_RADIUS_IN_STEPS = 5
"""By default the samples lie about this many of the centre's longest steps away from it."""
_LARGEST_SIGMA_CHANGE = 0.2
_LARGEST_GROWTH = 16


class PgpeSettings(CentredSettings):
    population: Pairs = 32
    generation_steps: Budget | None = None
    sigma: Scale | None = None
    sigma_rate: Share = 0.1
    max_speed: Scale | None = None
    learning_rate: Scale | None = None
    momentum: Share = 0.9


class Pgpe(Centred):
    """Each weight has its own sigma. The centre follows only the gradient's direction, at a limited speed."""

    Settings = PgpeSettings
    step_settings = ("sigma",)
    usual_steps: ClassVar[dict[str, float]] = {"sigma": 0.2}
    checkpoint_fields = Centred.checkpoint_fields | fields("sigmas", "velocity", "max_speed", "genome_steps")

    def __init__(self, start: Start, settings: PgpeSettings | None = None) -> None:
        super().__init__(start, settings)
        self.genome_steps = np.inf
        """The mean steps that a genome of the last generation played."""
        self.reset()

    def reset(self) -> None:
        self.sigmas, self.velocity = np.full(self.start.size, self.step_size("sigma")), np.zeros(self.start.size)
        self.max_speed = self.settings.max_speed or float(np.linalg.norm(self.sigmas)) / _RADIUS_IN_STEPS

    def sample(self) -> Floats:
        """While episodes are short, the population grows to play about `generation_steps`."""
        pairs = self.settings.population // 2
        wanted = int((self.settings.generation_steps or 0) / self.genome_steps / 2)
        return self.mirrored(2 * min(max(wanted, pairs), _LARGEST_GROWTH * pairs), self.sigmas)

    def tell_generation(self, played: PlayedGeneration) -> None:
        self.genome_steps = max(1.0, float(played.steps.mean()))
        super().tell_generation(played)

    def update(self, scores: Floats) -> None:
        forward, backward = self.like_normals(centred_ranks(scores)).reshape(2, -1)
        gradient = self.sigmas * ((forward - backward) @ self.normals)
        if length := np.linalg.norm(gradient):
            gradient *= (self.settings.learning_rate or self.max_speed / 2) / length
        self.velocity = self.settings.momentum * self.velocity + gradient
        self.velocity *= self.max_speed / max(self.max_speed, np.linalg.norm(self.velocity))
        self.mean = self.mean + self.velocity
        # Centred ranks have a mean of zero, so they need no baseline.
        change = self.settings.sigma_rate * ((forward + backward) / 2 @ (self.normals**2 - 1)) / len(forward)
        self.sigmas = self.sigmas * (1 + change.clip(-_LARGEST_SIGMA_CHANGE, _LARGEST_SIGMA_CHANGE))
