"""Soft constraints, and those on single joints: MuJoCo's `mj_makeConstraint` and `mj_makeImpedance`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import mujoco
import numpy as np

from toddle.lanes import where
from toddle.lanes.control import when
from toddle.physics import penalties
from toddle.physics.algebra import Scalar, Vector, at_least, dot, is_zero
from toddle.physics.model import Model
from toddle.physics.penalties import Quadratic


class Constraint(NamedTuple):
    jacobian: list[Vector]
    """A row for each residual, over the `columns` of its group."""
    aref: Vector
    stiffness: Scalar
    """MuJoCo's `efc_D`."""
    weight: Scalar
    """About the acceleration that a unit of its force gives."""
    penalty: Callable[[Vector, Scalar, Scalar], Quadratic]
    friction: Scalar = 0.0
    wrenches: Sequence[Vector] = ()
    """For a contact, the spatial force that each row exerts on the second of its `bodies`."""
    bodies: Sequence[Scalar] = ()

    def rates(self, motion: Sequence[Scalar]) -> Vector:
        return Vector(dot(row, motion) for row in self.jacobian)

    def residual(self, acceleration: Sequence[Scalar]) -> Vector:
        return Vector(dot(row, acceleration, -aref) for row, aref in zip(self.jacobian, self.aref, strict=True))

    def quadratic(self, residual: Vector) -> Quadratic:
        return self.penalty(residual, self.stiffness, self.friction)


Addition = Callable[[Constraint, Sequence[Scalar]], Sequence[Scalar]]
"""Adds what one constraint contributes to some totals."""


class Group(Protocol):
    """Constraints that act on the same coordinates."""

    @property
    def body(self) -> int | None:
        """The body whose spatial motion the columns index. With None, they are degrees of freedom."""

    @property
    def columns(self) -> Sequence[int]: ...

    def accumulate(self, add: Addition, totals: Sequence[Scalar], wanted: Any) -> Sequence[Scalar]:
        """Apply `add` for each active constraint. In lanes that are not `wanted`, the totals may be wrong."""


class JointConstraint(NamedTuple):
    """So cheap that it is never skipped. Where it is inactive, its stiffness is zero."""

    constraint: Constraint
    columns: Sequence[int]
    body: None = None

    def accumulate(self, add: Addition, totals: Sequence[Scalar], wanted: Any) -> Sequence[Scalar]:
        return add(self.constraint, totals)


class BodyConstraint(NamedTuple):
    constraint: Constraint
    active: Any
    body: int
    columns: Sequence[int] = range(6)

    def accumulate(self, add: Addition, totals: Sequence[Scalar], wanted: Any) -> Sequence[Scalar]:
        return when(self.active & wanted, lambda: add(self.constraint, totals), totals)


class Softness(NamedTuple):
    stiffness: Scalar
    damping: float
    push: Scalar
    """The reference acceleration at rest."""


def softness(m: Model, solref: Sequence[float], solimp: Sequence[float], depth: Scalar, weight: Scalar) -> Softness:
    """For a constraint that is violated by `depth`."""
    first, last, _, middle = np.clip(solimp[:4], mujoco.mjMINIMP, mujoco.mjMAXIMP).tolist()
    width, power = solimp[2], max(solimp[4], 1.0)
    impedance: Scalar = (first + last) / 2
    if first != last and width > mujoco.mjMINVAL:
        x = depth / width
        early = x**power * ((last - first) / middle ** (power - 1)) + first
        late = at_least(1 - x, 0.0) ** power * ((first - last) / (1 - middle) ** (power - 1)) + last
        impedance = where(x <= middle, early, late)
    if solref[0] > 0:
        seconds = solref[0] if m.disables("REFSAFE") else max(solref[0], 2 * m.opt.timestep)
        spring, damping = 1 / (last * seconds * solref[1]) ** 2, 2 / (last * seconds)
    else:
        spring, damping = -solref[0] / last**2, -solref[1] / last
    return Softness(impedance / (weight - impedance * weight), damping, impedance * depth * spring)


def joint_constraints(m: Model, qpos: Sequence[Scalar], qvel: Sequence[Scalar]) -> list[Group]:
    """Friction loss and limits."""
    groups: list[Group] = []
    if m.disables("CONSTRAINT"):
        return groups
    for dof, (most, weight) in enumerate(zip(m.dof_frictionloss, m.dof_invweight0, strict=True)):
        if not is_zero(most) and not m.disables("FRICTIONLOSS"):
            soft = softness(m, m.dof_solref[dof], m.dof_solimp[dof], 0.0, weight)
            aref = Vector([-soft.damping * qvel[dof]])
            loss = Constraint([Vector([1.0])], aref, soft.stiffness, weight, penalties.friction_loss, most)
            groups.append(JointConstraint(loss, [dof]))
    for joint, dof in enumerate(m.jnt_dofadr):
        if m.jnt_limited[joint] and not m.disables("LIMIT"):
            (low, high), value, weight = m.jnt_range[joint], qpos[m.jnt_qposadr[joint]], m.dof_invweight0[dof]
            below, margin = value < (low + high) / 2, m.jnt_margin[joint]
            depth, inward = where(below, low + margin - value, value - (high - margin)), where(below, 1.0, -1.0)
            soft = softness(m, m.jnt_solref[joint], m.jnt_solimp[joint], at_least(depth, 0.0), weight)
            aref, stiffness = soft.push - soft.damping * inward * qvel[dof], where(depth > 0, soft.stiffness, 0.0)
            limit = Constraint([Vector([inward])], Vector([aref]), stiffness, weight, penalties.one_sided)
            groups.append(JointConstraint(limit, [dof]))
    return groups
