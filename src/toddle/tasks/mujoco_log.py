"""MuJoCo prints each warning, and also adds it to a file in the working folder."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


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
    """For making a task again: what MuJoCo has to say of its model was shown the first time."""
    if (mujoco := sys.modules.get("mujoco")) is None:
        yield
        return
    usual = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(usual)
