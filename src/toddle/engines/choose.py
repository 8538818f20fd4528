"""The table of engines, and which one `auto` means."""

from importlib import import_module

from toddle.core.errors import InputError
from toddle.engines.base import Engine, Workload
from toddle.tasks.task import Task

ENGINES = {
    "cuda": "compiled.cuda:CudaEngine",
    "native": "compiled.native:NativeEngine",
    "mujoco": "mujoco:MujocoEngine",
    "gym": "gym.engine:GymEngine",
}
"""Fastest first. Each loads on first use."""


def engine_class(name: str) -> type[Engine]:
    module, _, member = ENGINES[name].partition(":")
    return getattr(import_module(f"toddle.engines.{module}"), member)


def usable_cores() -> int:
    from loky import cpu_count

    return cpu_count()


def open_engine(task: Task, name: str, workers: int | None, workload: Workload | None = None) -> Engine:
    """The engine of that name, or for `auto` the fastest that plays this very task."""
    workers = workers or usable_cores()
    if name == "auto":
        name = next(name for name in ENGINES if engine_class(name).suits(task, workers, workload))
    elif obstacle := engine_class(name).obstacle(task):
        raise InputError(f"The {name} engine cannot play {task.spec.name}: {obstacle}. Use --engine auto.")
    return engine_class(name)(task, workers)
