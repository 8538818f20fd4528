"""Motors and servos on joints, tendons and sites: MuJoCo's `mj_transmission` and `mj_fwdActuation`."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np

from toddle.lanes import clip, where
from toddle.physics.algebra import Scalar, Vector, dot, known
from toddle.physics.coordinates import Coordinate, Load, of_joint, on_joints, pushing, site_anchor
from toddle.physics.kinematics import Pose
from toddle.physics.model import BALL, FREE, ON_JOINTS, ON_SITE, ON_TENDON, LaneModel
from toddle.physics.rotations import angle_and_axis, frame_of


class Actuation(NamedTuple):
    actuator_length: list[Scalar]
    actuator_velocity: list[Scalar]
    actuator_force: list[Scalar]
    qfrc_actuator: Vector
    act_dot: Vector
    loads: list[Load]
    dampers: list[tuple[Coordinate, Scalar]]
    """How fast each actuator's force falls with its speed."""


def transmissions(m: LaneModel, pose: Pose, qpos: Sequence[Scalar], tendons: Sequence[Coordinate]) -> list[Coordinate]:
    """Return the coordinate along which each actuator pushes."""
    found = []
    for kind, (target, _), gear in zip(m.actuator_trntype, m.actuator_trnid, m.actuator_gear, strict=True):
        if kind == ON_TENDON:
            found.append(tendons[target].times(gear[0]))
        elif kind == ON_SITE:
            frame = pose.xmat[m.site_bodyid[target]] @ m.site_frame[target]
            thrust = pushing(m, pose, site_anchor(m, pose, target), frame.to_world(gear[:3]), frame.to_world(gear[3:]))
            # MuJoCo does not count this among the external forces on the body.
            found.append(thrust._replace(wrenches={}))
        elif m.jnt_type[target] in (FREE, BALL):
            found.append(_turning(m, qpos, target, gear, in_parent=kind == mujoco.mjtTrn.mjTRN_JOINTINPARENT))
        else:
            found.append(of_joint(m, qpos, target).times(gear[0]))
    return found


def _turning(m: LaneModel, qpos: Sequence[Scalar], joint: int, gear: Sequence[Scalar], in_parent: bool) -> Coordinate:
    """On a ball joint the gear is a torque. On a free joint it is a force, and then a torque."""
    first = 3 if m.jnt_type[joint] == FREE else 0
    quaternion, torque = Vector(qpos[m.jnt_qposadr[joint] + first :][:4]), Vector(gear[first : first + 3])
    if in_parent:
        torque = frame_of(quaternion.unit()).to_local(torque)
    angle, axis = angle_and_axis(quaternion)
    jacobian = dict(enumerate((*gear[:first], *torque), m.jnt_dofadr[joint]))
    return Coordinate(0.0 if first else dot(axis, torque) * angle, jacobian, {})


def actuation(
    m: LaneModel,
    moments: Sequence[Coordinate],
    qvel: Sequence[Scalar],
    ctrl: Sequence[Scalar],
    act: Sequence[Scalar],
    compensation: Sequence[Scalar],
) -> Actuation:
    """`moments` are the `transmissions`, and `compensation` is what the actuators add to hold up weight."""
    velocities, forces, slopes, act_dot = [moment.rate(qvel) for moment in moments], [], [], []
    for i, (moment, control) in enumerate(zip(moments, ctrl, strict=True)):
        terms = 1.0, moment.length, velocities[i]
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
        forces.append(force)
        slopes.append(slope)
    loads = list(zip(moments, forces, strict=True))
    totals = list(on_joints(loads, compensation))
    for joint, ((low, high), dof) in enumerate(zip(m.jnt_actfrcrange, m.jnt_dofadr, strict=True)):
        if m.jnt_actfrclimited[joint]:
            for i, (target, _) in enumerate(m.actuator_trnid):
                if target == joint and m.actuator_trntype[i] in ON_JOINTS:
                    slopes[i] = where((totals[dof] > low) & (totals[dof] < high), slopes[i], 0.0)
            totals[dof] = clip(totals[dof], low, high)
    lengths, dampers = [moment.length for moment in moments], list(zip(moments, -Vector(slopes), strict=True))
    return Actuation(lengths, velocities, forces, Vector(totals), Vector(act_dot), loads, dampers)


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
