"""The rules of chasing a ball: the paper's moves, and four more inputs from the camera. Any Body and Eye obey them."""

import numpy as np
from gymnasium.spaces import Box

from toddle.biped import rules
from toddle.biped.robot import Robot
from toddle.biped.rules.body import Body, Flags
from toddle.biped.rules.eye import Eye, lens_height_mm, remembered
from toddle.core.arrays import Floats
from toddle.policy.mirror import Reflection

REACHED_MM = 150.0
"""The ball is reached within this distance, from between the ankles to its middle, along the floor."""
INPUTS = (
    *rules.INPUTS,
    "ball in view: 1 or 0",
    "ball bearing when last seen: degrees to the left, less the mean of the hip angles then",
    "ball dip when last seen: degrees down to its top",
    "ball size when last seen: degrees across",
)
INPUT_MIRROR = Reflection(
    sources=(*rules.INPUT_MIRROR.sources, 7, 8, 9, 10), signs=(*rules.INPUT_MIRROR.signs, 1, -1, 1, 1)
)


def spaces() -> tuple[Box, Box]:
    walking, actions = rules.spaces()
    low, high = np.append(walking.low, [0, -360, -180, -180]), np.append(walking.high, [1, 360, 180, 180])
    return Box(low.astype(np.float32), high.astype(np.float32)), actions


class Chase(rules.Episode):
    carried = (*rules.Episode.carried, "ball")

    def __init__(self, body: Body, limits: Floats, eye: Eye) -> None:
        super().__init__(body, limits)
        self._eye = eye
        self.ball: Floats = np.zeros((len(self.live), 4))
        """The last four INPUTS. They are 0 until the ball is first seen."""
        self._look(self.live)

    def observe(self) -> Floats:
        return np.concatenate([super().observe(), self.ball], axis=1).astype(np.float32)

    def step(self, actions: Floats) -> None:
        moving = self.live
        super().step(actions)
        self._look(moving)

    def _look(self, looking: Flags) -> None:
        sight = self._eye.look(looking)
        # The hips swing the box from side to side. From the way that the feet point, a bearing stays true for longer.
        bearing = sight.ball_bearing - _hips(self.angles)
        self.ball = remembered(self.ball, looking, sight.ball_seen, bearing, sight.ball_dip, sight.ball_size)

    def judged_mm(self, robot: Robot) -> Floats:
        """Return the distance from between the ankles to the ball by the dip of its top, or NaN if it is unseen."""
        seen, bearing, dip, _ = self.ball.T
        radius, dip = robot.ball.diameter_mm / 2, np.radians(np.maximum(dip, 1))
        ahead = ((lens_height_mm(robot) - radius) * np.cos(dip) - radius) / np.sin(dip)
        left = ahead * np.tan(np.radians(bearing + _hips(self.angles)))
        return np.where(seen, np.hypot(ahead + robot.frame.box_mm / 2, left), np.nan)


def _hips(angles: Floats) -> Floats:
    return (angles[:, 0] + angles[:, 2]) / 2
