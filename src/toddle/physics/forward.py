"""From a state to its accelerations: MuJoCo's `mj_forward`."""

from collections.abc import Sequence
from typing import NamedTuple

from toddle.physics.actuation import Actuation, actuation, transmissions
from toddle.physics.algebra import Scalar, Vector
from toddle.physics.constraint import Permanent, Single, joint_constraints, joint_row_count
from toddle.physics.contact import contact_groups, contact_row_count
from toddle.physics.coordinates import Coordinate, on_bodies, on_joints, tendons
from toddle.physics.equality import equalities
from toddle.physics.kinematics import kinematics, wrench_at
from toddle.physics.model import LaneModel
from toddle.physics.passive import gravity_compensation, passive_forces, tendon_forces
from toddle.physics.smooth import bias_forces, body_inertias, joint_forces, mass_matrix, with_stored_inertias
from toddle.physics.solver import Problem


class Controls(NamedTuple):
    """The controls, activations, applied forces, switches and targets that drive the robot."""

    ctrl: Sequence[Scalar]
    act: Sequence[Scalar]
    qfrc_applied: Sequence[Scalar]
    xfrc_applied: Sequence[Sequence[Scalar]]
    eq_active: Sequence[Scalar]
    mocap_pos: Sequence[Sequence[Scalar]]
    mocap_quat: Sequence[Sequence[Scalar]]


class Forward(NamedTuple):
    """The results of the stages before the solver."""

    problem: Problem
    actuation: Actuation
    qfrc_bias: Vector
    qfrc_passive: Vector
    applied: list[Vector]
    """The spatial force on each body from `xfrc_applied`, and from the springs and motors of spatial tendons."""
    tendons: list[Coordinate]

    def forces_without_contacts(self, qacc: Sequence[Scalar]) -> list[Vector]:
        """Return the external spatial force on each body: the `applied` one, and those of equalities and tendons."""
        totals = self.applied
        for group, acceleration in zip(self.problem.groups, self.problem.in_columns(qacc), strict=True):
            if isinstance(group, Single | Permanent) and any(row.wrenches for row in group.rows):
                forces = -group.constraint.gradient(group.constraint.residual(acceleration))
                totals = on_bodies(zip(group.rows, forces, strict=True), totals)
        return totals


def row_count(m: LaneModel) -> int:
    """Count the residuals that the solver hands from one pass to the next."""
    return joint_row_count(m) + contact_row_count(m)


def forward(m: LaneModel, qpos: Sequence[Scalar], qvel: Sequence[Scalar], controls: Controls) -> Forward:
    m = m.with_mocap(controls.mocap_pos, controls.mocap_quat)
    pose = kinematics(m, qpos)
    inertias, lengths = body_inertias(m, pose), tendons(m, pose, qpos)
    bias, pulls = bias_forces(m, pose, inertias, qvel), tendon_forces(m, lengths, qvel)
    passive_lift, driven_lift = gravity_compensation(m, pose)
    passive = on_joints(pulls, passive_forces(m, pose, qpos, qvel) + passive_lift)
    motors = actuation(m, transmissions(m, pose, qpos, lengths), qvel, controls.ctrl, controls.act, driven_lift)
    applied = [
        wrench_at(pose.point(body, m.body_ipos[body]), Vector(given[:3]), Vector(given[3:]))
        for body, given in enumerate(controls.xfrc_applied)
    ]
    force = passive - bias + motors.qfrc_actuator + controls.qfrc_applied + joint_forces(m, pose, applied)
    mass = with_stored_inertias(m, mass_matrix(m, pose, inertias))
    groups = equalities(m, pose, qpos, qvel, lengths, controls.eq_active) + joint_constraints(m, qpos, qvel, lengths)
    groups += contact_groups(m, pose, qvel)
    applied = on_bodies([*pulls, *motors.loads], applied)
    return Forward(Problem(m, pose, mass, force, groups), motors, bias, passive, applied, lengths)
