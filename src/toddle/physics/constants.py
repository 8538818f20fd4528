"""The cheap part of `mj_setConst`: sums of masses, `sameframe` flags and bounding volumes."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_
from typing import Any

from toddle.lanes import where
from toddle.physics.algebra import ZERO, Scalar, Vector
from toddle.physics.bounds import fitted_tree, own_bounds
from toddle.physics.model import AS_BODY, AS_INERTIA, SAME_FRAME_TOLERANCE, TURNED_AS_BODY, TURNED_AS_INERTIA, Model

_NO_TURN = (1.0, 0.0, 0.0, 0.0)


def _subtree_masses(m: Model) -> list[Scalar]:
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


def _attached_flags(m: Model, bodies: list[int], positions: list[Any], quaternions: list[Any]) -> list[Scalar]:
    flags = AS_INERTIA, TURNED_AS_INERTIA
    return [
        _body_flag(pos, quat, _flag(pos, quat, m.body_ipos[body], m.body_iquat[body], flags, 0.0))
        for body, pos, quat in zip(bodies, positions, quaternions, strict=True)
    ]


FORMULAS: dict[str, Callable[[Model], list[Any]]] = {
    "body_subtreemass": _subtree_masses,
    "body_sameframe": lambda m: list(map(_body_flag, m.body_ipos, m.body_iquat, strict=True)),
    "geom_sameframe": lambda m: _attached_flags(m, m.geom_bodyid, m.geom_pos, m.geom_quat),
    "site_sameframe": lambda m: _attached_flags(m, m.site_bodyid, m.site_pos, m.site_quat),
    "geom_rbound": lambda m: [own_bounds(m, geom)[0] for geom in range(m.ngeom)],
    "geom_aabb": lambda m: [own_bounds(m, geom)[1] for geom in range(m.ngeom)],
    "bvh_aabb": fitted_tree,
}
