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
"""The MPU-6050's default, in m/s² either way."""
GYROSCOPE_HZ = 100
SONAR_BEAM_DEGREES = 15.0
SONAR_RANGE_MM = (20.0, 4000.0)
FALLEN_DEGREES = 60.0
"""A robot whose box is further than this from upright has fallen. A full lean onto one foot is 30."""


class Reading(NamedTuple):
    """One row a robot."""

    acceleration: Floats
    """Shape (robots, 3): m/s² along x (up), y (right) and z (forward). Standing reads (GRAVITY, 0, 0)."""
    sonar_mm: Floats
    """Shape (robots,), within SONAR_RANGE_MM."""
    fallen: Flags
    """Shape (robots,)."""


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
    """For up, right and forward: which of the chip's three numbers it is, and with what sign."""
    axes = accelerometer.axes
    return ["xyz".index(axis[-1]) for axis in axes], [-1 if axis.startswith("-") else 1 for axis in axes]


def calibrated(chip: Floats, accelerometer: Accelerometer) -> Floats:
    """A real chip's (x, y, z), shape (..., 3), as `Reading.acceleration`: in the robot's axes, without its offset."""
    order, signs = chip_axes(accelerometer)
    return np.asarray(chip, float)[..., order] * signs - accelerometer.standing + (GRAVITY, 0, 0)


def tipped(up: Floats) -> Flags:
    """Whether robots have fallen, given the true up, or a steady acceleration, in their own axes. Shape (..., 3)."""
    return up[..., 0] < np.cos(np.radians(FALLEN_DEGREES)) * np.linalg.norm(up, axis=-1)
