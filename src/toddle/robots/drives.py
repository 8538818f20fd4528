"""Which joints have motors, and how strong and how fast those are. Whatever the file does not say is noted."""

import math
from typing import Any, NamedTuple

from toddle.core.errors import InputError
from toddle.robots.anatomy import Anatomy, is_hinge, joint_of, scalar_joints
from toddle.robots.choices import RobotChoices, by_name, check_names
from toddle.robots.files import RobotFile, mujoco
from toddle.robots.geometry import GRAVITY
from toddle.robots.motors import actuator_name, force_limit, force_range, is_plain_motor
from toddle.robots.reading.repairs import Repairs
from toddle.robots.scene import Scene

_PLACEHOLDER_EFFORT = 5
"""An effort is a placeholder above this many times the robot's weight times its size. Real ones are about 1."""
_SLOWEST, _FASTEST = 1 / 4, 20
"""The range of likely speeds, as shares of the one that toddle would guess."""
_MANY_TURNS = 2 * math.tau


def add_urdf_motors(file: RobotFile, base: int, asked: RobotChoices, notes: Repairs) -> list[str]:
    """Read each joint's limits as ROS does, and give it a motor if the URDF says so. Return the joints without."""
    robot, model = Anatomy(file.model, base, file.model.qpos0), file.model
    own = [joint for joint in scalar_joints(model) if model.body_rootid[model.jnt_bodyid[joint]] == base]
    for joint in own:
        _read_range(file, robot, joint, asked.direct)
    names = [model.joint(joint).name for joint in own if joint not in model.eq_obj1id]
    check_names("passive", asked.passive, names)
    passive = asked.passive
    if passive is None:
        reasons = _why_passive(file, robot, names, asked)
        if names and len(reasons) == len(names):
            raise InputError(
                f"{file.path} has nothing to drive: no joint has a motor, because {reasons[names[0]]}. "
                "If they have motors, give their torque in N m, as in --env-arg effort=2."
            )
        for name in (passive := list(reasons)):
            notes.add(f"No motor, because {reasons[name]}", name)
    for name in names:
        if name not in passive:
            file.spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    return passive


def _read_range(file: RobotFile, robot: Anatomy, joint: int, direct: list[str] | None) -> None:
    """MuJoCo drops a range with one end, whose other end ROS takes as 0. A wheel's range of many turns is none."""
    model, name = robot.model, robot.model.joint(joint).name
    if not (written := file.joints.get(name)) or written.type == "continuous":
        return
    low, high = written.lower or 0.0, written.upper or 0.0
    if model.jnt_limited[joint]:
        if high - low < _MANY_TURNS or robot.radius(joint) is None or (direct is not None and name not in direct):
            return
        low = high = 0.0
    elif low >= high or name in (direct or ()):
        return
    element = file.spec.joint(name)
    element.range = model.jnt_range[joint] = low, high
    element.limited = model.jnt_limited[joint] = low < high


def _why_passive(file: RobotFile, robot: Anatomy, names: list[str], asked: RobotChoices) -> dict[str, str]:
    joints = {name: file.joints[name] for name in names if name in file.joints}
    unstated = [name for name, joint in joints.items() if not joint.effort]
    if file.has_transmissions:
        reasons = {name: "no <transmission> names it" for name, joint in joints.items() if not joint.has_transmission}
    elif len(unstated) < len(joints):
        reasons = dict.fromkeys(unstated, "it has no effort, as others do")
    elif not asked.effort and any(joint.effort == 0 for joint in joints.values()):
        reasons = dict.fromkeys(unstated, "its effort is 0")
    else:
        casters = {robot.model.joint(joint).name for joint in robot.casters()}
        named = {name for name in joints if any(word in name.lower() for word in ("caster", "castor", "passive"))}
        reasons = {name: "it is a caster's" for name in joints if name in casters | named}
        if isinstance(asked.effort, dict) and asked.effort:
            reasons = dict.fromkeys(unstated, "it has no effort, as others do") | reasons
    given = asked.effort if isinstance(asked.effort, dict) else {}
    return {name: reasons[name] for name in names if name in reasons and name not in given}


class Strengths(NamedTuple):
    """Those that are not the file's, by the motor's name."""

    effort: dict[str, float]
    velocity: dict[str, float]


def set_strengths(file: RobotFile, scene: Scene, robot: Anatomy, notes: Repairs) -> Strengths:
    """Limit each motor's force, and in a URDF its speed. Both the spec and the anatomy's model are edited."""
    model, asked = robot.model, scene.choices
    joints = {index: joint for index in range(model.nactuator) if (joint := joint_of(model, index)) is not None}
    names = {index: actuator_name(model, index) for index in joints}
    chosen = Strengths(
        by_name("effort", asked.effort, list(names.values())),
        by_name("velocity", asked.velocity, list(names.values()) if file.is_urdf else []),
    )
    weight = model.body_subtreemass[scene.base] * GRAVITY
    size = max([scene.centre_height, *(leg.length for leg in robot.legs())])
    for index, joint in joints.items():
        name, gear, turns = names[index], abs(model.actuator_gear[index, 0]), is_hinge(model, joint)
        written = force_limit(model, index) * gear
        is_placeholder = _PLACEHOLDER_EFFORT * weight * (size if turns else 10) < written < math.inf
        is_placeholder &= file.is_urdf and not asked.trust_limits
        if name not in chosen.effort and (is_placeholder or (written == math.inf and is_plain_motor(model, index))):
            chosen.effort[name] = effort = float(weight * (scene.centre_height if turns else 2))
            source = f"its effort of {written:g} is a placeholder" if is_placeholder else "the file gives none"
            notes.add(f"Guessed a strength of {effort:.3g} {'N m' if turns else 'N'}, because {source}", name)
        is_only_force = list(joints.values()).count(joint) == 1 and not model.jnt_actgravcomp[joint]
        if name in chosen.effort:
            model.actuator_ctrllimited[index] &= not is_plain_motor(model, index)
            _limit(file.spec, model, index, (-chosen.effort[name] / gear, chosen.effort[name] / gear))
        elif asked.joint_force_limits == "motor" and model.jnt_actfrclimited[joint] and is_only_force:
            _limit(file.spec, model, index, force_range(model, index))
        if file.is_urdf:
            speed = chosen.velocity.get(name) or max(getattr(file.joints.get(name), "velocity", None) or 0, 0)
            guess = _likely_speed(robot, scene, joint)
            is_unlikely = not speed or speed > _FASTEST * guess or (is_placeholder and speed < _SLOWEST * guess)
            if is_unlikely and not asked.trust_limits and name not in chosen.velocity:
                source = f"its velocity of {speed:g} is a placeholder" if speed else "the file gives none"
                notes.add(f"Guessed a top speed of {guess:.3g} {'rad/s' if turns else 'm/s'}, because {source}", name)
                chosen.velocity[name] = speed = guess
            # As in a DC motor, damping uses up the whole force at the top speed.
            dof = model.jnt_dofadr[joint]
            damping = max(model.dof_damping[dof], force_limit(model, index) / (speed or math.inf))
            file.spec.joints[joint].damping[0] = model.dof_damping[dof] = damping
    if file.is_urdf:
        _add_rotors(file.spec, robot, asked.rotor_ms / 1000)
    return chosen


def _likely_speed(robot: Anatomy, scene: Scene, joint: int) -> float:
    """Return the speed at which the joint would carry the robot at a run, which is about 2 sqrt(g h)."""
    lever = (robot.is_wheel(joint) and robot.radius(joint)) or scene.centre_height
    return 2 * math.sqrt(GRAVITY * scene.centre_height) / (lever if is_hinge(robot.model, joint) else 1)


def _limit(spec: Any, model: Any, index: int, forces: tuple[float, float]) -> None:
    """Make this the actuator's own range of force, in the place of its joint's."""
    actuator, joint = spec.actuators[index], int(model.actuator_trnid[index, 0])
    actuator.forcerange = model.actuator_forcerange[index] = forces
    actuator.forcelimited = model.actuator_forcelimited[index] = True
    spec.joints[joint].actfrclimited = model.jnt_actfrclimited[joint] = False
    if not model.actuator_ctrllimited[index]:
        actuator.ctrllimited = False


def _add_rotors(spec: Any, robot: Anatomy, seconds: float) -> None:
    """Add the inertia of motors' rotors, which a URDF cannot state, where a joint would reach its top speed sooner.

    MuJoCo finds contact forces as if there were no damping. On a link that is light beside its damping they are far too
    large, and throw the robot.
    """
    model = robot.model
    for joint in robot.joints:
        dof = model.jnt_dofadr[joint]
        if (lacking := seconds * model.dof_damping[dof] - 1 / model.dof_invweight0[dof]) > 0:
            spec.joints[joint].armature = model.dof_armature[dof] = model.dof_armature[dof] + lacking
    mujoco.mj_setConst(model, mujoco.MjData(model))
