"""Loading a robot for a new run or a stored one, and saying what is wrong with it before any search begins."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from toddle.core.errors import InputError
from toddle.core.validation import parse
from toddle.robots.anatomy import Anatomy, body_name
from toddle.robots.choices import POSE_CHOICES, RobotChoices, restored
from toddle.robots.env import RobotEnv
from toddle.robots.files import mujoco
from toddle.robots.robot import LoadedRobot
from toddle.robots.walking import Misreading, RobotDetails

_TRIAL_SECONDS, _TRIAL_LOOKS = 5.0, 25


def load_robot(path: Path, arguments: Mapping[str, Any], stored: RobotDetails | None) -> LoadedRobot:
    """Return the robot with the user's arguments. What they leave open is as it was `stored`, if it was."""
    earlier = restored(stored.stored_choices) if stored else {}
    asked = parse(RobotChoices, arguments)
    robot = LoadedRobot.load(path, parse(RobotChoices, earlier | asked.model_dump(exclude_unset=True)))
    misread = _misreading(path, asked, robot) if stored and stored.choices is None else None
    return replace(robot, remark=_without_a_policy(robot), misread=misread)


def _without_a_policy(robot: LoadedRobot) -> str:
    """Play zero output for a few seconds, and return a sentence on what the robot does."""
    substeps = math.ceil(_TRIAL_SECONDS / _TRIAL_LOOKS / robot.model.opt.timestep)
    env, seconds = RobotEnv(replace(robot, substeps=substeps, simpler_model=None)), substeps * robot.model.opt.timestep
    zero = (env.action_space.low + env.action_space.high) / 2  # type: ignore[attr-defined]
    env.reset(seed=0)
    for look in range(1, _TRIAL_LOOKS + 1):
        observation, reward, fallen, _, _ = env.step(zero)
        if math.isnan(reward):
            return (
                "Its simulation diverges even with zero output, as it does when a servo or a spring is too stiff for "
                f"the time step. Soften them, or try --env-arg timestep={robot.model.opt.timestep / 10:.2g}."
            )
        if fallen:
            upright = observation[len(robot.angle_joints) + len(robot.speed_joints) + 2]
            if upright < math.cos(math.radians(robot.choices.fall_degrees / 2)):
                return f"With zero output it topples within {look * seconds:.2g} s, so a policy has to balance it."
            return (
                f"With zero output it sinks within {look * seconds:.2g} s. If it should stand so, check the strength "
                "of its motors and servos, and its angles."
            )
    touching, base = env.bodies_on_ground(), robot.scene.base
    trunk = {body_name(robot.model, body) for body in np.flatnonzero(robot.model.body_weldid == base).tolist()}
    if touching & trunk and Anatomy(robot.model, base, robot.scene.qpos).legs():
        return "With zero output it lies on its trunk. Give it angles in which it stands, or stronger motors."
    return f"With zero output it stays up for the {_TRIAL_SECONDS:g} s that were tried."


def _misreading(path: Path, asked: RobotChoices, then: LoadedRobot) -> Misreading | None:
    """Compare the robot of a run that stored no choices with the robot that its file gives today."""
    kept = {name: getattr(then.choices, name) for name in POSE_CHOICES}
    try:
        now = LoadedRobot.load(path, asked.changed(**kept, simple_contacts=False))
    except InputError as error:
        return Misreading(fault=f"it accepted what is now refused. {str(error).rstrip('.')}", policy_fits=False)
    if not (faults := list(_faults(then, now))):
        return None
    outputs = [[(motor.label, motor.low, motor.high) for motor in robot.motors] for robot in (then, now)]
    still_fits = outputs[0] == outputs[1] and then.input_labels() == now.input_labels()
    return Misreading(fault=", and ".join(faults), policy_fits=still_fits)


def _faults(then: LoadedRobot, now: LoadedRobot) -> Iterator[str]:
    if passive := now.choices.passive:
        yield f"it gave motors to {', '.join(passive)}"
    elif [motor.label for motor in then.motors] != [motor.label for motor in now.motors]:
        yield "it took joints with a servo for wheels"
    elif now.is_urdf:
        if any(old.force_limit > 2 * new.force_limit for old, new in zip(then.motors, now.motors, strict=True)):
            yield "it believed placeholder efforts"
    else:
        gained_limit = now.model.actuator_forcelimited > then.model.actuator_forcelimited
        is_servo = [motor.is_servo for motor in then.motors]
        if (gained_limit & is_servo).any() or int(mujoco.mjtGain.mjGAIN_DCMOTOR) in then.model.actuator_gaintype:
            yield "it misjudged the force of its motors"
    if now.act.any():
        yield "it started its actuators away from the initial pose"
    if now.scene.rise - then.scene.rise > now.scene.centre_height / 4:
        yield "it started the robot inside the ground"
    if now.choices.height_above != then.choices.height_above:
        yield "it measured height from the first floor"
