"""A soft constraint, and how soft it is: MuJoCo's `mj_makeImpedance`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import mujoco

from toddle.lanes import clip, where
from toddle.physics.algebra import Scalar, Vector, at_least, dot, is_zero, known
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

    def gradient(self, residual: Vector) -> Vector:
        """Minus the constraint's force."""
        quadratic = self.quadratic(residual)
        return quadratic.touching or quadratic.gradient(residual)


class Softness(NamedTuple):
    stiffness: Scalar
    damping: Scalar
    push: Scalar
    """The reference acceleration at rest."""


def softness(m: Model, solref: Sequence[Scalar], solimp: Sequence[Scalar], depth: Scalar, weight: Scalar) -> Softness:
    """For a constraint that is violated by `depth`."""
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
    return Softness(impedance / (weight - impedance * weight), damping, impedance * depth * spring)
