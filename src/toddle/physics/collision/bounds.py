"""MuJoCo's bounding volumes, and its test of them before it looks for a contact: `mj_collideTree`.

The test changes nothing while each volume holds its geom, so it is recorded only where that is in doubt. A geom that
grows or moves without `mj_setConst` leaves its volumes, and MuJoCo then misses some of its contacts.
"""

from collections.abc import Sequence
from functools import cache, reduce
from operator import and_
from typing import Any, NamedTuple

import mujoco

from toddle.lanes import sqrt, where
from toddle.physics.algebra import ZERO, Scalar, Vector, at_least, dot, known
from toddle.physics.collision.primitive import Shape
from toddle.physics.model import LaneModel, corners
from toddle.physics.rotations import Rotation

Corners = tuple[Vector, Vector]
"""A box's lowest and highest corner. float32 could not tell a plane's height from its box's centre and size."""


class Volume(NamedTuple):
    pos: Vector
    frame: Rotation
    corners: Corners
    is_endless: bool


def own_bounds(m: LaneModel, geom: int) -> tuple[Scalar, list[Scalar]]:
    """Return `geom_rbound` and `geom_aabb` for the geom's present size."""
    x, y, z = m.geom_size[geom]
    match m.shape_name(geom):
        case "sphere":
            return x, [*ZERO, x, x, x]
        case "capsule":
            return x + y, [*ZERO, x, x, x + y]
        case "cylinder":
            return sqrt(x * x + y * y), [*ZERO, x, x, y]
        case "ellipsoid":
            return at_least(x, at_least(y, z)), [*ZERO, x, y, z]
        case "box":
            return sqrt(x * x + y * y + z * z), [*ZERO, x, y, z]
    return m.geom_rbound[geom], m.geom_aabb[geom]


def fitted_tree(m: LaneModel) -> list[list[Scalar]]:
    """Return `bvh_aabb`, fitted to the present geoms. `mj_setConst` keeps each tree's shape."""
    boxes = list(m.bvh_aabb)

    def fit(root: int, node: int) -> Corners:
        if children := _children(m, root, node):
            lows, highs = zip(*(fit(root, child) for child in children), strict=True)
            low, high = -_highest([-corner for corner in lows]), _highest(highs)
        else:
            low, high = _in_inertial_frame(m, m.bvh_nodeid[node])
        boxes[node] = [*((high + low) * 0.5), *((high - low) * 0.5)]
        return low, high

    for root in m.body_bvhadr:
        if root >= 0:
            fit(root, root)
    return boxes


def surely_bounded(m: LaneModel, geom: int) -> bool:
    """Whether all the geom's volumes hold it, in every lane."""
    if m.is_current:
        return True
    (radius, box), placed = own_bounds(m, geom), _in_inertial_frame(m, geom)
    pairs = [(corners(box), corners(m.geom_aabb[geom])), *((placed, m.bvh_corners[node]) for node in _path(m, geom))]
    excesses = [x for inner, outer in pairs for x in (*(outer[0] - inner[0]), *(inner[1] - outer[1]))]
    # A plane's box is 1e10 deep, so its top is rounded by about this much.
    slack = 1e-5 if m.shape_name(geom) == "plane" else 1e-9
    return all(known(excess < slack) for excess in (radius - m.geom_rbound[geom], *excesses))


def spheres_meet(m: LaneModel, geoms: Sequence[int], shapes: Sequence[Shape], margin: Scalar) -> Any:
    """Whether the geoms' bounding spheres meet, as in MuJoCo's `mj_filterSphere`."""
    reach, gap = sum(m.geom_rbound[geom] for geom in geoms) + margin, shapes[1].pos - shapes[0].pos
    return dot(gap, shapes[0].frame.z) < reach if m.shape_name(geoms[0]) == "plane" else dot(gap, gap) < reach**2


def trees_meet(m: LaneModel, geoms: Sequence[int], shapes: Sequence[Shape], margin: Scalar) -> Any:
    """Whether MuJoCo's descent through two bodies' trees of boxes reaches these geoms."""
    bodies, paths = [m.geom_bodyid[geom] for geom in geoms], [_path(m, geom) for geom in geoms]
    if m.disables("MIDPHASE") or not all(paths) or all(m.body_geomnum[body] == 1 for body in bodies):
        return True
    if bodies[0] > bodies[1]:
        return trees_meet(m, geoms[::-1], shapes[::-1], margin)
    leaves, branches = [], []
    for geom, shape, body, path in zip(geoms, shapes, bodies, paths, strict=True):
        leaves.append(Volume(shape.pos, shape.frame, corners(m.geom_aabb[geom]), m.shape_name(geom) == "plane"))
        frame = shape.frame @ m.geom_frame[geom].transposed()
        centre = frame.to_world(Vector(m.body_ipos[body]) - m.geom_pos[geom], shape.pos)
        endless = (m.compiled.bvh_aabb[:, 3:] >= mujoco.mjMAXVAL).any(axis=1)
        branches.append([Volume(centre, frame @ m.body_iframe[body], m.bvh_corners[n], endless[n]) for n in path])

    @cache
    def descend(i: int, j: int) -> Any:
        first, second = branches[0][i], branches[1][j]
        at_leaves = i == len(paths[0]) - 1, j == len(paths[1]) - 1
        if all(at_leaves):
            return _boxes_meet(leaves[0], leaves[1], margin)
        takes_first = at_leaves[1] if any(at_leaves) else _priority(first) > _priority(second)
        if known(takes_first) is None:
            below = where(takes_first, descend(i + 1, j), descend(i, j + 1))
        else:
            below = descend(i + 1, j) if takes_first else descend(i, j + 1)
        return _boxes_meet(first, second, sum(m.body_margin[body] for body in bodies)) & below

    return descend(0, 0)


def _priority(volume: Volume) -> Scalar:
    """Of two boxes, MuJoCo opens the one whose priority is larger."""
    x, y, z = volume.corners[0]
    return x * y + y * z + z * x


def _boxes_meet(first: Volume, second: Volume, margin: Scalar) -> Any:
    """Whether two boxes meet by MuJoCo's `mj_collideOBB`, which tries only the faces' normals."""
    tests = []
    for own, other in ((first, second), (second, first)):
        if not other.is_endless:
            low, high = _seen_from(own.pos, own.frame, other.pos, other.frame, other.corners)
            tests += [gap <= margin for gap in (*(low - own.corners[1]), *(own.corners[0] - high))]
    return reduce(and_, tests, True)


def _seen_from(origin: Vector, axes: Rotation, pos: Vector, frame: Rotation, box: Corners) -> Corners:
    """The smallest box along `axes` that holds the given box."""
    centre = axes.to_local(frame.to_world((box[1] + box[0]) * 0.5, pos - origin))
    half = [dot(map(abs, frame.to_local(axis)), (box[1] - box[0]) * 0.5) for axis in axes]
    return centre - half, centre + half


def _in_inertial_frame(m: LaneModel, geom: int) -> Corners:
    body, box = m.geom_bodyid[geom], corners(own_bounds(m, geom)[1])
    return _seen_from(Vector(m.body_ipos[body]), m.body_iframe[body], Vector(m.geom_pos[geom]), m.geom_frame[geom], box)


def _highest(points: Sequence[Vector]) -> Vector:
    return Vector(reduce(at_least, values) for values in zip(*points, strict=True))


def _children(m: LaneModel, root: int, node: int) -> list[int]:
    return [root + child for child in m.compiled.bvh_child[node].tolist() if child >= 0]


def _path(m: LaneModel, geom: int) -> list[int]:
    """The nodes from the root of the body's tree down to the geom. A geom that cannot collide has none."""
    root = m.body_bvhadr[m.geom_bodyid[geom]]

    def down_from(node: int) -> list[int]:
        if not (children := _children(m, root, node)):
            return [node] if m.bvh_nodeid[node] == geom else []
        return next(([node, *rest] for rest in map(down_from, children) if rest), [])

    return down_from(root) if root >= 0 else []
