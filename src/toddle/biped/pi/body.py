"""One real robot as a Body, with its heading. Whatever a policy asks, its servos keep to the limits in robot.toml."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

import numpy as np

from toddle.biped.pi.parts import RELEASED, Fault, LostEcho, Parts, sleep_until
from toddle.biped.pi.signals import undisturbed
from toddle.biped.robot import Accelerometer, Robot
from toddle.biped.rules.body import (
    GYROSCOPE_HZ,
    MOVE_SECONDS,
    SONAR_RANGE_MM,
    Flags,
    Reading,
    calibrated,
    chip_axes,
    tipped,
)
from toddle.core.arrays import Floats
from toddle.core.errors import RunError

BIAS_SECONDS = 0.6
_BIAS_TRIES = 5
_STILL, _HANDLED = math.radians(1), math.radians(10)
"""Standard deviations of the rates, in rad/s. The chip's own noise is 0.05 degrees a second."""
_CROSS_MATRICES = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)
"""Each row is the matrix of the cross product with one axis."""


class Gyroscope:
    """Follows the robot's heading by adding up the chip's rates of turn."""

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
        """The heading in degrees to the left, from -180 to 180."""
        assert self._orientation is not None
        _, right, forward = self._orientation[:, 2]
        return math.degrees(math.atan2(-right, forward))

    def handled(self) -> bool:
        """Return whether someone has moved the robot since the last call."""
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
    """Return the matrix of successive turns about a body's axes (Rodrigues's formula). Shape (turns, 3), in radians."""
    angles = np.linalg.norm(turns, axis=1)[:, None, None]
    cross = (turns @ _CROSS_MATRICES).reshape(-1, 3, 3)
    steps = np.eye(3) + np.sinc(angles / np.pi) * cross + np.sinc(angles / (2 * np.pi)) ** 2 / 2 * cross @ cross
    return reduce(np.matmul, steps, np.eye(3))


def _spread(rates: Floats) -> float:
    return float(rates.std(axis=0).max())


HOME = np.zeros(4)
SETTLE_SECONDS = 0.6
"""The time that the body takes to stop rocking."""
_PING_LEAD_SECONDS = 0.07
"""A move's ping starts this long before its end, so that even a lost echo does not delay the beat."""
_LATE_SECONDS = 0.05
"""A move that starts later than this gets its full time, and the beat goes on from there."""
_JOLT_SECONDS = 0.2
_MOST_LOST_ECHOES = 2
"""The echoes that may be lost in a row. After another move, an unseen wall could be within reach."""
_MOST_PINGS = 10
_AGREEMENT_MM = 30.0
_RELEASE_TRIES = 5


class FloorBody:
    def __init__(self, robot: Robot, parts: Parts) -> None:
        self.robot, self.parts, self.clock = robot, parts, parts.clock
        self.gyroscope = Gyroscope(parts)
        self.recent: deque[Floats] = deque(maxlen=4)
        """The accelerations after the last few moves."""
        self._beat, self._sonar_mm, self._lost = -math.inf, SONAR_RANGE_MM[1], 0
        self._powered = False

    def stand(self) -> Reading:
        self.settle(HOME)
        self.recent.clear()
        return self.look()

    def move(self, angles: Floats, moving: Flags) -> Reading:
        # Each beat is counted from the last, not from now, so that the time between moves does not add up.
        now = self.clock.monotonic()
        self._beat = (self._beat if now - self._beat < _LATE_SECONDS else now) + MOVE_SECONDS
        self._aim(angles[0])
        self.gyroscope.follow()
        sleep_until(self.clock, self._beat - _PING_LEAD_SECONDS)
        silence = self._ping()
        sleep_until(self.clock, self._beat)
        self.recent.append(acceleration := self.acceleration())
        fallen = self._fallen(acceleration)
        if silence and self._lost > _MOST_LOST_ECHOES and not fallen:
            raise silence
        return self._reading(acceleration, fallen)

    def look(self) -> Reading:
        """Read the sensors with care, moving nothing."""
        acceleration = self.acceleration()
        if not (fallen := self._fallen(acceleration)):
            self._sonar_mm, self._lost = self.distance_mm(), 0
        return self._reading(acceleration, fallen)

    def settle(self, angles: Floats) -> None:
        self._aim(angles)
        self.gyroscope.follow()
        self.clock.sleep(SETTLE_SECONDS)
        self.gyroscope.follow()

    def nudge(self, servo: int, degrees: float) -> None:
        """Power one servo alone. Calibration finds the limits with this, so they do not apply."""
        self._drive([float(degrees) if index == servo else None for index in range(len(HOME))])
        self.clock.sleep(MOVE_SECONDS)

    def acceleration(self) -> Floats:
        return calibrated(self.parts.acceleration(), self.robot.accelerometer)

    def distance_mm(self) -> float:
        """Return the median of three pings in a row that agree. SONAR_RANGE_MM's end means that nothing is in range."""
        pings: list[float] = []
        for _ in range(_MOST_PINGS):
            silence = self._ping()
            pings += [] if silence else [self._sonar_mm]
            if len(last := pings[-3:]) == 3 and np.ptp(last) <= _AGREEMENT_MM:
                return float(np.median(last))
        raise silence or LostEcho(
            "The sonar's readings do not agree. Face a flat, hard wall squarely, and look at its ground and ECHO wires."
        )

    @contextmanager
    def powered(self) -> Iterator[None]:
        """The servos are released when the block ends, however it ends."""
        try:
            yield
        finally:
            self.release()

    def release(self) -> None:
        """Servos hold their torque after the program has gone, unless they are told not to."""
        with undisturbed():
            self.gyroscope.stop()
            for tries_left in reversed(range(_RELEASE_TRIES)):
                try:
                    if self._powered:
                        self.parts.drive(RELEASED)
                    self._powered = False
                    return
                except Fault as fault:
                    if not tries_left:  # not a Fault, which would be tried again
                        raise RunError(f"{fault} The servos may still be powered: switch their supply off.") from fault
                    self.clock.sleep(_JOLT_SECONDS)

    def _drive(self, degrees: Sequence[float | None]) -> None:
        self._powered = True
        self.parts.drive(degrees)

    def _aim(self, angles: Floats) -> None:
        self._drive(self.robot.servo_degrees(angles).tolist())

    def _ping(self) -> LostEcho | None:
        """Bring the distance up to date, or return the reason why not."""
        try:
            self._sonar_mm, self._lost = float(np.clip(self.parts.ping(), *SONAR_RANGE_MM)), 0
        except LostEcho as silence:
            self._lost += 1
            return silence
        return None

    def _fallen(self, acceleration: Floats) -> bool:
        """Return whether the robot is down. A stride can jolt one reading, so a second has to agree."""
        if not tipped(acceleration):
            return False
        self.clock.sleep(_JOLT_SECONDS)
        return bool(tipped(self.acceleration()))

    def _reading(self, acceleration: Floats, fallen: bool) -> Reading:
        return Reading(acceleration[None], np.array([self._sonar_mm]), np.array([fallen]))
