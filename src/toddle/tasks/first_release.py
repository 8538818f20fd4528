"""Going on with a run that the first release began."""

from dataclasses import replace

from toddle.core.errors import InputError
from toddle.tasks.task import Independence, Task


def check_first_release(task: Task, engine: str) -> str | None:
    """Refuse a task whose stored returns were wrong. Otherwise say how going on differs, if it does."""
    if engine == "gym" and task.independence is not Independence.FULL:
        raise InputError(f"This run's stored returns are wrong. {task.independence_note} Start a new run.")
    return None


def with_first_release_seeds(task: Task) -> Task:
    """The task with the 64-bit seeds that the run began with, so that it goes on as an unbroken run would."""
    return replace(task, seed_bits=64)
