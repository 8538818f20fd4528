"""Importing MuJoCo, which must be version 4.2 or later."""

from types import ModuleType

from toddle.core.errors import InputError, require

_OLDEST = (4, 2)


def import_mujoco() -> ModuleType:
    mujoco = require("mujoco", "biped")
    if tuple(map(int, mujoco.__version__.split(".")[:2])) < _OLDEST:
        raise InputError(
            f"toddle needs MuJoCo 4.2 or later, and this environment has {mujoco.__version__}. An upgrade in place "
            'breaks it, so run: pip uninstall mujoco && pip install "mujoco>=4.2"'
        )
    return mujoco
