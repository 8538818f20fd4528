"""The table of engines."""

from pkgutil import resolve_name

from toddle.core.kinds import own_engines
from toddle.engines.base import Engine

ENGINES = {
    "native": "toddle.engines.compiled.native:NativeEngine",
    "gym": "toddle.engines.gym.engine:GymEngine",
    "cuda": "toddle.engines.compiled.cuda:CudaEngine",
}
"""Each engine loads on first use. A kind of task may bring more."""


def engine_class(name: str) -> type[Engine]:
    return resolve_name((ENGINES | own_engines())[name])


def usable_cores() -> int:
    from loky import cpu_count

    return cpu_count()
