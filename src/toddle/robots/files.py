"""Reading a robot's MJCF or URDF file, hashing it with its includes and assets, and measuring its geoms."""

import copy
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from toddle.core.errors import InputError
from toddle.core.mujoco_library import import_mujoco

mujoco: Any = import_mujoco()


class RobotFile:
    """MuJoCo's editable `spec` of the file, and the `model` that it compiles to unchanged."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"There is no robot file {path}.")
        self.path, self._urdf = path, _urdf_root(path)
        with self._naming_the_file():
            self.spec = mujoco.MjSpec.from_file(str(path))
        # Fusing would make the base of a URDF a part of the world.
        self.spec.compiler.fusestatic = False
        self.model = self.compile()

    @property
    def is_urdf(self) -> bool:
        return self._urdf is not None

    def compile(self) -> Any:
        """Return the model of the spec as it is now."""
        with self._naming_the_file():
            return self.spec.compile()

    def speed_limits(self) -> dict[str, float]:
        """Return the top speed of each joint that has one in a URDF. MuJoCo does not read them."""
        speeds = {}
        for joint in [] if self._urdf is None else self._urdf.findall("joint"):
            for limit in joint.findall("limit[@velocity]"):
                with suppress(ValueError):
                    speeds[joint.attrib["name"]] = float(limit.attrib["velocity"])
        return {name: speed for name, speed in speeds.items() if speed > 0}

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


def posed(model: Any, qpos: np.ndarray) -> Any:
    """Return MuJoCo's data for that pose, with the positions of bodies, geoms and centres of mass."""
    data = mujoco.MjData(model)
    data.qpos[:] = qpos
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon, mujoco.mj_transmission):
        stage(model, data)
    return data


def geoms_of(model: Any, base: int) -> np.ndarray:
    """Return whether each geom belongs to the robot."""
    return model.body_rootid[model.geom_bodyid] == base


def colliding(model: Any) -> np.ndarray:
    """Return whether each geom can touch others."""
    listed = np.isin(np.arange(model.ngeom), [*model.pair_geom1, *model.pair_geom2])
    return (model.geom_contype != 0) | (model.geom_conaffinity != 0) | listed


def vertical_extent(model: Any, data: Any, geoms: np.ndarray) -> tuple[float, float]:
    """Return the heights of the lowest and the highest point of the chosen geoms."""
    heights = [data.geom_xpos[geom, 2] + _extremes(model, data, geom) for geom in np.flatnonzero(geoms).tolist()]
    return float(np.min(heights)), float(np.max(heights))


def _extremes(model: Any, data: Any, geom: int) -> np.ndarray:
    """Return the heights of the geom's lowest and highest points above its centre."""
    up, size, shapes = data.geom_xmat[geom, 6:], model.geom_size[geom], mujoco.mjtGeom
    shape = shapes(model.geom_type[geom])
    if shape == shapes.mjGEOM_MESH:
        mesh = model.mesh(model.geom_dataid[geom])
        heights = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]] @ up
        return np.array([heights.min(), heights.max()])
    halves = {
        shapes.mjGEOM_SPHERE: size[0],
        shapes.mjGEOM_CAPSULE: size[0] + size[1] * abs(up[2]),
        shapes.mjGEOM_CYLINDER: size[0] * np.hypot(*up[:2]) + size[1] * abs(up[2]),
        shapes.mjGEOM_ELLIPSOID: np.linalg.norm(size * up),
    }
    return np.array([-1, 1]) * halves.get(shape, size @ np.abs(up))


def ground_height(model: Any, qpos: np.ndarray, base: int) -> float | None:
    """Return the height of the fixed surface under the robot's centre of mass, or None if there is none."""
    data = posed(model, qpos)
    ground = colliding(model) & (model.body_weldid[model.geom_bodyid] == 0) & ~geoms_of(model, base)
    # A ray meets only what is drawn, and a plane is drawn smaller than it is.
    visible = copy.copy(model)
    visible.geom_group[:], visible.geom_rgba[:], visible.geom_matid[:] = ~ground, 1, -1
    visible.geom_size[model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE] = 0
    start = np.append(data.subtree_com[base, :2], vertical_extent(model, data, geoms_of(model, base))[1])
    groups = np.arange(mujoco.mjNGROUP) == 0
    depth = mujoco.mj_ray(visible, data, start, (0, 0, -1), groups.astype(np.uint8), True, -1, None)
    return None if depth < 0 else float(start[2] - depth)
