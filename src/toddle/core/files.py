"""Writing files so that a reader, or a crash, sees the old one or the new one and never half."""

import hashlib
import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

import numpy as np

from toddle.core.errors import InputError, RunError

PARTIAL_FILES = ".*.partial"
"""The pattern of files that are being written."""


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` once it is whole. Of several writers at once, the last wins."""
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise RunError(f"Cannot write {folder}: {error.strerror}.") from error


def check_folder_exists(out: Path) -> None:
    if not out.parent.is_dir():
        raise InputError(f"There is no folder {out.parent}. Make it, or choose another --out.")


def stored_format(path: Path) -> str | None:
    """Return the `format` that one of toddle's JSON files names at its top, found without reading the rest."""
    with path.open("rb") as file:
        opening = file.read(200).decode("utf-8-sig", "replace")
    found = re.match(r'\s*{\s*("checksum":\s*"\w+",\s*)?"format":\s*"(toddle-\w+)"', opening)
    return found[2] if found else None


def plain(value: Any) -> Any:
    """Return `value` in JSON's own types, with None for numbers that are not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def checksum(data: Mapping[str, Any]) -> str:
    """Return the checksum of JSON data, whatever its spacing, line ends or order of keys."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def write_json(path: Path, data: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        file.write(json.dumps(plain(data), indent=1).encode() + b"\n")
