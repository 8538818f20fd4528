"""The evolution strategy of Salimans et al. (2017): mirrored samples, centred ranks and Adam."""

from typing import ClassVar

import numpy as np

from toddle.core.arrays import Floats
from toddle.search.base import Scale, Share, Start
from toddle.search.centred import Centred, CentredSettings, Pairs
from toddle.search.state import fields

_MOMENTUM, _SQUARES = 0.9, 0.999


class EsSettings(CentredSettings):
    population: Pairs = 64
    sigma: Scale | None = None
    learning_rate: Scale | None = None
    weight_decay: Share = 0.001


class Es(Centred):
    Settings = EsSettings
    step_settings = ("sigma", "learning_rate")
    usual_steps: ClassVar[dict[str, float]] = {"sigma": 0.2, "learning_rate": 0.1}
    checkpoint_fields = Centred.checkpoint_fields | fields("updates", "momentum", "squares")

    def __init__(self, start: Start, settings: EsSettings | None = None) -> None:
        super().__init__(start, settings)
        self.reset()

    def reset(self) -> None:
        self.updates = 0
        self.momentum, self.squares = np.zeros(self.start.size), np.zeros(self.start.size)

    def sample(self) -> Floats:
        return self.mirrored(self.settings.population, self.step_size("sigma"))

    def update(self, scores: Floats) -> None:
        forward, backward = centred_ranks(scores).reshape(2, -1)
        gradient = self.like_normals(forward - backward) @ self.normals / (len(scores) * self.step_size("sigma"))
        self.updates += 1
        self.momentum += (1 - _MOMENTUM) * (gradient - self.momentum)
        self.squares += (1 - _SQUARES) * (gradient**2 - self.squares)
        spread = np.sqrt(self.squares / (1 - _SQUARES**self.updates)) + 1e-8
        step = self.momentum / (1 - _MOMENTUM**self.updates) / spread
        # The decay is kept out of Adam (Loshchilov and Hutter 2019), which would magnify it on a plateau.
        self.mean = self.mean + self.step_size("learning_rate") * (step - self.settings.weight_decay * self.mean)


def centred_ranks(scores: Floats) -> Floats:
    """Return ranks from -0.5 to 0.5. Equal scores share theirs, so that a plateau has no slope."""
    ordered = np.sort(scores)
    doubled = np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right") - 1
    return doubled / (2 * (len(scores) - 1)) - 0.5
