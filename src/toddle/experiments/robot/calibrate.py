"""`toddle robot calibrate`: find each servo's home, direction and limits, and how the accelerometer is mounted.

Only the servo in question is powered, and never while a question waits.
"""

import math
import shutil
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from toddle.biped import rules
from toddle.biped.body import GRAVITY, chip_axes
from toddle.biped.pi.body import HOME
from toddle.biped.pi.questions import Question, Topic, yes_or_no
from toddle.biped.robot import SERVOS, Accelerometer, Robot
from toddle.core.arrays import Floats
from toddle.core.console import say
from toddle.core.errors import InputError
from toddle.core.files import replacing
from toddle.core.validation import parse
from toddle.experiments.robot.rig import Rig

_LARGEST_NUDGE = 20
_READINGS, _READING_SECONDS = 20, 0.05
_UNSTEADY = 0.5
"""The standard deviation, in m/s², of a robot that is not still."""
_GOALS = {
    "hip": ("the toes point straight ahead", "Did the toes turn to the robot's own left?"),
    "ankle": ("the foot is level", "Did the foot's left edge rise, as the robot would see it?"),
}

T = TypeVar("T")


def calibrate(rig: Rig) -> Robot:
    """The rig's robot, with what was found in place of its old calibration."""
    found = rig.body.robot.model_dump()
    rig.body.parts.acceleration()  # a fault should not come only after all the servos' questions
    say(f"To turn a servo, type degrees from -{_LARGEST_NUDGE} to +{_LARGEST_NUDGE}. Enter alone accepts its place.")
    _answered(rig.ask(Question("Hold the robot with its feet off the floor, then press Enter.", "lift")))
    for index, name in enumerate(SERVOS):
        found[name] |= _home_and_direction(rig, index)
    for index, name in enumerate(SERVOS):
        found[name] |= _limits(rig, index, found[name]["home"])
    rig.body.robot = parse(Robot, found)
    with rig.body.powered():
        rig.body.settle(HOME)
    while not (mounting := _mounting(rig)):
        say("Those readings were not of a still robot, first upright and then tipped forward. Once more.")
    return rig.body.robot.model_copy(update={"accelerometer": mounting})


def save(robot: Robot, path: Path) -> None:
    """The file that it replaces, which may hold the user's own comments, is kept beside it."""
    if path.exists():
        with replacing(backup := path.with_name(f"{path.name}.bak")) as file, path.open("rb") as old:
            shutil.copyfileobj(old, file)
        say(f"The old file is now {backup}.")
    with replacing(path) as file:
        file.write(robot.toml().encode())


def _home_and_direction(rig: Rig, index: int) -> dict[str, Any]:
    goal, which_way = _GOALS[SERVOS[index].partition("_")[2]]
    home = _steer(rig, index, "home", f"until {goal}", rig.body.robot.joints[index].home, (0, 180))
    way = 1 if home <= 90 else -1
    _turn(rig, index, home + way * _LARGEST_NUDGE / 2)
    positive = _answered(yes_or_no(rig.ask, Question(which_way, "direction", index)))
    _turn(rig, index, home)
    return {"home": home, "direction": way if positive else -way}


def _limits(rig: Rig, index: int, home: float) -> dict[str, float]:
    while True:
        advice = "to 45 from home, or until just before anything touches"
        low = _steer(rig, index, "low", f"down {advice}", home, (0, home))
        high = _steer(rig, index, "high", f"up {advice}", home, (home, 180))
        _turn(rig, index, home)
        if low < high:
            break
        say("A servo needs some room to turn. Once more.")
    if min(home - low, high - home) < rules.MOVE_DEGREES:
        say(f"A move is {rules.MOVE_DEGREES:g} degrees, so this joint will not move both ways from home.")
    return {"low": low, "high": high}


def _steer(rig: Rig, index: int, topic: Topic, goal: str, degrees: float, bounds: tuple[float, float]) -> float:
    name = SERVOS[index].replace("_", " ")
    while True:
        _turn(rig, index, degrees)
        if not (typed := _answered(rig.ask(Question(f"Turn the {name} {goal} (now {degrees:g}):", topic, index)))):
            return degrees
        try:
            nudge = float(typed)
        except ValueError:
            nudge = math.inf
        if abs(nudge) <= _LARGEST_NUDGE:
            degrees = float(np.clip(round(degrees + nudge, 1), *bounds))
        else:
            say(f"Type how far to turn, from -{_LARGEST_NUDGE} to +{_LARGEST_NUDGE}, or Enter alone to accept.")


def _turn(rig: Rig, index: int, degrees: float) -> None:
    with rig.body.powered():
        rig.body.nudge(index, degrees)


def _mounting(rig: Rig) -> Accelerometer | None:
    """Gravity shows which axis is up, and tipping which is forward. The chip's axes are right-handed."""
    standing = _steady_reading(rig, Question("Stand the robot on a level floor, let go, then press Enter.", "stand"))
    tipped = _steady_reading(rig, Question("Tip it forward by about 45 degrees, hold it, then press Enter.", "tip"))
    up = _nearest_axis(standing)
    change = (standing - tipped) * (up == 0)
    if not np.abs(change).max() > GRAVITY / 3:
        return None
    forward = _nearest_axis(change)
    axes = [
        f"{'-' * bool(axis.sum() < 0)}{'xyz'[np.abs(axis).argmax()]}" for axis in (up, np.cross(forward, up), forward)
    ]
    mounted = rig.body.robot.accelerometer.model_dump() | {"axes": axes}
    order, signs = chip_axes(parse(Accelerometer, mounted))
    try:
        return parse(Accelerometer, mounted | {"standing": (standing[order] * signs).round(2).tolist()})
    except InputError:
        say("The chip has to be mounted square to the box.")
        return None


def _steady_reading(rig: Rig, question: Question) -> Floats:
    """The chip's mean reading, or NaN if the robot moved."""
    _answered(rig.ask(question))
    readings = []
    for _ in range(_READINGS):
        rig.body.clock.sleep(_READING_SECONDS)
        readings.append(rig.body.parts.acceleration())
    return np.mean(readings, axis=0) * (1 if np.std(readings, axis=0).max() < _UNSTEADY else np.nan)


def _nearest_axis(vector: Floats) -> Floats:
    return np.sign(vector) * (np.arange(3) == np.abs(vector).argmax())


def _answered(answer: T | None) -> T:
    if answer is None:
        raise InputError(
            "Calibration needs someone to answer its questions. Run it in a terminal. Nothing was written."
        )
    return answer
