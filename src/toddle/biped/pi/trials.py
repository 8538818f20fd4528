"""Trials on the floor. One with a bad reading is repeated, never scored, and between them the servos are released."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from toddle.biped import rules
from toddle.biped.body import MOVE_SECONDS, SONAR_RANGE_MM
from toddle.biped.pi.body import HOME, SETTLE_SECONDS, FloorBody
from toddle.biped.pi.operator import PATIENCE_SECONDS, TURNED, call_operator, obstacle
from toddle.biped.pi.parts import Fault, LostEcho
from toddle.biped.pi.progress import Progress
from toddle.biped.pi.signals import undisturbed
from toddle.core.arrays import Floats
from toddle.core.console import say
from toddle.policy.policy import Policy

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
"""Gives a simulated robot's true place: millimetres forward and to the left, and degrees to the left."""


class Trial(NamedTuple):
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
        self._progress, self._locate = Progress(body) if fitness == "progress" else None, locate
        self.metrics = _METRICS + (("measured",) if self._progress else ()) + (_TRUE_METRICS if locate else ())
        """The names of each trial's metrics."""

    @property
    def seconds(self) -> float:
        """About how long one takes: the moves, standing before and after them, and the careful readings."""
        return self._moves * MOVE_SECONDS + (7 if self._progress else 3) * SETTLE_SECONDS

    def play(self, policy: Policy, keep: Callable[[Trial], None] = lambda trial: None) -> Trial:
        """`keep` is given the result as soon as there is one, and no signal interrupts it."""
        kept: list[Trial] = []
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

    def _walk(self, policy: Policy, episode: rules.Episode) -> Trial:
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
        return Trial(fitness, metrics | truth, np.array(seen))

    def _measure_again(self, episode: rules.Episode) -> None:
        """One ping in mid-stride is good enough to watch for the wall, but not to score by or to stop for."""
        if self._progress and episode.live[0]:
            return
        distance = self._body.distance_mm()
        if not episode.live[0] and distance > WALKING_ROOM_MM:
            raise LostEcho("The sonar saw a wall that is not there. Look at its ground and ECHO wires.")
        episode.reading = episode.reading._replace(sonar_mm=np.array([distance]))

    def _check_servos_work(self) -> None:
        """The robot ended still. Their driver runs off the Pi, so only rocking tells whether the servos have power."""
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
    """Between two true places, along and across the heading at the first."""
    forward, left, turn = end - start
    travel = complex(forward, left) * np.exp(-1j * np.radians(start[2]))
    return dict(zip(_TRUE_METRICS, map(float, (travel.real, travel.imag, (turn + 180) % 360 - 180)), strict=True))
