"""Loading a MuJoCo that is new enough, keeping its warnings quiet, and telling which geoms collide."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from toddle.core.errors import InputError, require

OLDEST_MUJOCO = "4.2"


def is_too_old(mujoco: ModuleType) -> bool:
    return list(map(int, mujoco.__version__.split(".")[:2])) < list(map(int, OLDEST_MUJOCO.split(".")))


def import_mujoco() -> ModuleType:
    if is_too_old(mujoco := require("mujoco", "biped")):
        raise InputError(
            f"toddle needs MuJoCo {OLDEST_MUJOCO} or later, and this environment has {mujoco.__version__}. An upgrade "
            f'in place breaks it, so run: pip uninstall mujoco && pip install "mujoco>={OLDEST_MUJOCO}"'
        )
    return mujoco


@contextmanager
def no_mujoco_log() -> Iterator[None]:
    """Remove the file if it appears. MuJoCo's own switch cannot be set before a task has imported it."""
    log = Path("MUJOCO_LOG.TXT").absolute()
    theirs = log.exists()
    try:
        yield
    finally:
        if not theirs:
            with suppress(OSError):
                log.unlink()


@contextmanager
def no_mujoco_warnings() -> Iterator[None]:
    """Drop warnings that were shown already, or that the caller counts. They reach neither stderr nor the file."""
    if (mujoco := sys.modules.get("mujoco")) is None:
        yield
        return
    usual = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(usual)


def colliding(model: Any) -> Any:
    """Return whether each of a model's geoms can touch others."""
    collides = (model.geom_contype | model.geom_conaffinity).astype(bool)
    collides[model.pair_geom1] = collides[model.pair_geom2] = True
    return collides
