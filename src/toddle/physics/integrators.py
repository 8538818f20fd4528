"""Steps in time, by Euler's method, `implicitfast` or RK4: MuJoCo's `mj_step`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import mujoco

from toddle.lanes import where
from toddle.lanes.control import loop
from toddle.physics.actuation import next_activations
from toddle.physics.algebra import Scalar, Vector, dot, is_zero, solve
from toddle.physics.blocks import leaves, rebuilt
from toddle.physics.forward import Controls, forward
from toddle.physics.model import BALL, FREE, LaneModel
from toddle.physics.rotations import quaternion_of, quaternion_product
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
    state, size = _repeat(step, (SteppedState(qpos - start, qvel, act, guess.qacc, qpos, qvel, act, guess), 0.0), steps)
    healthy = dot(state.qvel, state.qvel, dot(state.forward_qpos, state.forward_qpos, size)) < mujoco.mjMAXVAL**2
    return rebuilt(state, (where(healthy, value, math.nan) for value in leaves(state)))


def _repeat[T](function: Callable[[T], T], first: T, times: int) -> T:
    if times == 1:
        return function(first)
    last = loop(lambda *values: (leaves(function(rebuilt(first, iter(values)))), True), leaves(first), times)
    return rebuilt(first, iter(last))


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
    """Take one step of Euler's method. The joints' damping is implicit, and with `implicitfast` the actuators' too."""
    qpos, h = start + state.moved, m.opt.timestep
    stage = forward(m, qpos, state.qvel, controls._replace(act=state.act))
    solution = solve_constraints(stage.problem, state.solution)
    qacc = damped = solution.qacc
    if m.opt.integrator == mujoco.mjtIntegrator.mjINT_IMPLICITFAST:
        damping = (stage.actuation.damping + m.dof_damping) * h
    else:
        damping = Vector(m.dof_damping) * (0.0 if m.disables("EULERDAMP") else h)
    if not all(map(is_zero, damping)):
        matrix = stage.problem.mass | {(i, i): stage.problem.mass[i, i] + extra for i, extra in enumerate(damping)}
        damped = qacc - solve(matrix, [extra * value for extra, value in zip(damping, qacc, strict=True)])
    qvel = state.qvel + damped * h
    act = next_activations(m, state.act, stage.actuation.act_dot)
    return SteppedState(_displaced(m, state.moved, qvel * h), qvel, act, qacc, qpos, state.qvel, state.act, solution)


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
        return _Stage(last.number + 1, rate, solution, qpos, qvel, act, act_dot, tuple(means))

    first = _Stage(0.0, zeros, state.solution, state.forward_qpos, zeros, idle, idle, (zeros, zeros, idle))
    end = _repeat(stage, first, 4)
    rate, qacc, act_dot = end.means
    moved, act = _displaced(m, state.moved, rate * h), next_activations(m, state.act, act_dot)
    return SteppedState(moved, state.qvel + qacc * h, act, qacc, end.qpos, end.qvel, end.act, end.solution)


def _position_rate(m: LaneModel, change: Vector, qvel: Vector) -> Vector:
    """Munthe-Kaas's correction: how fast the rotation vectors in `change` grow at these angular velocities."""
    rate = list(qvel)
    for _, dof in quaternion_places(m):
        turn, spin = Vector(change[dof : dof + 3]), Vector(qvel[dof : dof + 3])
        square, once = dot(turn, turn), turn.cross(spin)
        series = 1 / 12 + square * (1 / 720 + square * (1 / 30240 + square / 1209600))
        rate[dof : dof + 3] = spin + once * 0.5 + turn.cross(once) * series
    return Vector(rate)
