"""The table of engines."""

from importlib import import_module

from toddle.engines.base import Engine

ENGINES = {
    "native": "toddle.engines.compiled.native:NativeEngine",
    "mujoco": "toddle.biped.engines.mujoco:MujocoEngine",
    "gym": "toddle.engines.gym.engine:GymEngine",
    "cuda": "toddle.engines.compiled.cuda:CudaEngine",
}
"""Each loads on first use."""


def engine_class(name: str) -> type[Engine]:
    module, _, member = ENGINES[name].partition(":")
    return getattr(import_module(module), member)


def usable_cores() -> int:
    from loky import cpu_count

    return cpu_count()
