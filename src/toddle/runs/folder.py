"""A run's folder: claiming it, locking it for one writer, having room in it, and writing its NumPy archives."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from toddle.core.arrays import Arrays
from toddle.core.errors import InputError
from toddle.core.files import PARTIAL_FILES, replacing

DATA_FOLDER = "data"
_LOCK_FILE = ".lock"


def check_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or not all(map(_holds_nothing, folder.iterdir()))):
        raise InputError(f"{folder} already exists, and toddle never overwrites a run. Choose another --out.")


def _holds_nothing(path: Path) -> bool:
    """Return whether this is only what a run leaves that was killed before its first commit."""
    if path.name == DATA_FOLDER:
        return path.is_dir() and not any(path.iterdir())
    return path.name == _LOCK_FILE or path.match(PARTIAL_FILES)


def claim(folder: Path) -> FileLock:
    """Make a new run's folder, and give its lock, held."""
    check_unused(folder)
    try:
        (folder / DATA_FOLDER).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another --out.") from None
    lock = take_lock(folder)
    try:
        check_unused(folder)  # Another run may have come and gone since the first look.
    except InputError:
        lock.release()
        raise
    return lock


def abandon(folder: Path, lock: FileLock, files: list[str]) -> None:
    """Remove a claimed folder whose run could not be stored. Of its files, only the data and `files` are removed."""
    shutil.rmtree(folder / DATA_FOLDER, ignore_errors=True)
    lock.release()
    with suppress(OSError):
        for name in (*files, _LOCK_FILE):
            (folder / name).unlink(missing_ok=True)
        folder.rmdir()


def take_lock(folder: Path) -> FileLock:
    lock = FileLock(folder / _LOCK_FILE, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another process is writing {folder}. Wait for it, or stop it first.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    for left_by_a_crash in (folder / DATA_FOLDER).glob(PARTIAL_FILES):
        left_by_a_crash.unlink(missing_ok=True)
    return lock


def free_bytes(folder: Path | None) -> int:
    """Return the room on the disk under `folder`, or without a folder in memory."""
    if folder is None:
        import psutil

        return psutil.virtual_memory().available
    return shutil.disk_usage(next(path for path in (folder, *folder.absolute().parents) if path.exists())).free


def check_room(folder: Path | None, needed_bytes: int) -> None:
    """Refuse a run that the disk under `folder` cannot hold, or without a folder the memory.

    `needed_bytes` is for the whole run. What a resumed one has stored counts toward it.
    """
    free, place = free_bytes(folder), "disk" if folder else "memory"
    if folder:
        needed_bytes -= sum(file.stat().st_size for file in folder.glob(f"{DATA_FOLDER}/*.npz"))
    if needed_bytes > free:
        raise InputError(
            f"This run would store up to {needed_bytes / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB of {place} is free. "
            "Make it smaller, or put --out on a disk with room."
        )


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    try:
        with replacing(path) as file:
            np.savez(file, allow_pickle=False, **arrays)
    except ValueError as error:
        # Ctrl-C can come as a member is opened. The archive then refuses to close, which hides the interruption.
        if isinstance(error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise


def read_arrays(path: Path) -> Arrays:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return dict(arrays)
    except Exception as error:  # A damaged archive can raise nearly anything.
        raise InputError(
            f"{path} is missing or damaged ({error}). Restore it from a copy, or repeat the run with its seed."
        ) from error
