"""One real robot as a Body. Whatever a policy asks, its servos stay within the limits in robot.toml."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from toddle.biped.body import MOVE_SECONDS, SONAR_RANGE_MM, Flags, Reading, calibrated, tipped
from toddle.biped.pi.gyroscope import Gyroscope
from toddle.biped.pi.parts import RELEASED, Fault, LostEcho, Parts, sleep_until
from toddle.biped.pi.signals import undisturbed
from toddle.biped.robot import Robot
from toddle.core.arrays import Floats
from toddle.core.errors import RunError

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
        """The median of three pings in a row that agree. The end of SONAR_RANGE_MM means that nothing is in range."""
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
        """Bring the distance up to date, or give the reason why not."""
        try:
            self._sonar_mm, self._lost = float(np.clip(self.parts.ping(), *SONAR_RANGE_MM)), 0
        except LostEcho as silence:
            self._lost += 1
            return silence
        return None

    def _fallen(self, acceleration: Floats) -> bool:
        """A stride can jolt one reading, so a second has to agree."""
        if not tipped(acceleration):
            return False
        self.clock.sleep(_JOLT_SECONDS)
        return bool(tipped(self.acceleration()))

    def _reading(self, acceleration: Floats, fallen: bool) -> Reading:
        return Reading(acceleration[None], np.array([self._sonar_mm]), np.array([fallen]))
