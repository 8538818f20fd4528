"""Springs, dampers and the drag of a fluid: MuJoCo's `mj_passive`."""

import math
from collections.abc import Sequence

from toddle.lanes import sqrt
from toddle.physics.algebra import SPATIAL_ZERO, Scalar, Vector, at_least, is_zero
from toddle.physics.kinematics import Pose, body_motions, motion_at, wrench_at
from toddle.physics.model import LaneModel
from toddle.physics.smooth import joint_forces


def passive_forces(m: LaneModel, pose: Pose, qpos: Sequence[Scalar], qvel: Sequence[Scalar]) -> Vector:
    forces = [-damping * speed for damping, speed in zip(m.dof_damping, qvel, strict=True)]
    for stiffness, at, dof in zip(m.jnt_stiffness, m.jnt_qposadr, m.jnt_dofadr, strict=True):
        forces[dof] -= stiffness * (qpos[at] - m.qpos_spring[at])
    if is_zero(m.opt.density) and is_zero(m.opt.viscosity):
        return Vector(forces)
    drags = [_drag(m, pose, body, velocity) for body, velocity in enumerate(body_motions(m, pose, qvel))]
    return joint_forces(m, pose, drags) + forces


def _drag(m: LaneModel, pose: Pose, body: int, velocity: Vector) -> Vector:
    """The fluid's force on the box that has the body's mass and inertia."""
    mass, inertia, density, viscosity = m.body_mass[body], m.body_inertia[body], m.opt.density, m.opt.viscosity
    if is_zero(mass):
        return SPATIAL_ZERO
    sides = [sqrt(at_least(inertia[i - 1] + inertia[i - 2] - inertia[i], 1e-15) * 6 / mass) for i in range(3)]
    centre, frame = pose.point(body, m.body_ipos[body]), pose.xmat[body] @ m.body_iframe[body]
    velocity, diameter = motion_at(centre, velocity), sum(sides) / 3
    spin, flow = frame.to_local(velocity.angular), frame.to_local(velocity.linear - m.opt.wind)
    force, torque = [], []
    for i in range(3):
        area, fourth_powers = sides[i - 1] * sides[i - 2], sides[i - 1] ** 4 + sides[i - 2] ** 4
        force.append(flow[i] * (abs(flow[i]) * (-density * area / 2) - 3 * math.pi * diameter * viscosity))
        quadratic = -density * sides[i] * fourth_powers / 64
        torque.append(spin[i] * (abs(spin[i]) * quadratic - math.pi * diameter**3 * viscosity))
    return wrench_at(centre, frame.to_world(force), frame.to_world(torque))
