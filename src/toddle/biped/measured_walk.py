"""An episode that also measures how the robot walks, so that a map can tell one gait from another."""

import numpy as np

from toddle.biped import rules
from toddle.biped.body import Body
from toddle.biped.robot import SERVOS
from toddle.core.arrays import Arrays, Floats


class MeasuredWalk(rules.Episode):
    carried = (*rules.Episode.carried, "angle_sums")

    def __init__(self, body: Body, limits: Floats) -> None:
        super().__init__(body, limits)
        self.angle_sums: Floats = np.zeros(self.angles.shape)

    def step(self, actions: Floats) -> None:
        live = self.live
        super().step(actions)
        self.angle_sums = self.angle_sums + np.where(live[:, None], self.angles, 0)

    def measures(self) -> Arrays:
        """Each servo's moves, and the mean degrees by which the toes point out and the feet's outer edges rise."""
        changes = {f"{name}_changes": self.changes[:, index] for index, name in enumerate(SERVOS)}
        outward = (self.angle_sums[:, :2] - self.angle_sums[:, 2:]) / (2 * np.maximum(self.moves, 1))[:, None]
        return changes | {"toe_out_degrees": outward[:, 0], "edge_up_degrees": outward[:, 1]}
