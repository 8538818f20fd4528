"""Lengths and angles along which forces act: those of joints, of tendons (`mj_tendon`), and between two bodies."""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import mujoco

from toddle.lanes import sqrt
from toddle.physics.algebra import SPATIAL_ZERO, TINY, ZERO, Scalar, Symmetric, Vector, dot
from toddle.physics.kinematics import Pose, wrench_at
from toddle.physics.model import LaneModel


class Coordinate(NamedTuple):
    """One number that depends on the pose."""

    length: Scalar
    jacobian: dict[int, Scalar]
    """How fast it grows with each degree of freedom that moves it."""
    wrenches: dict[int, Vector]
    """The spatial force that a unit of force along it exerts on each body, unless it acts through the joints."""

    def rate(self, qvel: Sequence[Scalar]) -> Scalar:
        return dot([qvel[dof] for dof in self.jacobian], self.jacobian.values())

    def times(self, factor: Scalar) -> Coordinate:
        jacobian = {dof: slope * factor for dof, slope in self.jacobian.items()}
        return Coordinate(self.length * factor, jacobian, {body: w * factor for body, w in self.wrenches.items()})

    def plus(self, other: Coordinate) -> Coordinate:
        jacobian = {dof: self.jacobian.get(dof, 0.0) + slope for dof, slope in other.jacobian.items()}
        wrenches = {body: self.wrenches.get(body, SPATIAL_ZERO) + w for body, w in other.wrenches.items()}
        return Coordinate(self.length + other.length, self.jacobian | jacobian, self.wrenches | wrenches)


Load = tuple[Coordinate, Scalar]
"""A coordinate, and the force along it."""


def on_joints(loads: Iterable[Load], start: Sequence[Scalar]) -> Vector:
    """Add the loads to a force on each degree of freedom."""
    totals = list(start)
    for coordinate, force in loads:
        for dof, slope in coordinate.jacobian.items():
            totals[dof] += force * slope
    return Vector(totals)


def on_bodies(loads: Iterable[Load], start: Sequence[Vector]) -> list[Vector]:
    """Add the loads to a spatial force on each body."""
    totals = list(start)
    for coordinate, force in loads:
        for body, wrench in coordinate.wrenches.items():
            totals[body] += wrench * force
    return totals


def damping_matrix(m: LaneModel, dampers: Iterable[tuple[Coordinate, Scalar]]) -> Symmetric:
    """Return how fast the joints' forces fall with their speeds, from each coordinate's own coefficient.

    MuJoCo's `implicitfast` leaves out a coordinate that joins two branches, since that would fill its matrix in.
    """
    matrix: Symmetric = {}
    for (_, jacobian, _), coefficient in dampers:
        if jacobian.keys() <= set(m.dofs_up_from(max(jacobian, default=-1))):
            for i, j in ((i, j) for i in jacobian for j in jacobian if j <= i):
                matrix[i, j] = matrix.get((i, j), 0.0) + coefficient * (jacobian[i] * jacobian[j])
    return matrix


def of_joint(m: LaneModel, qpos: Sequence[Scalar], joint: int) -> Coordinate:
    """Return the angle of a hinge, or the position of a slider."""
    return Coordinate(qpos[m.jnt_qposadr[joint]], {m.jnt_dofadr[joint]: 1.0}, {})


class Anchor(NamedTuple):
    """A point that moves with a body."""

    body: int
    point: Vector


def site_anchor(m: LaneModel, pose: Pose, site: int) -> Anchor:
    return Anchor(m.site_bodyid[site], pose.point(m.site_bodyid[site], m.site_pos[site]))


def gap_between(pose: Pose, first: Anchor, second: Anchor) -> Vector:
    """Return the vector from the second anchor to the first."""
    return first.point - second.point + (pose.origin[first.body] - pose.origin[second.body])


def pushing(m: LaneModel, pose: Pose, anchor: Anchor, force: Vector, torque: Vector = ZERO) -> Coordinate:
    """Return the coordinate whose unit of force is this force and torque at an anchor. Its length is left at zero."""
    wrench = wrench_at(anchor.point, force, torque)
    jacobian = {dof: dot(pose.cdof[dof], wrench) for dof in m.dofs_moving(anchor.body)}
    return Coordinate(0.0, jacobian, {anchor.body: wrench})


def opposing(
    m: LaneModel, pose: Pose, first: Anchor, second: Anchor, force: Vector, torque: Vector = ZERO, couple: Vector = ZERO
) -> Coordinate:
    """As `pushing`, with the opposite force and torque on the second anchor.

    The joints that carry both bodies feel only the `couple` of the two forces, which is zero if they share a line.
    """
    action, reaction = pushing(m, pose, first, force, torque), pushing(m, pose, second, -force, -torque)
    shared = {dof: dot(pose.cdof[dof].angular, couple) for dof in action.jacobian if dof in reaction.jacobian}
    both = action.plus(reaction)
    return both._replace(jacobian=both.jacobian | shared)


def tendons(m: LaneModel, pose: Pose, qpos: Sequence[Scalar]) -> list[Coordinate]:
    """Return each tendon's length. A fixed one is a weighted sum of joints, and a spatial one runs through sites."""
    found = []
    for first, count in zip(m.tendon_adr, m.tendon_num, strict=True):
        path, parts, share = range(first, first + count), [Coordinate(0.0, {}, {})], 1.0
        if m.wrap_type[first] == mujoco.mjtWrap.mjWRAP_JOINT:
            parts += [of_joint(m, qpos, m.wrap_objid[at]).times(m.wrap_prm[at]) for at in path]
        for start, end in pairwise(path):
            if m.wrap_type[start] == mujoco.mjtWrap.mjWRAP_PULLEY:
                share = 1 / m.wrap_prm[start]
            elif m.wrap_type[end] == mujoco.mjtWrap.mjWRAP_SITE:
                parts.append(_distance(m, pose, m.wrap_objid[end], m.wrap_objid[start]).times(share))
        found.append(reduce(Coordinate.plus, parts))
    return found


def _distance(m: LaneModel, pose: Pose, *sites: int) -> Coordinate:
    first, second = (site_anchor(m, pose, site) for site in sites)
    gap = gap_between(pose, first, second)
    return opposing(m, pose, first, second, gap.unit())._replace(length=sqrt(dot(gap, gap, TINY)))
