"""Running a user's task file."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

import cloudpickle

from toddle.core.errors import InputError
from toddle.core.user_folders import hide_from_libraries

_neighbours: dict[str, ModuleType] = {}
"""Modules that the last task file imported from its own folder."""
_already_run: set[TaskFile] = set()


@dataclass(frozen=True)
class TaskFile:
    path: str
    source: bytes

    def run(self) -> ModuleType:
        module = ModuleType(f"toddle_task_{hashlib.sha256(os.fsencode(self.path)).hexdigest()[:8]}")
        module.__file__ = self.path
        sys.modules[module.__name__] = module
        _already_run.add(self)
        with _looking_first_in(os.path.dirname(self.path)):
            exec(compile(self.source, self.path, "exec"), module.__dict__)
        return module

    def run_for_side_effects(self) -> None:
        """Make the file's imports, registrations and connections in a worker.

        The task's own classes and data arrive by value, so it can often be played even if this fails, as it does on a
        machine that lacks the file's neighbours.
        """
        if self not in _already_run:
            with suppress(Exception):
                del sys.modules[self.run().__name__]


def run_file(path: Path) -> tuple[ModuleType, TaskFile, str]:
    """Run a task file and its neighbours afresh. Return its module, the file, and a fingerprint of their text.

    All are pickled by value, so that they reach workers and other machines as they were at this moment.
    """
    if not path.is_file():
        raise InputError(f"There is no task file {path}.")
    path = path.resolve()
    while _neighbours:
        sys.modules.pop(_neighbours.popitem()[0], None)
    before, task_file = set(sys.modules), TaskFile(str(path), path.read_bytes())
    module = task_file.run()

    for name in sorted(set(sys.modules) - before - {module.__name__}):
        file = getattr(sys.modules[name], "__file__", None) or ""
        home = path.parent / name.partition(".")[0]
        if file.endswith(".py") and (Path(file) == home.with_suffix(".py") or Path(file).is_relative_to(home)):
            _neighbours[name] = sys.modules[name]
    fingerprint = hashlib.sha256()
    for loaded in (module, *_neighbours.values()):
        cloudpickle.register_pickle_by_value(loaded)
        fingerprint.update(decode_source(Path(str(loaded.__file__)).read_bytes()).encode())
    return module, task_file, fingerprint.hexdigest()


@contextmanager
def _looking_first_in(folder: str) -> Iterator[None]:
    """Import from `folder` first, as a script does. Afterwards it comes last, for imports inside functions."""
    hide_from_libraries(folder)
    invalidate_caches()
    if "numba" not in sys.modules and PathFinder.find_spec("coverage", [folder]):
        import numba  # noqa: F401  Once the task had imported its own `coverage`, Numba would use it and fail.

        sys.modules.pop("coverage", None)
    sys.path.insert(0, folder)
    # Python would take its bytecode for current after an edit within the same second.
    writing, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = writing
        sys.path.remove(folder)
        if folder not in sys.path:
            sys.path.append(folder)
