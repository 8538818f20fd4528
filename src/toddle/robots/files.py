"""Reading a robot's MJCF or URDF file, and hashing it with its includes and assets."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from toddle.core.errors import InputError
from toddle.core.mujoco_library import import_mujoco
from toddle.robots.urdf.joints import UrdfJoint, read_joints

mujoco: Any = import_mujoco()


class RobotFile:
    """MuJoCo's editable `spec` of the file, and the `model` that it compiles to unchanged."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"There is no robot file {path}.")
        self.path, self._urdf = path, _urdf_root(path)
        self.joints: dict[str, UrdfJoint] = {} if self._urdf is None else read_joints(self._urdf)
        """What a URDF says of each joint, by its name. It is empty for MJCF."""
        self.repairs: list[str] = []
        """A sentence for each way in which the spec differs from the file."""
        with self._naming_the_file():
            self.spec = mujoco.MjSpec.from_file(str(path))
        # Fusing would make the base of a URDF a part of the world.
        self.spec.compiler.fusestatic = False
        self.model = self.compile()

    @property
    def is_urdf(self) -> bool:
        return self._urdf is not None

    @property
    def has_transmissions(self) -> bool:
        """Whether a URDF says which joints have motors, as it does by naming at least one."""
        return any(joint.has_transmission for joint in self.joints.values())

    def compile(self) -> Any:
        """Return the model of the spec as it is now."""
        with self._naming_the_file():
            return self.spec.compile()

    def speed_limits(self) -> dict[str, float]:
        """Return the top speed of each joint that has one in a URDF. MuJoCo does not read them."""
        return {name: joint.velocity for name, joint in self.joints.items() if joint.velocity and joint.velocity > 0}

    def fingerprint(self) -> str:
        """Return a hash of the contents of all the files, which stays the same when their folder moves."""
        paths = set(map(Path, mujoco.mju_getXMLDependencies(str(self.path))))
        # That list lacks a URDF's meshes.
        for mesh in self.spec.meshes if self.is_urdf else []:
            name = Path(mesh.file).name if self.spec.strippath else mesh.file
            paths.add(Path(self.path.parent, self.spec.meshdir, name))
        hashes = sorted(
            f"{path.name} {hashlib.sha256(path.read_bytes()).hexdigest()}" for path in paths if path.is_file()
        )
        return hashlib.sha256("\0".join(hashes).encode(errors="backslashreplace")).hexdigest()

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise InputError(f"MuJoCo cannot load {self.path}. {' '.join(str(error).split())}") from None


def _urdf_root(path: Path) -> ElementTree.Element | None:
    with suppress(ElementTree.ParseError):  # MuJoCo accepts some faults in XML, and reports the rest itself.
        if (root := ElementTree.parse(path).getroot()).tag == "robot":
            return root
    return None
