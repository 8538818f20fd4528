"""Measuring a robot's geoms in a pose, and the ground under them."""

import copy
from typing import Any

import numpy as np

from toddle.robots.files import mujoco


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
