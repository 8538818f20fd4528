"""Parts and a person for `--rehearse`. Both are simulated, and so is their clock, so nothing takes real time."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from toddle.biped.body import GRAVITY, MOVE_SECONDS, SONAR_RANGE_MM, calibrated, chip_axes
from toddle.biped.pi.parts import RELEASED, Clock
from toddle.biped.pi.questions import Question
from toddle.core.arrays import Floats
from toddle.core.console import say

if TYPE_CHECKING:
    from toddle.biped.simulated import SimulatedBody

_MOVING = np.ones(1, bool)
_SETTLED_MOVES = 4
"""After this many moves with one command, nothing more happens."""
_TIPPED_FORWARD = GRAVITY * np.array([1, 0, -1]) / math.sqrt(2)
_NUDGE_DEGREES, _VISIBLE_DEGREES = 15, 1


class SimulatedClock:
    def __init__(self) -> None:
        self._now = 0.0

    def monotonic(self) -> float:
        return self._now

    def sleep(self, seconds: float, /) -> None:
        self._now += seconds


class SimulatedParts:
    """The physics advances in whole moves, whenever the clock has got ahead of it."""

    def __init__(self, body: "SimulatedBody") -> None:
        self.body, self.robot = body, body.robot
        self.clock: Clock = SimulatedClock()
        self.degrees: Sequence[float | None] = RELEASED
        self._angles = np.zeros(4)
        self.put_back()

    def put_back(self) -> None:
        """Stand the robot at its starting place."""
        self._reading, self._simulated_until = self.body.stand(), self.clock.monotonic()
        self.held: Floats | None = None
        """The acceleration while someone holds the robot."""

    def drive(self, degrees: Sequence[float | None]) -> None:
        self._catch_up()
        self.degrees, self._simulated_until = degrees, self.clock.monotonic()
        # A released servo's gears keep it where it is.
        for index, (servo, angle) in enumerate(zip(self.robot.joints, degrees, strict=True)):
            if angle is not None:
                self._angles[index] = servo.direction * (angle - servo.home)

    def acceleration(self) -> Floats:
        self._catch_up()
        felt = self._reading.acceleration[0] if self.held is None else self.held
        (order, signs), chip = chip_axes(self.robot.accelerometer), np.zeros(3)
        chip[order] = (felt - calibrated(chip, self.robot.accelerometer)) * signs
        return chip

    def ping(self) -> float:
        self._catch_up()
        distance = float(self._reading.sonar_mm[0])
        return distance if distance < SONAR_RANGE_MM[1] else math.inf

    def buzz(self, on: bool) -> None:
        """The simulated person comes at once."""
        if on:
            self.put_back()

    def answer(self, question: Question) -> str:
        """What a person who can see the robot would do and type."""
        servo, sent, answer = self.robot.joints[question.servo], self._angles[question.servo], ""
        if question.topic == "stand":
            self.put_back()
        elif question.topic in ("lift", "tip"):
            self.held = _TIPPED_FORWARD if question.topic == "tip" else np.array([GRAVITY, 0, 0])
        elif question.topic in ("buzzer", "moved", "direction"):
            answer = "y" if question.topic != "direction" or sent > 0 else "n"
        elif abs(gap := getattr(servo, question.topic) - servo.home - servo.direction * sent) >= _VISIBLE_DEGREES:
            answer = f"{np.clip(gap, -_NUDGE_DEGREES, _NUDGE_DEGREES):+.0f}"
        say(f"{question.text} {answer or '(Enter)'}")
        return answer

    def _catch_up(self) -> None:
        moves = round((self.clock.monotonic() - self._simulated_until) / MOVE_SECONDS)
        self._simulated_until += moves * MOVE_SECONDS
        for _ in range(min(moves, _SETTLED_MOVES) if self.held is None else 0):
            self._reading = self.body.move(self._angles[None], _MOVING)
