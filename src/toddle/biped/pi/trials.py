"""Trials on the floor. One with a bad reading is repeated, never scored, and between them the servos are released."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from toddle.biped import rules
from toddle.biped.pi.body import HOME, SETTLE_SECONDS, FloorBody
from toddle.biped.pi.operator import PATIENCE_SECONDS, TURNED, call_operator, obstacle
from toddle.biped.pi.parts import Fault, LostEcho
from toddle.biped.pi.signals import undisturbed
from toddle.biped.rules.body import MOVE_SECONDS, SONAR_BEAM_DEGREES, SONAR_RANGE_MM
from toddle.core.arrays import Floats
from toddle.core.console import say
from toddle.policy.policy import Policy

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


class WallProgress:
    """Measures progress toward the wall that the robot was set down facing, by sonar and gyroscope together.

    A sonar alone rewards turning to a nearer wall, and loses a slanted one. So the gyroscope follows the heading, and
    the robot faces the first wall again before each reading: it steps round on the spot, and twists its hips for the
    rest. What slant is left can only lengthen a reading.
    """

    def __init__(self, body: FloorBody) -> None:
        self._body = body
        self.heading = 0.0
        """The degrees turned to the left of the wall between trials, or NaN after one that was cut short."""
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
        """Return the millimetres gained since `begin`, or NaN if unmeasured. It leaves the robot standing at home."""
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


TRIES = 3
SCORING_ROOM_MM = 600.0
"""The distance from the wall as a trial begins, so that the wall cuts no good trial short."""
WALKING_ROOM_MM = 2 * rules.NEAR_WALL_MM
_METRICS = ("sonar_gain_mm", "servo_changes", "tilt", "asymmetry", "fallen")
_TRUE_METRICS = ("distance_mm", "sideways_mm", "heading_degrees")
_LEANS = rules.MOVE_DEGREES * np.array([[0, -1, 0, 0], [0, 0, 0, 1]])
"""Each ankle in turn presses its foot's outer edge down. Swinging both from side to side would topple the robot."""
_STIR = 0.5
"""The change in acceleration, in m/s², that shows a move. Rocking the ankles gives about 2, and noise about 0.2."""

Fitness = Literal["progress", "paper"]
Locate = Callable[[], Floats]
"""A function that returns a simulated robot's true place: mm forward and to the left, and degrees to the left."""


class FloorTrial(NamedTuple):
    fitness: float
    metrics: dict[str, float]
    observations: Floats
    """What the policy acted on, shape (moves, 7)."""


class Trials:
    def __init__(
        self, body: FloorBody, reach: Floats, moves: int, scored: bool, fitness: Fitness, locate: Locate | None = None
    ) -> None:
        """A `scored` trial needs a wall in range, room to walk, and servos that are seen to work."""
        self._body, self._reach, self._moves, self._scored = body, rules.reach(reach), moves, scored
        self._room_mm = SCORING_ROOM_MM if scored else WALKING_ROOM_MM
        self._progress, self._locate = WallProgress(body) if fitness == "progress" else None, locate
        self.metrics = _METRICS + (("measured",) if self._progress else ()) + (_TRUE_METRICS if locate else ())
        """The names of each trial's metrics."""

    @property
    def seconds(self) -> float:
        """About how long one takes: the moves, standing before and after them, and the careful readings."""
        return self._moves * MOVE_SECONDS + (7 if self._progress else 3) * SETTLE_SECONDS

    def play(self, policy: Policy, keep: Callable[[FloorTrial], None] = lambda trial: None) -> FloorTrial:
        """Play one trial. `keep` is given the result as soon as there is one, and no signal interrupts it."""
        kept: list[FloorTrial] = []
        for tries_left in reversed(range(TRIES)):
            try:
                with self._body.powered():
                    if not kept:
                        trial = self._walk(policy, self._start())
                        with undisturbed():
                            keep(trial)
                        kept.append(trial)
                    self._body.settle(HOME)
                break
            except Fault as fault:
                if not tries_left:
                    raise
                say(f"{fault} Trying again.")
        return kept[0]

    def sonar_works(self) -> bool:
        try:
            self._body.distance_mm()
        except LostEcho:
            return False
        return True

    def _start(self) -> rules.Episode:
        body, progress, give_up = self._body, self._progress, self._body.clock.monotonic() + PATIENCE_SECONDS
        while True:
            episode = rules.Episode(body, self._reach)
            turned = self._scored and progress is not None and not progress.facing_wall
            if not (request := obstacle(episode.reading, self._room_mm, self._scored)) and not turned:
                break
            body.release()
            call_operator(body, request or TURNED, self._room_mm, self._scored, turned, give_up)
            if progress:
                progress.heading = 0.0
        if progress:
            progress.heading = progress.heading if self._scored else 0.0
            progress.begin()
        return episode

    def _walk(self, policy: Policy, episode: rules.Episode) -> FloorTrial:
        policy.reset()
        seen: list[Floats] = []
        start_mm, began = episode.reading.sonar_mm[0], self._locate() if self._locate else None
        while episode.live[0] and len(seen) < self._moves:
            seen.append(episode.observe()[0])
            episode.step(policy.act(seen[-1])[None])
        truth = _travel(began, self._locate()) if self._locate and began is not None else {}
        fallen = bool(episode.reading.fallen[0])
        if not fallen:
            self._measure_again(episode)
            if self._scored and np.ptp(self._body.recent, axis=0).max() < _STIR:
                self._check_servos_work()
        measures = episode.terms() | {"asymmetry": episode.asymmetry(), "fallen": episode.reading.fallen}
        metrics = {name: float(measures[name][0]) for name in _METRICS}
        if self._progress:
            gained = 0.0 if fallen else self._progress.finish()
            measured = not math.isnan(gained)
            fitness = gained if measured else 0.0
            metrics |= {"sonar_gain_mm": fitness, "measured": float(measured)}
        else:
            fitness = float(episode.fitness()[0])
            measured = max(start_mm, episode.reading.sonar_mm[0]) < SONAR_RANGE_MM[1]
        if not (measured or self._scored):
            fitness = metrics["sonar_gain_mm"] = np.nan
        return FloorTrial(fitness, metrics | truth, np.array(seen))

    def _measure_again(self, episode: rules.Episode) -> None:
        """One ping in mid-stride is good enough to watch for the wall, but not to score by or to stop for."""
        if self._progress and episode.live[0]:
            return
        distance = self._body.distance_mm()
        if not episode.live[0] and distance > WALKING_ROOM_MM:
            raise LostEcho("The sonar saw a wall that is not there. Look at its ground and ECHO wires.")
        episode.reading = episode.reading._replace(sonar_mm=np.array([distance]))

    def _check_servos_work(self) -> None:
        """Rock a robot that ended still. The servos' driver runs off the Pi, so only that shows if they have power."""
        leans = _LEANS.clip(*self._reach)
        if not leans.any():
            return
        readings = []
        for lean in leans:
            self._body.settle(HOME)
            self._body.settle(lean)
            readings.append(self._body.acceleration())
        if np.ptp(readings, axis=0).max() < _STIR:
            raise Fault("The servos do not move the robot. Charge their battery, and look at V+ on the servo driver.")


def _travel(start: Floats, end: Floats) -> dict[str, float]:
    """Return the travel between two true places, along and across the heading at the first."""
    forward, left, turn = end - start
    travel = complex(forward, left) * np.exp(-1j * np.radians(start[2]))
    return dict(zip(_TRUE_METRICS, map(float, (travel.real, travel.imag, (turn + 180) % 360 - 180)), strict=True))
