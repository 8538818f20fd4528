"""Springs, dampers, gravity compensation and the drag of a fluid: MuJoCo's `mj_passive`."""

import math
from collections.abc import Sequence

from toddle.lanes import sqrt, where
from toddle.physics.algebra import SPATIAL_ZERO, Scalar, Vector, at_least, dot, is_zero
from toddle.physics.coordinates import Coordinate, Load
from toddle.physics.kinematics import Pose, body_motions, motion_at, wrench_at
from toddle.physics.model import BALL, FREE, LaneModel
from toddle.physics.rotations import angle_and_axis, conjugate, quaternion_product
from toddle.physics.smooth import joint_forces


def passive_forces(m: LaneModel, pose: Pose, qpos: Sequence[Scalar], qvel: Sequence[Scalar]) -> Vector:
    """Return the forces of the joints' springs and dampers, and of the fluid."""
    forces = [-damping * speed for damping, speed in zip(m.total_damping, qvel, strict=True)]
    for joint, stiffness in enumerate(m.jnt_stiffness):
        if not is_zero(stiffness):
            for dof, stretch in enumerate(_stretch(m, qpos, joint), m.jnt_dofadr[joint]):
                forces[dof] -= stiffness * stretch
    if is_zero(m.opt.density) and is_zero(m.opt.viscosity):
        return Vector(forces)
    drags = [_drag(m, pose, body, velocity) for body, velocity in enumerate(body_motions(m, pose, qvel))]
    return joint_forces(m, pose, drags) + forces


def _stretch(m: LaneModel, qpos: Sequence[Scalar], joint: int) -> list[Scalar]:
    """Return how far each of a joint's degrees of freedom is from where its spring rests."""
    kind, at = m.jnt_type[joint], m.jnt_qposadr[joint]
    end = at + {FREE: 3, BALL: 0}.get(kind, 1)
    stretch = [qpos[i] - m.qpos_spring[i] for i in range(at, end)]
    if kind in (FREE, BALL):
        angle, axis = angle_and_axis(quaternion_product(conjugate(m.qpos_spring[end : end + 4]), qpos[end : end + 4]))
        stretch += axis * angle
    return stretch


def tendon_forces(m: LaneModel, tendons: Sequence[Coordinate], qvel: Sequence[Scalar]) -> list[Load]:
    """Return the force of each tendon's spring and damper. The spring is slack between its two resting lengths."""
    loads = []
    for i, tendon in enumerate(tendons):
        length, (shortest, longest) = tendon.length, m.tendon_lengthspring[i]
        stretch = length - where(length > longest, longest, at_least(length, shortest))
        force = dot((m.tendon_stiffness[i], m.total_tendon_damping[i]), (stretch, tendon.rate(qvel)))
        if not is_zero(force):
            loads.append((tendon, -force))
    return loads


def gravity_compensation(m: LaneModel, pose: Pose) -> tuple[Vector, Vector]:
    """Return the forces that hold up a share of each body's weight: the passive ones, and those of actuators."""
    lifts = [SPATIAL_ZERO] * m.nbody
    for body, share in enumerate(m.body_gravcomp):
        if share and m.flg_gravcomp:
            lift = m.acting_gravity * (-share * m.body_mass[body])
            lifts[body] = wrench_at(pose.point(body, m.body_ipos[body]), lift)
    forces = joint_forces(m, pose, lifts)
    driven = [m.jnt_actgravcomp[joint] for joint in m.dof_jntid]
    return (
        Vector(0.0 if is_driven else force for is_driven, force in zip(driven, forces, strict=True)),
        Vector(force if is_driven else 0.0 for is_driven, force in zip(driven, forces, strict=True)),
    )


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
