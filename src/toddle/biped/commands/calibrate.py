"""`toddle robot calibrate`: each servo's home, direction, scale and limits, and how the accelerometer is mounted.

Only the servo in question is powered, and never while a question waits. Its places are in the driver's degrees.
"""

import math
import shutil
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from toddle.biped import rules
from toddle.biped.commands.options import CalibrateOptions
from toddle.biped.commands.rig import ROBOT_FILE, Rig, rigged, robot_to_walk
from toddle.biped.pi.body import HOME
from toddle.biped.pi.operator import Place, Question, answered, yes_or_no
from toddle.biped.robot import DEGREES_PER_US, SERVOS, Accelerometer, Robot
from toddle.biped.rules.body import GRAVITY, chip_axes
from toddle.core.arrays import Floats
from toddle.core.console import say, silenced
from toddle.core.errors import InputError
from toddle.core.files import replacing
from toddle.core.outputs import check_replaceable
from toddle.core.validation import parse

_READINGS, _READING_SECONDS = 20, 0.05
_UNSTEADY = 0.5
"""The standard deviation, in m/s², of a robot that is not still."""
_REHEARSAL_FILE = Path("rehearsal.toml")
"""A rehearsal's findings must never pass for a real robot's."""


def calibrate_robot(**options: Any) -> Path:
    """Calibrate the servos, accelerometer and camera with a person's help, and return the new file."""
    # A walk is spared the vision step's libraries.
    from toddle.biped.commands.calibrate_camera import calibrate_camera, with_any_camera

    chosen = parse(CalibrateOptions, options)
    own = chosen.robot or ROBOT_FILE
    out = chosen.out or (_REHEARSAL_FILE if chosen.rehearse else own)
    robot = Robot.load(own if own.exists() or (chosen.robot and own != out) else None)
    if chosen.camera_only:
        # Writing the file would make its default limits look calibrated.
        robot = robot_to_walk(chosen)
    check_replaceable(out, chosen.force, is_own=is_robot_file)
    with silenced(chosen.quiet):
        with rigged(robot, chosen) as rig:
            robot = calibrate_camera(rig, robot) if chosen.camera_only else with_any_camera(rig, calibrate(rig))
        save(robot, out)
    return out


def calibrate(rig: Rig) -> Robot:
    """Return the rig's robot, with what was found in place of its old calibration."""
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
    return rig.body.robot.changed(accelerometer=mounting)


def is_robot_file(path: Path) -> bool:
    try:
        Robot.load(path)
    except InputError:
        return False
    return True


def save(robot: Robot, path: Path) -> None:
    """Write the robot's file. An old one, which may hold the user's own comments, is kept under a free name."""
    if path.exists():
        names = (path.with_name(f"{path.name}.bak{copy if copy > 1 else ''}") for copy in count(1))
        with replacing(backup := next(name for name in names if not name.exists())) as file, path.open("rb") as old:
            shutil.copyfileobj(old, file)
        say(f"The old file is now {backup}.")
    with replacing(path.resolve()) as file:
        file.write(robot.toml().encode())


def _mounting(rig: Rig) -> Accelerometer | None:
    """Return how the accelerometer is mounted, or None if the readings do not tell.

    Gravity shows which axis is up, and tipping which is forward. The chip's axes are right-handed.
    """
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
    """Return the chip's mean reading, or NaN if the robot moved."""
    answered(rig.ask(question))
    readings = []
    for _ in range(_READINGS):
        rig.body.clock.sleep(_READING_SECONDS)
        readings.append(rig.body.parts.acceleration())
    return np.mean(readings, axis=0) * (1 if np.std(readings, axis=0).max() < _UNSTEADY else np.nan)


def _nearest_axis(vector: Floats) -> Floats:
    return np.sign(vector) * (np.arange(3) == np.abs(vector).argmax())


LARGEST_NUDGE = 20
WIDEST_LIMIT_DEGREES = 45.0
"""The widest angle from home. Limits are found one joint at a time, and wider ones could let the two feet meet."""
_GOALS = {
    "hip": ("the toes point straight ahead", "Did the toes turn to the robot's own left?"),
    "ankle": ("the foot is level", "Did the foot's left edge rise, as the robot would see it?"),
}
_UNTOUCHED = "or until just before anything touches"


def home_and_direction(rig: Rig, index: int) -> dict[str, Any]:
    goal, which_way = _GOALS[SERVOS[index].partition("_")[2]]
    home = _steer(rig, index, "home", f"until {goal}", rig.body.robot.joints[index].home, (0, 180))
    way = 1 if home <= 90 else -1
    _turn(rig, index, home + way * LARGEST_NUDGE / 2)
    positive = answered(yes_or_no(rig.ask, Question(which_way, "direction", index)))
    _turn(rig, index, home)
    return {"home": home, "direction": way if positive else -way}


def degrees_per_us(rig: Rig, index: int, home: float) -> float | None:
    """Return a servo's scale, from its pulses at two places a right angle apart, or half of one if there is no room.

    A joint that has not even that keeps the scale that it had.
    """
    while True:
        mark = _steer(rig, index, "mark", f"down by about half a right angle, {_UNTOUCHED}", home, (0, home))
        room = Question("Note the line of the foot's edge. Has it room to turn up by a right angle?", "room", index)
        if answered(yes_or_no(rig.ask, room)):
            angle, end = 90, _steer(rig, index, "square", "up until it is square to that line", mark, (mark, 180))
        else:
            goal = "up by half a right angle (fold the paper's corner), or not at all if it has no room"
            angle, end = 45, _steer(rig, index, "diagonal", goal, mark, (mark, 180))
        _turn(rig, index, home)
        pulse_us = (end - mark) * rig.body.robot.servos.us_per_degree
        if end == mark and angle == 45:
            say("This servo's scale is left as it was.")
            return rig.body.robot.joints[index].degrees_per_us
        if end == 180:
            say("The pulses ran out before the angle could be seen. Once more: start lower, or answer n.")
        elif DEGREES_PER_US[0] * pulse_us <= angle <= DEGREES_PER_US[1] * pulse_us:
            return round(angle / pulse_us, 4)
        else:
            say(f"No servo turns by {angle} degrees in {pulse_us:.0f} microseconds of pulse. Once more.")


def limits(rig: Rig, index: int, home: float, degrees_per_us: float | None) -> dict[str, float]:
    scale = degrees_per_us * rig.body.robot.servos.us_per_degree if degrees_per_us else 1.0
    widest = math.floor(10 * WIDEST_LIMIT_DEGREES / scale) / 10
    while True:
        advice = f"as far as it will go, {_UNTOUCHED}"
        low = _steer(rig, index, "low", f"down {advice}", home, (max(home - widest, 0), home), scale)
        high = _steer(rig, index, "high", f"up {advice}", home, (home, min(home + widest, 180)), scale)
        _turn(rig, index, home)
        if low < high:
            break
        say("A servo needs some room to turn. Once more.")
    if min(home - low, high - home) * scale < rules.MOVE_DEGREES:
        say(f"A move is {rules.MOVE_DEGREES:g} degrees, so this joint will not move both ways from home.")
    return {"low": low, "high": high}


def _steer(
    rig: Rig, index: int, place: Place, goal: str, start: float, bounds: tuple[float, float], scale: float = 1
) -> float:
    """Turn a servo as the person types, and give the place that they accept. A typed degree is 1 / `scale` of those."""
    name, degrees = SERVOS[index].replace("_", " "), start
    while True:
        _turn(rig, index, degrees)
        end = (degrees >= bounds[1]) - (degrees <= bounds[0])
        so_far = f"{(degrees - start) * scale:+z.0f} so far" + (", the furthest" if end and degrees != start else "")
        if not (typed := answered(rig.ask(Question(f"Turn the {name} {goal} ({so_far}):", place, index, end)))):
            return round(degrees, 1)
        try:
            nudge = float(typed)
        except ValueError:
            nudge = math.inf
        if abs(nudge) <= LARGEST_NUDGE:
            degrees = float(np.clip(degrees + nudge / scale, *bounds))
        else:
            say(f"Type how far to turn, from -{LARGEST_NUDGE} to +{LARGEST_NUDGE}, or Enter alone to accept.")


def _turn(rig: Rig, index: int, degrees: float) -> None:
    with rig.body.powered():
        rig.body.nudge(index, degrees)
