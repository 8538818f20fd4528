"""Motors and servos on hinges and sliders: MuJoCo's `mj_transmission` and `mj_fwdActuation`."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np

from toddle.lanes import clip, where
from toddle.physics.algebra import Scalar, Vector, dot, known
from toddle.physics.model import LaneModel


class Actuation(NamedTuple):
    actuator_length: list[Scalar]
    actuator_velocity: list[Scalar]
    actuator_force: list[Scalar]
    qfrc_actuator: Vector
    act_dot: Vector
    damping: Vector
    """How fast each degree of freedom's force falls with its speed."""


def actuation(
    m: LaneModel, qpos: Sequence[Scalar], qvel: Sequence[Scalar], ctrl: Sequence[Scalar], act: Sequence[Scalar]
) -> Actuation:
    lengths, velocities, forces, act_dot = [], [], [], []
    totals: list[Scalar] = [0.0] * m.nv
    damping: list[Scalar] = [0.0] * m.nv
    for i, (joint, _) in enumerate(m.actuator_trnid):
        gear, dof, control = m.actuator_gear[i][0], m.jnt_dofadr[joint], ctrl[i]
        terms = 1.0, qpos[m.jnt_qposadr[joint]] * gear, qvel[dof] * gear
        if m.actuator_ctrllimited[i] and not m.disables("CLAMPCTRL"):
            control = clip(control, *m.actuator_ctrlrange[i])
        if (at := m.actuator_actadr[i]) >= 0:
            integrates = m.actuator_dyntype[i] == mujoco.mjtDyn.mjDYN_INTEGRATOR
            act_dot.append(control if integrates else (control - act[at]) / _time_constant(m, i))
            control = act[at]
        gain, bias = m.actuator_gainprm[i][:3], m.actuator_biasprm[i][:3]
        if m.actuator_gaintype[i] == mujoco.mjtGain.mjGAIN_FIXED:
            gain = [gain[0], 0.0, 0.0]
        if m.actuator_biastype[i] == mujoco.mjtBias.mjBIAS_NONE:
            bias = [0.0, 0.0, 0.0]
        force, slope = dot(bias, terms, dot(gain, terms) * control), bias[2] + gain[2] * control
        if m.actuator_forcelimited[i]:
            low, high = m.actuator_forcerange[i]
            force, slope = clip(force, low, high), where((force > low) & (force < high), slope, 0.0)
        lengths.append(terms[1])
        velocities.append(terms[2])
        forces.append(force)
        totals[dof] += force * gear
        damping[dof] -= slope * (gear * gear)
    for limited, (low, high), dof in zip(m.jnt_actfrclimited, m.jnt_actfrcrange, m.jnt_dofadr, strict=True):
        if limited:
            damping[dof] = where((totals[dof] > low) & (totals[dof] < high), damping[dof], 0.0)
            totals[dof] = clip(totals[dof], low, high)
    return Actuation(lengths, velocities, forces, Vector(totals), Vector(act_dot), Vector(damping))


def next_activations(m: LaneModel, act: Sequence[Scalar], act_dot: Sequence[Scalar]) -> Vector:
    """Return the actuators' activations after one time step."""
    following = []
    for i, at in enumerate(m.actuator_actadr):
        if at >= 0:
            seconds = m.opt.timestep
            if m.actuator_dyntype[i] == mujoco.mjtDyn.mjDYN_FILTEREXACT:
                expm1: Any = np.expm1 if known(seconds) is None else math.expm1
                seconds = -_time_constant(m, i) * expm1(-seconds / _time_constant(m, i))
            value = act[at] + act_dot[at] * seconds
            following.append(clip(value, *m.actuator_actrange[i]) if m.actuator_actlimited[i] else value)
    return Vector(following)


def _time_constant(m: LaneModel, actuator: int) -> float:
    return max(m.actuator_dynprm[actuator][0], mujoco.mjMINVAL)
