"""Parts and a person for `--rehearse`. Both are simulated, and so is their clock, so nothing takes real time.

The parts fall short of ideal ones as real parts do, in ways that are drawn from the rehearsal's seed.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import numpy as np

from toddle.biped.pi.camera import NoCamera
from toddle.biped.pi.operator import Question
from toddle.biped.pi.parts import RELEASED, PartsClock
from toddle.biped.robot import SERVOS, Robot
from toddle.biped.rules.body import GRAVITY, GYROSCOPE_HZ, MOVE_SECONDS, SONAR_RANGE_MM, calibrated, chip_axes
from toddle.biped.rules.eye import Frame
from toddle.core.arrays import Floats
from toddle.core.console import say

if TYPE_CHECKING:
    from toddle.biped.simulation.simulated import SimulatedBody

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
    """Return `robot` with a typical scale for each servo that has none. Its joints keep their true degrees of room."""
    typical = np.random.default_rng([seed, _SERVOS]).uniform(*TYPICAL_DEGREES_PER_US, len(SERVOS))
    servos = {}
    for name, servo, degrees_per_us in zip(SERVOS, robot.joints, typical.tolist(), strict=True):
        if servo.degrees_per_us is None:
            room = np.array([servo.low - servo.home, servo.high - servo.home])
            low, high = (servo.home + room / (degrees_per_us * robot.servos.us_per_degree)).clip(0, 180).tolist()
            servos[name] = servo.changed(degrees_per_us=degrees_per_us, low=low, high=high)
    return robot.changed(**servos)


def steepest_echo_degrees(seed: int) -> float:
    return np.random.default_rng([seed, _SONAR]).uniform(*STEEPEST_ECHO_DEGREES)


class GyroscopeErrors:
    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng([seed, _GYROSCOPE])
        self._bias = self._random.uniform(-_MOST_BIAS, _MOST_BIAS, 3)
        self._gain = 1 + self._random.uniform(-_MOST_GAIN_ERROR, _MOST_GAIN_ERROR, 3)

    def read(self, rates: Floats) -> Floats:
        """Return what the chip makes of the next true rates. Both have shape (samples, 3)."""
        self._bias = self._bias + _DRIFT * np.sqrt(len(rates) / GYROSCOPE_HZ) * self._random.standard_normal(3)
        return self._gain * rates + self._bias + _NOISE * self._random.standard_normal(rates.shape)


_MOVING = np.ones(1, bool)
_SETTLED_MOVES = 4
"""After this many moves with one command, nothing more happens."""
_TIPPED_FORWARD = GRAVITY * np.array([1, 0, -1]) / math.sqrt(2)
_NUDGE_DEGREES, _VISIBLE_DEGREES = 15, 1
_STILL = np.zeros((round(MOVE_SECONDS * GYROSCOPE_HZ), 3))
_CARRIED = np.sin(np.linspace(0, 2 * np.pi, len(_STILL)))[:, None] * (0, 1, 0)
"""Rates of turn, in rad/s, as someone picks the robot up and sets it down."""
_PLACED_BALL = np.array([[0.375, 0.0]])
_QUEUED_MOVES = 5
"""The MPU-6050 holds 170 samples of its gyroscope."""


class SimulatedClock:
    def __init__(self) -> None:
        self._now = 0.0

    def monotonic(self) -> float:
        return self._now

    def sleep(self, seconds: float, /) -> None:
        self._now += seconds


class SimulatedParts:
    """The physics advances in whole moves, whenever the clock has got ahead of it."""

    def __init__(self, body: SimulatedBody, seed: int) -> None:
        """`body.robot` is the truth about the robot, which a robot file may not know."""
        self.body, self.robot = body, body.robot
        body.choose(np.array([seed], np.uint64))
        if body.version > 1:
            body.steepest_echo_degrees = steepest_echo_degrees(seed)
        self.clock: PartsClock = SimulatedClock()
        self.degrees: Sequence[float | None] = RELEASED
        self._angles, self._gyroscope = np.zeros(4), GyroscopeErrors(seed)
        self._turns: deque[Floats] = deque(maxlen=_QUEUED_MOVES + 1)
        self._marked_angle = 0.0
        self.put_back()

    def put_back(self) -> None:
        """Stand the robot at its starting place."""
        self._reading, self._simulated_until = self.body.stand(), self.clock.monotonic()
        self._turns.append(_CARRIED)
        self.held: Floats | None = None
        """The acceleration while someone holds the robot."""

    def locate(self) -> Floats:
        """Return where the robot truly is: millimetres forward and to the left, and degrees to the left."""
        return np.concatenate(list(self.body.truth().values()))

    def drive(self, degrees: Sequence[float | None]) -> None:
        self._catch_up()
        self.degrees, self._simulated_until = degrees, self.clock.monotonic()
        # A released servo's gears keep it where it is.
        for index, (servo, scale, angle) in enumerate(
            zip(self.robot.joints, self.robot.scales(), degrees, strict=True)
        ):
            if angle is not None:
                self._angles[index] = servo.direction * scale * (angle - servo.home)

    def acceleration(self) -> Floats:
        self._catch_up()
        felt = self._reading.acceleration[0] if self.held is None else self.held
        (order, signs), chip = chip_axes(self.robot.accelerometer), np.zeros(3)
        chip[order] = (felt - calibrated(chip, self.robot.accelerometer)) * signs
        return chip

    def turn_rates(self) -> Floats | None:
        self._catch_up()
        turns = list(self._turns)
        self._turns.clear()
        if len(turns) > _QUEUED_MOVES:
            return None
        rates = np.concatenate([_STILL[:0], *turns])
        (order, signs), chip = chip_axes(self.robot.accelerometer), np.zeros_like(rates)
        chip[:, order] = rates * signs
        return self._gyroscope.read(chip)

    def ping(self) -> float:
        self._catch_up()
        distance = float(self._reading.sonar_mm[0])
        return distance if distance < SONAR_RANGE_MM[1] else math.inf

    def buzz(self, on: bool) -> None:
        """The simulated person comes at once."""
        if on:
            self.put_back()

    @contextmanager
    def camera(self) -> Iterator[Callable[[], Frame]]:
        """Yield a function that renders the latest frame, as `pi_camera` does. The body needs a stage."""
        from toddle.biped.sight.own_view import OwnView
        from toddle.tasks.renderer import NoOpenGL

        def frame() -> Frame:
            self._catch_up()
            return view.frame(self.body, 0)

        try:
            view = OwnView(self.robot)
        except NoOpenGL as error:
            raise NoCamera(f"The rehearsal has no camera: {error}") from error
        with closing(view):
            yield frame

    def ball_mm(self) -> float:
        """Return how far the ball truly is from the point between the ankles."""
        return float(self.body.ball_mm(self.body.between_feet())[0])

    def answer(self, question: Question) -> str:
        """Return what a person who can see the robot would do and type."""
        answer = ""
        if question.topic == "stand":
            self.put_back()
        elif question.topic in ("camera", "again"):
            answer = "y" if question.topic == "camera" else "n"
        elif question.topic in ("face wall", "place ball"):
            assert self.body.scene
            self.body.scene = self.body.scene._replace(ball_m=_PLACED_BALL if question.topic == "place ball" else None)
            self.put_back()
        elif question.topic in ("lift", "tip"):
            self.held = _TIPPED_FORWARD if question.topic == "tip" else np.array([GRAVITY, 0, 0])
        elif question.topic in ("buzzer", "moved", "direction"):
            answer = "y" if question.topic != "direction" or self._angles[question.servo] > 0 else "n"
        elif question.topic == "room":
            answer = "y" if self._has_room(question.servo, 90) else "n"
        elif abs(gap := self._turn_wanted(question)) >= _VISIBLE_DEGREES:
            answer = f"{np.clip(gap, -_NUDGE_DEGREES, _NUDGE_DEGREES):+.0f}"
        say(f"{question.text} {answer or '(Enter)'}")
        return answer

    def _turn_wanted(self, question: Question) -> float:
        """Return the true degrees to turn toward longer pulses, or 0 once the servo will go no further."""
        servo, scale = self.robot.joints[question.servo], self.robot.scales()[question.servo]
        angle = servo.direction * self._angles[question.servo]
        low, high = (np.array([servo.low, servo.high]) - servo.home) * scale
        if question.topic == "mark":
            self._marked_angle = angle
        goals = {
            "home": 0,
            "mark": max(low, -45),
            "square": self._marked_angle + 90,
            "diagonal": self._marked_angle + 45 * self._has_room(question.servo, 45),
            "low": max(low, -45),
            "high": min(high, 45),
        }
        at_end = question.end * (gap := goals[question.topic] - angle) > 0
        return 0.0 if at_end else float(gap)

    def _has_room(self, index: int, degrees: float) -> bool:
        """Return whether a servo can turn so far up from its mark, and stay short of the longest pulse."""
        servo, scale = self.robot.joints[index], self.robot.scales()[index]
        return self._marked_angle + degrees <= (min(servo.high + 2, 178) - servo.home) * scale

    def _catch_up(self) -> None:
        moves = round((self.clock.monotonic() - self._simulated_until) / MOVE_SECONDS)
        self._simulated_until += moves * MOVE_SECONDS
        simulated = min(moves, _SETTLED_MOVES) if self.held is None else 0
        for _ in range(simulated):
            self._reading = self.body.move(self._angles[None], _MOVING)
            self._turns.append(self.body.turn_rates())
        self._turns.extend([_STILL] * (moves - simulated))
