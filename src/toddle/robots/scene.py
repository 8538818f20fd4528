"""From a robot's file to a robot that stands free on a floor: its base, its initial pose and its ground."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from toddle.core.errors import InputError, suggest
from toddle.robots.anatomy import Anatomy, body_name, scalar_joints
from toddle.robots.choices import RobotChoices
from toddle.robots.contacts import ignore_own_contacts
from toddle.robots.files import RobotFile, mujoco
from toddle.robots.geometry import UP, Ground
from toddle.robots.stance import find_angles, find_turn, turned

FLOOR = "toddle floor"
_URDF_TIMESTEP = 0.004
_GAP = 1e-3
"""The gap under the robot at the start, as a share of its height.

With none, rounding decides its first contacts.
"""
_EVERY_CONTACT_TYPE = 2**31 - 1


class Foot(NamedTuple):
    """The centre of a geom that the robot stands on. Unlike a geom, a body has the same number in every model of it."""

    body: int
    place: np.ndarray
    """The point in the body's frame."""
    height: float
    """How far it is above the robot's lowest point."""


@dataclass(frozen=True)
class Scene:
    choices: RobotChoices
    """The user's choices, with those about the scene decided."""
    base: int
    qpos: np.ndarray
    """The initial pose."""
    keyframe: int | None
    """The keyframe of the file's own model whose controls and activations go with that pose, if there is one."""
    ground: float
    """The floor's z."""
    rise: float
    """How far it was raised to set it on the ground."""
    height: float
    """The distance from the robot's lowest point to its highest."""
    centre_height: float
    """The distance from its lowest point to its centre of mass."""
    feet: list[Foot]


def find_base(file: RobotFile, asked: str | None) -> int:
    """Return the body in the world that carries the most actuators, or else the most joints."""
    model = file.model
    roots = {body_name(model, root): int(root) for root in np.unique(model.body_rootid[1:])}
    if not model.njnt:
        raise InputError(f"{file.path} has nothing to drive: it has no joints.")
    if asked is not None and asked not in roots:
        raise InputError(f'The base must be a body directly in the world, not "{asked}". {suggest(asked, roots)}')
    owners = model.body_rootid[model.jnt_bodyid]
    driven = owners[model.actuator_trnid[model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT, 0]]
    return int(np.bincount(driven if driven.size else owners).argmax()) if asked is None else roots[asked]


def build_scene(file: RobotFile, base: int, asked: RobotChoices, is_edited: bool) -> tuple[Scene, Anatomy]:
    """Edit the file's spec, which `is_edited` if it has changed since it was read. Bodies keep their numbers.

    The anatomy is that of the initial pose. Its model lacks any added floor, since compiling large meshes is slow.
    """
    key, has_joints = _keyframe(file.model, asked.pose), bool(file.model.body_jntnum[base])
    free_base = not has_joints if asked.free_base is None else asked.free_base
    own = (file.model.qpos0 if key is None else file.model.key_qpos[key]).copy()
    if free_base or is_edited:
        for keyframe in list(file.spec.keys):  # They may no longer fit.
            file.spec.delete(keyframe)
    if free_base:
        own = _set_free(file, base, own)
    robot = Anatomy(model := file.compile() if free_base or is_edited else file.model, base, own)
    if not robot.solid.any():
        raise InputError(f"No shape of the robot in {file.path} collides, so it cannot stand. Give it some that do.")
    qpos, decided = _initial_pose(robot, own, asked, has_keyframe=key is not None)
    robot.pose(qpos)
    if asked.goal != "stand" and asked.check_body and (reason := robot.why_it_cannot_walk(not has_joints)):
        raise InputError(f"{file.path} cannot walk: {reason}. To try all the same, add --env-arg check_body=false.")
    bottom, top = robot.bottom(robot.solid), robot.top()
    if (centre_height := float(robot.data.subtree_com[base, 2]) - bottom) <= 0:
        raise InputError(f"The robot in {file.path} cannot stand: no shape that collides is below its centre of mass.")
    footing, is_reposed = _find_footing(robot, follows_ground=asked.on_ground), not np.array_equal(qpos, own)
    is_touching = abs(bottom - footing.ground) < _GAP * (top - bottom)
    rise = 0.0
    if (asked.on_ground or is_reposed or free_base or is_touching) and (lift := _lift(robot, asked.on_ground)):
        qpos[lift[0]] += (rise := footing.rise) / lift[1]
    # The compiled physics is quickest for the geoms that are lowest in the last keyframe.
    file.spec.add_key(name="toddle pose", qpos=qpos)
    decided |= {
        "base": body_name(model, base),
        "pose": None if key is None else file.model.key(key).name or f"#{key}",
        "free_base": free_base,
        "floor": not footing.is_found if asked.floor is None else asked.floor,
        "height_above": asked.height_above or ("floor" if footing.is_level else "feet"),
        "self_collisions": not file.is_urdf if asked.self_collisions is None else asked.self_collisions,
        "timestep": _set_options(file, asked),
    }
    if not decided["self_collisions"]:
        ignore_own_contacts(file.spec, model, base)
    if decided["floor"]:
        _add_floor(file.spec, robot, footing.ground)
    low = [geom for geom, z in robot.bottoms().items() if z - bottom < centre_height / 10]
    feet = [Foot(model.geom_bodyid[x], model.geom_pos[x].copy(), robot.data.geom_xpos[x, 2] - bottom) for x in low]
    measures = footing.ground, rise, top - bottom, centre_height, feet
    return Scene(asked.model_copy(update=decided), base, qpos, None if is_reposed else key, *measures), robot


def _set_free(file: RobotFile, base: int, qpos: np.ndarray) -> np.ndarray:
    """Give the base a free joint, and return the pose with that joint in it."""
    model, body = file.model, file.model.body(base)
    if body.jntnum[0]:
        raise InputError(f'The base "{body.name}" has joints of its own, so free_base cannot add one.')
    file.spec.bodies[base].add_freejoint()
    return np.insert(qpos, min(model.jnt_qposadr[model.jnt_bodyid >= base], default=model.nq), [*body.pos, *body.quat])


class _Footing(NamedTuple):
    ground: float
    """The z of the ground under the robot. If none `is_found`, this is just under its lowest point."""
    is_found: bool
    is_level: bool
    rise: float
    """How far up the robot has to go to stand there."""


def _find_footing(robot: Anatomy, follows_ground: bool) -> _Footing:
    """If it `follows_ground`, each of its geoms clears the ground under that geom."""
    bottom, top, terrain = robot.bottom(robot.solid), robot.top(), Ground(robot.model, robot.data, robot.base)
    crown, gap = np.append(robot.data.subtree_com[robot.base, :2], top), _GAP * (top - bottom)
    found, is_level = terrain.height(crown), terrain.is_level(crown, top - bottom)
    ground = bottom - gap if found is None else found
    rises = [ground + gap - bottom]
    for geom, z in robot.bottoms().items() if follows_ground and not is_level else ():
        if (under := terrain.height(np.append(robot.data.geom_xpos[geom, :2], top))) is not None:
            rises.append(under + gap - z)
    return _Footing(ground, found is not None, is_level, max(rises[1:] or rises))


def _keyframe(model: Any, asked: str | None) -> int | None:
    keys = {model.key(key).name or f"#{key}": key for key in range(model.nkey)}
    if asked is not None and asked not in keys:
        raise InputError(f'There is no keyframe "{asked}". {suggest(asked, keys) if keys else "The file has none."}')
    return keys.get(asked or "home", 0 if keys else None)


def _initial_pose(
    robot: Anatomy, own: np.ndarray, asked: RobotChoices, has_keyframe: bool
) -> tuple[np.ndarray, dict[str, Any]]:
    """Return the pose before it is set on the ground, and the choices that give it."""
    model, turn, angles = robot.model, asked.turn_degrees, asked.angles
    qpos, free = _with_angles(model, own, angles or {}, has_keyframe), _base_joints(robot, mujoco.mjtJoint.mjJNT_FREE)
    if turn and any(turn) and not free:
        raise InputError("turn_degrees needs a base with a free joint.")
    # A leg with a closed loop cannot be posed one joint at a time.
    is_sought = free and not has_keyframe and (model.eq_type == mujoco.mjtEq.mjEQ_JOINT).all()
    if turn is None:
        turn = find_turn(robot, qpos, model.jnt_qposadr[free[0]]) if is_sought else (0, 0, 0)
    if any(turn):
        qpos = turned(qpos, model.jnt_qposadr[free[0]], turn)
    if angles is None:
        angles = find_angles(robot, qpos) if is_sought else {}
    return _with_angles(model, qpos, angles, has_keyframe), {"turn_degrees": tuple(map(float, turn)), "angles": angles}


def _base_joints(robot: Anatomy, kind: Any) -> list[int]:
    return np.flatnonzero((robot.model.jnt_bodyid == robot.base) & (robot.model.jnt_type == kind)).tolist()


def _lift(robot: Anatomy, may_slide: bool) -> tuple[int, float] | None:
    """Return the place in `qpos` that raises the robot, and the metres that one unit of it gives."""
    addresses, axes = robot.model.jnt_qposadr, robot.data.xaxis
    lifts = [(addresses[joint] + 2, 1.0) for joint in _base_joints(robot, mujoco.mjtJoint.mjJNT_FREE)]
    sliders = _base_joints(robot, mujoco.mjtJoint.mjJNT_SLIDE) if may_slide else []
    lifts += [(addresses[joint], axes[joint] @ UP) for joint in sliders if robot.is_upright(joint)]
    return lifts[0] if lifts else None


def _with_angles(model: Any, qpos: np.ndarray, angles: dict[str, float], is_keyframe: bool) -> np.ndarray:
    """Return the pose with these angles and with the joints that mimic them, and every joint within its limits."""
    qpos, joints = qpos.copy(), {model.joint(joint).name: joint for joint in scalar_joints(model)}
    for name, angle in angles.items():
        if name not in joints:
            raise InputError(f'angles: there is no joint "{name}". {suggest(name, joints)}')
        low, high = model.jnt_range[joints[name]]
        if model.jnt_limited[joints[name]] and not low <= angle <= high:
            raise InputError(f'angles: "{name}" moves from {low:.3g} to {high:.3g}, in radians or metres, not {angle}.')
        qpos[model.jnt_qposadr[joints[name]]] = angle
    _clip_to_limits(model, qpos)
    for equality in np.flatnonzero(
        (model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & (model.eq_obj2id >= 0) & model.eq_active0
    ):
        follower, leader = model.joint(model.eq_obj1id[equality]), model.joint(model.eq_obj2id[equality])
        if (leader.name in angles or not is_keyframe) and follower.name not in angles:
            travel = np.polyval(model.eq_data[equality, 4::-1], qpos[leader.qposadr] - leader.qpos0)
            qpos[follower.qposadr] = follower.qpos0 + travel
    _clip_to_limits(model, qpos)
    return qpos


def _clip_to_limits(model: Any, qpos: np.ndarray) -> None:
    for joint in scalar_joints(model):
        if model.jnt_limited[joint]:
            qpos[model.jnt_qposadr[joint]] = qpos[model.jnt_qposadr[joint]].clip(*model.jnt_range[joint])


def _add_floor(spec: Any, robot: Anatomy, height: float) -> None:
    """Add a floor on which the robot's own friction decides."""
    floor = spec.worldbody.add_geom(name=FLOOR, type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), pos=(0, 0, height))
    floor.contype = floor.conaffinity = _EVERY_CONTACT_TYPE
    floor.condim, floor.friction, floor.group, floor.margin, floor.priority = 3, (0, 0, 0), 0, 0, 0
    model = robot.model
    # Usually the higher of two frictions counts. Under any other rule, the floor needs as much as the robot has.
    if model.opt.fricmix != mujoco.mjtFricMix.mjFRICMIX_MAX or (model.geom_priority[robot.solid] < 0).any():
        floor.friction = model.geom_friction[robot.solid].max(axis=0)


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
