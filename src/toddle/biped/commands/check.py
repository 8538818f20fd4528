"""`toddle robot check`: try each part, and say which wire to look at."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from toddle.biped import rules
from toddle.biped.commands.options import RobotOptions
from toddle.biped.commands.rig import Rig, rigged, robot_file
from toddle.biped.pi.body import HOME
from toddle.biped.pi.camera import CameraFault, NoCamera
from toddle.biped.pi.operator import Question, beep, yes_or_no
from toddle.biped.pi.parts import RELEASED, Fault
from toddle.biped.robot import SERVOS, Robot
from toddle.biped.rules.body import GRAVITY, SONAR_RANGE_MM
from toddle.core.console import say, silenced
from toddle.core.validation import parse

_WIGGLE_DEGREES = 10.0
_FRAMES = 5
"""So many frames are enough to tell a frozen camera."""


class Finding(NamedTuple):
    part: str
    works: bool | None
    """Whether the part works, or None if it could not be confirmed."""
    detail: str


Verdict = tuple[bool | None, str]


def check_robot(**options: Any) -> list[dict[str, Any]]:
    """Try each part. Return each one's `part`, `works` (None if unconfirmed) and `detail`."""
    chosen = parse(RobotOptions, options)
    with silenced(chosen.quiet), rigged(Robot.load(robot_file(chosen)), chosen) as rig:
        return [finding._asdict() for finding in check(rig)]


def check(rig: Rig) -> Iterator[Finding]:
    yield (driver := _finding("servo driver", partial(_driver, rig)))
    for part, test in (("accelerometer", _accelerometer), ("sonar", _sonar), ("buzzer", _buzzer)):
        yield _finding(part, partial(test, rig))
    if driver.works:
        text = f"Each servo will go to its home and turn {_WIGGLE_DEGREES:g} degrees. Lift the robot, then press Enter."
        rig.ask(Question(text, "lift"))
    for index, name in enumerate(SERVOS):
        part = name.replace("_", " ")
        untried = Finding(part, None, "Not tried: its driver has to work first.")
        yield _finding(part, partial(_servo, rig, index)) if driver.works else untried
    try:
        yield Finding("camera", True, _camera(rig))
    except (NoCamera, CameraFault) as fault:
        if isinstance(fault, CameraFault) or rig.body.robot.camera.fitted:
            yield Finding("camera", False, str(fault))
        else:
            say(f"No camera was checked, and walking needs none. {fault}")


def _finding(part: str, test: Callable[[], Verdict]) -> Finding:
    try:
        return Finding(part, *test())
    except Fault as fault:
        return Finding(part, False, str(fault))


def _driver(rig: Rig) -> Verdict:
    rig.body.parts.drive(RELEASED)
    return True, f"It answers at {rig.body.robot.servos.address:#x}."


def _accelerometer(rig: Rig) -> Verdict:
    size = np.linalg.norm(rig.body.parts.acceleration())
    if abs(size - GRAVITY) > rules.STANDING_TOLERANCE:
        return False, f"It reads {size:.1f} m/s², not {GRAVITY:.1f}. Keep the robot still; if it was, replace the chip."
    if not rig.body.gyroscope.is_alive():
        return False, "Its gyroscope gives no samples, or always the same one. Replace the chip."
    if rules.standing(rig.body.acceleration()):
        return True, f"It reads {size:.1f} m/s², and says that the robot is upright."
    return True, f"It reads {size:.1f} m/s², but not upright. If the robot is, run toddle robot calibrate."


def _sonar(rig: Rig) -> Verdict:
    if (distance := rig.body.distance_mm()) >= SONAR_RANGE_MM[1]:
        return None, "It answers, but finds nothing in range. Face it squarely to a wall and check again."
    return True, f"It finds something {distance:,.0f} mm ahead."


def _buzzer(rig: Rig) -> Verdict:
    beep(rig.body.parts)
    wires = f"Look at its + on GPIO{rig.body.robot.pins.buzzer} and its ground. It has to be an active buzzer."
    return _confirmed(rig, Question("Did the buzzer beep?", "buzzer"), "It beeps.", wires)


def _servo(rig: Rig, index: int) -> Verdict:
    body, name = rig.body, SERVOS[index].replace("_", " ")
    with body.powered():
        for turn in (0, _WIGGLE_DEGREES, -_WIGGLE_DEGREES, 0):
            body.nudge(index, body.robot.servo_degrees(HOME + turn)[index])
    wires = (
        f"Look at its plug on channel {body.robot.joints[index].channel}, with the brown wire on GND, and at the "
        "servos' supply on V+. If another servo moved, swap their plugs."
    )
    return _confirmed(rig, Question(f"Did the {name} move, and nothing else?", "moved", index), "It moves.", wires)


def _camera(rig: Rig) -> str:
    from toddle.biped.sight.pixels import PixelEye  # A walk is spared the vision step's libraries.

    with rig.camera() as frame:
        eye = PixelEye(rig.body.robot, lambda _: frame())
        *_, sight = (eye.look(np.ones(1, bool)) for _ in range(_FRAMES))
    bearing = sight.ball_bearing[0]
    ball = f"the ball {abs(bearing):.0f} degrees to the {'left' if bearing > 0 else 'right'}"
    return f"It sends new frames, and sees {ball if sight.ball_seen[0] else 'no ball'}."


def _confirmed(rig: Rig, question: Question, good: str, bad: str) -> Verdict:
    answer = yes_or_no(rig.ask, question)
    return answer, {True: good, False: bad, None: "It was driven, but nobody answered whether it worked."}[answer]
