"""The person who looks after the robot: calling them, waiting for them, and asking them questions."""

import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from toddle.biped import rules
from toddle.biped.pi.body import FloorBody
from toddle.biped.pi.parts import LostEcho, Parts
from toddle.biped.rules.body import SONAR_RANGE_MM, Reading
from toddle.core.console import say
from toddle.core.errors import InputError, RunError

PATIENCE_SECONDS = 600.0
TURNED = "The robot has turned. Pick it up, and set it down square to the wall."
_BEEP_SECONDS, _BETWEEN_BEEPS_SECONDS = 0.15, 5.0
_LOOK_SECONDS = 0.3
_STILL_LOOKS = 5
"""So many looks take about two seconds, in which hands get clear of the robot."""
_STILL_ACCELERATION, _STILL_MM = 0.6, 30.0


def beep(parts: Parts) -> None:
    parts.buzz(True)
    try:
        parts.clock.sleep(_BEEP_SECONDS)
    finally:
        parts.buzz(False)


def obstacle(reading: Reading, room_mm: float, needs_wall: bool) -> str | None:
    """Return what a person has to do before the robot can start, if anything."""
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


Place = Literal["home", "mark", "square", "diagonal", "low", "high"]
"""Where a servo is to be turned. "square" and "diagonal" are 90 and 45 degrees from the "mark"."""
CameraTopic = Literal["camera", "face wall", "place ball", "again"]
Topic = Literal["lift", "stand", "tip", "buzzer", "moved", "direction", "room"] | Place | CameraTopic


class Question(NamedTuple):
    """A person needs only the text. The rest lets a rehearsal answer."""

    text: str
    topic: Topic
    servo: int = 0
    end: int = 0
    """This is 1 or -1 if the servo will be turned no further up, or down."""


Ask = Callable[[Question], str | None]
"""A function that returns what was typed, or None if nobody is there."""


def ask_at_keyboard(question: Question) -> str | None:
    print(question.text, end=" ", file=sys.stderr, flush=True)
    try:
        return input().strip()
    except EOFError:
        print(file=sys.stderr)
        return None


def yes_or_no(ask: Ask, question: Question) -> bool | None:
    while (answer := ask(question._replace(text=f"{question.text} [y/n]"))) is not None:
        if answer.lower() in ("y", "yes", "n", "no"):
            return answer.lower().startswith("y")
    return None


def answered[T](answer: T | None) -> T:
    if answer is None:
        raise InputError(
            "Calibration needs someone to answer its questions. Run it in a terminal. Nothing was written."
        )
    return answer
