"""The accelerations that minimise MuJoCo's convex cost, by Newton's method: `mj_fwdConstraint`.

The minimum is unique, so it is also the answer of MuJoCo's other solvers once they have converged.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from toddle.lanes import where
from toddle.lanes.control import loop, when
from toddle.lanes.graph import current_graph
from toddle.physics.algebra import TINY, Scalar, Symmetric, Vector, dot, multiply, solve
from toddle.physics.constraint import Constraint, Group
from toddle.physics.kinematics import Pose, body_motions
from toddle.physics.model import Model

_MOST_ITERATIONS, _MOST_LINE_STEPS = 100, 20
_TOLERANCES = {np.dtype(np.float32): 1e-5, np.dtype(np.float64): 1e-10}
"""The error that may be left in the accelerations, as a share of those that the smooth forces alone would give."""
_LINE_TOLERANCE = 0.1
"""A line search ends once the cost's slope has fallen to this share."""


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


def accelerations(problem: Problem, guess: Sequence[Scalar]) -> Vector:
    """Each lane stops as it converges, so its neighbours cannot change its result."""
    if not problem.groups:
        return solve(problem.mass, problem.force)
    scale = sum((force * force / problem.mass[i, i] for i, force in enumerate(problem.force)), TINY)
    tolerance = scale * _TOLERANCES[current_graph().float_type] ** 2

    def iterate(going: Any, *qacc: Scalar) -> tuple[list[Scalar], Any]:
        smooth = multiply(problem.mass, qacc, -problem.force)
        gradient, hessian = derivatives(problem, qacc, smooth, problem.mass, going)
        step = -solve(hessian, gradient)
        descent = -dot(gradient, step)
        along_step = partial(_total, problem, problem.in_columns(qacc), problem.in_columns(step))
        error, slope = along_step(_surprise, [0.0, 0.0], going)
        going = going & (error > tolerance) & (descent > tolerance)
        overshoots = going & (slope > _LINE_TOLERANCE * descent)

        def shorten() -> list[Scalar]:
            return [
                _line_search(
                    along_step, dot(smooth, step), dot(step, multiply(problem.mass, step)), descent, overshoots
                )
            ]

        (length,) = when(overshoots, shorten, [1.0])
        return [going, *(step * length + qacc)], going

    return Vector(loop(iterate, [True, *guess], _MOST_ITERATIONS)[1:])


def derivatives(
    problem: Problem, qacc: Sequence[Scalar], gradient: Sequence[Scalar], hessian: Symmetric, wanted: Any = True
) -> tuple[Vector, Symmetric]:
    """The gradient and the Hessian of the constraints' cost, added to those that are given.

    Contacts with the floor are summed over each subtree as spatial quantities, and only then taken to the joints.
    """
    m, cdof = problem.m, problem.pose.cdof
    groups = list(zip(problem.groups, problem.in_columns(qacc), strict=True))

    def include(body: int | None, sums: dict[Any, Scalar]) -> None:
        """`sums` has the gradient under single indices, and the Hessian under pairs."""
        for group, acceleration in groups:
            if group.body == body:
                keys = [*group.columns, *((i, j) for i in group.columns for j in group.columns if j <= i)]
                totals = [sums.get(key, 0.0) for key in keys]
                sums.update(zip(keys, group.accumulate(partial(_expand, acceleration), totals, wanted), strict=True))

    joints: dict[Any, Scalar] = {**dict(enumerate(gradient)), **hessian}  # type: ignore[dict-item]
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
    return Vector(joints.pop(i) for i in range(m.nv)), joints


def _expand(acceleration: Vector, constraint: Constraint, totals: Sequence[Scalar]) -> list[Scalar]:
    residual = constraint.residual(acceleration)
    quadratic, columns = constraint.quadratic(residual), list(zip(*constraint.jacobian, strict=True))
    gradient, responses = quadratic.gradient(residual), [multiply(quadratic.hessian, column) for column in columns]
    terms = [(column, gradient) for column in columns]
    terms += [(column, response) for i, response in enumerate(responses) for column in columns[: i + 1]]
    return [dot(*term, total) for term, total in zip(terms, totals, strict=True)]


def _total(
    problem: Problem, starts: list[Vector], steps: list[Vector], add: Any, totals: Sequence[Scalar], wanted: Any
) -> Sequence[Scalar]:
    """Sum over the constraints what `add` makes of each one's residual and its change along the step."""
    for group, start, step in zip(problem.groups, starts, steps, strict=True):

        def add_one(constraint: Constraint, totals: Sequence[Scalar], start: Any = start, step: Any = step) -> Any:
            return add(constraint, constraint.residual(start), constraint.rates(step), totals)

        totals = group.accumulate(add_one, totals, wanted)
    return totals


def _surprise(constraint: Constraint, residual: Vector, change: Vector, totals: Sequence[Scalar]) -> list[Scalar]:
    """After a whole step, the only gradient left is the force that the quadratic did not foresee.

    Its size gives the squared error, and its part along the step gives the cost's slope.
    """
    end = residual + change
    unforeseen = constraint.quadratic(end).gradient(end) - constraint.quadratic(residual).gradient(end)
    return [dot(unforeseen, unforeseen) * constraint.weight + totals[0], dot(unforeseen, change, totals[1])]


def _line_search(along_step: Callable[..., Any], slope: Scalar, curve: Scalar, descent: Scalar, wanted: Any) -> Scalar:
    """The share of the step at which the cost is least. `slope` and `curve` leave out the constraints."""

    def refine(going: Any, length: Scalar, low: Scalar, high: Scalar) -> tuple[list[Scalar], Any]:
        def add(constraint: Constraint, residual: Vector, change: Vector, totals: Sequence[Scalar]) -> list[Scalar]:
            here = residual + change * length
            quadratic = constraint.quadratic(here)
            response = multiply(quadratic.hessian, change)
            return [dot(quadratic.gradient(here), change, totals[0]), dot(response, change, totals[1])]

        first, second = along_step(add, [slope + curve * length, curve], going)
        going = going & (abs(first) > _LINE_TOLERANCE * descent)
        low, high = where(first < 0, length, low), where(first < 0, high, length)
        better = length - first / second
        better = where((better > low) & (better < high), better, (low + high) * 0.5)
        return [going, where(going, better, length), low, high], going

    return loop(refine, [wanted, 1.0, 0.0, 1.0], _MOST_LINE_STEPS)[1]
