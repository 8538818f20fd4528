"""`toddle robot calibrate`: each servo's home, direction, scale and limits, and how the accelerometer is mounted."""

import shutil
from itertools import count
from pathlib import Path

import numpy as np

from toddle.biped.body import GRAVITY, chip_axes
from toddle.biped.commands.calibrate_servos import LARGEST_NUDGE, degrees_per_us, home_and_direction, limits
from toddle.biped.commands.rig import Rig
from toddle.biped.pi.body import HOME
from toddle.biped.pi.questions import Question, answered
from toddle.biped.robot import SERVOS, Accelerometer, Robot
from toddle.core.arrays import Floats
from toddle.core.console import say
from toddle.core.errors import InputError
from toddle.core.files import replacing
from toddle.core.validation import parse

_READINGS, _READING_SECONDS = 20, 0.05
_UNSTEADY = 0.5
"""The standard deviation, in m/s², of a robot that is not still."""


def calibrate(rig: Rig) -> Robot:
    """The rig's robot, with what was found in place of its old calibration."""
    found = rig.body.robot.model_dump()
    rig.body.parts.acceleration()  # a fault should not come only after all the servos' questions
    say("You need a right angle, such as the corner of a sheet of paper.")
    say(f"To turn a servo, type degrees from -{LARGEST_NUDGE} to +{LARGEST_NUDGE}. Enter alone accepts its place.")
    answered(rig.ask(Question("Prop the robot up with its feet off the floor, then press Enter.", "lift")))
    for index, name in enumerate(SERVOS):
        found[name] |= home_and_direction(rig, index)
    for index, name in enumerate(SERVOS):
        servo = found[name]
        servo["degrees_per_us"] = degrees_per_us(rig, index, servo["home"])
        servo |= limits(rig, index, servo["home"], servo["degrees_per_us"])
    rig.body.robot = parse(Robot, found)
    with rig.body.powered():
        rig.body.settle(HOME)
    while not (mounting := _mounting(rig)):
        say("Those readings were not of a still robot, first upright and then tipped forward. Once more.")
    return rig.body.robot.model_copy(update={"accelerometer": mounting})


def is_robot_file(path: Path) -> bool:
    try:
        Robot.load(path)
    except InputError:
        return False
    return True


def save(robot: Robot, path: Path) -> None:
    """The file that it replaces, which may hold the user's own comments, is kept beside it under a free name."""
    if path.exists():
        names = (path.with_name(f"{path.name}.bak{copy if copy > 1 else ''}") for copy in count(1))
        with replacing(backup := next(name for name in names if not name.exists())) as file, path.open("rb") as old:
            shutil.copyfileobj(old, file)
        say(f"The old file is now {backup}.")
    with replacing(path.resolve()) as file:
        file.write(robot.toml().encode())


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
        f"{'-' if axis.sum() < 0 else ''}{'xyz'[np.abs(axis).argmax()]}"
        for axis in (up, np.cross(forward, up), forward)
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
    answered(rig.ask(question))
    readings = []
    for _ in range(_READINGS):
        rig.body.clock.sleep(_READING_SECONDS)
        readings.append(rig.body.parts.acceleration())
    return np.mean(readings, axis=0) * (1 if np.std(readings, axis=0).max() < _UNSTEADY else np.nan)


def _nearest_axis(vector: Floats) -> Floats:
    return np.sign(vector) * (np.arange(3) == np.abs(vector).argmax())
