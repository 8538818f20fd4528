"""What `check` and `calibrate` ask of a person."""

import sys
from collections.abc import Callable
from typing import Literal, NamedTuple

Topic = Literal["lift", "stand", "tip", "buzzer", "moved", "direction", "home", "low", "high"]


class Question(NamedTuple):
    """A person needs only the text. The rest lets a rehearsal answer."""

    text: str
    topic: Topic
    servo: int = 0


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
