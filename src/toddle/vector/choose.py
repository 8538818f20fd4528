"""Opening a task as a vector environment, on the fastest engine that plays this very task."""

from gymnasium.vector import AutoresetMode

from toddle.core.console import say
from toddle.core.errors import InputError
from toddle.engines.base import AuditFailure
from toddle.engines.shares import usable_cores
from toddle.lanes.llvm.symbols import MissingSymbolError
from toddle.tasks.task import Task
from toddle.tracing.errors import Untraceable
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
    if engine not in ("auto", "native", "gym"):
        raise InputError(f"The {engine} engine has no vector environment.")
    reason = None
    if engine != "gym":
        from toddle.vector.opening import open_compiled

        try:
            compiled = open_compiled(task.searched, num_envs, workers or usable_cores(), autoreset_mode, render_mode)
            if task.make_simpler:
                say(f'Compiled, {task.spec.label} has simpler contacts between its own parts. engine="gym" has all.')
            return compiled
        except (Untraceable, AuditFailure, MissingSymbolError) as error:
            reason = error.sentence if isinstance(error, Untraceable) else str(error)
        if engine == "native":
            raise InputError(f'The native engine cannot play {task.spec.name}. {reason} Use engine="auto".')
    envs = RealVectorEnv(task, num_envs, workers, autoreset_mode, render_mode)
    envs.engine_reason = reason
    return envs
