"""`toddle.load_archive`, and the archive behind whatever a user gives for one."""

from os import PathLike
from typing import Any

from toddle.api.run import Run
from toddle.core.errors import InputError
from toddle.experiments.archive import Archive


def load_archive(path: str | PathLike[str]) -> Archive:
    """Open the archive of a map-elites run, or a map file. No code is run."""
    return Archive.load(path)


def as_archive(source: Any) -> Archive:
    """An archive from itself, a run, a run folder or a map file."""
    if isinstance(source, Archive):
        return source
    if isinstance(source, Run):
        return Archive.of_run(source.store)
    if isinstance(source, str | PathLike):
        return load_archive(source)
    raise InputError(f"{source!r:.60} has no archive. Give a run of --method map-elites, or a map file.")
