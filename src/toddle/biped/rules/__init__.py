"""The rules of Shepherd's experiment (2021): what a policy sees, how it moves, and the fitness. Any Body obeys them."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box

from toddle.biped.robot import SERVOS, VERSION, VISION_TABLES, Robot
from toddle.biped.rules.body import ACCELEROMETER_RANGE, GRAVITY, Body, Flags, Reading
from toddle.core.arrays import Arrays, Floats
from toddle.policy.mirror import Mirror, Reflection

MOVE_DEGREES = 30.0
DEAD_ZONE = 0.1
"""An action this near to zero holds its servo still."""
STANDING_TOLERANCE = 2.0
NEAR_WALL_MM = 100.0

INPUTS = (
    *(f"{name.replace('_', ' ')}: degrees from home" for name in SERVOS),
    *(f"acceleration {way}: m/s^2" for way in ("up", "right", "forward")),
)
OUTPUTS = tuple(
    f"{name.replace('_', ' ')}: past {DEAD_ZONE:g} either way, turn {MOVE_DEGREES:g} degrees that way"
    for name in SERVOS
)
"""What each number of an observation, and of an action, is."""
SERVO_MIRROR = Reflection(sources=(2, 3, 0, 1), signs=(-1, -1, -1, -1))
INPUT_MIRROR = Reflection(sources=(*SERVO_MIRROR.sources, 4, 5, 6), signs=(*SERVO_MIRROR.signs, 1, -1, 1))


def spaces() -> tuple[Box, Box]:
    """Observations are four joint angles in degrees from home, then the acceleration's x, y and z in m/s².

    Actions are one number a servo. Neither depends on the robot, so a policy fits any calibration.
    """
    extent = np.array([180] * 4 + [ACCELEROMETER_RANGE] * 3, np.float32)
    return Box(-extent, extent), Box(-1.0, 1.0, (4,))


def details(
    robot: Robot,
    version: int = VERSION,
    sees: bool = False,
    inputs: Reflection = INPUT_MIRROR,
    outputs: Reflection = SERVO_MIRROR,
) -> dict[str, Any]:
    """Return what runs and policies store about their robot, as `TaskSpec.details`.

    The camera and the ball are left out unless the robot `sees`, so that a walk resumes after they are calibrated.
    """
    low, high = extent = reach(robot.limits())
    # Half a stride lasts as long as the widest joint takes to swing from end to end.
    steps = max(round((high - low).max() / MOVE_DEGREES), 1)
    mirror = Mirror(steps=steps, inputs=inputs, outputs=outputs)
    stored = robot.model_dump(mode="json", exclude_none=True, exclude=set() if sees else set(VISION_TABLES))
    stored["version"] = version
    return {"robot": stored, "reach": extent.tolist(), "mirror": mirror.model_dump(mode="json")}


def body_version(stored_details: Mapping[str, Any]) -> int:
    """Return which simulated bodies a stored run or policy met.

    In version 1 all turn by exactly the angle asked for.
    """
    robot = stored_details.get("robot")
    return 1 if isinstance(robot, Mapping) and robot.get("version") == 1 else VERSION


def reach(limits: Floats) -> Floats:
    """Return the furthest angles that whole moves get to inside `Robot.limits()`. Both have shape (2, 4).

    A policy has only met the angles of the robot it evolved on, so on another it should keep within both reaches.
    """
    return np.trunc(np.round(limits / MOVE_DEGREES, 9)) * MOVE_DEGREES + 0.0


def moved(angles: Floats, actions: Floats, limits: Floats) -> Floats:
    """Return the joint angles after `actions`, shape (robots, 4). A move that would pass a limit is not made."""
    wanted = angles + MOVE_DEGREES * np.sign(actions) * (np.abs(actions) > DEAD_ZONE)
    return np.where((limits[0] <= wanted) & (wanted <= limits[1]), wanted, angles)


def tilt(acceleration: Floats) -> Floats:
    """Return how far x and y are from their standing values, in m/s², added together."""
    return np.abs(acceleration[..., 0] - GRAVITY) + np.abs(acceleration[..., 1])


def standing(acceleration: Floats) -> Flags:
    """Return whether robots are upright enough to start."""
    return (np.abs(acceleration[..., :2] - (GRAVITY, 0)) <= STANDING_TOLERANCE).all(axis=-1)


class Episode:
    """One trial of each of a body's robots. The caller counts the moves, and the fitness is valid after any of them.

    A robot's trial ends early when it falls or comes near a wall. Every array has one row a robot.
    """

    carried: ClassVar[tuple[str, ...]] = ("angles", "changes", "start_mm")
    """The arrays that one move hands to the next, beside `moves`. A compiled episode keeps them in its state."""

    def __init__(self, body: Body, limits: Floats) -> None:
        self._body, self._reach = body, reach(limits)
        self.reading = body.stand()
        self.start_mm = self.reading.sonar_mm
        robots = len(self.start_mm)
        self.angles: Floats = np.zeros((robots, 4))
        self.changes = np.zeros((robots, 4), int)
        self.moves = np.zeros(robots, int)
        self.live: Flags = np.ones(robots, bool)

    def observe(self) -> Floats:
        """Return the observations as float32, shape (robots, 7)."""
        return np.concatenate([self.angles, self.reading.acceleration], axis=1).astype(np.float32)

    def step(self, actions: Floats) -> None:
        """Make one move. `actions` has shape (robots, 4)."""
        live = self.live
        angles = np.where(live[:, None], moved(self.angles, actions, self._reach), self.angles)
        new, old = self._body.move(angles, live), self.reading
        self.reading = Reading(
            np.where(live[:, None], new.acceleration, old.acceleration),
            np.where(live, new.sonar_mm, old.sonar_mm),
            np.where(live, new.fallen, old.fallen),
        )
        self.changes += angles != self.angles
        self.moves += live
        self.angles = angles
        self.live = live & ~self.reading.fallen & (self.reading.sonar_mm >= NEAR_WALL_MM)

    def terms(self) -> dict[str, Floats]:
        """Return the three parts of the fitness."""
        return {
            "sonar_gain_mm": self.start_mm - self.reading.sonar_mm,
            "servo_changes": self.changes.sum(axis=1, dtype=float),
            "tilt": tilt(self.reading.acceleration),
        }

    def fitness(self) -> Floats:
        """Return the millimetres gained by sonar, plus servo changes, minus tilt, and never below 0.

        A fall scores 0, as in the paper's code: a sonar that faces the floor would show a large gain.
        """
        gain, changes, tilted = self.terms().values()
        return np.maximum(gain + changes - tilted, 0) * ~self.reading.fallen

    def asymmetry(self) -> Floats:
        """Return 0 if each servo has moved as often as its twin on the other leg, and 1 if no twin of a mover has."""
        left, right = self.changes[:, :2], self.changes[:, 2:]
        return np.abs(left - right).sum(axis=1) / np.maximum(self.changes.sum(axis=1), 1)


class MeasuredWalk(Episode):
    """An episode that also measures how the robot walks, so that a map can tell one gait from another."""

    carried = (*Episode.carried, "angle_sums")

    def __init__(self, body: Body, limits: Floats) -> None:
        super().__init__(body, limits)
        self.angle_sums: Floats = np.zeros(self.angles.shape)

    def step(self, actions: Floats) -> None:
        live = self.live
        super().step(actions)
        self.angle_sums = self.angle_sums + np.where(live[:, None], self.angles, 0)

    def measures(self) -> Arrays:
        """Return each servo's moves, and the mean degrees that the toes point out and the feet's outer edges rise."""
        changes = {f"{name}_changes": self.changes[:, index] for index, name in enumerate(SERVOS)}
        outward = (self.angle_sums[:, :2] - self.angle_sums[:, 2:]) / (2 * np.maximum(self.moves, 1))[:, None]
        return changes | {"toe_out_degrees": outward[:, 0], "edge_up_degrees": outward[:, 1]}
