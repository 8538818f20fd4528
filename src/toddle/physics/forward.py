"""From a state to its accelerations: MuJoCo's `mj_forward`."""

from collections.abc import Sequence
from typing import NamedTuple

from toddle.physics.actuation import Actuation, actuation
from toddle.physics.algebra import Scalar, Vector
from toddle.physics.constraint import joint_constraints, joint_row_count
from toddle.physics.contact import contact_groups, contact_row_count
from toddle.physics.kinematics import kinematics, wrench_at
from toddle.physics.model import LaneModel
from toddle.physics.passive import passive_forces
from toddle.physics.smooth import bias_forces, body_inertias, joint_forces, mass_matrix, with_stored_inertias
from toddle.physics.solver import Problem


class Controls(NamedTuple):
    """The controls, activations and applied forces that drive the robot."""

    ctrl: Sequence[Scalar]
    act: Sequence[Scalar]
    qfrc_applied: Sequence[Scalar]
    xfrc_applied: Sequence[Sequence[Scalar]]


class Forward(NamedTuple):
    """The results of the stages before the solver."""

    problem: Problem
    actuation: Actuation
    qfrc_bias: Vector
    qfrc_passive: Vector
    applied: list[Vector]
    """`xfrc_applied`, as a spatial force on each body."""


def row_count(m: LaneModel) -> int:
    """Count the residuals that the solver hands from one pass to the next."""
    return joint_row_count(m) + contact_row_count(m)


def forward(m: LaneModel, qpos: Sequence[Scalar], qvel: Sequence[Scalar], controls: Controls) -> Forward:
    pose = kinematics(m, qpos)
    inertias = body_inertias(m, pose)
    bias, passive = bias_forces(m, pose, inertias, qvel), passive_forces(m, pose, qpos, qvel)
    motors = actuation(m, qpos, qvel, controls.ctrl, controls.act)
    applied = [
        wrench_at(pose.point(body, m.body_ipos[body]), Vector(given[:3]), Vector(given[3:]))
        for body, given in enumerate(controls.xfrc_applied)
    ]
    force = passive - bias + motors.qfrc_actuator + controls.qfrc_applied + joint_forces(m, pose, applied)
    mass = with_stored_inertias(m, mass_matrix(m, pose, inertias))
    groups = joint_constraints(m, qpos, qvel) + contact_groups(m, pose, qvel)
    return Forward(Problem(m, pose, mass, force, groups), motors, bias, passive, applied)
