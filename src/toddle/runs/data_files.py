"""Writing and reading one of a run's data files, which are NumPy archives without pickles."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from toddle.core.arrays import Arrays
from toddle.core.errors import InputError
from toddle.core.files import replacing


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
    except Exception as error:  # a damaged archive can raise nearly anything
        raise InputError(
            f"{path} is missing or damaged ({error}). Restore it from a copy, or repeat the run with its seed."
        ) from error
