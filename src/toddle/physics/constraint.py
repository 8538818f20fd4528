"""Soft constraints: their cost, their softness, how the solver visits them, and those of joints and tendons.

A constraint's residual is its acceleration less the reference one, and its force is minus the gradient of a convex cost
of that residual. Each penalty below returns the quadratic that touches the cost at a residual.
"""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import mujoco

from toddle.lanes import clip, sqrt, where
from toddle.lanes.control import loop, when
from toddle.physics.algebra import (
    TINY,
    ZERO,
    Scalar,
    Symmetric,
    Vector,
    at_least,
    dot,
    is_zero,
    known,
    multiply,
    sign_of,
)
from toddle.physics.blocks import valid_where
from toddle.physics.coordinates import Coordinate, of_joint
from toddle.physics.model import BALL, LaneModel
from toddle.physics.rotations import angle_and_axis


class Quadratic(NamedTuple):
    hessian: Symmetric
    offset: Sequence[Scalar] | None = None
    """The gradient at zero."""
    touching: Vector | None = None
    """The gradient at the residual where it touches, if there is a quicker way to that."""

    def gradient(self, residual: Sequence[Scalar]) -> Vector:
        return multiply(self.hessian, residual, self.offset)


def two_sided(residual: Vector, stiffness: Scalar, _: Scalar) -> Quadratic:
    """The penalty of an equality."""
    return Quadratic({(i, i): stiffness for i in range(len(residual))})


def one_sided(residual: Vector, stiffness: Scalar, _: Scalar) -> Quadratic:
    """The penalty of a limit, or of a contact without friction."""
    return Quadratic({(0, 0): where(residual[0] < 0, stiffness, 0.0)})


def friction_loss(residual: Vector, stiffness: Scalar, most: Scalar) -> Quadratic:
    sticks = abs(residual[0]) * stiffness < most
    return Quadratic({(0, 0): where(sticks, stiffness, 0.0)}, [where(sticks, 0.0, sign_of(residual[0]) * most)])


def pyramidal(residual: Vector, stiffness: Scalar, _: Scalar) -> Quadratic:
    """The penalty of two one-sided edges for each direction of friction, whose residual has its coefficient in it."""
    hessian: Symmetric = {(0, 0): 0.0}
    for i in range(1, len(residual)):
        forward, backward = (where(residual[0] < side, stiffness, 0.0) for side in (-residual[i], residual[i]))
        hessian[i, 0], hessian[i, i] = forward - backward, forward + backward
        hessian[0, 0] += hessian[i, i]
    return Quadratic(hessian)


def elliptic(residual: Vector, stiffness: Scalar, mu: Scalar) -> Quadratic:
    """The penalty is the squared distance to a round cone. The contact sticks, slides, or lets go."""
    normal, tangent = residual[0], Vector(residual[1:])
    slip = sqrt(dot(tangent, tangent, TINY))
    inverse, excess, sticks = 1 / slip, mu * slip - normal, mu * normal + slip <= 0
    sliding = where(sticks, 0.0, where(excess > 0, stiffness * (1 / (1 + mu * mu)), 0.0))
    direction, coupling = tangent * inverse, sliding * mu
    across = coupling * excess * inverse
    along, sideways = direction * (coupling * mu - across), where(sticks, stiffness, across)
    hessian = {(0, 0): where(sticks, stiffness, sliding)}
    for i, component in enumerate(direction):
        hessian[i + 1, 0] = -coupling * component
        for j in range(i + 1):
            hessian[i + 1, j + 1] = along[j] * component + (sideways if i == j else 0.0)
    return Quadratic(
        hessian, None, Vector((where(sticks, stiffness * normal, -sliding * excess), *(tangent * sideways)))
    )


class Constraint(NamedTuple):
    jacobian: list[Vector]
    """A row for each residual, over the `columns` of its group."""
    aref: Vector
    stiffness: Scalar
    """MuJoCo's `efc_D`."""
    weight: Scalar
    """Roughly the acceleration that a unit of its force gives."""
    penalty: Callable[[Vector, Scalar, Scalar], Quadratic]
    friction: Scalar = 0.0
    wrenches: Sequence[Vector] = ()
    """For a contact, the spatial force that each row exerts on the second of its `bodies`."""
    bodies: Sequence[Scalar] = ()
    description: Any = None
    """A contact's `Description`, if the model `describes_contacts`."""

    def rates(self, motion: Sequence[Scalar]) -> Vector:
        return Vector(dot(row, motion) for row in self.jacobian)

    def residual(self, acceleration: Sequence[Scalar]) -> Vector:
        return Vector(dot(row, acceleration, -aref) for row, aref in zip(self.jacobian, self.aref, strict=True))

    def quadratic(self, residual: Vector) -> Quadratic:
        return self.penalty(residual, self.stiffness, self.friction)

    def gradient(self, residual: Vector) -> Vector:
        """Return the cost's gradient, which is minus the constraint's force."""
        quadratic = self.quadratic(residual)
        return quadratic.touching or quadratic.gradient(residual)


class Softness(NamedTuple):
    stiffness: Scalar
    damping: Scalar
    push: Scalar
    """The reference acceleration at rest."""
    spring: Scalar
    """That acceleration for each unit of depth."""


def softness(
    m: LaneModel, solref: Sequence[Scalar], solimp: Sequence[Scalar], depth: Scalar, weight: Scalar
) -> Softness:
    """Return the softness of a constraint that is violated by `depth`, as MuJoCo's `mj_makeImpedance` does."""
    first, last, _, middle = (clip(x, mujoco.mjMINIMP, mujoco.mjMAXIMP) for x in solimp[:4])
    width, power = solimp[2], at_least(solimp[4], 1.0)
    impedance = (first + last) / 2
    if not (is_zero(last - first) or known(is_flat := width <= mujoco.mjMINVAL)):
        x = depth / width
        early = x**power * ((last - first) / middle ** (power - 1)) + first
        late = at_least(1 - x, 0.0) ** power * ((first - last) / (1 - middle) ** (power - 1)) + last
        impedance = where(is_flat, impedance, where(x <= middle, early, late))
    spring, damping = -solref[0] / last**2, -solref[1] / last
    if not known(is_direct := solref[0] <= 0):
        seconds = solref[0] if m.disables("REFSAFE") else at_least(solref[0], 2 * m.opt.timestep)
        spring = where(is_direct, spring, 1 / (last * seconds * solref[1]) ** 2)
        damping = where(is_direct, damping, 2 / (last * seconds))
    return Softness(impedance / (weight - impedance * weight), damping, impedance * depth * spring, impedance * spring)


Addition = Callable[[Constraint, Sequence[Scalar]], Sequence[Scalar]]
"""A function that adds what one constraint contributes to some totals."""


@dataclass(frozen=True, kw_only=True)
class ConstraintGroup:
    """Constraints as the solver visits them, with the coordinates that they act on."""

    columns: Sequence[int]
    coupled: Container[tuple[int, int]] | None = None
    """The pairs of columns that some one constraint acts on, if that is not all of them."""
    body: int | None = None
    """The body whose spatial motion the columns index. With None, they are degrees of freedom."""
    origin: Vector = ZERO
    """The point of the world that a contact's wrenches are measured from."""
    rows: Sequence[Coordinate] = ()
    """What each row measures, unless the constraints are contacts."""

    def accumulate(self, add: Addition, totals: Sequence[Scalar], wanted: Any) -> Sequence[Scalar]:
        """Apply `add` for each active constraint. In lanes that are not `wanted`, the totals may be wrong."""
        raise NotImplementedError

    def cached[T](self, function: Callable[[Constraint], T], wanted: Any) -> Callable[[Constraint], T]:
        """Wrap a function for use in `accumulate`, so that it is computed only once if that is possible."""
        return function


@dataclass(frozen=True, kw_only=True)
class Single(ConstraintGroup):
    constraint: Constraint
    active: Any = True
    """The lanes that have it. If it is too cheap to skip this is True, and its stiffness is zero where inactive."""
    rare: bool = False

    def accumulate(self, add: Addition, totals: Sequence[Scalar], wanted: Any) -> Sequence[Scalar]:
        return when(self._needed(wanted), partial(add, self.constraint, totals), totals, self.rare)

    def cached[T](self, function: Callable[[Constraint], T], wanted: Any) -> Callable[[Constraint], T]:
        result = valid_where(self._needed(wanted), partial(function, self.constraint), self.rare)
        return lambda _: result

    def _needed(self, wanted: Any) -> Any:
        return self.active is True or self.active & wanted


@dataclass(frozen=True, kw_only=True)
class Permanent(ConstraintGroup):
    """A constraint whose cost is one quadratic, so that the solver needs no guess of its state."""

    constraint: Constraint

    def accumulate(self, add: Addition, totals: Sequence[Scalar], wanted: Any) -> Sequence[Scalar]:
        return add(self.constraint, totals)


@dataclass(frozen=True, kw_only=True)
class Overflow(ConstraintGroup):
    """Any number of constraints, which are built anew at each visit."""

    build: Callable[[Scalar], Constraint]
    ranks: range
    end: Scalar
    """Each lane has the constraints whose ranks are below this."""

    def accumulate(self, add: Addition, totals: Sequence[Scalar], wanted: Any) -> Sequence[Scalar]:
        def add_next(rank: Scalar, *totals: Scalar) -> tuple[list[Scalar], Any]:
            return [rank + 1, *add(self.build(rank), totals)], wanted & (rank + 1 < self.end)

        first = self.ranks.start
        needed = wanted & (first < self.end)
        return when(needed, lambda: loop(add_next, [first, *totals], len(self.ranks))[1:], totals, rare=True)


def _having(m: LaneModel, feature: str, values: Sequence[Scalar]) -> list[int]:
    """List the places at which a field is not zero, unless its feature is disabled."""
    enabled = not (m.disables("CONSTRAINT") or m.disables(feature))
    return [place for place, value in enumerate(values) if enabled and not is_zero(value)]


def joint_row_count(m: LaneModel) -> int:
    rubbing = _having(m, "FRICTIONLOSS", [*m.dof_frictionloss, *m.tendon_frictionloss])
    return len(rubbing) + len(_having(m, "LIMIT", [*m.jnt_limited, *m.tendon_limited]))


def joint_constraints(
    m: LaneModel, qpos: Sequence[Scalar], qvel: Sequence[Scalar], tendons: Sequence[Coordinate]
) -> list[ConstraintGroup]:
    """Return friction loss and limits, as MuJoCo's `mj_instantiateFriction` and `mj_instantiateLimit` do."""
    groups: list[ConstraintGroup] = []

    def add(row: Coordinate, aref: Scalar, *rest: Any) -> None:
        jacobian = {dof: slope for dof, slope in sorted(row.jacobian.items()) if not is_zero(slope)}
        constraint = Constraint([Vector(jacobian.values())], Vector([aref]), *rest)
        groups.append(Single(constraint=constraint, columns=list(jacobian), rows=[row]))

    def rub(row: Coordinate, most: Scalar, solref: Any, solimp: Any, weight: Scalar) -> None:
        soft = softness(m, solref, solimp, 0.0, weight)
        add(row, -soft.damping * row.rate(qvel), soft.stiffness, weight, friction_loss, most)

    def limit(row: Coordinate, ends: Any, margin: float, solref: Any, solimp: Any, weight: Scalar) -> None:
        (low, high), value = ends, row.length
        below = value < (low + high) / 2
        depth, inward = where(below, low + margin - value, value - (high - margin)), where(below, 1.0, -1.0)
        soft = softness(m, solref, solimp, at_least(depth, 0.0), weight)
        aref, stiffness = soft.push - soft.damping * inward * row.rate(qvel), where(depth > 0, soft.stiffness, 0.0)
        add(row.times(inward), aref, stiffness, weight, one_sided)

    for i in _having(m, "FRICTIONLOSS", m.dof_frictionloss):
        rub(Coordinate(0.0, {i: 1.0}, {}), m.dof_frictionloss[i], m.dof_solref[i], m.dof_solimp[i], m.dof_invweight0[i])
    for i in _having(m, "FRICTIONLOSS", m.tendon_frictionloss):
        soft = m.tendon_solref_fri[i], m.tendon_solimp_fri[i], m.tendon_invweight0[i]
        rub(tendons[i], m.tendon_frictionloss[i], *soft)
    for i in _having(m, "LIMIT", m.jnt_limited):
        row, ends, at, dof = of_joint(m, qpos, i), m.jnt_range[i], m.jnt_qposadr[i], m.jnt_dofadr[i]
        if m.jnt_type[i] == BALL:
            (angle, axis), most = angle_and_axis(qpos[at : at + 4]), at_least(*ends)
            row, ends = Coordinate(angle, dict(enumerate(axis, dof)), {}), (-most, most)
        limit(row, ends, m.jnt_margin[i], m.jnt_solref[i], m.jnt_solimp[i], m.dof_invweight0[dof])
    for i in _having(m, "LIMIT", m.tendon_limited):
        soft = m.tendon_solref_lim[i], m.tendon_solimp_lim[i], m.tendon_invweight0[i]
        limit(tendons[i], m.tendon_range[i], m.tendon_margin[i], *soft)
    return groups
