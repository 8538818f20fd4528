"""Augmented random search (Mania, Guy and Recht 2018). With the running scaling it is their V2-t."""

from typing import ClassVar

import numpy as np

from toddle.core.arrays import Floats
from toddle.search.base import Scale, Share
from toddle.search.centred import Centred, CentredSettings, Pairs


class ArsSettings(CentredSettings):
    population: Pairs = 32
    elite: Share = 0.5
    sigma: Scale | None = None
    learning_rate: Scale | None = None


class Ars(Centred):
    Settings = ArsSettings
    step_settings = ("sigma", "learning_rate")
    usual_steps: ClassVar[dict[str, float]] = {"sigma": 0.2, "learning_rate": 0.15}

    def sample(self) -> Floats:
        return self.mirrored(self.settings.population, self.step_size("sigma"))

    def update(self, scores: Floats) -> None:
        """Step along the directions whose better end scored highest, in units of those scores' spread."""
        played = scores[np.isfinite(scores)]
        if not len(played):
            return
        failure = played.min() - (np.ptp(played) or 1 + abs(played[0]))
        pairs = np.maximum(scores, failure).reshape(2, -1)
        top = np.argsort(-pairs.max(axis=0), kind="stable")[: max(1, round(self.settings.elite * pairs.shape[1]))]
        forward, backward = elite = pairs[:, top]
        if spread := elite.std():
            step = self.like_normals((forward - backward) / (len(top) * spread)) @ self.normals[top]
            self.mean = self.mean + self.step_size("learning_rate") * step
