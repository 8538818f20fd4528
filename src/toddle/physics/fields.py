"""The fields of an MjData that a forward pass leaves, with MuJoCo's own origins and layouts."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from toddle.lanes import where
from toddle.physics.algebra import SPATIAL_ZERO, ZERO, Scalar, Vector, at_least, choose, combine, is_zero
from toddle.physics.blocks import leaves
from toddle.physics.constraint import Constraint
from toddle.physics.forward import Forward
from toddle.physics.kinematics import Pose, body_motions, body_quaternions, motion_at, wrench_at
from toddle.physics.model import LaneModel
from toddle.physics.smooth import body_inertia

DERIVED_FIELDS = (
    "xpos", "xquat", "xmat", "xipos", "ximat", "xanchor", "xaxis", "geom_xpos", "geom_xmat", "site_xpos", "site_xmat",
    "subtree_com", "cinert", "cdof", "cvel", "ten_length", "ten_velocity",
    "actuator_length", "actuator_velocity", "actuator_force", "act_dot",
    "qfrc_actuator", "qfrc_bias", "qfrc_passive", "qfrc_smooth", "qfrc_constraint", "qacc",
)  # fmt: skip
_TENSOR_ORDER = ((0, 0), (1, 1), (2, 2), (1, 0), (2, 0), (2, 1))


def derived_fields(stage: Forward, qpos: Vector, qvel: Vector, qacc: Vector) -> dict[str, Any]:
    """Return each of the `DERIVED_FIELDS`, as nested sequences."""
    m, pose, motors = stage.problem.m, stage.problem.pose, stage.actuation
    fields: dict[str, Any] = {}
    for position, rotation, bodies, places, frames in (
        ("xipos", "ximat", range(m.nbody), m.body_ipos, m.body_iframe),
        ("geom_xpos", "geom_xmat", m.geom_bodyid, m.geom_pos, m.geom_frame),
        ("site_xpos", "site_xmat", m.site_bodyid, m.site_pos, m.site_frame),
    ):
        fields[position] = [pose.origin[b] + pose.point(b, place) for b, place in zip(bodies, places, strict=True)]
        fields[rotation] = [(pose.xmat[b] @ frame).transposed() for b, frame in zip(bodies, frames, strict=True)]
    centres, inertias = tree_centres(m, pose), []
    for body, centre in enumerate(centres):
        inertia = body_inertia(m, body, pose.xmat[body], pose.point(body, m.body_ipos[body]) - centre)
        inertias.append([*(inertia.tensor[key] for key in _TENSOR_ORDER), *inertia.moment, inertia.mass])
    return fields | {
        "xpos": list(map(Vector.__add__, pose.origin, pose.xpos, strict=True)),
        "xquat": body_quaternions(m, qpos),
        "xmat": [frame.transposed() for frame in pose.xmat],
        "xanchor": [pose.origin[body] + anchor for body, anchor in zip(m.jnt_bodyid, pose.xanchor, strict=True)],
        "xaxis": pose.xaxis,
        "subtree_com": [pose.origin[body] + subtree_centre(m, pose, body) for body in range(m.nbody)],
        "cinert": inertias,
        "cdof": [motion_at(centres[body], motion) for body, motion in zip(m.dof_bodyid, pose.cdof, strict=True)],
        "cvel": list(map(motion_at, centres, body_motions(m, pose, qvel), strict=True)),
        "ten_length": [tendon.length for tendon in stage.tendons],
        "ten_velocity": [tendon.rate(qvel) for tendon in stage.tendons],
        "actuator_length": motors.actuator_length,
        "actuator_velocity": motors.actuator_velocity,
        "actuator_force": motors.actuator_force,
        "act_dot": motors.act_dot,
        "qfrc_actuator": motors.qfrc_actuator,
        "qfrc_bias": stage.qfrc_bias,
        "qfrc_passive": stage.qfrc_passive,
        "qfrc_smooth": stage.problem.force,
        "qfrc_constraint": stage.problem.constraint_forces(qacc),
        "qacc": qacc,
    }


def external_forces(stage: Forward, qacc: Vector) -> list[Vector]:
    """Return `cfrc_ext` as `mj_rnePostConstraint` does: the forces on each body, other than its joints'."""
    problem = stage.problem
    m, pose = problem.m, problem.pose
    centres = tree_centres(m, pose)

    def add(origin: Vector, acceleration: Vector, constraint: Constraint, totals: Sequence[Scalar]) -> list[Scalar]:
        if not constraint.bodies:
            return list(totals)
        wrench = combine(constraint.wrenches, -constraint.gradient(constraint.residual(acceleration)), SPATIAL_ZERO)
        result = list(totals)
        for body in range(1, m.nbody):
            share = where(constraint.bodies[1] == body, 1.0, where(constraint.bodies[0] == body, -1.0, 0.0))
            if not is_zero(share):
                moved = wrench_at(origin - pose.origin[body], wrench.linear, wrench.angular)
                result[6 * body : 6 * body + 6] = moved * share + totals[6 * body : 6 * body + 6]
        return result

    totals: Sequence[Scalar] = leaves([SPATIAL_ZERO, stage.forces_without_contacts(qacc)[1:]])
    for group, acceleration in zip(problem.groups, problem.in_columns(qacc), strict=True):
        totals = group.accumulate(partial(add, group.origin, acceleration), totals, True)
    wrenches = [Vector(totals[6 * body : 6 * body + 6]) for body in range(m.nbody)]
    return [wrench_at(-centre, w.linear, w.angular) for centre, w in zip(centres, wrenches, strict=True)]


def subtree_centre(m: LaneModel, pose: Pose, top: int) -> Vector:
    bodies = [top]
    for body in range(top + 1, m.nbody):
        if m.body_parentid[body] in bodies:
            bodies.append(body)
    places = [pose.point(body, m.body_ipos[body]) + (pose.origin[body] - pose.origin[top]) for body in bodies]
    masses = [m.body_mass[body] for body in bodies]
    return choose(sum(masses) < 1e-15, places[0], combine(places, masses) * (1 / at_least(sum(masses), 1e-15)))


def tree_centres(m: LaneModel, pose: Pose) -> list[Vector]:
    """Return the centre of mass of each body's whole tree, at which MuJoCo measures spatial vectors."""
    centres = {root: subtree_centre(m, pose, root) if root else ZERO for root in sorted(set(m.body_rootid))}
    return [centres[root] + (pose.origin[root] - pose.origin[body]) for body, root in enumerate(m.body_rootid)]
