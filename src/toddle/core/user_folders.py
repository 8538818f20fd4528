"""Keeping a user's files from standing in for libraries, as a coverage.py would when Numba looks for that package."""

import dis
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from os import sep
from os.path import dirname, realpath

_INSTALLED = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
_LIBRARY_FOLDERS = tuple(realpath(folder) + sep for folder in (*_INSTALLED, dirname(dirname(__file__))))
_user_folders: set[str] = set()
_user_names: set[str] = set()
"""The modules in those folders that the user's own code has asked for."""


def hide_from_libraries(folder: str) -> None:
    """From now on the import statements of Python, toddle and installed packages pass over `folder`.

    The user's own still find its modules, and so does a library that is given a module's name, as Gymnasium is.
    """
    if not _is_in_library(folder):
        _user_folders.add(realpath(folder))
    if _LibraryFinder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _LibraryFinder)


class _LibraryFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if path is None and PathFinder.find_spec(name, list(_user_folders)):
            if not _library_is_importing():
                _user_names.add(name)
                return None
            if not (spec := _find(name, None, [each for each in sys.path if realpath(each) not in _user_folders])):
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        else:
            spec = _find(name, path, path) if _user_names else None
        if spec and type(spec.loader) is SourceFileLoader and _is_in_library(spec.loader.path):
            spec.loader.exec_module = _without_user_modules()(spec.loader.exec_module)  # type: ignore[method-assign]
        return spec


def _find(name: str, path: Sequence[str] | None, folders: Sequence[str] | None) -> ModuleSpec | None:
    """Ask the finders that follow ours. The one that searches folders is given only these `folders`."""
    later = sys.meta_path[sys.meta_path.index(_LibraryFinder) + 1 :]
    return next(filter(None, (each.find_spec(name, folders if each is PathFinder else path) for each in later)), None)


@contextmanager
def _without_user_modules() -> Iterator[None]:
    """Set the user's modules aside while a library loads, since Python asks no finder for a module that it has."""
    files = {name: getattr(sys.modules.get(name), "__file__", None) for name in _user_names}
    aside = {name: sys.modules.pop(name) for name, file in files.items() if file and not _is_in_library(file)}
    try:
        yield
    finally:
        sys.modules.update(aside)


def _is_in_library(path: str) -> bool:
    return (realpath(path) + sep).startswith(_LIBRARY_FOLDERS)


def _library_is_importing() -> bool:
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    is_statement = frame.f_code.co_code[frame.f_lasti] == dis.opmap["IMPORT_NAME"]
    return is_statement and _is_in_library(frame.f_code.co_filename)
