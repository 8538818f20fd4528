"""The convex cost of a constraint, as a function of its residual: its acceleration less the reference one.

Each function gives the quadratic that touches the cost at a residual. A constraint's force is minus the gradient.
"""

from collections.abc import Sequence
from typing import NamedTuple

from toddle.lanes import sqrt, where
from toddle.physics.algebra import TINY, Scalar, Symmetric, Vector, dot, multiply, sign_of


class Quadratic(NamedTuple):
    hessian: Symmetric
    offset: Sequence[Scalar] | None = None
    """The gradient at zero."""
    touching: Vector | None = None
    """The gradient at the residual where it touches, if there is a quicker way to that."""

    def gradient(self, residual: Sequence[Scalar]) -> Vector:
        return multiply(self.hessian, residual, self.offset)


def one_sided(residual: Vector, stiffness: Scalar, _: Scalar) -> Quadratic:
    """A limit, or a contact without friction."""
    return Quadratic({(0, 0): where(residual[0] < 0, stiffness, 0.0)})


def friction_loss(residual: Vector, stiffness: Scalar, most: Scalar) -> Quadratic:
    sticks = abs(residual[0]) * stiffness < most
    return Quadratic({(0, 0): where(sticks, stiffness, 0.0)}, [where(sticks, 0.0, sign_of(residual[0]) * most)])


def pyramidal(residual: Vector, stiffness: Scalar, _: Scalar) -> Quadratic:
    """Two one-sided edges for each direction of friction, whose residual is already scaled by its coefficient."""
    hessian: Symmetric = {(0, 0): 0.0}
    for i in range(1, len(residual)):
        forward, backward = (where(residual[0] < side, stiffness, 0.0) for side in (-residual[i], residual[i]))
        hessian[i, 0], hessian[i, i] = forward - backward, forward + backward
        hessian[0, 0] += hessian[i, i]
    return Quadratic(hessian)


def elliptic(residual: Vector, stiffness: Scalar, mu: Scalar) -> Quadratic:
    """The squared distance to a round cone. The contact sticks, slides, or lets go."""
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
