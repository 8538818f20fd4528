"""What MuJoCo's `mj_setConst` computes: sums of masses, inverse weights, `sameframe` flags and bounding volumes."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_
from typing import Any

from toddle.lanes import where
from toddle.physics.algebra import SPATIAL_ZERO, ZERO, Factorised, Scalar, Vector
from toddle.physics.collision.bounds import fitted_tree, own_bounds
from toddle.physics.coordinates import tendons
from toddle.physics.equality import resting_data
from toddle.physics.kinematics import kinematics, motion_at
from toddle.physics.model import AS_BODY, AS_INERTIA, SAME_FRAME_TOLERANCE, TURNED_AS_BODY, TURNED_AS_INERTIA, LaneModel
from toddle.physics.smooth import body_inertias, dof_groups, mass_matrix

_NO_TURN = (1.0, 0.0, 0.0, 0.0)
_SLIDERS_ONLY = 2
"""MuJoCo's `body_simple` for a lone body that can only slide."""


def resting_constants(m: LaneModel) -> dict[str, list[Any]]:
    """Return the fields that describe the model's own pose. The inverse weights set how soft the constraints are."""
    pose = kinematics(m, m.qpos0)
    factorised = Factorised(matrix := mass_matrix(m, pose, body_inertias(m, pose)), m.nv)

    def mean_response(rows: Sequence[Sequence[Scalar]]) -> Scalar:
        return sum(map(factorised.response, rows)) / len(rows)

    bodies, dofs = [], []
    for body in range(m.nbody):
        centre, moving = pose.point(body, m.body_ipos[body]), m.dofs_moving(body)
        columns = [motion_at(centre, pose.cdof[d]) if d in moving else SPATIAL_ZERO for d in range(m.nv)]
        rows, groups = list(zip(*columns, strict=True)), dof_groups(m, body)
        if m.body_simple[body] == _SLIDERS_ONLY and groups:
            bodies.append([1 / m.body_mass[body], 0.0])
            dofs += [1 / m.body_mass[body]] * len(groups)
            continue
        bodies.append([mean_response(rows[3:]), mean_response(rows[:3])])
        for group in groups:
            dofs += [mean_response([[float(d == e) for e in range(m.nv)] for d in group])] * len(group)
    lengths = tendons(m, pose, m.qpos0)
    return {
        "body_invweight0": bodies,
        "dof_invweight0": dofs,
        "dof_M0": [matrix[d, d] for d in range(m.nv)],
        "tendon_invweight0": [mean_response([[x.jacobian.get(d, 0.0) for d in range(m.nv)]]) for x in lengths],
        "tendon_length0": [x.length for x in lengths],
        "eq_data": resting_data(m, pose),
    }


def _subtree_masses(m: LaneModel) -> list[Scalar]:
    totals = list(m.body_mass)
    for body in range(m.nbody - 1, 0, -1):
        totals[m.body_parentid[body]] += totals[body]
    return totals


def _alike(a: Sequence[Scalar], b: Sequence[Scalar]) -> Any:
    return reduce(and_, (abs(x) < SAME_FRAME_TOLERANCE for x in Vector(a) - b))


def _flag(pos: Any, quat: Any, other_pos: Any, other_quat: Any, flags: tuple[int, int], otherwise: Scalar) -> Scalar:
    is_turned_alike = _alike(quat, other_quat) | _alike(-Vector(quat), other_quat)
    return where(is_turned_alike, where(_alike(pos, other_pos), *map(float, flags)), otherwise)


def _body_flag(pos: Any, quat: Any, otherwise: Scalar = 0.0) -> Scalar:
    return _flag(pos, quat, ZERO, _NO_TURN, (AS_BODY, TURNED_AS_BODY), otherwise)


def _attached_flags(m: LaneModel, bodies: list[int], positions: list[Any], quaternions: list[Any]) -> list[Scalar]:
    flags = AS_INERTIA, TURNED_AS_INERTIA
    return [
        _body_flag(pos, quat, _flag(pos, quat, m.body_ipos[body], m.body_iquat[body], flags, 0.0))
        for body, pos, quat in zip(bodies, positions, quaternions, strict=True)
    ]


FORMULAS: dict[str, Callable[[LaneModel], list[Any]]] = {
    "body_subtreemass": _subtree_masses,
    "body_sameframe": lambda m: list(map(_body_flag, m.body_ipos, m.body_iquat, strict=True)),
    "geom_sameframe": lambda m: _attached_flags(m, m.geom_bodyid, m.geom_pos, m.geom_quat),
    "site_sameframe": lambda m: _attached_flags(m, m.site_bodyid, m.site_pos, m.site_quat),
    "geom_rbound": lambda m: [own_bounds(m, geom)[0] for geom in range(m.ngeom)],
    "geom_aabb": lambda m: [own_bounds(m, geom)[1] for geom in range(m.ngeom)],
    "bvh_aabb": fitted_tree,
}
"""The function that computes each field, for those that `resting_constants` does not give."""
