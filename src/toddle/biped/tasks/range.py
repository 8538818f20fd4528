"""`toddle/BipedRange-v0`: judge the distance to the wall, by sight, while walking toward it."""

from typing import Any, cast

import numpy as np

from toddle.biped import ranging, rules
from toddle.biped.modelled import ModelledBody
from toddle.biped.scene import Stage
from toddle.biped.sight import Eye
from toddle.biped.tasks.camera import SeeingBiped
from toddle.core.arrays import Arrays, Floats

_START_MARGIN_MM = 10.0
"""The robot begins this far inside the scored range, so that every episode has a judgement to score."""


class _ScoredRanging(ranging.Ranging):
    """Only a simulation knows the true distance, and keeps count of the errors."""

    carried = (*ranging.Ranging.carried, "wall_mm", "errors", "scored")

    def __init__(self, body: ModelledBody, limits: Floats, eye: Eye) -> None:
        super().__init__(body, limits, eye)
        self._simulated, self.wall_mm = body, body.wall_ahead_mm()
        self.scored, self.errors = np.zeros(len(self.live)), np.zeros((len(self.live), 2))
        """The sums of the relative errors of the policy, and of trigonometry."""

    def step(self, actions: Floats) -> None:
        (near, far), wall = ranging.RANGE_MM, self.wall_mm[:, None]
        counts = self.live & (near <= self.wall_mm) & (self.wall_mm <= far)
        judged = np.stack([actions[:, 0], ranging.trigonometry_mm(self.observe(), self._simulated.robot)], axis=1)
        self.errors = self.errors + np.where(counts[:, None], np.abs(judged - wall) / np.maximum(wall, near), 0.0)
        self.scored = self.scored + np.where(counts, 1.0, 0.0)
        super().step(actions)
        self.wall_mm = self._simulated.wall_ahead_mm()

    def mean_errors(self) -> Floats:
        return (self.errors / np.maximum(self.scored, 1)[:, None]).T + self._simulated.nan_if_diverged()


class BipedRange(SeeingBiped):
    """The return is minus the mean relative error, in per cent."""

    spaces = staticmethod(ranging.spaces)
    rendered_metrics = ("relative_error", "trigonometry_error")

    @property
    def stage(self) -> Stage:  # type: ignore[override]
        near, far = ranging.RANGE_MM
        gap = self.room.ahead_mm - self.robot.frame.box_mm / 2
        return Stage(False, ((gap - far + _START_MARGIN_MM) / 1000, (gap - near - _START_MARGIN_MM) / 1000))

    def watched(self, body: ModelledBody, eye: Eye) -> rules.Episode:
        return _ScoredRanging(body, self.robot.limits(), eye)

    def score(self, episode: rules.Episode, body: ModelledBody) -> Floats:
        return -100 * cast(_ScoredRanging, episode).mean_errors()[0]

    def metrics(self, episode: rules.Episode, body: ModelledBody) -> Arrays:
        scored = cast(_ScoredRanging, episode)
        own, trigonometry = scored.mean_errors()
        errors = {"relative_error": own, "trigonometry_error": trigonometry}
        return errors | {"wall_mm": scored.wall_mm, "fallen": episode.reading.fallen}

    def _details(self) -> dict[str, Any]:
        mirrors = {"inputs": ranging.INPUT_MIRROR, "outputs": ranging.OUTPUT_MIRROR}
        return rules.details(self.robot, self.body_version, sees=True, **mirrors)
