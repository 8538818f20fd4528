"""An MjModel's fields as Python lists, in which some numbers may be lane values."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from toddle.physics.algebra import Vector
from toddle.physics.rotations import Frame, frame_of

FREE, BALL, SLIDE, HINGE = (int(getattr(mujoco.mjtJoint, f"mjJNT_{x}")) for x in ("FREE", "BALL", "SLIDE", "HINGE"))
INERTIAL_FIELDS = frozenset(("body_mass", "body_inertia", "body_ipos", "dof_armature"))
VARIABLE_FIELDS = INERTIAL_FIELDS | {
    "dof_damping", "dof_frictionloss", "jnt_stiffness", "geom_friction", "pair_friction",
    "actuator_gainprm", "actuator_biasprm", "actuator_forcerange", "actuator_ctrlrange", "actuator_gear",
}  # fmt: skip
"""The fields of a model that may differ from lane to lane."""
WEIGHT_FIELDS = ("body_invweight0", "dof_invweight0")
"""What `mj_setConst` computes from the inertial fields, and the constraints use."""
_GEOMETRY = ("_pos", "_ipos", "_axis")
_DECIMALS = 14
"""MuJoCo's compiler leaves rounding errors where 0 and 1 belong. Without them, a planar robot is exactly planar."""


class Model:
    """Has the attributes of an MjModel. For each field `x_quat` it also has `x_frame`."""

    def __init__(self, compiled: mujoco.MjModel, overrides: Mapping[str, list[Any]] | None = None) -> None:
        self.compiled = compiled
        vars(self).update(overrides or {})

    def __getattr__(self, name: str) -> Any:
        if name.endswith("frame"):
            frames = (np.round(frame_of(q), _DECIMALS) for q in getattr(self, name.removesuffix("frame") + "quat"))
            value: Any = [Frame(*map(Vector, frame.tolist())) for frame in frames]
        elif isinstance(value := getattr(self.compiled, name), np.ndarray):
            value = (value.round(_DECIMALS) if name.endswith(_GEOMETRY) else value).tolist()
        vars(self)[name] = value
        return value

    def disables(self, feature: str) -> bool:
        return bool(self.opt.disableflags & int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{feature}")))

    def joints_of(self, body: int) -> range:
        return range(self.body_jntadr[body], self.body_jntadr[body] + self.body_jntnum[body])

    def dofs_of(self, body: int) -> range:
        return range(self.body_dofadr[body], self.body_dofadr[body] + self.body_dofnum[body])

    def dofs_up_from(self, dof: int) -> list[int]:
        """The degree of freedom and its ancestors."""
        return [] if dof < 0 else [dof, *self.dofs_up_from(self.dof_parentid[dof])]

    def dofs_moving(self, body: int) -> list[int]:
        dofs = self.dofs_of(self.body_weldid[body])
        return self.dofs_up_from(dofs[-1]) if dofs else []
