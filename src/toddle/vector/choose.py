"""Opening a task as a vector environment, on the fastest engine that plays this very task."""

from gymnasium.vector import AutoresetMode

from toddle.core.errors import InputError
from toddle.tasks.task import Task
from toddle.vector.base import TaskVectorEnv
from toddle.vector.real import RealVectorEnv


def open_vector(
    task: Task,
    num_envs: int,
    engine: str = "auto",
    workers: int | None = None,
    autoreset_mode: AutoresetMode = AutoresetMode.NEXT_STEP,
    render_mode: str | None = None,
) -> TaskVectorEnv:
    """Open the vector environment on the engine of that name, or for `auto` on the fastest."""
    if engine not in ("auto", "gym"):
        raise InputError(f"The {engine} engine has no vector environment.")
    return RealVectorEnv(task, num_envs, workers, autoreset_mode, render_mode)
