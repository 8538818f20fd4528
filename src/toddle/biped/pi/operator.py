"""Calling the person who looks after the robot, and waiting for them."""

from collections import deque
from contextlib import suppress

import numpy as np

from toddle.biped import rules
from toddle.biped.body import SONAR_RANGE_MM, Reading
from toddle.biped.pi.body import FloorBody
from toddle.biped.pi.parts import LostEcho, Parts
from toddle.core.console import say
from toddle.core.errors import RunError

PATIENCE_SECONDS = 600.0
TURNED = "The robot has turned. Pick it up, and set it down square to the wall."
_BEEP_SECONDS, _BETWEEN_BEEPS_SECONDS = 0.15, 5.0
_LOOK_SECONDS = 0.3
_STILL_LOOKS = 5
"""About two seconds, in which hands get clear of the robot."""
_STILL_ACCELERATION, _STILL_MM = 0.6, 30.0


def beep(parts: Parts) -> None:
    parts.buzz(True)
    try:
        parts.clock.sleep(_BEEP_SECONDS)
    finally:
        parts.buzz(False)


def obstacle(reading: Reading, room_mm: float, needs_wall: bool) -> str | None:
    """What a person has to do before the robot can start, if anything."""
    if reading.fallen[0]:
        return "The robot has fallen. Stand it up, square to the wall."
    if not rules.standing(reading.acceleration[0]):
        return "The robot is not upright. Stand it on both feet; if it stands already, run toddle robot calibrate."
    if reading.sonar_mm[0] < room_mm:
        return f"The robot is too near the wall. Move it back to more than {room_mm / 1000:g} m, square to it."
    if needs_wall and reading.sonar_mm[0] >= SONAR_RANGE_MM[1]:
        return f"The sonar finds no wall. Face the robot squarely to one within {SONAR_RANGE_MM[1] / 1000:g} m."
    return None


def call_operator(
    body: FloorBody, request: str, room_mm: float, needs_wall: bool, needs_handling: bool, give_up: float
) -> None:
    """Beep until the robot is ready and has been left alone, or the clock reaches `give_up`.

    A robot that has only turned looks ready, so `needs_handling` also waits until the gyroscope has felt it moved.
    """
    say(request)
    clock, next_beep = body.clock, body.clock.monotonic()
    looks: deque[np.ndarray] = deque(maxlen=_STILL_LOOKS)
    if needs_handling:
        body.gyroscope.handled()  # what it felt before the call does not count
    while clock.monotonic() < give_up:
        if not looks and clock.monotonic() >= next_beep:
            beep(body.parts)
            next_beep = clock.monotonic() + _BETWEEN_BEEPS_SECONDS
        clock.sleep(_LOOK_SECONDS)
        reading = None
        with suppress(LostEcho):  # a hand is in the way
            reading = body.look()
        needs_handling = needs_handling and not body.gyroscope.handled()
        if needs_handling or reading is None or obstacle(reading, room_mm, needs_wall):
            looks.clear()
            continue
        looks.append(np.append(reading.acceleration / _STILL_ACCELERATION, reading.sonar_mm / _STILL_MM))
        if len(looks) == _STILL_LOOKS and np.ptp(looks, axis=0).max() <= 1:
            return
    raise RunError(f"The robot was not made ready in {PATIENCE_SECONDS / 60:g} minutes. {request}")
