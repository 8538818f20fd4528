"""Finding the files that a robot's file names: as ROS does, or else in the folders round it."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path
from urllib.parse import unquote

from toddle.core.errors import InputError
from toddle.robots.reading.document import read_document

_IN_PACKAGE = re.compile(r"(?:(?:package|model):/+|\$\(find(?:-pkg-share)?\s+)([^/)]+)\)?/*(.*)")
_SEARCH_PATHS = ("ROS_PACKAGE_PATH", "GZ_SIM_RESOURCE_PATH", "GAZEBO_MODEL_PATH")
_FOLDERS_OF_MODELS = {"mjcf", "robot", "robots", "urdf", "urdfs", "xacro", "xml"}
_LEVELS = 4
"""How far a search goes, up or down."""
_MOST_FOLDERS = 2000
"""A search gives up here, since the file may lie in a home folder."""


def split_package(reference: str) -> tuple[str | None, str]:
    """Return the package that the reference names, if any, and the path in it."""
    reference = reference.replace("\\", "/").strip()
    if match := _IN_PACKAGE.search(reference):
        return match[1], unquote(match[2])
    return None, unquote(reference.removeprefix("file://")) if reference.startswith("file://") else reference


def how_to_supply(references: list[str]) -> str:
    """Return a sentence of advice about files that were not found."""
    if packages := sorted({package for package, _ in map(split_package, references) if package}):
        return f"Put a whole copy of {' and '.join(packages)} beside the robot's package, or in ROS_PACKAGE_PATH."
    return "A path should lead from the folder of the file that names it."


class Packages:
    """The packages and folders that are within reach of one robot's file."""

    def __init__(self, robot: Path) -> None:
        self._robot, folder = robot, robot.resolve().parent
        self._above = [folder, *folder.parents][: _LEVELS + 1]
        guess = folder.parent if folder.name.lower() in _FOLDERS_OF_MODELS else folder
        self.home = next((each for each in self._above if (each / "package.xml").is_file()), guess)
        """The folder of the robot's own package."""
        self._found: dict[str, Path | None] = {}

    def folder(self, package: str) -> Path | None:
        """Return a package's folder. The robot's own comes first, since an installed copy may be older."""
        if package not in self._found:
            self._found[package] = next(self._copies(package), None)
        return self._found[package]

    def find(self, reference: str) -> Path | None:
        """Return the file at the whole path that the reference gives, from its package or a folder above the robot."""
        package, path = split_package(reference)
        if package and (folder := self.folder(package)):
            starts = [folder]
        elif package and self._is_named_by_the_robot:
            return None
        else:  # The package may have been renamed.
            starts = self._above[: max(2, self._above.index(self.home) + 1)]
        return next((start / path for start in starts if os.path.isfile(start / path)), None)

    def guess(self, reference: str) -> Path | None:
        """Return the file of that name in the robot's own package, if one matches more of the path than any other."""
        package, path = split_package(reference)
        if package and self.folder(package) not in (None, *self._above):
            return None
        wanted = path.lower().split("/")[::-1]

        def shared(file: Path) -> int:
            pairs = zip(wanted, map(str.lower, reversed(file.parts)), strict=False)
            return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

        files = sorted(self._own_files.get(wanted[0], []), key=shared, reverse=True)
        return files[0] if files and (len(files) == 1 or shared(files[0]) > shared(files[1])) else None

    def _copies(self, package: str) -> Iterator[Path]:
        if _package_name(self.home) == package:
            yield self.home
        installed = [prefix / "share" / package for prefix in _folders_in("AMENT_PREFIX_PATH")]
        yield from filter(os.path.isdir, installed)
        for root in _folders_in(*_SEARCH_PATHS):
            yield from _packages_under(root, package)
            yield from filter(os.path.isdir, [root / package])
        for above in self._above:
            yield from (each for each in (above, above / package) if each.name == package and os.path.isdir(each))
        # In a workspace, packages lie side by side or anywhere under src.
        workspace = next((above for above in self._above if above.name == "src"), None)
        yield from _packages_under(workspace or self.home.parent, package, _LEVELS if workspace else 1)

    @cached_property
    def _is_named_by_the_robot(self) -> bool:
        """Whether the file calls its own package by its present name, so that any other name is another package."""
        name = re.escape(_package_name(self.home) or self.home.name)
        return bool(re.search(rf"(?:package://|\$\(find\s+){name}[/)]", self._robot.read_text(errors="replace")))

    @cached_property
    def _own_files(self) -> dict[str, list[Path]]:
        files: dict[str, list[Path]] = {}
        for folder, _, names in _walk(self.home, _LEVELS):
            for name in names:
                files.setdefault(name.lower(), []).append(folder / name)
        return files


def _folders_in(*variables: str) -> list[Path]:
    return [Path(entry) for name in variables for entry in os.environ.get(name, "").split(os.pathsep) if entry]


def _package_name(folder: Path) -> str | None:
    with suppress(InputError):
        return read_document(folder / "package.xml").findtext("name", "").strip()
    return None


def _packages_under(root: Path, package: str, levels: int = _LEVELS) -> Iterator[Path]:
    for folder, folders, names in _walk(root, levels):
        if "package.xml" in names:
            folders.clear()
            if _package_name(folder) == package:
                yield folder


def _walk(root: Path, levels: int) -> Iterator[tuple[Path, list[str], list[str]]]:
    for folder, folders, names in islice(root.walk(follow_symlinks=True), _MOST_FOLDERS):
        is_deepest = len(folder.parts) - len(root.parts) >= levels
        folders[:] = [] if is_deepest else sorted(name for name in folders if not name.startswith("."))
        yield folder, folders, names
