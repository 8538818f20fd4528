"""Running a user's task file."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import invalidate_caches
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

import cloudpickle

from toddle.core.errors import InputError

_neighbours: dict[str, ModuleType] = {}
"""Modules that the last task file imported from its own folder."""


def run_file(path: Path) -> tuple[ModuleType, str]:
    """The file as a module, read afresh with the neighbours it imports, and a fingerprint of their text.

    All are pickled by value, so that they reach workers and other machines as they were at this moment.
    """
    if not path.is_file():
        raise InputError(f"There is no task file {path}.")
    path = path.resolve()
    while _neighbours:
        sys.modules.pop(_neighbours.popitem()[0], None)
    module = ModuleType(f"toddle_task_{hashlib.sha256(bytes(path)).hexdigest()[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    before = set(sys.modules)
    with _looking_first_in(str(path.parent)):
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)

    for name in sorted(set(sys.modules) - before):
        file = getattr(sys.modules[name], "__file__", None) or ""
        home = path.parent / name.partition(".")[0]
        if file.endswith(".py") and (Path(file) == home.with_suffix(".py") or Path(file).is_relative_to(home)):
            _neighbours[name] = sys.modules[name]
    fingerprint = hashlib.sha256()
    for loaded in (module, *_neighbours.values()):
        cloudpickle.register_pickle_by_value(loaded)
        fingerprint.update(decode_source(Path(str(loaded.__file__)).read_bytes()).encode())
    return module, fingerprint.hexdigest()


@contextmanager
def _looking_first_in(folder: str) -> Iterator[None]:
    """As for a script. Afterwards the folder comes last, for imports inside functions."""
    sys.path.insert(0, folder)
    invalidate_caches()
    # Python would take its bytecode for current after an edit within the same second.
    writing, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = writing
        sys.path.remove(folder)
        if folder not in sys.path:
            sys.path.append(folder)
