"""Giving a robot servos where it has none, and choosing each action's range about the initial pose."""

import math
from typing import Any, NamedTuple

import numpy as np

from toddle.core.errors import InputError
from toddle.robots.files import RobotFile, mujoco
from toddle.robots.geometry import posed
from toddle.robots.scene import Scene, scalar_joints

GRAVITY = 9.81
_FULL_FORCE_ERROR = math.radians(30)
"""How far from its target an added servo gives its full force."""
_DAMPING_SECONDS = 0.03
"""An added servo's damping, as a share of its stiffness."""


class Motor(NamedTuple):
    label: str
    """What its action means, with the unit."""
    low: float
    high: float
    ctrl_per_action: float
    force_limit: float
    """The largest `actuator_force`. For a motor with no limit, it is the force of its largest action from rest."""
    is_servo: bool


def joint_of(model: Any, actuator: int) -> int | None:
    """Return the hinge or slider that the actuator drives, if it drives just one."""
    joint = int(model.actuator_trnid[actuator, 0])
    direct = int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)
    return joint if model.actuator_trntype[actuator] in direct and joint in scalar_joints(model) else None


def joint_name(model: Any, joint: int) -> str:
    return model.joint(joint).name or f"joint {joint}"


def is_hinge(model: Any, joint: int) -> bool:
    return bool(model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE)


def add_urdf_motors(file: RobotFile, scene: Scene) -> None:
    """Add a motor for each joint, as strong as its `effort`. Damping uses all of that up at the joint's top speed."""
    model, speeds = file.compile(), file.speed_limits()
    weight = model.body_subtreemass[scene.base] * GRAVITY
    for joint in scalar_joints(model):
        if model.body_rootid[model.jnt_bodyid[joint]] != scene.base or joint in model.eq_obj1id:
            continue
        element = file.spec.joint(model.joint(joint).name)
        effort = model.jnt_actfrcrange[joint, 1] or weight * (scene.centre_height if is_hinge(model, joint) else 2)
        motor = file.spec.add_actuator(name=element.name, target=element.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        motor.ctrllimited, motor.ctrlrange = True, (-effort, effort)
        element.damping[0] = max(element.damping[0], effort / speeds.get(element.name, math.inf))


def make_servos(file: RobotFile, scene: Scene) -> int:
    """Turn each plain motor on a joint with limits into a position servo of the same strength. Return their number."""
    model, count = file.compile(), 0
    for index, actuator in enumerate(file.spec.actuators):
        joint = joint_of(model, index)
        if joint is None or not model.jnt_limited[joint] or not _is_plain_motor(model, index):
            continue
        if not math.isfinite(limit := _force_limit(model, index)):
            continue
        gear, dof, step = model.actuator_gear[index, 0], model.jnt_dofadr[joint], model.opt.timestep
        error = _FULL_FORCE_ERROR * (1 if is_hinge(model, joint) else scene.centre_height)
        # Stiffer or more damped than this, a light limb would shake itself apart at the model's time step.
        inertia = 1 / model.dof_invweight0[dof] + step * model.dof_damping[dof]
        stiffness = min(limit * abs(gear) / error, inertia / step**2 / 2)
        damping = min(max(0, stiffness * _DAMPING_SECONDS - model.dof_damping[dof]), inertia / step / 2)
        forces = _force_range(model, index)
        actuator.set_to_position(kp=stiffness / gear**2, kv=damping / gear**2)
        actuator.forcelimited, actuator.forcerange = True, forces
        actuator.ctrllimited, actuator.ctrlrange = False, (0, 0)
        count += 1
    return count


def describe_motors(file: RobotFile, model: Any, scene: Scene) -> list[Motor]:
    if not model.nu:
        raise InputError(f"{file.path} has nothing to drive: it has no actuators. Add an <actuator> for each joint.")
    if model.nu != model.nactuator:
        raise InputError(f"{file.path} has an actuator with several controls. Give each control its own actuator.")
    lengths = posed(model, scene.qpos).actuator_length
    return [
        _servo(file, model, scene, index, lengths[index]) if _is_servo(model, index) else _motor(model, index)
        for index in range(model.nu)
    ]


def _has_no_integrator(model: Any, index: int) -> bool:
    return bool(model.actuator_dyntype[index] != mujoco.mjtDyn.mjDYN_INTEGRATOR)


def _is_plain_motor(model: Any, index: int) -> bool:
    return not (model.actuator_biastype[index] or model.actuator_gaintype[index] or model.actuator_dyntype[index])


def _is_servo(model: Any, index: int) -> bool:
    pulls_back = model.actuator_biastype[index] == mujoco.mjtBias.mjBIAS_AFFINE and model.actuator_biasprm[index, 1] < 0
    return bool(pulls_back and model.actuator_gainprm[index, 0] > 0 and _has_no_integrator(model, index))


def _force_range(model: Any, index: int) -> tuple[float, float]:
    """Return the tightest of the limits on the actuator's force, its joint's force and a plain motor's control."""
    ranges = [np.array([-math.inf, math.inf])]
    if model.actuator_forcelimited[index]:
        ranges.append(model.actuator_forcerange[index])
    if (joint := joint_of(model, index)) is not None and model.jnt_actfrclimited[joint]:
        ranges.append(model.jnt_actfrcrange[joint] / model.actuator_gear[index, 0])
    if model.actuator_ctrllimited[index] and _is_plain_motor(model, index):
        ranges.append(model.actuator_ctrlrange[index] * model.actuator_gainprm[index, 0])
    return max(map(min, ranges)), min(map(max, ranges))


def _force_limit(model: Any, index: int) -> float:
    return max(map(abs, _force_range(model, index)))


def _servo(file: RobotFile, model: Any, scene: Scene, index: int, length: float) -> Motor:
    """Describe a position servo. Its action is the position to go to, in the joint's own unit."""
    joint, gain = joint_of(model, index), model.actuator_gainprm[index, 0]
    gear = 1.0 if joint is None else model.actuator_gear[index, 0]
    ctrl_per_action = -model.actuator_biasprm[index, 1] * gear / gain
    # A keyframe's control for a plain motor is a force, and says nothing of the servo that was made of it.
    given = scene.keyframe_ctrl is not None and _is_servo(file.model, index)
    home = scene.keyframe_ctrl[index] / ctrl_per_action if given else length / gear  # type: ignore[index]
    slides = joint is not None and not is_hinge(model, joint)
    reach = math.radians(scene.choices.reach_degrees) * (scene.centre_height if slides else 1)
    limits = [(-math.inf, math.inf)]
    if joint is not None and model.jnt_limited[joint]:
        limits.append(model.jnt_range[joint])
    if model.actuator_ctrllimited[index]:
        limits.append(model.actuator_ctrlrange[index] / ctrl_per_action)
    lowest, highest = max(map(min, limits)), min(map(max, limits))
    home = min(max(home, lowest), highest)
    low, high = max(home - reach, lowest), min(home + reach, highest)
    name = _actuator_name(model, index)
    if low >= high:
        raise InputError(f'The ctrlrange of the servo for "{name}" lies outside the range of its joint.')
    meaning = "length" if joint is None else "position in m" if slides else "angle in rad"
    limit = _force_limit(model, index)
    limit = limit if math.isfinite(limit) else 2 * abs(gain * ctrl_per_action) * reach
    return Motor(f"{name}: target {meaning}", low, high, ctrl_per_action, limit, is_servo=True)


def _motor(model: Any, index: int) -> Motor:
    """Describe any actuator but a position servo. Its action is its control, over the whole range."""
    name, gain = _actuator_name(model, index), abs(model.actuator_gainprm[index, 0])
    if model.actuator_ctrllimited[index]:
        low, high = model.actuator_ctrlrange[index]
    elif _is_plain_motor(model, index) and math.isfinite(_force_limit(model, index)):
        low, high = sorted(force / model.actuator_gainprm[index, 0] for force in _force_range(model, index))
    else:
        raise InputError(f'Nothing says how hard the actuator for "{name}" may be driven. Give it a ctrlrange.')
    limit, joint = _force_limit(model, index), joint_of(model, index)
    if not math.isfinite(limit):
        is_muscle = model.actuator_gaintype[index] == mujoco.mjtGain.mjGAIN_MUSCLE
        limit = math.inf if is_muscle or not _has_no_integrator(model, index) else gain * max(-low, high)
    meaning, per_unit = "the control of its actuator", 1.0
    if joint is not None and _is_plain_motor(model, index):
        per_unit = model.actuator_gainprm[index, 0] * model.actuator_gear[index, 0]
        meaning = "torque in N m" if is_hinge(model, joint) else "force in N"
    low, high = sorted((low * per_unit, high * per_unit))
    return Motor(f"{name}: {meaning}", low, high, 1 / per_unit, limit, is_servo=False)


def _actuator_name(model: Any, index: int) -> str:
    """Return the name of the actuator's joint, if it has one, or else its own."""
    joint = joint_of(model, index)
    return (joint is not None and model.joint(joint).name) or model.actuator(index).name or f"actuator {index}"
