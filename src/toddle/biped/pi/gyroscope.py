"""The robot's heading, by adding up the gyroscope's rates of turn."""

import math
from functools import reduce

import numpy as np

from toddle.biped.body import GYROSCOPE_HZ, chip_axes
from toddle.biped.pi.parts import Fault, Parts
from toddle.biped.robot import Accelerometer
from toddle.core.arrays import Floats

BIAS_SECONDS = 0.6
_BIAS_TRIES = 5
_STILL, _HANDLED = math.radians(1), math.radians(10)
"""Standard deviations of the rates, in rad/s. The chip's own noise is 0.05 degrees a second."""


class Gyroscope:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._to_robot, self._bias = np.eye(3), np.zeros(3)
        self._orientation: Floats | None = None
        """Its columns are the robot's up, right and forward, in the frame of a robot with a heading of 0."""

    def start(self, mounting: Accelerometer, heading: float) -> None:
        """Measure the bias, which drifts, while the robot stands. Then follow its turns from `heading` degrees."""
        order, signs = chip_axes(mounting)
        self._to_robot = np.eye(3)[:, order] * signs
        for _ in range(_BIAS_TRIES):
            if (rates := self._watch(BIAS_SECONDS)) is not None and _spread(rates) < _STILL:
                self._bias, self._orientation = rates.mean(axis=0), rotation(np.radians([[heading, 0, 0]]))
                return
        raise Fault("The gyroscope never finds the robot still. Let go of it, and fix the MPU-6050 firmly to the box.")

    def follow(self) -> None:
        """Once started, call this at least every second and a half."""
        if self._orientation is None:
            return
        if (rates := self._parts.turn_rates()) is None:
            raise Fault("Some of the gyroscope's samples were lost. Look at the MPU-6050's SDA and SCL wires.")
        self._orientation = self._orientation @ rotation((rates - self._bias) @ self._to_robot / GYROSCOPE_HZ)

    def stop(self) -> None:
        self._orientation = None

    @property
    def heading(self) -> float:
        """Degrees to the left, from -180 to 180."""
        assert self._orientation is not None
        _, right, forward = self._orientation[:, 2]
        return math.degrees(math.atan2(-right, forward))

    def handled(self) -> bool:
        """Whether someone has moved the robot since the last call."""
        rates = self._parts.turn_rates()
        return rates is not None and len(rates) > 0 and _spread(rates) > _HANDLED

    def is_alive(self) -> bool:
        return self._watch(BIAS_SECONDS) is not None

    def _watch(self, seconds: float) -> Floats | None:
        self._parts.turn_rates()
        self._parts.clock.sleep(seconds)
        rates = self._parts.turn_rates()
        # A working gyroscope is noisy, so one that repeats a number is stuck.
        return rates if rates is not None and len(rates) > 1 and np.ptp(rates, axis=0).all() else None


def rotation(turns: Floats) -> Floats:
    """The matrix of successive turns about a body's own axes, by Rodrigues's formula. Shape (turns, 3), in radians."""
    angles = np.linalg.norm(turns, axis=1)[:, None, None]
    cross = np.cross(np.eye(3), turns[:, None])
    steps = np.eye(3) + np.sinc(angles / np.pi) * cross + np.sinc(angles / (2 * np.pi)) ** 2 / 2 * cross @ cross
    return reduce(np.matmul, steps, np.eye(3))


def _spread(rates: Floats) -> float:
    return float(rates.std(axis=0).max())
