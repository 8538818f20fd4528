"""The table of engines."""

from importlib import import_module

from toddle.engines.base import Engine

ENGINES = {
    "native": "compiled.native:NativeEngine",
    "mujoco": "mujoco:MujocoEngine",
    "gym": "gym.engine:GymEngine",
    "cuda": "compiled.cuda:CudaEngine",
}
"""Each loads on first use."""


def engine_class(name: str) -> type[Engine]:
    module, _, member = ENGINES[name].partition(":")
    return getattr(import_module(f"toddle.engines.{module}"), member)


def usable_cores() -> int:
    from loky import cpu_count

    return cpu_count()
