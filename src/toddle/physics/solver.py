"""The accelerations that minimise MuJoCo's convex cost, by Newton's method: `mj_fwdConstraint`.

The minimum is unique, so it is also the answer of MuJoCo's other solvers once they have converged.
"""

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from toddle.lanes import where
from toddle.lanes.control import loop, when
from toddle.lanes.graph import current_graph
from toddle.physics.algebra import TINY, Scalar, Symmetric, Vector, dot, is_zero, multiply, solve
from toddle.physics.constraint import Constraint, ConstraintGroup, Quadratic, Single
from toddle.physics.kinematics import Pose, body_motions
from toddle.physics.model import LaneModel

Expansion = Callable[[Constraint], tuple[Vector, Quadratic]]
"""A function that returns a constraint's residual, and a quadratic that stands for its cost."""


class Problem(NamedTuple):
    """The convex cost whose minimum gives the accelerations."""

    m: LaneModel
    pose: Pose
    mass: Symmetric
    force: Vector
    """MuJoCo's `qfrc_smooth`."""
    groups: list[ConstraintGroup]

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
        """Add the constraints' cost to the given gradient, and to the given Hessian unless that is None.

        Contacts with the floor are summed over each subtree as spatial quantities, and only then taken to the joints.
        """
        m, cdof = self.m, self.pose.cdof

        def include(body: int | None, sums: dict[Any, Scalar]) -> None:
            """`sums` has the gradient under single indices, and the Hessian under pairs."""
            for group, expansion in zip(self.groups, expansions, strict=True):
                if group.body == body:
                    entries = _entries(group) if hessian else {}
                    keys, add = [*group.columns, *entries], partial(_add, expansion, entries.values())
                    totals = group.accumulate(add, [sums.get(key, 0.0) for key in keys], wanted)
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


def _entries(group: ConstraintGroup) -> dict[tuple[int, int], tuple[int, int]]:
    """Return the entries of the Hessian's lower triangle that the group adds to, with their places in its columns."""
    places = list(enumerate(group.columns))
    lower = {(i, j): (a, b) for a, i in places for b, j in places if j <= i}
    return {entry: own for entry, own in lower.items() if group.coupled is None or entry in group.coupled}


def _add(
    expansion: Expansion, entries: Collection[tuple[int, int]], constraint: Constraint, totals: Sequence[Scalar]
) -> list[Scalar]:
    """`totals` has the gradient, and goes on with these entries of the Hessian."""
    (residual, quadratic), columns = expansion(constraint), list(zip(*constraint.jacobian, strict=True))
    gradient = quadratic.gradient(residual)
    terms = [(column, gradient) for column in columns]
    if entries:
        responses = [multiply(quadratic.hessian, column) for column in columns]
        terms += [(columns[j], responses[i]) for i, j in entries]
    return [dot(*term, total) for term, total in zip(terms, totals, strict=True)]


_MOST_ITERATIONS, _MOST_LINE_STEPS = 100, 20
_USUAL_ITERATIONS = 2
_TOLERANCES = {np.dtype(np.float32): 1e-5, np.dtype(np.float64): 1e-10}
"""The error that may be left in the accelerations, as a share of their size and of what the smooth forces give."""
_LINE_TOLERANCE = 0.1
"""A line search ends once the cost's slope has fallen to this share."""


class Solution(NamedTuple):
    qacc: Vector
    residuals: Vector
    """The residual of each row of the `Single` groups, or NaN where that is unknown or inactive."""


def solve_constraints(problem: Problem, guess: Solution) -> Solution:
    """Minimise the cost. Each lane stops as it converges, so its neighbours cannot change its result.

    The first iteration takes each constraint to be as it was in the guess: open, stuck or sliding. The accelerations
    alone would misjudge that, because a stiff constraint's residual is small beside the change of its reference.
    """
    if not problem.groups:
        return Solution(solve(problem.mass, problem.force), guess.residuals)
    scale = sum((force * force / problem.mass[i, i] for i, force in enumerate(problem.force)), TINY)
    share, rows = _TOLERANCES[current_graph().float_type], iter(guess.residuals)
    hints = [list(islice(rows, len(g.constraint.aref))) if isinstance(g, Single) else [] for g in problem.groups]

    def iterate(going: Any, first: Any, *qacc: Scalar) -> tuple[list[Scalar], Any]:
        expansions = [
            group.cached(partial(_expand, acceleration, hint, first), going)
            for group, acceleration, hint in zip(problem.groups, problem.in_columns(qacc), hints, strict=True)
        ]
        smooth = multiply(problem.mass, qacc, -problem.force)
        gradient, hessian = problem.derivatives(expansions, smooth, problem.mass, going)
        step = -solve(hessian, gradient)
        descent, along_step = -dot(gradient, step), partial(_total, problem, expansions, problem.in_columns(step))
        error, slope = along_step(_unforeseen, [0.0, 0.0], going)
        tolerance = dot(qacc, smooth + problem.force, scale) * share**2
        going = going & (error > tolerance) & (first | (descent > tolerance))
        # A step from the guess's quadratics need not lower the cost, so only later ones are searched.
        overshoots = going & ~first & (slope > _LINE_TOLERANCE * descent)

        def shorten() -> list[Scalar]:
            curve = dot(step, multiply(problem.mass, step))
            return [_line_search(along_step, dot(smooth, step), curve, descent, overshoots)]

        (length,) = when(overshoots, shorten, [1.0], rare=True)
        return [going, False, *(step * length + qacc)], going

    qacc = Vector(loop(iterate, [True, True, *guess.qacc], _MOST_ITERATIONS, _USUAL_ITERATIONS)[2:])
    residuals: list[Scalar] = []
    for group, acceleration, hint in zip(problem.groups, problem.in_columns(qacc), hints, strict=True):
        if hint:
            residuals += group.accumulate(partial(_residual, acceleration), [math.nan] * len(hint), True)
    return Solution(qacc, Vector(residuals))


def _residual(acceleration: Vector, constraint: Constraint, _: Sequence[Scalar]) -> Vector:
    return constraint.residual(acceleration)


def _expand(acceleration: Vector, hint: list[Scalar], first: Any, constraint: Constraint) -> tuple[Vector, Quadratic]:
    point = residual = constraint.residual(acceleration)
    if hint:
        hinted = first & (hint[0] == hint[0])
        point = Vector(
            new if is_zero(new) else where(hinted, old, new) for old, new in zip(hint, residual, strict=True)
        )
    return residual, constraint.quadratic(point)._replace(touching=None)


def _total(
    problem: Problem, expansions: list[Expansion], steps: list[Vector], add: Any, totals: Sequence[Scalar], wanted: Any
) -> Sequence[Scalar]:
    """Sum over the constraints what `add` makes of each one's expansion and its change along the step."""

    def add_one(expansion: Expansion, step: Vector, constraint: Constraint, totals: Sequence[Scalar]) -> Any:
        return add(constraint, *expansion(constraint), constraint.rates(step), totals)

    for group, expansion, step in zip(problem.groups, expansions, steps, strict=True):
        totals = group.accumulate(partial(add_one, expansion, step), totals, wanted)
    return totals


def _unforeseen(
    constraint: Constraint, residual: Vector, quadratic: Quadratic, change: Vector, totals: Sequence[Scalar]
) -> list[Scalar]:
    """After a whole step, the only gradient left is the force that the quadratics did not foresee.

    Its size gives the squared error, and its part along the step gives the cost's slope.
    """
    end = residual + change
    missed = constraint.gradient(end) - quadratic.gradient(end)
    return [dot(missed, missed) * constraint.weight + totals[0], dot(missed, change, totals[1])]


def _line_search(along_step: Callable[..., Any], slope: Scalar, curve: Scalar, descent: Scalar, wanted: Any) -> Scalar:
    """Return the share of the step at which the cost is least. `slope` and `curve` leave out the constraints."""

    def refine(going: Any, length: Scalar, low: Scalar, high: Scalar) -> tuple[list[Scalar], Any]:
        def add(constraint: Constraint, residual: Vector, _: Quadratic, change: Vector, totals: Any) -> list[Scalar]:
            here = residual + change * length
            response = multiply(constraint.quadratic(here).hessian, change)
            return [dot(constraint.gradient(here), change, totals[0]), dot(response, change, totals[1])]

        first, second = along_step(add, [slope + curve * length, curve], going)
        going = going & (abs(first) > _LINE_TOLERANCE * descent)
        low, high = where(first < 0, length, low), where(first < 0, high, length)
        better = length - first / second
        better = where((better > low) & (better < high), better, (low + high) * 0.5)
        return [going, where(going, better, length), low, high], going

    return loop(refine, [wanted, 1.0, 0.0, 1.0], _MOST_LINE_STEPS)[1]
