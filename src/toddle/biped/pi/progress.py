"""Progress toward the wall that the robot was set down facing, by sonar and gyroscope together.

A sonar alone pays for turning to a nearer wall, and loses a slanted one. So the gyroscope follows the heading, and the
robot faces the first wall again before each reading: it steps round on the spot, and twists its hips for the rest.
What slant is left can only lengthen a reading.
"""

import math

import numpy as np

from toddle.biped import rules
from toddle.biped.body import SONAR_BEAM_DEGREES, SONAR_RANGE_MM
from toddle.biped.pi.body import HOME, FloorBody

START_DEGREES = 15.0
"""A robot that is turned further than this from the wall has to be put straight before a scored trial."""
MEASURABLE_DEGREES = 20.0
"""If the twist leaves the box turned further than this, an echo may come from another wall."""
# One step to the left: lean on a foot, turn both hips, lean on the other foot, and straighten them.
_LEAN, _OTHER_LEAN, _SWIVEL = np.array([[0, 12, 0, 30], [0, -30, 0, -12], [-15, 0, 15, 0]])
_STEP_LEFT = np.array([_LEAN, _LEAN + _SWIVEL, _SWIVEL, _OTHER_LEAN + _SWIVEL, _OTHER_LEAN, HOME])
_STEP_RIGHT = _STEP_LEFT[:, rules.SERVO_MIRROR.sources] * rules.SERVO_MIRROR.signs
_MOST_STEPS, _SQUARE_DEGREES = 6, 10.0
"""A step turns the simulated bodies by 10 to 25 degrees, and shifts them by up to 7 mm, so only a few are made."""
_HIPS = np.array([1, 0, 1, 0])
_MOST_TWIST_DEGREES, _TWISTS = 45.0, 3
_HIP_DEGREES_PER_DEGREE = 1.8
"""The feet slip one way as the box turns the other."""


class Progress:
    def __init__(self, body: FloorBody) -> None:
        self._body = body
        self.heading = 0.0
        """Degrees to the left of the wall between trials, or NaN after one that was cut short."""
        self._start_mm = math.nan

    @property
    def facing_wall(self) -> bool:
        return abs(self.heading) <= START_DEGREES

    def begin(self) -> None:
        """Call it while the robot stands at home."""
        self._body.gyroscope.start(self._body.robot.accelerometer, self.heading)
        self.heading = math.nan
        self._start_mm = self._wall_mm()

    def finish(self) -> float:
        """Millimetres gained since `begin`, or NaN if that cannot be measured. It leaves the robot standing at home."""
        self._body.settle(HOME)
        if not math.isnan(self._start_mm):
            self._step_round()
        gained = self._start_mm - self._wall_mm()
        self.heading = self._body.gyroscope.heading
        self._body.gyroscope.stop()
        return gained

    def _step_round(self) -> None:
        """Stop early if a step does not help, or the robot falls or nears a wall."""
        body, before = self._body, math.inf
        for _ in range(_MOST_STEPS):
            heading = body.gyroscope.heading
            if not _SQUARE_DEGREES < abs(heading) < before:
                break
            before = abs(heading)
            for angles in _STEP_RIGHT if heading > 0 else _STEP_LEFT:
                reading = body.move(angles[None], np.ones(1, bool))
                if reading.fallen[0] or reading.sonar_mm[0] < rules.NEAR_WALL_MM:
                    before = 0
                    break
            body.gyroscope.follow()
        if before < math.inf:
            body.settle(HOME)

    def _wall_mm(self) -> float:
        body, twist = self._body, 0.0
        low, high = body.robot.limits()[:, _HIPS > 0].clip(-_MOST_TWIST_DEGREES, _MOST_TWIST_DEGREES)
        for _ in range(_TWISTS):
            heading = body.gyroscope.heading
            wanted = float(np.clip(twist + _HIP_DEGREES_PER_DEGREE * heading, low.max(), high.min()))
            if abs(heading) <= SONAR_BEAM_DEGREES / 2 or wanted == twist:
                break
            twist = wanted
            body.settle(twist * _HIPS)
        reading = body.look() if abs(body.gyroscope.heading) <= MEASURABLE_DEGREES else None
        if twist:
            body.settle(HOME)
        if reading is None or reading.fallen[0] or reading.sonar_mm[0] >= SONAR_RANGE_MM[1]:
            return math.nan
        return float(reading.sonar_mm[0])
