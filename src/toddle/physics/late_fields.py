"""The fields that MuJoCo computes only when it is asked to: `mj_rnePostConstraint` and `mj_subtreeVel`."""

from collections.abc import Sequence

from toddle.physics.algebra import SPATIAL_ZERO, Scalar, Vector, at_least
from toddle.physics.fields import external_forces, subtree_centre, tree_centres
from toddle.physics.forward import Forward
from toddle.physics.kinematics import Pose, body_motions, motion_at, wrench_at
from toddle.physics.model import LaneModel
from toddle.physics.smooth import bias_accelerations, body_inertias


def post_constraint(stage: Forward, qvel: Vector, qacc: Vector, now: tuple[Vector, Vector]) -> dict[str, list[Vector]]:
    """Return the results of `mj_rnePostConstraint` for a pass. `now` is `qvel` and `qacc` when it is called."""
    m, pose, external = stage.problem.m, stage.problem.pose, external_forces(stage, qacc)
    accelerations = body_accelerations(m, pose, qvel, *now)
    return {
        "cacc": list(map(motion_at, tree_centres(m, pose), accelerations, strict=True)),
        "cfrc_int": internal_forces(m, pose, qvel, accelerations, external),
        "cfrc_ext": external,
    }


def body_accelerations(
    m: LaneModel, pose: Pose, qvel: Sequence[Scalar], qvel_now: Sequence[Scalar], qacc: Sequence[Scalar]
) -> list[Vector]:
    """Return each body's spatial acceleration. After a step MuJoCo mixes the pass's velocities with the new ones."""
    biases = bias_accelerations(m, pose, qvel, qvel_now)
    return list(map(Vector.__add__, biases, body_motions(m, pose, qacc), strict=True))


def internal_forces(
    m: LaneModel, pose: Pose, qvel: Sequence[Scalar], accelerations: Sequence[Vector], cfrc_ext: Sequence[Vector]
) -> list[Vector]:
    """Return `cfrc_int`, which is the force on each body from its parent."""
    parts = zip(body_inertias(m, pose), body_motions(m, pose, qvel), accelerations, tree_centres(m, pose), strict=True)
    needed = ((inertia.force(velocity, acceleration), centre) for inertia, velocity, acceleration, centre in parts)
    totals = [wrench_at(-centre, w.linear, w.angular) - ext for (w, centre), ext in zip(needed, cfrc_ext, strict=True)]
    totals[0] = SPATIAL_ZERO
    for body in range(m.nbody - 1, 0, -1):
        totals[m.body_parentid[body]] += totals[body]
    return totals


def subtree_motions(m: LaneModel, pose: Pose, qvel: Sequence[Scalar]) -> tuple[list[Vector], list[Vector]]:
    """Return `subtree_linvel` and `subtree_angmom`: the velocity of each subtree's centre, and its spin about that."""
    inertias, velocities = body_inertias(m, pose), body_motions(m, pose, qvel)
    momenta = [inertia.momentum(velocity) for inertia, velocity in zip(inertias, velocities, strict=True)]
    masses = list(m.body_mass)
    for body in range(m.nbody - 1, 0, -1):
        own, parent = momenta[body], m.body_parentid[body]
        momenta[parent] += wrench_at(pose.origin[body] - pose.origin[parent], own.linear, own.angular)
        masses[parent] += masses[body]
    linear = [own.linear * (1 / at_least(mass, 1e-15)) for own, mass in zip(momenta, masses, strict=True)]
    return linear, [own.linear.cross(subtree_centre(m, pose, body), own.angular) for body, own in enumerate(momenta)]
