"""The convex cost whose minimum gives the accelerations, and its derivatives."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from toddle.physics.algebra import Scalar, Symmetric, Vector, dot, multiply
from toddle.physics.constraint import Constraint
from toddle.physics.groups import Group
from toddle.physics.kinematics import Pose, body_motions
from toddle.physics.model import Model
from toddle.physics.penalties import Quadratic

Expansion = Callable[[Constraint], tuple[Vector, Quadratic]]
"""Gives a constraint's residual, and a quadratic that stands for its cost."""


class Problem(NamedTuple):
    m: Model
    pose: Pose
    mass: Symmetric
    force: Vector
    """MuJoCo's `qfrc_smooth`."""
    groups: list[Group]

    def in_columns(self, rates: Sequence[Scalar]) -> list[Vector]:
        """The rates of the degrees of freedom, in each group's coordinates."""
        motions = body_motions(self.m, self.pose, rates)
        return [
            Vector((rates if group.body is None else motions[group.body])[column] for column in group.columns)
            for group in self.groups
        ]

    def constraint_forces(self, qacc: Sequence[Scalar]) -> Vector:
        """MuJoCo's `qfrc_constraint`."""

        def expand(acceleration: Vector, constraint: Constraint) -> tuple[Vector, Quadratic]:
            residual = constraint.residual(acceleration)
            return residual, constraint.quadratic(residual)

        expansions = [partial(expand, acceleration) for acceleration in self.in_columns(qacc)]
        return -self.derivatives(expansions, [0.0] * self.m.nv, None, True)[0]

    def derivatives(
        self, expansions: Sequence[Expansion], gradient: Sequence[Scalar], hessian: Symmetric | None, wanted: Any
    ) -> tuple[Vector, Symmetric]:
        """The gradient of the constraints' cost, and its Hessian unless that is None, added to those that are given.

        Contacts with the floor are summed over each subtree as spatial quantities, and only then taken to the joints.
        """
        m, cdof = self.m, self.pose.cdof

        def include(body: int | None, sums: dict[Any, Scalar]) -> None:
            """`sums` has the gradient under single indices, and the Hessian under pairs."""
            for group, expansion in zip(self.groups, expansions, strict=True):
                if group.body == body:
                    entries = [(i, j) for i in group.columns for j in group.columns if j <= i] if hessian else []
                    keys = [*group.columns, *entries]
                    totals = group.accumulate(partial(_add, expansion), [sums.get(key, 0.0) for key in keys], wanted)
                    sums.update(zip(keys, totals, strict=True))

        joints: dict[Any, Scalar] = dict(enumerate(gradient))
        joints.update(hessian or {})
        subtrees: list[dict[Any, Scalar]] = [{} for _ in range(m.nbody)]
        for body in range(m.nbody - 1, 0, -1):
            sums, parent = subtrees[body], subtrees[m.body_parentid[body]]
            include(body, sums)
            for i in m.dofs_of(body) if sums else ():
                joints[i] = dot(cdof[i], [sums[k] for k in range(6)], joints[i])
                response = multiply(sums, cdof[i])
                for j in m.dofs_up_from(i):
                    joints[i, j] = dot(cdof[j], response, joints.get((i, j), 0.0))
            parent.update({key: parent.get(key, 0.0) + value for key, value in sums.items()})
        include(None, joints)
        return Vector([joints.pop(i) for i in range(m.nv)]), joints


def _add(expansion: Expansion, constraint: Constraint, totals: Sequence[Scalar]) -> list[Scalar]:
    """`totals` has the gradient, and may go on with the Hessian's lower triangle."""
    (residual, quadratic), columns = expansion(constraint), list(zip(*constraint.jacobian, strict=True))
    gradient = quadratic.gradient(residual)
    terms = [(column, gradient) for column in columns]
    if len(totals) > len(terms):
        responses = [multiply(quadratic.hessian, column) for column in columns]
        terms += [(column, response) for i, response in enumerate(responses) for column in columns[: i + 1]]
    return [dot(*term, total) for term, total in zip(terms, totals, strict=True)]
