"""Closed loops, welds and geared joints: MuJoCo's `mj_instantiateEquality`, with its `mj_Jdotv`."""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco

from toddle.lanes import sqrt, where
from toddle.physics.algebra import ZERO, Scalar, Vector, dot, is_zero, spatial
from toddle.physics.constraint import Constraint, ConstraintGroup, Permanent, softness, two_sided
from toddle.physics.coordinates import Anchor, Coordinate, gap_between, of_joint, opposing, site_anchor
from toddle.physics.kinematics import Pose, body_motions, body_quaternions, motion_at
from toddle.physics.model import LaneModel
from toddle.physics.rotations import IDENTITY, conjugate, quaternion_product
from toddle.physics.smooth import bias_accelerations

CONNECT, WELD, JOINT, TENDON = (int(getattr(mujoco.mjtEq, f"mjEQ_{x}")) for x in ("CONNECT", "WELD", "JOINT", "TENDON"))


class _Rows(NamedTuple):
    """Errors that an equality holds at zero, and that share a weight."""

    errors: list[Coordinate]
    drifts: Sequence[Scalar]
    """The acceleration that each error would have if no joint accelerated."""


def equalities(
    m: LaneModel,
    pose: Pose,
    qpos: Sequence[Scalar],
    qvel: Sequence[Scalar],
    tendons: Sequence[Coordinate],
    eq_active: Sequence[Scalar],
) -> list[ConstraintGroup]:
    groups: list[ConstraintGroup] = []
    for eq, active in enumerate(eq_active):
        if is_zero(active) or m.disables("CONSTRAINT") or m.disables("EQUALITY"):
            continue
        joins_bodies = m.eq_type[eq] in (CONNECT, WELD)
        parts = _joined(m, pose, qpos, qvel, eq) if joins_bodies else [_geared(m, qpos, tendons, eq)]
        errors = [error.length for part in parts for error in part.errors]
        depth = sqrt(dot(errors, errors)) if joins_bodies else abs(errors[0])
        for (rows, drifts), weight in zip(parts, weights_of(m, eq), strict=True):
            soft = softness(m, m.eq_solref[eq], m.eq_solimp[eq], depth, weight)
            aref = Vector(-soft.spring * row.length - soft.damping * row.rate(qvel) for row in rows) - drifts
            columns = sorted({dof for row in rows for dof, slope in row.jacobian.items() if not is_zero(slope)})
            jacobian = [Vector(row.jacobian[dof] for dof in columns) for row in rows]
            constraint = Constraint(jacobian, aref, where(active != 0, soft.stiffness, 0.0), weight, two_sided)
            groups.append(Permanent(constraint=constraint, columns=columns, rows=rows))
    return groups


def bodies_of(m: LaneModel, eq: int) -> list[int]:
    """Return the two bodies that a connect or a weld joins."""
    ends = m.eq_obj1id[eq], m.eq_obj2id[eq]
    return [m.site_bodyid[end] if m.eq_objtype[eq] == mujoco.mjtObj.mjOBJ_SITE else end for end in ends]


def weights_of(m: LaneModel, eq: int) -> list[Scalar]:
    """Return the equality's inverse weight. A weld has a second one, for turning."""
    kind, ends = m.eq_type[eq], _ends(m, eq)
    if kind in (CONNECT, WELD):
        return [sum(m.body_invweight0[body][i] for body in bodies_of(m, eq)) for i in range(1 + (kind == WELD))]
    return [sum(m.dof_invweight0[m.jnt_dofadr[end]] if kind == JOINT else m.tendon_invweight0[end] for end in ends)]


def resting_data(m: LaneModel, pose: Pose) -> list[list[Scalar]]:
    """Return `eq_data` as `mj_setConst` renews it, so that the bodies are joined as they lie in this pose."""
    renewed = [list(data) for data in m.eq_data]
    for eq, data in enumerate(renewed):
        if m.eq_objtype[eq] == mujoco.mjtObj.mjOBJ_BODY and m.eq_type[eq] in (CONNECT, WELD):
            first, second = bodies = bodies_of(m, eq)
            given, other = bodies if m.eq_type[eq] == CONNECT else bodies[::-1]
            gap = gap_between(pose, Anchor(given, pose.point(given, data[:3])), Anchor(other, pose.xpos[other]))
            computed = list(pose.xmat[other].to_local(gap))
            if m.eq_type[eq] == WELD:
                # The last number says whether the file left the weld's relative pose to be computed.
                quaternions = body_quaternions(m, m.qpos0)
                computed += quaternion_product(conjugate(quaternions[first]), quaternions[second])
                computed = [where(data[11] != 0, new, old) for new, old in zip(computed, data[3:10], strict=True)]
            data[3 : 3 + len(computed)] = computed
    return renewed


def _ends(m: LaneModel, eq: int) -> list[int]:
    return [end for end in (m.eq_obj1id[eq], m.eq_obj2id[eq]) if end >= 0]


def _geared(m: LaneModel, qpos: Sequence[Scalar], tendons: Sequence[Coordinate], eq: int) -> _Rows:
    """One joint or tendon follows a polynomial of another. Both are measured from the model's own pose."""
    moved, terms = [], m.eq_data[eq][:5]
    for end in _ends(m, eq):
        if m.eq_type[eq] == JOINT:
            coordinate, rest = of_joint(m, qpos, end), m.qpos0[m.jnt_qposadr[end]]
        else:
            coordinate, rest = tendons[end], m.tendon_length0[end]
        moved.append(coordinate._replace(length=coordinate.length - rest))
    error, target = moved[0], terms[0]
    for driver in moved[1:]:
        target = slope = 0.0
        for term in reversed(terms):
            target, slope = dot([target], [driver.length], term), dot([slope], [driver.length], target)
        error = error.plus(driver.times(-slope))
    return _Rows([error._replace(length=moved[0].length - target)], [0.0])


def _joined(m: LaneModel, pose: Pose, qpos: Sequence[Scalar], qvel: Sequence[Scalar], eq: int) -> list[_Rows]:
    """Two anchors stay together. In a weld, so do their frames."""
    data, bodies, is_weld = m.eq_data[eq], bodies_of(m, eq), m.eq_type[eq] == WELD
    if m.eq_objtype[eq] == mujoco.mjtObj.mjOBJ_SITE:
        first, second = (site_anchor(m, pose, site) for site in _ends(m, eq))
        turns = [m.site_quat[site] for site in _ends(m, eq)]
    else:
        places = (data[3:6], data[:3]) if is_weld else (data[:3], data[3:6])
        first, second = (Anchor(body, pose.point(body, place)) for body, place in zip(bodies, places, strict=True))
        turns = [data[6:10], (1.0, 0.0, 0.0, 0.0)]
    velocities, biases = body_motions(m, pose, qvel), bias_accelerations(m, pose, qvel)

    def acceleration_of(anchor: Anchor) -> Vector:
        velocity, bias = (motion_at(anchor.point, motions[anchor.body]) for motions in (velocities, biases))
        return spatial(bias.angular, velocity.angular.cross(velocity.linear, bias.linear))

    gap, drift = gap_between(pose, first, second), acceleration_of(first) - acceleration_of(second)
    apart = [
        opposing(m, pose, first, second, axis, couple=gap.cross(axis))._replace(length=along)
        for axis, along in zip(IDENTITY, gap, strict=True)
    ]
    if not is_weld:
        return [_Rows(apart, drift.linear)]

    # The error of turning is the vector part of the quaternion between the two frames, times `torquescale`.
    quaternions, scale = body_quaternions(m, qpos), data[10]
    one, other = (quaternion_product(quaternions[body], turn) for body, turn in zip(bodies, turns, strict=True))
    twist = Vector(quaternion_product(conjugate(other), one)[1:]) * scale
    spin = velocities[first.body].angular - velocities[second.body].angular
    turning = spin.cross(velocities[first.body].angular, drift.angular)
    twisted, drifts = [], []
    for axis, along in zip(IDENTITY, twist, strict=True):
        torque = Vector(quaternion_product(quaternion_product(other, (0.0, *axis)), conjugate(one))[1:]) * (scale / 2)
        twisted.append(opposing(m, pose, first, second, ZERO, torque)._replace(length=along))
        drifts.append(dot(torque, turning) - dot(spin, spin) * along / 4)
    return [_Rows(apart, drift.linear), _Rows(twisted, drifts)]
