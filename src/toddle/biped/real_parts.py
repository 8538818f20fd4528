"""How real parts fall short of ideal ones, for rehearsals. Each is drawn from the rehearsal's seed."""

import numpy as np

from toddle.biped.body import GYROSCOPE_HZ
from toddle.biped.robot import SERVOS, Robot
from toddle.core.arrays import Floats

TYPICAL_DEGREES_PER_US = (0.08, 0.10)
"""Adafruit's driver says that 750 to 2250 µs typically gives 135 degrees, which is 0.09."""
STEEPEST_ECHO_DEGREES = (20.0, 35.0)
"""An estimate of the slant past which a flat wall reflects a ping away from an HC-SR04."""
_SERVOS, _SONAR, _GYROSCOPE = range(3)
# The MPU-6050's data sheet gives all but the drift, which is an estimate.
_MOST_BIAS, _NOISE = np.radians([20, 0.05])
_MOST_GAIN_ERROR = 0.03
_DRIFT = np.radians(0.01)
"""The standard deviation of the bias's change in one second, in rad/s."""


def with_real_servos(robot: Robot, seed: int) -> Robot:
    """`robot` with a typical scale for each servo that has none. Its joints have the same true degrees of room."""
    typical = np.random.default_rng([seed, _SERVOS]).uniform(*TYPICAL_DEGREES_PER_US, len(SERVOS))
    servos = {}
    for name, servo, degrees_per_us in zip(SERVOS, robot.joints, typical.tolist(), strict=True):
        if servo.degrees_per_us is None:
            room = np.array([servo.low - servo.home, servo.high - servo.home])
            low, high = (servo.home + room / (degrees_per_us * robot.servos.us_per_degree)).clip(0, 180).tolist()
            servos[name] = servo.model_copy(update={"degrees_per_us": degrees_per_us, "low": low, "high": high})
    return robot.model_copy(update=servos)


def steepest_echo_degrees(seed: int) -> float:
    return np.random.default_rng([seed, _SONAR]).uniform(*STEEPEST_ECHO_DEGREES)


class GyroscopeErrors:
    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng([seed, _GYROSCOPE])
        self._bias = self._random.uniform(-_MOST_BIAS, _MOST_BIAS, 3)
        self._gain = 1 + self._random.uniform(-_MOST_GAIN_ERROR, _MOST_GAIN_ERROR, 3)

    def read(self, rates: Floats) -> Floats:
        """What the chip makes of the next true rates. Both have shape (samples, 3)."""
        self._bias = self._bias + _DRIFT * np.sqrt(len(rates) / GYROSCOPE_HZ) * self._random.standard_normal(3)
        return self._gain * rates + self._bias + _NOISE * self._random.standard_normal(rates.shape)
