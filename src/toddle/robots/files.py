"""Reading a robot's MJCF, URDF or xacro file into a spec that compiles, and hashing all that was read."""

import copy
import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from toddle.core.errors import InputError
from toddle.core.mujoco_library import import_mujoco, no_mujoco_warnings
from toddle.robots.reading.document import is_urdf, read_document
from toddle.robots.reading.inertias import mend_inertias
from toddle.robots.reading.joints import UrdfJoint, read_joints
from toddle.robots.reading.macros import XacroArgs, expand, uses_xacro
from toddle.robots.reading.meshes import LEFT_OUT, file_name, mend_meshes
from toddle.robots.reading.packages import Packages
from toddle.robots.reading.repairs import Repairs
from toddle.robots.reading.tidying import tidy

mujoco: Any = import_mujoco()


class RobotFile:
    """MuJoCo's editable `spec` of the file, and the `model` that it compiles to with no change but the `repairs`."""

    def __init__(self, path: Path, xacro_args: XacroArgs | None = None) -> None:
        if not path.is_file():
            raise InputError(f"There is no robot file {path}.")
        self.path, self.is_urdf = path, is_urdf(path)
        self.joints: dict[str, UrdfJoint] = {}
        """What a URDF says of each joint, by its name. It is empty for MJCF."""
        self._files, self._variables, self._lines = {path}, dict[str, str](), list[str]()
        self._xacro_args, repairs = xacro_args or {}, Repairs()
        with no_mujoco_warnings():
            self.spec, self.model = (self._read_urdf if self.is_urdf else self._read_mjcf)(Packages(path), repairs)
        self.repairs = repairs.sentences()
        """A sentence for each way in which the spec differs from the file."""

    @property
    def has_transmissions(self) -> bool:
        """Whether a URDF says which joints have motors, as it does by naming at least one."""
        return any(joint.has_transmission for joint in self.joints.values())

    def compile(self) -> Any:
        """Return the model of the spec as it is now."""
        with self._naming_the_file():
            return self.spec.compile()

    def fingerprint(self) -> str:
        """Return a hash of the contents of all the files, which stays the same when their folder moves."""
        contents = [(path.name, path.read_bytes()) for path in self._files if path.is_file()]
        contents += [(f"${name}", value.encode(errors="backslashreplace")) for name, value in self._variables.items()]
        hashes = sorted(f"{name} {hashlib.sha256(content).hexdigest()}" for name, content in contents)
        return hashlib.sha256("\0".join(hashes).encode(errors="backslashreplace")).hexdigest()

    def _read_mjcf(self, packages: Packages, repairs: Repairs) -> tuple[Any, Any]:
        if self.path.suffix.lower() == ".xacro":
            raise InputError(
                f"{self.path} has no <robot>. Give the file that includes it, or if it makes MJCF, first run: "
                f"xacro {self.path} -o robot.xml"
            )
        if self._xacro_args:
            raise InputError(f"xacro_args: {self.path} is MJCF, and has no arguments.")
        with self._naming_the_file():
            spec = mujoco.MjSpec.from_file(str(self.path))
            self._files = set(map(Path, mujoco.mju_getXMLDependencies(str(self.path))))
            spec.compiler.fusestatic = False
            try:
                return spec, spec.compile()
            except ValueError:
                listed = {path.resolve() for path in self._files}
                meshes = mend_meshes(spec, self.path, packages, repairs)
                self._files.update(mesh for mesh in meshes if mesh.resolve() not in listed)
                return spec, spec.compile()

    def _read_urdf(self, packages: Packages, repairs: Repairs) -> tuple[Any, Any]:
        if uses_xacro(robot := read_document(self.path)) or self._xacro_args:
            robot, included, self._variables = expand(self.path, packages, self._xacro_args)
            self._files.update(included)
            for name in self._variables:
                repairs.add("Gave its xacro these environment variables", name)
        if robot.find("link") is None:
            raise InputError(f"{self.path} has no links. If it only defines macros, give the file that uses them.")
        motors = [part for part in robot if part.tag in ("transmission", "ros2_control")]
        with self._naming_the_file():
            tidy(robot, repairs)
            spec = mujoco.MjSpec.from_string(self._one_part_a_line(robot))
            robot.extend(motors)
            self.joints = read_joints(robot)
            # Fusing would make the base a part of the world.
            spec.compiler.fusestatic = False
            self._files.update(mend_meshes(spec, self.path, packages, repairs))
            mend_inertias(spec, repairs)
            model = spec.compile()
        for mesh in robot.iterfind("link/visual/geometry/mesh") if spec.compiler.discardvisual else []:
            if not (packages.find(reference := mesh.get("filename", "")) or packages.guess(reference)):
                repairs.add(LEFT_OUT, file_name(reference))
        return spec, model

    def _one_part_a_line(self, robot: ElementTree.Element) -> str:
        """Return the XML. Its lines are not the file's, so each is given a name for MuJoCo's errors to use."""
        robot = copy.deepcopy(robot)
        for element in robot.iter():
            element.text = element.tail = None
        for part in robot:
            part.tail = "\n"
        self._lines = [f'<{part.tag} name="{part.get("name", "")}">' for part in robot]
        return ElementTree.tostring(robot, encoding="unicode")

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"Cannot load {self.path}. {error}") from None
        except ValueError as error:
            text = " ".join(str(error).split())
            if self._lines:
                text = re.sub(r"\bline (\d+)$", lambda line: f"in {self._lines[int(line[1]) - 1]}", text)
            raise InputError(f"MuJoCo cannot load {self.path}. {text}") from None
