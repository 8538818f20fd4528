"""Friction loss and limits: MuJoCo's `mj_instantiateFriction` and `mj_instantiateLimit`."""

from collections.abc import Sequence

from toddle.lanes import where
from toddle.physics import penalties
from toddle.physics.algebra import Scalar, Vector, at_least, is_zero
from toddle.physics.constraint import Constraint, softness
from toddle.physics.groups import Group, Single
from toddle.physics.model import Model


def _rubbing_dofs(m: Model) -> list[int]:
    enabled = not (m.disables("CONSTRAINT") or m.disables("FRICTIONLOSS"))
    return [dof for dof, most in enumerate(m.dof_frictionloss) if enabled and not is_zero(most)]


def _limited_joints(m: Model) -> list[int]:
    enabled = not (m.disables("CONSTRAINT") or m.disables("LIMIT"))
    return [joint for joint, limited in enumerate(m.jnt_limited) if enabled and limited]


def joint_row_count(m: Model) -> int:
    return len(_rubbing_dofs(m)) + len(_limited_joints(m))


def joint_constraints(m: Model, qpos: Sequence[Scalar], qvel: Sequence[Scalar]) -> list[Group]:
    groups: list[Group] = []
    for dof in _rubbing_dofs(m):
        most, weight = m.dof_frictionloss[dof], m.dof_invweight0[dof]
        soft = softness(m, m.dof_solref[dof], m.dof_solimp[dof], 0.0, weight)
        aref = Vector([-soft.damping * qvel[dof]])
        loss = Constraint([Vector([1.0])], aref, soft.stiffness, weight, penalties.friction_loss, most)
        groups.append(Single(constraint=loss, columns=[dof]))
    for joint in _limited_joints(m):
        (low, high), value, dof = m.jnt_range[joint], qpos[m.jnt_qposadr[joint]], m.jnt_dofadr[joint]
        below, margin, weight = value < (low + high) / 2, m.jnt_margin[joint], m.dof_invweight0[dof]
        depth, inward = where(below, low + margin - value, value - (high - margin)), where(below, 1.0, -1.0)
        soft = softness(m, m.jnt_solref[joint], m.jnt_solimp[joint], at_least(depth, 0.0), weight)
        aref, stiffness = soft.push - soft.damping * inward * qvel[dof], where(depth > 0, soft.stiffness, 0.0)
        limit = Constraint([Vector([inward])], Vector([aref]), stiffness, weight, penalties.one_sided)
        groups.append(Single(constraint=limit, columns=[dof]))
    return groups
