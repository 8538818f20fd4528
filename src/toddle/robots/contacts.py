"""A simpler model to search on, in which the robot's parts meet each other as capsules.

Whatever else the robot touches, the ground above all, it touches as its file says.
"""

from typing import Any

import numpy as np

from toddle.core.mujoco_library import colliding
from toddle.physics.collision.driver import pairs
from toddle.physics.model import LaneModel
from toddle.physics.support import oversize
from toddle.robots.files import mujoco
from toddle.robots.geometry import CORNERS, geoms_of, posed

_QUICK_SHAPES, _MOST_EXACT_PAIRS = {"sphere", "capsule", "box"}, 200
_POSES, _FALSE_CONTACTS = 200, 0.005
"""Of so many poses near the initial one, capsules may meet in this share of those in which the real parts do not."""


def own_pairs(model: Any, base: int) -> list[Any]:
    """Return the pairs of the robot's own geoms that may touch, or none if the model is too large to compile."""
    if any(oversize(model)):
        return []
    is_own = geoms_of(model, base)
    return [pair for pair in pairs(LaneModel(model)) if is_own[list(pair.geoms)].all()]


def are_slow(own: list[Any]) -> bool:
    """Whether exact contacts between those pairs would slow a compiled search."""
    return len(own) > _MOST_EXACT_PAIRS or not all(_QUICK_SHAPES.issuperset(pair.kinds) for pair in own)


def with_capsules(spec: Any, model: Any, base: int, own: list[Any], qpos: np.ndarray, reach: float) -> Any:
    """Edit the spec of `model`, and return the simpler model. Hinges usually stay within `reach` radians of `qpos`."""
    parts = sorted({tuple(sorted(model.body_weldid[list(pair.bodies)].tolist())) for pair in own})
    solid, data = geoms_of(model, base) & colliding(model), posed(model, qpos)
    ignore_own_contacts(spec, model, base)
    for body in sorted({body for pair in parts for body in pair}):
        geoms = np.flatnonzero(solid & (model.body_weldid[model.geom_bodyid] == body))
        capsule = spec.bodies[body].add_geom(name=_name(body))
        capsule.type, capsule.mass, capsule.contype, capsule.conaffinity = mujoco.mjtGeom.mjGEOM_CAPSULE, 0, 0, 0
        capsule.meshname, capsule.rgba = "", (0, 0, 0, 0)
        capsule.fromto, capsule.size[0] = _fitted(model, data, body, geoms)
    for first, second in parts:
        spec.add_pair(name=f"{_name(first)} {second}", geomname1=_name(first), geomname2=_name(second), condim=1)
    # Meshes that are only seen may take 100 MB, in every copy of the model. Pictures show the other geoms instead.
    spec.compiler.discardvisual = True
    simpler = spec.compile()
    simpler.geom_group[:] = 0
    added = [simpler.pair(f"{_name(first)} {second}").id for first, second in parts]
    simpler.pair_margin[added] = _margins(model, simpler, parts, _poses(model, base, qpos, reach))
    return simpler


def ignore_own_contacts(spec: Any, model: Any, base: int) -> None:
    """Edit the spec of `model`, so that the robot's parts pass through each other."""
    is_own = geoms_of(model, base)
    bodies = [spec.bodies[body] for body in np.unique(model.geom_bodyid[is_own & colliding(model)])]
    for place, body in enumerate(bodies):
        body.name = body.name or f"#{body.id}"
        for other in bodies[:place]:
            spec.add_exclude(bodyname1=body.name, bodyname2=other.name)
    for pair in list(spec.pairs):
        if is_own[[model.geom(pair.geomname1).id, model.geom(pair.geomname2).id]].all():
            spec.delete(pair)


def _name(body: int) -> str:
    return f"toddle capsule {body}"


def _fitted(model: Any, data: Any, body: int, geoms: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the ends and the radius of a capsule round the geoms' boxes, in the body's frame."""
    boxes, frames = model.geom_aabb[geoms, None], data.geom_xmat[geoms].reshape(-1, 3, 3)
    corners = (boxes[..., :3] + boxes[..., 3:] * CORNERS) @ frames.swapaxes(1, 2) + data.geom_xpos[geoms, None]
    points = (corners.reshape(-1, 3) - data.xpos[body]) @ data.xmat[body].reshape(3, 3)
    axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2]
    low, high = (points @ axes.T).min(axis=0), (points @ axes.T).max(axis=0)
    centre, radius = (low + high) / 2 @ axes, float(max(high[1:] - low[1:])) / 2
    # Capsules that stay exactly parallel would meet along a line, so each leans a little its own way.
    axis = axes[0] + np.random.default_rng(body).normal(0, 0.01, 3)
    half = axis * max((high[0] - low[0]) / 2 - radius, radius / 10)
    return np.concatenate([centre - half, centre + half]), radius


def _poses(model: Any, base: int, qpos: np.ndarray, reach: float) -> np.ndarray:
    """Return the initial pose, and then random ones near it."""
    poses, random = np.tile(qpos, (_POSES, 1)), np.random.default_rng(0)
    is_own = model.body_rootid[model.jnt_bodyid] == base
    for joint in np.flatnonzero(is_own & (model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE)):
        angles = poses[1:, model.jnt_qposadr[joint]]
        angles += random.uniform(-reach, reach, len(angles))
        if model.jnt_limited[joint]:
            angles[:] = angles.clip(*model.jnt_range[joint])
    return poses


def _margins(model: Any, simpler: Any, parts: list[Any], poses: np.ndarray) -> np.ndarray:
    """Return how far each pair of capsules may overlap, as a margin of zero or less. Neighbours' capsules often do."""
    capsules = np.array([[simpler.geom(_name(body)).id for body in pair] for pair in parts])
    real, ours, gaps = mujoco.MjData(model), mujoco.MjData(simpler), np.empty((len(poses), len(parts)))
    for row, pose in zip(gaps, poses, strict=True):
        real.qpos[:] = ours.qpos[:] = pose
        mujoco.mj_kinematics(simpler, ours)
        mujoco.mj_kinematics(model, real)
        mujoco.mj_collision(model, real)
        touching = set(map(tuple, np.sort(model.body_weldid[model.geom_bodyid[real.contact.geom]]).tolist()))
        row[:] = [mujoco.mj_geomDistance(simpler, ours, first, second, 0, None) for first, second in capsules.tolist()]
        row[[pair in touching for pair in parts]] = 0
    radii = simpler.geom_size[capsules, 0].sum(axis=1)
    # With no room at all, rounding would decide whether they touch in the initial pose.
    needed = np.minimum(np.quantile(gaps, _FALSE_CONTACTS, axis=0), np.where(gaps[0] < 0, gaps[0] - radii / 50, 0))
    return np.maximum(needed, -radii)
