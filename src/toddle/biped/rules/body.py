"""What the rules need from a robot, simulated or real."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from toddle.biped.robot import Accelerometer
from toddle.core.arrays import Floats

Flags = NDArray[np.bool_]

MOVE_SECONDS = 0.3
GRAVITY = 9.81
ACCELEROMETER_RANGE = 2 * GRAVITY
"""The MPU-6050's default range, in m/s² either way."""
GYROSCOPE_HZ = 100
SONAR_BEAM_DEGREES = 15.0
SONAR_RANGE_MM = (20.0, 4000.0)
FALLEN_DEGREES = 60.0
"""A robot whose box is further than this from upright has fallen. A full lean onto one foot is 30."""


class Reading(NamedTuple):
    """What the sensors read, with one row for each robot."""

    acceleration: Floats
    """The m/s² along x (up), y (right) and z (forward), shape (robots, 3). Standing reads (GRAVITY, 0, 0)."""
    sonar_mm: Floats
    """The distance ahead, within SONAR_RANGE_MM, shape (robots,)."""
    fallen: Flags
    """Whether each robot is down, shape (robots,)."""


class Body(Protocol):
    """Some robots that move in step: hundreds in simulation, one on the floor.

    A simulation that diverges reads NaN from then on. A real body raises instead of giving a bad reading.
    """

    def stand(self) -> Reading:
        """Put every joint at home, wait until the robots stand still, and read the sensors."""

    def move(self, angles: Floats, moving: Flags) -> Reading:
        """Send the joints toward `angles`, and read the sensors MOVE_SECONDS later.

        `angles` has shape (robots, 4), in degrees from home. Robots that are not `moving` have ended their episodes:
        they stay as they are, and their readings are ignored.
        """


def chip_axes(accelerometer: Accelerometer) -> tuple[list[int], list[int]]:
    """Return which of the chip's three numbers are up, right and forward, and with what signs."""
    axes = accelerometer.axes
    return ["xyz".index(axis[-1]) for axis in axes], [-1 if axis.startswith("-") else 1 for axis in axes]


def calibrated(chip: Floats, accelerometer: Accelerometer) -> Floats:
    """Return a real chip's (x, y, z), shape (..., 3), in the robot's axes and without its offset."""
    order, signs = chip_axes(accelerometer)
    return np.asarray(chip, float)[..., order] * signs - accelerometer.standing + (GRAVITY, 0, 0)


def tipped(up: Floats) -> Flags:
    """Return whether robots have fallen, given the true up or a steady acceleration in their axes. Shape (..., 3)."""
    return up[..., 0] < np.cos(np.radians(FALLEN_DEGREES)) * np.linalg.norm(up, axis=-1)
