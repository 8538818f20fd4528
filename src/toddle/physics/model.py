"""An MjModel's fields as Python lists, in which some numbers may be lane values."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import mujoco
import numpy as np

from toddle.physics.algebra import ZERO, Scalar, Vector, choose, known
from toddle.physics.blocks import leaves, rebuilt
from toddle.physics.rotations import IDENTITY, Rotation, frame_of

FREE, BALL, SLIDE, HINGE = (int(getattr(mujoco.mjtJoint, f"mjJNT_{x}")) for x in ("FREE", "BALL", "SLIDE", "HINGE"))
AS_BODY, AS_INERTIA, TURNED_AS_BODY, TURNED_AS_INERTIA = (
    int(getattr(mujoco.mjtSameFrame, f"mjSAMEFRAME_{x}")) for x in ("BODY", "INERTIA", "BODYROT", "INERTIAROT")
)
*ON_JOINTS, ON_TENDON, ON_SITE = (
    int(getattr(mujoco.mjtTrn, f"mjTRN_{x}")) for x in ("JOINT", "JOINTINPARENT", "TENDON", "SITE")
)
SAME_FRAME_TOLERANCE = 1e-6
_SEVERAL = -2
"""MuJoCo's `jnt_actuatorid` for a joint that has several actuators with damping or armature."""

_INERTIAL_FRAMES, _GEOM_FRAMES = {"body_ipos", "body_iquat"}, {"geom_pos", "geom_quat"}
_POSE = {"body_pos", "body_quat", "qpos0"}
_INERTIAS = {"body_mass", "body_inertia", "dof_armature", "actuator_gear", *_POSE, *_INERTIAL_FRAMES}
CONSTANT_SOURCES = {
    "body_subtreemass": {"body_mass"},
    **dict.fromkeys(("body_invweight0", "dof_invweight0", "dof_M0"), _INERTIAS),
    "tendon_invweight0": _INERTIAS | {"site_pos"},
    "tendon_length0": _POSE | {"site_pos"},
    "eq_data": _POSE | {"eq_data"},
    "body_sameframe": _INERTIAL_FRAMES,
    "geom_sameframe": _INERTIAL_FRAMES | _GEOM_FRAMES,
    "site_sameframe": _INERTIAL_FRAMES | {"site_pos", "site_quat"},
    **dict.fromkeys(("geom_rbound", "geom_aabb"), {"geom_size"}),  # noqa: RUF024
    "bvh_aabb": _INERTIAL_FRAMES | _GEOM_FRAMES | {"geom_size"},
}
"""The fields that `mj_setConst` computes and a step uses, each with those that it is computed from."""
VARIABLE_FIELDS = frozenset().union(*CONSTANT_SOURCES.values()) | {
    "dof_damping", "dof_frictionloss", "jnt_stiffness", "qpos_spring", "jnt_range", "geom_friction", "pair_friction",
    "actuator_gainprm", "actuator_biasprm", "actuator_forcerange", "actuator_ctrlrange",
    "tendon_range", "tendon_stiffness", "tendon_lengthspring", "tendon_damping", "tendon_frictionloss",
    *(f"{part}_{softness}" for part in ("jnt", "dof", "geom", "pair", "eq") for softness in ("solref", "solimp")),
    "opt.gravity", "opt.wind", "opt.density", "opt.viscosity", "opt.timestep",
}  # fmt: skip
"""The fields of a model that may differ from lane to lane."""
_FLAGGED = {
    prefix + field: f"{prefix.split('_')[0]}_sameframe"
    for prefix in ("body_i", "geom_", "site_")
    for field in ("pos", "frame")
}
_GEOMETRY = ("_pos", "_ipos", "_axis")
_DECIMALS = 14
"""MuJoCo's compiler leaves rounding errors where 0 and 1 belong. Without them, a planar robot is exactly planar."""


class LaneModel:
    """A stand-in with the attributes of an MjModel. For each field `x_quat` it also has `x_frame`.

    `is_current` promises that `mj_setConst` has run since the last change. Otherwise its results may be out of date.
    """

    describes_contacts = False
    """Whether each contact's constraint carries its `Touch`. Only sensors and users' code read that."""

    def __init__(self, compiled: Any, overrides: Mapping[str, Any] | None = None, is_current: bool = False) -> None:
        self.compiled, self.overrides, self.is_current = compiled, overrides or {}, is_current

    def __getattr__(self, name: str) -> Any:
        value: Any
        if name == "opt":
            options = {key.removeprefix("opt."): x for key, x in self.overrides.items() if key.startswith("opt.")}
            value = LaneModel(self.compiled.opt, options)
        elif name in self.overrides:
            value = self.overrides[name]
        elif name == "bvh_corners":
            # The bodies' trees come first. The meshes' may have a million nodes more.
            value = list(map(corners, self.compiled.bvh_aabb[: sum(self.body_bvhnum)].tolist()))
        elif name.endswith(("_frame", "_iframe")):
            value = list(map(_rounded_frame, getattr(self, name.removesuffix("frame") + "quat")))
        elif isinstance(value := getattr(self.compiled, name), np.ndarray):
            value = (value.round(_DECIMALS) if name.endswith(_GEOMETRY) else value).tolist()
        if name in _FLAGGED and not self.is_current:
            value = [self._as_flagged(name, place, own) for place, own in enumerate(value)]
        setattr(self, name, value)
        return value

    def _as_flagged(self, name: str, place: int, own: Any) -> Any:
        """MuJoCo ignores a position or a rotation that `sameframe` says is the body's, or its inertial frame's."""
        flag, is_position, part = getattr(self, _FLAGGED[name])[place], name.endswith("pos"), name.split("_")[0]
        shortcuts = [(AS_BODY, TURNED_AS_BODY, ZERO if is_position else IDENTITY)]
        if part != "body":
            inertial = self.body_ipos if is_position else self.body_iframe
            shortcuts.append((AS_INERTIA, TURNED_AS_INERTIA, inertial[getattr(self, f"{part}_bodyid")[place]]))
        for whole, turned, other in shortcuts:
            if not _surely_alike(leaves(own), leaves(other)):
                applies = flag == whole if is_position else (flag == whole) | (flag == turned)
                own = rebuilt(own, iter(choose(applies, leaves(other), leaves(own))))
        return own

    def with_mocap(self, positions: Sequence[Sequence[Scalar]], quaternions: Sequence[Sequence[Scalar]]) -> LaneModel:
        """Return the model with its mocap bodies in these poses."""
        if not positions:
            return self
        places, turns = list(self.body_pos), list(self.body_quat)
        for body, mocap in enumerate(self.body_mocapid):
            if mocap >= 0:
                places[body], turns[body] = positions[mocap], Vector(quaternions[mocap]).unit()
        moved = LaneModel(self.compiled, {**self.overrides, "body_pos": places, "body_quat": turns}, self.is_current)
        moved.describes_contacts = self.describes_contacts
        return moved

    @property
    def acting_gravity(self) -> Vector:
        return ZERO if self.disables("GRAVITY") else Vector(self.opt.gravity)

    @cached_property
    def total_armature(self) -> Vector:
        """Each degree of freedom's armature, with that of its actuators."""
        return Vector(self.dof_armature) + [self._geared("jnt", j, self.actuator_armature) for j in self.dof_jntid]

    @cached_property
    def total_damping(self) -> Vector:
        """Each degree of freedom's damping, with that of its actuators."""
        return Vector(self.dof_damping) + [self._geared("jnt", j, self.actuator_damping) for j in self.dof_jntid]

    @cached_property
    def total_tendon_damping(self) -> Vector:
        geared = [self._geared("tendon", tendon, self.actuator_damping) for tendon in range(self.ntendon)]
        return Vector(self.tendon_damping) + geared

    def _geared(self, part: str, target: int, values: Sequence[float]) -> Scalar:
        """Sum a number over the actuators of a joint or tendon, as it is felt through their gears."""
        kinds, only = (ON_TENDON,) if part == "tendon" else ON_JOINTS, getattr(self, f"{part}_actuatorid")[target]
        return sum(
            value * self.actuator_gear[i][0] ** 2
            for i, value in enumerate(values)
            if only in (i, _SEVERAL) and self.actuator_trnid[i][0] == target and self.actuator_trntype[i] in kinds
        )

    def disables(self, feature: str) -> bool:
        return bool(self.opt.disableflags & int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{feature}")))

    def joints_of(self, body: int) -> range:
        return range(self.body_jntadr[body], self.body_jntadr[body] + self.body_jntnum[body])

    def dofs_of(self, body: int) -> range:
        return range(self.body_dofadr[body], self.body_dofadr[body] + self.body_dofnum[body])

    def dofs_up_from(self, dof: int) -> list[int]:
        """List the degree of freedom and its ancestors."""
        return [] if dof < 0 else [dof, *self.dofs_up_from(self.dof_parentid[dof])]

    def dofs_moving(self, body: int) -> list[int]:
        dofs = self.dofs_of(self.body_weldid[body])
        return self.dofs_up_from(dofs[-1]) if dofs else []

    def shape_name(self, geom: int) -> str:
        return str(mujoco.mjtGeom(self.geom_type[geom]).name).removeprefix("mjGEOM_").lower()


def corners(aabb: Sequence[Scalar]) -> tuple[Vector, Vector]:
    """The lowest and highest corner of a box that MuJoCo gives by its centre and half its size."""
    return Vector(aabb[:3]) - aabb[3:], Vector(aabb[:3]) + aabb[3:]


def _rounded_frame(quaternion: Sequence[Scalar]) -> Rotation:
    frame = frame_of(quaternion)
    return rebuilt(frame, (x if known(x) is None else float(np.round(known(x), _DECIMALS)) for x in leaves(frame)))


def _surely_alike(a: Sequence[Scalar], b: Sequence[Scalar]) -> bool:
    return all(known(abs(x - y) < SAME_FRAME_TOLERANCE) for x, y in zip(a, b, strict=True))
