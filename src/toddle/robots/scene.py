"""From a robot's file to a robot that stands free on a floor: its base, its initial pose and its simulation."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from toddle.core.errors import InputError, suggest
from toddle.core.validation import Model
from toddle.robots.contacts import ignore_own_contacts
from toddle.robots.files import RobotFile, mujoco
from toddle.robots.geometry import colliding, geoms_of, ground_height, posed, vertical_extent
from toddle.robots.reading.macros import XacroArgs

Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, lt=1)]


class RobotChoices(Model):
    """Each choice is an `--env-arg`, and None leaves it to toddle. docs/any-robot.md says what each means."""

    goal: Literal["walk", "stand"] = "walk"
    xacro_args: XacroArgs = {}
    base: str | None = None
    free_base: bool | None = None
    floor: bool | None = None
    pose: str | None = None
    angles: dict[str, float] = {}
    self_collisions: bool | None = None
    simple_contacts: bool | None = None
    timestep: Annotated[float, Field(ge=1e-5, le=0.1)] | None = None
    exact_solver: bool = True
    control_hz: Annotated[float, Field(ge=1)] = 50.0
    servos: bool = True
    reach_degrees: Positive = 30.0
    rhythm_hz: Annotated[float, Field(ge=0)] | None = None
    top_speed: Positive | None = None
    smoothness: Annotated[float, Field(ge=0)] = 1.0
    posture: Annotated[float, Field(ge=0)] = 1.0
    fall_degrees: Annotated[float, Field(gt=0, le=180)] = 45.0
    fall_height: Share = 0.5
    vary_friction: Share = 0.3
    vary_masses: Share = 0.1
    vary_motors: Share = 0.15
    push: Annotated[float, Field(ge=0)] = 0.2


FLOOR = "toddle floor"
_URDF_TIMESTEP = 0.004
_GAP = 1e-3
"""The gap under the robot at the start, as a share of its height.

With none, rounding decides its first contacts.
"""
_EVERY_CONTACT_TYPE = 2**31 - 1


@dataclass(frozen=True)
class Scene:
    choices: RobotChoices
    """The user's choices, with those about the scene decided."""
    base: int
    qpos: np.ndarray
    """The initial pose."""
    keyframe_ctrl: np.ndarray | None
    """The controls that hold that pose, if the file gives them."""
    ground: float
    """The floor's z."""
    height: float
    """The distance from the robot's lowest point to its highest."""
    centre_height: float
    """The distance from its lowest point to its centre of mass."""


def build_scene(file: RobotFile, asked: RobotChoices) -> Scene:
    """Edit the file's spec. Nothing here changes the numbers of bodies or actuators."""
    base, pose = _base(file, asked.base), _keyframe(file.model, asked.pose)
    qpos, body = (file.model.qpos0 if pose is None else file.model.key_qpos[pose]).copy(), file.model.body(base)
    if (free_base := not body.jntnum[0] if asked.free_base is None else asked.free_base) and body.jntnum[0]:
        raise InputError(f'The base "{body.name}" has joints of its own, so free_base cannot add one.')
    if free_base:
        qpos = np.insert(qpos, _qpos_before(file.model, base), [*body.pos, *body.quat])
        for key in list(file.spec.keys):  # They lack the new joint.
            file.spec.delete(key)
        file.spec.bodies[base].add_freejoint()
    model = file.compile()
    solid = geoms_of(model, base) & colliding(model)
    if not solid.any():
        raise InputError(f"No shape of the robot in {file.path} collides, so it cannot stand. Give it some that do.")
    is_reposed = _set_angles(model, qpos, asked.angles)
    data, ground = posed(model, qpos), ground_height(model, qpos, base)
    bottom, top = vertical_extent(model, data, solid)[0], vertical_extent(model, data, geoms_of(model, base))[1]
    # A model may give shapes to its feet alone.
    top = max(top, float(data.xipos[model.body_rootid == base, 2].max()))
    if (centre_height := float(data.subtree_com[base, 2]) - bottom) <= 0:
        raise InputError(f"The robot in {file.path} cannot stand: no shape that collides is below its centre of mass.")
    adds_floor, gap = ground is None if asked.floor is None else asked.floor, _GAP * (top - bottom)
    ground = bottom - gap if ground is None else ground
    if adds_floor:
        _add_floor(file.spec, ground)
    if (is_reposed or free_base or abs(bottom - ground) < gap) and _is_free(model, base):
        qpos[_qpos_before(model, base) + 2] += ground + gap - bottom
    self_collisions = not file.is_urdf if asked.self_collisions is None else asked.self_collisions
    if not self_collisions:
        ignore_own_contacts(file.spec, file.compile(), base)
    decided = {
        "base": body.name or f"#{base}",
        "pose": None if pose is None else file.model.key(pose).name or f"#{pose}",
        "free_base": free_base,
        "floor": adds_floor,
        "self_collisions": self_collisions,
        "timestep": _set_options(file, asked),
    }
    has_controls = pose is not None and not is_reposed and file.model.key_ctrl[pose].any()
    controls = file.model.key_ctrl[pose] if has_controls else None
    return Scene(asked.model_copy(update=decided), base, qpos, controls, ground, top - bottom, centre_height)


def _base(file: RobotFile, asked: str | None) -> int:
    """Return the body in the world that carries the most actuators, or else the most joints."""
    model = file.model
    roots = {model.body(root).name or f"#{root}": int(root) for root in np.unique(model.body_rootid[1:])}
    if not model.njnt:
        raise InputError(f"{file.path} has nothing to drive: it has no joints.")
    if asked is not None and asked not in roots:
        raise InputError(f'The base must be a body directly in the world, not "{asked}". {suggest(asked, roots)}')
    owners = model.body_rootid[model.jnt_bodyid]
    driven = owners[model.actuator_trnid[model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT, 0]]
    return int(np.bincount(driven if driven.size else owners).argmax()) if asked is None else roots[asked]


def _keyframe(model: Any, asked: str | None) -> int | None:
    keys = {model.key(key).name or f"#{key}": key for key in range(model.nkey)}
    if asked is not None and asked not in keys:
        raise InputError(f'There is no keyframe "{asked}". {suggest(asked, keys) if keys else "The file has none."}')
    return keys.get(asked or "home", 0 if keys else None)


def _qpos_before(model: Any, body: int) -> int:
    return int(min(model.jnt_qposadr[model.jnt_bodyid >= body], default=model.nq))


def _is_free(model: Any, body: int) -> bool:
    return bool((model.jnt_type[model.jnt_bodyid == body] == mujoco.mjtJoint.mjJNT_FREE).any())


def scalar_joints(model: Any) -> list[int]:
    """Return the hinges and sliders."""
    kinds = int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)
    return np.flatnonzero(np.isin(model.jnt_type, kinds)).tolist()


def _set_angles(model: Any, qpos: np.ndarray, angles: dict[str, float]) -> bool:
    """Put the user's angles into `qpos`, and bring every joint within its limits. True if that changed the pose."""
    before, joints = qpos.copy(), {model.joint(joint).name: joint for joint in scalar_joints(model)}
    for name, angle in angles.items():
        if name not in joints:
            raise InputError(f'angles: there is no joint "{name}". {suggest(name, joints)}')
        low, high = model.jnt_range[joints[name]]
        if model.jnt_limited[joints[name]] and not low <= angle <= high:
            raise InputError(f'angles: "{name}" moves from {low:.3g} to {high:.3g}, in radians or metres, not {angle}.')
        qpos[model.jnt_qposadr[joints[name]]] = angle
    for joint in scalar_joints(model):
        if model.jnt_limited[joint]:
            qpos[model.jnt_qposadr[joint]] = qpos[model.jnt_qposadr[joint]].clip(*model.jnt_range[joint])
    return not np.array_equal(qpos, before)


def _add_floor(spec: Any, height: float) -> None:
    floor = spec.worldbody.add_geom(name=FLOOR, type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), pos=(0, 0, height))
    floor.contype = floor.conaffinity = _EVERY_CONTACT_TYPE
    # Of two geoms the higher friction counts, so the robot's own decides.
    floor.condim, floor.friction, floor.group, floor.margin = 3, (0, 0, 0), 0, 0


def _set_options(file: RobotFile, asked: RobotChoices) -> float:
    """Set the simulation's options, and return the time step."""
    option, default = file.spec.option, mujoco.MjOption()
    if file.is_urdf and option.timestep == default.timestep:
        option.timestep = _URDF_TIMESTEP
    option.timestep = asked.timestep or option.timestep
    if asked.exact_solver:
        option.iterations = max(option.iterations, default.iterations)
        option.ls_iterations = max(option.ls_iterations, default.ls_iterations)
        option.tolerance = min(option.tolerance, default.tolerance)
    return option.timestep
