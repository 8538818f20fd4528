"""Steps in time, by Euler's method, `implicitfast` or RK4: MuJoCo's `mj_step`."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import mujoco

from toddle.lanes import where
from toddle.physics.actuation import next_activations
from toddle.physics.algebra import (
    ZERO,
    Scalar,
    Symmetric,
    Vector,
    choose,
    combine,
    dot,
    is_zero,
    multiply,
    solve,
    solve_unsymmetric,
    spatial,
)
from toddle.physics.blocks import leaves, rebuilt, repeated
from toddle.physics.coordinates import damping_matrix
from toddle.physics.forward import Controls, Forward, forward
from toddle.physics.model import BALL, FREE, LaneModel
from toddle.physics.rotations import quaternion_of, quaternion_product
from toddle.physics.smooth import Inertia, body_inertias
from toddle.physics.solver import Solution, solve_constraints


class SteppedState(NamedTuple):
    moved: Vector
    """The change in `qpos`, with whole quaternions. In `qpos` itself, small moves far from zero would be lost."""
    qvel: Vector
    act: Vector
    qacc: Vector
    """With RK4, this is the mean acceleration over its stages."""
    forward_qpos: Vector
    forward_qvel: Vector
    forward_act: Vector
    solution: Solution
    """The state of the last forward pass, which MuJoCo's other fields still describe after a step."""
    sensed: dict[str, Vector]
    """The state that the sensors describe, where that is another: with RK4 they read its first pass of four."""


def quaternion_places(m: LaneModel) -> list[tuple[int, int]]:
    """List where each quaternion begins in `qpos`, and its angular velocity in `qvel`."""
    joints = zip(m.jnt_type, m.jnt_qposadr, m.jnt_dofadr, strict=True)
    return [(at + 3, dof + 3) if kind == FREE else (at, dof) for kind, at, dof in joints if kind in (FREE, BALL)]


def without_quaternions(m: LaneModel, qpos: Any) -> Vector:
    turning = {at + i for at, _ in quaternion_places(m) for i in range(4)}
    return Vector(0.0 if at in turning else value for at, value in enumerate(qpos))


def integrate(
    m: LaneModel, qpos: Vector, qvel: Vector, guess: Solution, controls: Controls, steps: int
) -> SteppedState:
    """Return the state after some steps. It is all NaN where MuJoCo would find that the simulation has diverged."""
    start = without_quaternions(m, qpos)
    method = _runge_kutta if m.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4 else _euler

    def step(carried: tuple[SteppedState, Scalar]) -> tuple[SteppedState, Scalar]:
        state = method(m, start, carried[0], controls)
        return state, dot(state.qacc, state.qacc, carried[1])

    act = Vector(controls.act)
    sensed = {"qpos": qpos, "qvel": qvel, "act": act, "qacc": guess.qacc} if m.nsensor and method is not _euler else {}
    first = SteppedState(qpos - start, qvel, act, guess.qacc, qpos, qvel, act, guess, sensed)
    state, size = _repeat(step, (first, 0.0), steps)
    healthy = dot(state.qvel, state.qvel, dot(state.forward_qpos, state.forward_qpos, size)) < mujoco.mjMAXVAL**2
    return rebuilt(state, (where(healthy, value, math.nan) for value in leaves(state)))


def _repeat[T](function: Callable[[T], T], first: T, times: int) -> T:
    return function(first) if times == 1 else repeated(lambda state: (function(state), True), first, times)


def _displaced(m: LaneModel, qpos: Vector, change: Vector) -> Vector:
    """Return `qpos` moved by `change`, as MuJoCo's `mj_integratePos` does."""
    result = list(qpos)
    for kind, at, dof in zip(m.jnt_type, m.jnt_qposadr, m.jnt_dofadr, strict=True):
        for i in range({FREE: 3, BALL: 0}.get(kind, 1)):
            result[at + i] = qpos[at + i] + change[dof + i]
    for at, dof in quaternion_places(m):
        result[at : at + 4] = quaternion_product(qpos[at : at + 4], quaternion_of(Vector(change[dof : dof + 3]))).unit()
    return Vector(result)


def _euler(m: LaneModel, start: Vector, state: SteppedState, controls: Controls) -> SteppedState:
    """Take one step of Euler's method. The joints' damping is implicit, and with `implicitfast` most other damping."""
    qpos, h = start + state.moved, m.opt.timestep
    stage = forward(m, qpos, state.qvel, controls._replace(act=state.act))
    solution = solve_constraints(stage.problem, state.solution)
    qacc = solution.qacc
    qvel = state.qvel + _damped(stage, state.qvel, qacc) * h
    act = next_activations(m, state.act, stage.actuation.act_dot)
    moved = _displaced(m, state.moved, qvel * h)
    return SteppedState(moved, qvel, act, qacc, qpos, state.qvel, state.act, solution, {})


def _damped(stage: Forward, qvel: Vector, qacc: Vector) -> Vector:
    """Return the accelerations that allow for how the forces change with the speeds during the step."""
    m, mass = stage.problem.m, stage.problem.mass
    is_implicit = m.opt.integrator == mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    dampers = [*stage.actuation.dampers, *zip(stage.tendons, m.total_tendon_damping, strict=True)]
    slopes = damping_matrix(m, dampers) if is_implicit else {}
    if is_implicit or not m.disables("EULERDAMP"):
        slopes |= {(i, i): slopes.get((i, i), 0.0) + damping for i, damping in enumerate(m.total_damping)}
    slopes = {entry: slope * m.opt.timestep for entry, slope in slopes.items() if not is_zero(slope)}
    # MuJoCo keeps only the diagonal for a lone body.
    extra = {(i, j): slope for (i, j), slope in slopes.items() if i == j or not m.dof_simplenum[i]}
    matrix = mass | {entry: mass[entry] + slope for entry, slope in extra.items()}
    damped = list(qacc - solve(matrix, multiply(extra, qacc)) if extra else qacc)
    for kind, first in zip(m.jnt_type, m.jnt_dofadr, strict=True):
        if is_implicit and kind == FREE and m.tree_dofnum[m.dof_treeid[first]] == 6:
            damped[first : first + 6] = _tumbling(stage, slopes, first, qvel, qacc)
    return Vector(damped)


def _tumbling(stage: Forward, slopes: Symmetric, first: int, qvel: Vector, qacc: Vector) -> Vector:
    """For a free body without limbs, `implicitfast` allows for the change of the gyroscopic forces too."""
    m, pose, dofs = stage.problem.m, stage.problem.pose, range(first, first + 6)
    parts = zip(body_inertias(m, pose), m.body_rootid, strict=True)
    inertia = reduce(Inertia.plus, (part for part, root in parts if root == m.dof_bodyid[first]))

    def turned(spin: Vector, motion: Vector) -> Vector:
        momentum = inertia.momentum(spatial(motion, ZERO))
        return spatial(spin.cross(momentum.angular), spin.cross(momentum.linear))

    axes = [pose.cdof[dof].angular for dof in dofs]
    spin = combine(axes, qvel[first : first + 6])
    changes = [(turned(axis, spin) + turned(spin, axis)) * m.opt.timestep for axis in axes]
    matrix, right, own = [], [], Vector(qacc[first : first + 6])
    for i in dofs:
        entries = [(max(i, j), min(i, j)) for j in dofs]
        row = Vector(dot(pose.cdof[i], change) for change in changes) + [slopes.get(entry, 0.0) for entry in entries]
        matrix.append(row + [stage.problem.mass[entry] for entry in entries])
        right.append(dot(row, own))
    return own - solve_unsymmetric(matrix, right)


class _Stage(NamedTuple):
    number: Scalar
    rate: Vector
    """How fast the position changed in the stage before."""
    solution: Solution
    qpos: Vector
    qvel: Vector
    act: Vector
    act_dot: Vector
    means: tuple[Vector, ...]
    """The weighted sums so far of the rate, `qacc` and `act_dot`."""
    first_qacc: Vector
    """It is empty unless there are sensors."""


def _runge_kutta(m: LaneModel, start: Vector, state: SteppedState, controls: Controls) -> SteppedState:
    h, zeros, idle = m.opt.timestep, Vector([0.0] * m.nv), Vector([0.0] * m.na)

    def stage(last: _Stage) -> _Stage:
        reach = where(last.number == 0, 0.0, where(last.number == 3, h, h / 2))
        weight = where(abs(last.number - 1.5) < 1, 1 / 3, 1 / 6)
        change = last.rate * reach
        qpos, qvel = start + _displaced(m, state.moved, change), state.qvel + last.solution.qacc * reach
        act = state.act + last.act_dot * reach
        here = forward(m, qpos, qvel, controls._replace(act=act))
        solution, act_dot = solve_constraints(here.problem, last.solution), here.actuation.act_dot
        rate = _position_rate(m, change, qvel)
        means = (mean + new * weight for mean, new in zip(last.means, (rate, solution.qacc, act_dot), strict=True))
        first_qacc = choose(last.number == 0, solution.qacc, last.first_qacc) if m.nsensor else Vector()
        return _Stage(last.number + 1, rate, solution, qpos, qvel, act, act_dot, tuple(means), first_qacc)

    sensing = zeros if m.nsensor else Vector()
    first = _Stage(0.0, zeros, state.solution, state.forward_qpos, zeros, idle, idle, (zeros, zeros, idle), sensing)
    end = _repeat(stage, first, 4)
    rate, qacc, act_dot = end.means
    moved, act = _displaced(m, state.moved, rate * h), next_activations(m, state.act, act_dot)
    sensed = {"qpos": start + state.moved, "qvel": state.qvel, "act": state.act, "qacc": end.first_qacc}
    last_pass = end.qpos, end.qvel, end.act, end.solution
    return SteppedState(moved, state.qvel + qacc * h, act, qacc, *last_pass, sensed if m.nsensor else {})


def _position_rate(m: LaneModel, change: Vector, qvel: Vector) -> Vector:
    """Munthe-Kaas's correction: how fast the rotation vectors in `change` grow at these angular velocities."""
    rate = list(qvel)
    for _, dof in quaternion_places(m):
        turn, spin = Vector(change[dof : dof + 3]), Vector(qvel[dof : dof + 3])
        square, once = dot(turn, turn), turn.cross(spin)
        series = 1 / 12 + square * (1 / 720 + square * (1 / 30240 + square / 1209600))
        rate[dof : dof + 3] = spin + once * 0.5 + turn.cross(once) * series
    return Vector(rate)
