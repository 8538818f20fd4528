"""What `check` and `calibrate` ask of a person."""

import sys
from collections.abc import Callable
from typing import Literal, NamedTuple

from toddle.core.errors import InputError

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
    """1 or -1 if the servo will be turned no further up, or down."""


Ask = Callable[[Question], str | None]
"""Gives what was typed, or None if nobody is there."""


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
