"""The rules of judging distance: the robot walks a fixed gait, and a policy says how far the wall is."""

from functools import reduce

import numpy as np
from gymnasium.spaces import Box

from toddle.biped import rules
from toddle.biped.robot import Robot
from toddle.biped.rules.body import ACCELEROMETER_RANGE, Body, Flags
from toddle.biped.rules.eye import Eye, lens_height_mm, remembered
from toddle.core.arrays import Floats
from toddle.policy.mirror import Reflection

RANGE_MM = (200.0, 1500.0)
"""Only judgements of a wall this far away are scored."""
FURTHEST_MM = 2000.0
GAIT = rules.MOVE_DEGREES * np.array([(0, 1, 0, 0), (-1, 1, -1, 0), (0, 0, 0, -1), (1, 0, 1, -1)])
"""The joints' angles after each move of a stride: lean onto one foot, swivel, and the same on the other."""
INPUTS = (
    *rules.INPUTS[4:],
    "floor edge in view: 1 or 0",
    "floor edge dip when last seen: degrees down to where the floor meets the wall",
    "floor edge slant when last seen: degrees more dip on the left than on the right",
)
OUTPUTS = ("distance to the wall straight ahead: millimetres from the front of the box",)
INPUT_MIRROR = Reflection(sources=tuple(range(6)), signs=(1, -1, 1, 1, 1, -1))
OUTPUT_MIRROR = Reflection(sources=(0,), signs=(1,))


def spaces() -> tuple[Box, Box]:
    high = np.array([ACCELEROMETER_RANGE] * 3 + [1, 180, 180], np.float32)
    return Box(-high * np.array([1, 1, 1, 0, 1, 1], np.float32), high), Box(0.0, FURTHEST_MM, (1,))


class Ranging(rules.Episode):
    carried = (*rules.Episode.carried, "floor", "aim")

    def __init__(self, body: Body, limits: Floats, eye: Eye) -> None:
        super().__init__(body, limits)
        self._eye = eye
        self.floor: Floats = np.zeros((len(self.live), 3))
        """The last three INPUTS. They are 0 until the floor's edge is first seen."""
        self._prepare(self.live)

    def observe(self) -> Floats:
        return np.concatenate([self.reading.acceleration, self.floor], axis=1).astype(np.float32)

    def step(self, actions: Floats) -> None:
        """Make the gait's next move. `actions`, shape (robots, 1), are judgements, and move nothing."""
        moving = self.live
        super().step(self.aim - self.angles)
        self._prepare(moving)

    def _prepare(self, looking: Flags) -> None:
        """Look, and choose the angles that the next move aims at."""
        sight, place = self._eye.look(looking), self.moves[:, None] % len(GAIT)
        self.floor = remembered(self.floor, looking, sight.floor_seen, sight.floor_dip, sight.floor_slant)
        self.aim: Floats = reduce(np.add, (np.where(place == row, angles, 0.0) for row, angles in enumerate(GAIT)))


def trigonometry_mm(observations: Floats, robot: Robot, use_accelerometer: bool = False) -> Floats:
    """Return the lens's height over the tangent of the dip. The accelerometer may add the box's pitch to the dip."""
    dip = np.radians(observations[:, 4])
    if use_accelerometer:
        dip = dip - np.arctan2(observations[:, 2], observations[:, 0])
    return np.clip(lens_height_mm(robot) * np.cos(dip) / np.maximum(np.sin(dip), 1e-6), 0, FURTHEST_MM)
