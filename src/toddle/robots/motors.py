"""Giving a robot servos where it has none, and choosing each action's range about the initial pose."""

import math
from typing import Any, NamedTuple

import numpy as np

from toddle.core.errors import InputError
from toddle.robots.anatomy import Anatomy, is_hinge, joint_of
from toddle.robots.choices import by_name, check_names
from toddle.robots.files import RobotFile, mujoco
from toddle.robots.geometry import posed
from toddle.robots.scene import Scene

_FULL_FORCE_ERROR = math.radians(30)
"""How far from its target an added servo gives its full force."""
_DAMPING_SECONDS = 0.03
"""An added servo's damping, as a share of its stiffness."""
_SHORTEST_STEP = 1e-5

_PID, _DC_MOTOR = int(mujoco.mjtGain.mjGAIN_PID), int(mujoco.mjtGain.mjGAIN_DCMOTOR)
_POSITION, _VELOCITY, _VOLTAGE = (int(getattr(mujoco.mjtCtrlInput, f"mjINPUT_{x}")) for x in ("POS", "VEL", "VOLTAGE"))
_RESISTANCE, _CONSTANT, _KP, _KI, _KD, _MOST_VOLTS = 0, 1, 4, 5, 6, 7
"""Places in a `<dcmotor>`'s `gainprm`."""


class Motor(NamedTuple):
    label: str
    """What its action means, with the unit."""
    low: float
    high: float
    ctrl_per_action: float
    force_limit: float
    """The largest `actuator_force`. For a motor with no limit, it is the force of its largest action from rest."""
    is_servo: bool
    stops: tuple[float, float]
    """The range that an action is cut to. It is less than the actions' own where a joint's limit is within reach."""


def actuator_name(model: Any, index: int) -> str:
    """Return the name of the actuator's joint, if it has one, or else its own."""
    joint = joint_of(model, index)
    return (joint is not None and model.joint(joint).name) or model.actuator(index).name or f"actuator {index}"


def is_plain_motor(model: Any, index: int) -> bool:
    return not (model.actuator_biastype[index] or model.actuator_gaintype[index] or model.actuator_dyntype[index])


def force_range(model: Any, index: int) -> tuple[float, float]:
    """Return the tightest of the limits on the actuator's force, its joint's force, and a motor's control or volts."""
    ranges, parameters = [np.array([-math.inf, math.inf])], model.actuator_gainprm[index]
    if model.actuator_forcelimited[index]:
        ranges.append(model.actuator_forcerange[index])
    if (joint := joint_of(model, index)) is not None and model.jnt_actfrclimited[joint]:
        ranges.append(model.jnt_actfrcrange[joint] / model.actuator_gear[index, 0])
    if model.actuator_ctrllimited[index] and _takes_force(model, index):
        ranges.append(model.actuator_ctrlrange[index] * _gain(model, index))
    elif model.actuator_gaintype[index] == _DC_MOTOR and parameters[_MOST_VOLTS] > 0:
        ranges.append(np.array([-1, 1]) * parameters[_MOST_VOLTS] * parameters[_CONSTANT] / parameters[_RESISTANCE])
    return max(map(min, ranges)), min(map(max, ranges))


def force_limit(model: Any, index: int) -> float:
    return max(map(abs, force_range(model, index)))


def _takes_force(model: Any, index: int) -> bool:
    """Whether its force at rest is its control times a gain, as for a plain motor or a DC motor that is given volts."""
    takes_volts = model.actuator_gaintype[index] == _DC_MOTOR and model.actuator_ctrlspec[index] == _VOLTAGE
    return bool(takes_volts) or is_plain_motor(model, index)


def _gain(model: Any, index: int) -> float:
    """Return the force that one unit of control gives at rest."""
    gain, bias, taken = model.actuator_gainprm[index], model.actuator_biasprm[index], model.actuator_ctrlspec[index]
    if model.actuator_gaintype[index] == _PID:
        return {_POSITION: -bias[1], _VELOCITY: -bias[2]}.get(taken, 1.0)
    if model.actuator_gaintype[index] == _DC_MOTOR:
        return {_POSITION: gain[_KP], _VELOCITY: gain[_KD], _VOLTAGE: gain[_CONSTANT] / gain[_RESISTANCE]}.get(
            taken, 1.0
        )
    return gain[0]


def _stiffness(model: Any, index: int) -> float:
    """Return the force with which it pulls back for each unit of its length."""
    if model.actuator_gaintype[index] == _DC_MOTOR:
        return model.actuator_gainprm[index, _KP] * (model.actuator_ctrlspec[index] == _POSITION)
    return -model.actuator_biasprm[index, 1] * (model.actuator_biastype[index] == mujoco.mjtBias.mjBIAS_AFFINE)


def _integrates(model: Any, index: int) -> bool:
    return bool(model.actuator_dyntype[index] == mujoco.mjtDyn.mjDYN_INTEGRATOR)


def _is_servo(model: Any, index: int) -> bool:
    follows = model.actuator_gaintype[index] != _PID or model.actuator_ctrlspec[index] == _POSITION
    return bool(follows and _stiffness(model, index) > 0 and _gain(model, index) > 0 and not _integrates(model, index))


def strength_powers(model: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the power of its strength that each of an actuator's `gainprm` and `biasprm` follows. None means 1."""
    if _DC_MOTOR not in model.actuator_gaintype:
        return None
    gains, biases = np.ones_like(model.actuator_gainprm), np.ones_like(model.actuator_biasprm)
    for motor in np.flatnonzero(model.actuator_gaintype == _DC_MOTOR):
        gains[motor] = biases[motor] = 0
        gains[motor, [_RESISTANCE, _KP, _KI, _KD]] = -1, 1, 1, 1
    return gains, biases


def keep_position_inputs(file: RobotFile) -> bool:
    """Leave a `<pid>` or `<dcmotor>` that takes a position no other input. Return whether the spec has changed.

    With no integral and no limit on its slew, such a `<pid>` is a `<position>`, and becomes one so that it compiles.
    """
    model, is_edited = file.model, False
    for index, actuator in enumerate(file.spec.actuators):
        kind, taken = model.actuator_gaintype[index], model.actuator_ctrlspec[index]
        if kind in (_PID, _DC_MOTOR) and taken & _POSITION:
            actuator.ctrlspec, is_edited = _POSITION, True
            if kind == _PID and not model.actuator_dyntype[index]:
                actuator.gaintype, actuator.gainprm[0] = mujoco.mjtGain.mjGAIN_FIXED, -model.actuator_biasprm[index, 1]
    return is_edited


def _spinning(file: RobotFile, robot: Anatomy) -> list[str]:
    """Return the motors that drive wheels, and the like: what turns freely, and is its limb's only joint."""
    model, names = robot.model, []
    for index in range(model.nactuator):
        name, joint = actuator_name(model, index), joint_of(model, index)
        if joint is None or model.jnt_limited[joint] or not _takes_force(model, index):
            continue
        is_endless = name not in file.joints or file.joints[name].type == "continuous"
        if joint not in robot.joints or robot.is_wheel(joint) or (is_endless and robot.is_alone(joint)):
            names.append(name)
    return names


def make_servos(file: RobotFile, scene: Scene, robot: Anatomy, may_shorten_step: bool) -> tuple[int, dict[str, Any]]:
    """Turn each motor on a joint that is not a wheel's into a position servo of the same strength.

    Return their number, and the choices that were made. Gains that the user gives also replace the file's own.
    """
    model, asked, step = robot.model, scene.choices, file.spec.option.timestep
    names = [actuator_name(model, index) for index in range(model.nactuator)]
    check_names("direct", asked.direct, names)
    direct = _spinning(file, robot) if asked.direct is None else asked.direct
    joints = {index: joint_of(model, index) for index, name in enumerate(names) if name not in direct}
    added = [
        index for index, joint in joints.items() if joint is not None and asked.servos and _takes_force(model, index)
    ]
    added = [index for index in added if math.isfinite(force_limit(model, index))]
    servos = [
        index for index, joint in joints.items() if index in added or (joint is not None and _is_servo(model, index))
    ]
    kp, kd = (by_name(gain, getattr(asked, gain), [names[index] for index in servos]) for gain in ("kp", "kd"))
    given, stable_step = {*kp, *kd}, step
    for index in servos:
        name, joint, gear = names[index], model.actuator_trnid[index, 0], model.actuator_gear[index, 0]
        actuator, dof = file.spec.actuators[index], model.jnt_dofadr[joint]
        if index in added:
            error = _FULL_FORCE_ERROR * (1 if is_hinge(model, joint) else scene.centre_height)
            # Stiffer or more damped than this, a light limb would shake itself apart at the model's time step.
            inertia = 1 / model.dof_invweight0[dof] + step * model.dof_damping[dof]
            kp.setdefault(name, float(min(force_limit(model, index) * abs(gear) / error, inertia / step**2 / 2)))
            damping = max(0, kp[name] * _DAMPING_SECONDS - model.dof_damping[dof])
            kd.setdefault(name, float(min(damping, inertia / step / 2)))
            _take_position(actuator, model, index)
        _set_gains(actuator, *(gains[name] / gear**2 if name in gains else None for gains in (kp, kd)))
        while name in given and may_shorten_step and stable_step > _SHORTEST_STEP:
            if max(kp.get(name, 0) * stable_step**2, kd.get(name, 0) * stable_step) * model.dof_invweight0[dof] <= 1:
                break
            stable_step /= 2
    file.spec.option.timestep = stable_step
    return len(added), {"direct": direct, "kp": kp, "kd": kd, "timestep": stable_step}


def _take_position(actuator: Any, model: Any, index: int) -> None:
    """Make the motor a servo that is as strong, with gains that are yet to be set."""
    if model.actuator_gaintype[index] == _DC_MOTOR:
        volts = np.abs(model.actuator_ctrlrange[index]).max() * model.actuator_ctrllimited[index]
        actuator.ctrlspec, actuator.gainprm[_MOST_VOLTS] = _POSITION, volts
    else:
        actuator.set_to_position(kp=1, kv=0)
        actuator.forcelimited, actuator.forcerange = True, force_range(model, index)
    actuator.ctrllimited, actuator.ctrlrange = False, (0, 0)


def _set_gains(actuator: Any, kp: float | None, kd: float | None) -> None:
    """Change a servo's gains, in the units of its own length. None leaves one as it is."""
    if int(actuator.gaintype) == _DC_MOTOR:
        for place, gain in ((_KP, kp), (_KD, kd)):
            actuator.gainprm[place] = actuator.gainprm[place] if gain is None else gain
        return
    if kp is not None:
        if int(actuator.gaintype) != _PID:
            actuator.gainprm[0] = kp * (actuator.gainprm[0] / -actuator.biasprm[1])
        actuator.biasprm[1] = -kp
    if kd is not None:
        actuator.biasprm[2] = -kd


def describe_motors(file: RobotFile, model: Any, scene: Scene) -> tuple[list[Motor], np.ndarray]:
    """Return the motors, and the activations with which they hold the initial pose."""
    if not model.nu:
        raise InputError(f"{file.path} has nothing to drive: it has no actuators. Add an <actuator> for each joint.")
    if (model.actuator_ctrlnum != 1).any():
        name = actuator_name(model, int((model.actuator_ctrlnum != 1).argmax()))
        raise InputError(f'The actuator for "{name}" does not have exactly one control. Give each control its own.')
    lengths, motors = posed(model, scene.qpos).actuator_length[model.actuator_outadr], []
    has_act = scene.keyframe is not None and file.model.key_act[scene.keyframe].any()
    act = file.model.key_act[scene.keyframe].copy() if has_act else np.zeros(model.na)
    for index, length in enumerate(lengths):
        is_servo = _is_servo(model, index) and actuator_name(model, index) not in (scene.choices.direct or ())
        motors.append(motor := _servo(file, model, scene, index, length) if is_servo else _motor(model, index))
        if is_servo and _has_target_state(model, index):
            act[model.actuator_actadr[index]] = (motor.low + motor.high) / 2 * motor.ctrl_per_action
        elif _integrates(model, index) and not has_act and _gain(model, index):
            act[model.actuator_actadr[index]] = length * _stiffness(model, index) / _gain(model, index)
    return motors, act


def _has_target_state(model: Any, index: int) -> bool:
    """Whether a servo's first activation is a target that lags behind its control."""
    if model.actuator_gaintype[index] in (_PID, _DC_MOTOR):
        return bool(model.actuator_dynprm[index, 1 if model.actuator_gaintype[index] == _PID else 7] > 0)
    return bool(model.actuator_actnum[index] == 1)


def _keyframe_target(file: RobotFile, scene: Scene, index: int) -> float | None:
    """Return the control with which the keyframe holds a servo of the file's own, if it gives one."""
    own, key = file.model, scene.keyframe
    # A keyframe's control for a plain motor is a force, and says nothing of the servo that was made of it.
    if key is None or file.is_urdf or _takes_force(own, index):
        return None
    if own.key_ctrl[key].any():
        return own.key_ctrl[key, own.actuator_ctrladr[index]]
    return (
        own.key_act[key, own.actuator_actadr[index]]
        if own.key_act[key].any() and _has_target_state(own, index)
        else None
    )


def _servo(file: RobotFile, model: Any, scene: Scene, index: int, length: float) -> Motor:
    """Describe a position servo. Its action is the position to go to, in the joint's own unit."""
    joint, gain, name = joint_of(model, index), _gain(model, index), actuator_name(model, index)
    gear = 1.0 if joint is None else model.actuator_gear[index, 0]
    ctrl_per_action, target = _stiffness(model, index) * gear / gain, _keyframe_target(file, scene, index)
    home = length / gear if target is None else target / ctrl_per_action
    slides = joint is not None and not is_hinge(model, joint)
    reach = math.radians(scene.choices.reach_degrees) * (scene.centre_height if slides else 1)
    limits = [(-math.inf, math.inf)]
    if joint is not None and model.jnt_limited[joint]:
        limits.append(model.jnt_range[joint])
    if model.actuator_ctrllimited[index]:
        limits.append(model.actuator_ctrlrange[index] / ctrl_per_action)
    lowest, highest = max(map(min, limits)), min(map(max, limits))
    home = min(max(home, lowest), highest)
    stops = low, high = max(home - reach, lowest), min(home + reach, highest)
    if low >= high:
        raise InputError(f'The ctrlrange of the servo for "{name}" lies outside the range of its joint.')
    if scene.choices.centred and stops != (home - reach, home + reach):
        half = max(home - low, high - home)
        low, high = home - half, home + half
    meaning = "length" if joint is None else "position in m" if slides else "angle in rad"
    limit = force_limit(model, index)
    limit = limit if math.isfinite(limit) else 2 * abs(gain * ctrl_per_action) * reach
    return Motor(f"{name}: target {meaning}", low, high, ctrl_per_action, limit, True, stops)


def _motor(model: Any, index: int) -> Motor:
    """Describe any actuator but a position servo. Its action is its control, over the whole range."""
    name, gain = actuator_name(model, index), _gain(model, index)
    if model.actuator_ctrllimited[index]:
        low, high = model.actuator_ctrlrange[index]
    elif _takes_force(model, index) and math.isfinite(force_limit(model, index)):
        low, high = sorted(force / gain for force in force_range(model, index))
    else:
        raise InputError(f'Nothing says how hard the actuator for "{name}" may be driven. Give it a ctrlrange.')
    limit, joint = force_limit(model, index), joint_of(model, index)
    if not math.isfinite(limit):
        is_muscle = model.actuator_gaintype[index] == mujoco.mjtGain.mjGAIN_MUSCLE
        limit = math.inf if is_muscle or _integrates(model, index) else abs(gain) * max(-low, high) or math.inf
    meaning, per_unit = "the control of its actuator", 1.0
    if joint is not None and is_plain_motor(model, index):
        per_unit = gain * model.actuator_gear[index, 0]
        meaning = "torque in N m" if is_hinge(model, joint) else "force in N"
    low, high = sorted((low * per_unit, high * per_unit))
    return Motor(f"{name}: {meaning}", low, high, 1 / per_unit, limit, False, (low, high))
