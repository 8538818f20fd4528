"""MuJoCo prints each warning, and also adds it to a file in the working folder."""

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
