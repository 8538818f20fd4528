"""The mass matrix and the bias forces: MuJoCo's `mj_crb` and `mj_rne`."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from toddle.lanes.values import Lane
from toddle.physics.algebra import SPATIAL_ZERO, ZERO, Scalar, Symmetric, Vector, combine, dot, multiply, spatial
from toddle.physics.kinematics import Pose, body_motions
from toddle.physics.model import BALL, FREE, LaneModel
from toddle.physics.rotations import Rotation


class Inertia(NamedTuple):
    """A spatial inertia."""

    tensor: Symmetric
    moment: Vector
    """The mass times its centre."""
    mass: Scalar

    def plus(self, other: Inertia) -> Inertia:
        tensor = {key: entry + other.tensor[key] for key, entry in self.tensor.items()}
        return Inertia(tensor, self.moment + other.moment, self.mass + other.mass)

    def momentum(self, motion: Vector) -> Vector:
        angular = self.moment.cross(motion.linear, multiply(self.tensor, motion.angular))
        return spatial(angular, motion.angular.cross(self.moment, motion.linear * self.mass))

    def force(self, velocity: Vector, acceleration: Vector) -> Vector:
        """Return the spatial force that gives the body this acceleration."""
        momentum, force = self.momentum(velocity), self.momentum(acceleration)
        torque = velocity.angular.cross(momentum.angular, velocity.linear.cross(momentum.linear, force.angular))
        return spatial(torque, velocity.angular.cross(momentum.linear, force.linear))


def body_inertia(m: LaneModel, body: int, frame: Rotation, centre: Vector) -> Inertia:
    """Return the inertia about the origin of a body that has this frame, and its centre of mass at `centre`."""
    principal, mass, axes = m.body_inertia[body], m.body_mass[body], frame @ m.body_iframe[body]
    # The part that is the same about every axis need not be rotated. That leaves one axis of a capsule.
    if not any(isinstance(value, Lane) for value in principal):
        shared = median(principal)
        extra = [0.0 if abs(value - shared) < 1e-12 * shared else value - shared for value in principal]
    else:
        shared, extra = principal[0], [value - principal[0] for value in principal]
    moment, tensor = centre * mass, {}
    for i in range(3):
        for j in range(i + 1):
            if i == j:
                shift = dot((moment[i - 1], moment[i - 2]), (centre[i - 1], centre[i - 2]), shared)
            else:
                shift = -moment[i] * centre[j]
            scaled = [axis[i] * value for axis, value in zip(axes, extra, strict=True)]
            tensor[i, j] = dot(scaled, [axis[j] for axis in axes], shift)
    return Inertia(tensor, moment, mass)


def body_inertias(m: LaneModel, pose: Pose) -> list[Inertia]:
    return [body_inertia(m, body, pose.xmat[body], pose.point(body, m.body_ipos[body])) for body in range(m.nbody)]


def mass_matrix(m: LaneModel, pose: Pose, inertias: Sequence[Inertia]) -> Symmetric:
    composite, matrix = list(inertias), {}
    for body in range(m.nbody - 1, 0, -1):
        for i in m.dofs_of(body):
            momentum = composite[body].momentum(pose.cdof[i])
            for j in m.dofs_up_from(i):
                matrix[i, j] = dot(pose.cdof[j], momentum, m.total_armature[i] if i == j else 0.0)
        composite[m.body_parentid[body]] = composite[m.body_parentid[body]].plus(composite[body])
    return matrix


def with_stored_inertias(m: LaneModel, matrix: Symmetric) -> Symmetric:
    """MuJoCo takes the inertia of a lone body, such as a ball, from `dof_M0`, which only `mj_setConst` renews."""
    return matrix | {(i, j): m.dof_M0[i] if i == j else 0.0 for i, j in matrix if m.dof_simplenum[i]}


def joint_forces(m: LaneModel, pose: Pose, wrenches: Sequence[Vector]) -> Vector:
    """The forces on the degrees of freedom, from a spatial force on each body."""
    totals = list(wrenches)
    for body in range(m.nbody - 1, 0, -1):
        totals[m.body_parentid[body]] += totals[body]
    return Vector(dot(motion, totals[body]) for motion, body in zip(pose.cdof, m.dof_bodyid, strict=True))


def bias_accelerations(m: LaneModel, pose: Pose, qvel: Sequence[Scalar], speeds: Sequence[Scalar] = ()) -> list[Vector]:
    """Return each body's spatial acceleration if no joint accelerates. Gravity counts as the world rising.

    The joints' axes turn as `qvel` says. The joints move along them at these `speeds`, which are `qvel` by default.
    """
    velocities, accelerations = body_motions(m, pose, qvel), [spatial(ZERO, -m.acting_gravity)]
    for body in range(1, m.nbody):
        velocity, acceleration = velocities[m.body_parentid[body]], accelerations[m.body_parentid[body]]
        for dofs in dof_groups(m, body):
            axes, rates = [pose.cdof[d] for d in dofs], [qvel[d] for d in dofs]
            added, spin = combine(axes, [(speeds or qvel)[d] for d in dofs], SPATIAL_ZERO), velocity.angular
            linear = spin.cross(added.linear, velocity.linear.cross(added.angular, acceleration.linear))
            acceleration = spatial(spin.cross(added.angular, acceleration.angular), linear)
            velocity = combine(axes, rates, velocity)
        accelerations.append(acceleration)
    return accelerations


def bias_forces(m: LaneModel, pose: Pose, inertias: Sequence[Inertia], qvel: Sequence[Scalar]) -> Vector:
    """Return the forces of gravity, and the centrifugal and Coriolis forces."""
    velocities, accelerations = body_motions(m, pose, qvel), bias_accelerations(m, pose, qvel)
    wrenches = map(Inertia.force, inertias[1:], velocities[1:], accelerations[1:], strict=True)
    return joint_forces(m, pose, [SPATIAL_ZERO, *wrenches])


def dof_groups(m: LaneModel, body: int) -> list[range]:
    """Group a body's degrees of freedom by joint. A free joint has one group to slide and one to turn."""
    groups = []
    for joint in m.joints_of(body):
        first, kind = m.jnt_dofadr[joint], m.jnt_type[joint]
        groups.append(range(first, first + (3 if kind in (FREE, BALL) else 1)))
        if kind == FREE:
            groups.append(range(first + 3, first + 6))
    return groups
