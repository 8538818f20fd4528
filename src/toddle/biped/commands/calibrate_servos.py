"""Finding a servo's home, direction, scale and limits, with a person to watch it.

Only the servo in question is powered, and never while a question waits. Places are in the driver's degrees.
"""

import math
from typing import Any

import numpy as np

from toddle.biped import rules
from toddle.biped.commands.rig import Rig
from toddle.biped.pi.questions import Place, Question, answered, yes_or_no
from toddle.biped.robot import DEGREES_PER_US, SERVOS
from toddle.core.console import say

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
    """A servo's scale, from its pulses at two places a right angle apart, or half of one if there is no room.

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
