"""Measuring a robot's geoms in a pose, and the ground under them."""

import copy
from itertools import product
from typing import Any

import numpy as np

from toddle.core.mujoco_library import colliding
from toddle.robots.files import mujoco

GRAVITY = 9.81
UP = np.array([0.0, 0.0, 1.0])
CORNERS = np.array(list(product((-1, 1), repeat=3)))
_CIRCLE = np.array([(np.cos(angle), np.sin(angle)) for angle in np.radians(np.arange(0, 360, 15))])


def posed(model: Any, qpos: np.ndarray, data: Any = None) -> Any:
    """Return MuJoCo's data for that pose, with the positions of bodies, geoms and centres of mass."""
    data = data or mujoco.MjData(model)
    data.qpos[:] = qpos
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon, mujoco.mj_transmission):
        stage(model, data)
    return data


def geoms_of(model: Any, base: int) -> np.ndarray:
    """Return whether each geom belongs to the robot."""
    return model.body_rootid[model.geom_bodyid] == base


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


def outline(model: Any, data: Any, geoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres and the radii of balls whose convex hull is about that of the chosen geoms."""
    centres, radii = [np.empty((0, 3))], [np.empty(0)]
    for geom in np.flatnonzero(geoms).tolist():
        points, radius = _balls(model, geom)
        centres.append(data.geom_xpos[geom] + points @ data.geom_xmat[geom].reshape(3, 3).T)
        radii.append(np.full(len(points), radius))
    return np.concatenate(centres), np.concatenate(radii)


def _balls(model: Any, geom: int) -> tuple[np.ndarray, float]:
    size, shapes = model.geom_size[geom], mujoco.mjtGeom
    match shapes(model.geom_type[geom]):
        case shapes.mjGEOM_MESH:
            mesh = model.mesh(model.geom_dataid[geom])
            return model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]], 0
        case shapes.mjGEOM_SPHERE:
            return np.zeros((1, 3)), size[0]
        case shapes.mjGEOM_CAPSULE:
            return np.outer((-1, 1), UP * size[1]), size[0]
        case shapes.mjGEOM_CYLINDER:
            return np.array([(*point, end) for point in _CIRCLE * size[0] for end in (-size[1], size[1])]), 0
        case shapes.mjGEOM_ELLIPSOID:
            return np.concatenate([np.eye(3), -np.eye(3)]) * (size - size.min()), size.min()
    return CORNERS * size, 0


def reaches_round(points: np.ndarray, radii: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """Return how far an `outline` reaches from the origin, in each direction at right angles to `axis`."""
    across = np.cross(axis, np.eye(3)[np.abs(axis).argmin()])
    across /= np.linalg.norm(across)
    return (_CIRCLE @ [across, np.cross(axis, across)] @ points.T + radii).max(axis=1)


class Ground:
    """The fixed geoms that are not the robot's."""

    def __init__(self, model: Any, data: Any, base: int) -> None:
        self.geoms = colliding(model) & (model.body_weldid[model.geom_bodyid] == 0) & ~geoms_of(model, base)
        self._is_plane = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE
        self._model, self._data, self._visible = model, data, None
        if (solids := self.geoms & ~self._is_plane).any():
            # A ray meets only what is drawn.
            self._visible = visible = copy.copy(model)
            visible.geom_group[:], visible.geom_rgba[:], visible.geom_matid[:] = ~solids, 1, -1

    def height(self, point: np.ndarray) -> float | None:
        """Return the z of the ground at a point's x and y, or None if there is none.

        Planes count even if they are above the point. So does a solid that holds the point.
        """
        data, heights = self._data, []
        for plane in np.flatnonzero(self.geoms & self._is_plane):
            normal, origin = data.geom_xmat[plane, 2::3], data.geom_xpos[plane]
            if normal[2] > 0.1:
                heights.append(origin[2] - (point - origin)[:2] @ normal[:2] / normal[2])
        if self._visible is not None:
            (down, below), (up, above) = self._ray(point, -UP), self._ray(point, UP)
            if down >= 0:
                is_inside = above == below and self._model.geom_type[below] != mujoco.mjtGeom.mjGEOM_MESH
                heights.append(point[2] + (up if is_inside else -down))
        return float(max(heights)) if heights else None

    def is_level(self, point: np.ndarray, size: float) -> bool:
        """Whether a robot of that size, whose top is at `point`, can only ever stand at one height."""
        floor, tolerance = self.height(point), 1e-6 * size
        if floor is None:
            return True
        nearby = [self.height(point + size / 10 * np.eye(3)[axis]) for axis in (0, 1)]
        if any(height is not None and abs(height - floor) > tolerance for height in nearby):
            return False
        for geom in np.flatnonzero(self.geoms).tolist():
            if self._model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_HFIELD:
                return False
            if self._is_plane[geom]:
                if 0.1 < self._data.geom_xmat[geom, 8] < 1 - 1e-9:
                    return False
            else:
                rise = self._data.geom_xpos[geom, 2] + _extremes(self._model, self._data, geom)[1] - floor
                if abs(rise) > tolerance and rise < size:  # Anything taller is a wall.
                    return False
        return True

    def _ray(self, point: np.ndarray, direction: np.ndarray) -> tuple[float, int]:
        """Return the distance to the first solid in that direction, and its number. Both are -1 if there is none."""
        groups, geom = (np.arange(mujoco.mjNGROUP) == 0).astype(np.uint8), np.zeros(1, np.int32)
        return mujoco.mj_ray(self._visible, self._data, point, direction, groups, True, -1, geom), int(geom[0])
