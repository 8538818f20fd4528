"""Keeping a user's files from standing in for libraries, as a coverage.py would when Numba looks for that package."""

import dis
import site
import sys
import sysconfig
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from os import sep
from os.path import dirname, realpath

_INSTALLED = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
_LIBRARY_FOLDERS = tuple(realpath(folder) + sep for folder in (*_INSTALLED, dirname(dirname(__file__))))
_user_folders: set[str] = set()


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
        if path is not None or not PathFinder.find_spec(name, list(_user_folders)) or not _library_is_importing():
            return None
        elsewhere = [folder for folder in sys.path if realpath(folder) not in _user_folders]
        for finder in sys.meta_path[sys.meta_path.index(_LibraryFinder) + 1 :]:
            if spec := finder.find_spec(name, elsewhere if finder is PathFinder else None):
                return spec
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def _is_in_library(path: str) -> bool:
    return (realpath(path) + sep).startswith(_LIBRARY_FOLDERS)


def _library_is_importing() -> bool:
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    is_statement = frame.f_code.co_code[frame.f_lasti] == dis.opmap["IMPORT_NAME"]
    return is_statement and _is_in_library(frame.f_code.co_filename)
