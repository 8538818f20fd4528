"""A robot's file with every choice made: the model to simulate, and what its inputs and outputs mean."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from toddle.robots.camera import add_scenery
from toddle.robots.choices import Choices
from toddle.robots.files import RobotFile
from toddle.robots.motors import (
    GRAVITY,
    Motor,
    add_urdf_motors,
    describe_motors,
    is_hinge,
    joint_name,
    joint_of,
    make_servos,
)
from toddle.robots.scene import Scene, build_scene, scalar_joints

EPISODE_SECONDS = 10.0
_FROUDE_SPEED, _FROUDE_RHYTHM = 0.5, 0.35
"""The top speed over sqrt(g h), and the rhythm over sqrt(g / h): animals of every size walk at about these."""
_AXES = ("forward", "left", "up")


@dataclass(frozen=True)
class Robot:
    """It holds all that was read, so that workers need none of the files."""

    model: Any
    scene: Scene
    motors: list[Motor]
    added_servos: int
    angle_joints: list[int]
    """The joints whose position is observed."""
    speed_joints: list[int]
    substeps: int
    """The steps of physics in one step of control."""
    fingerprint: str

    @classmethod
    def load(cls, path: Path, asked: Choices) -> Robot:
        file = RobotFile(path)
        fingerprint, scene = file.fingerprint(), build_scene(file, asked)
        if file.is_urdf:
            add_urdf_motors(file, scene)
        added_servos = make_servos(file, scene) if asked.servos else 0
        add_scenery(file.spec, scene)
        model = file.compile()
        motors = describe_motors(file, model, scene)
        substeps = max(1, round(1 / asked.control_hz / model.opt.timestep))
        rhythm = round(_FROUDE_RHYTHM * math.sqrt(GRAVITY / scene.height), 1)
        decided = {
            "control_hz": 1 / (substeps * model.opt.timestep),
            "rhythm_hz": rhythm if asked.rhythm_hz is None else asked.rhythm_hz,
            "top_speed": asked.top_speed or round(_FROUDE_SPEED * math.sqrt(GRAVITY * scene.height), 2),
        }
        scene = replace(scene, choices=scene.choices.model_copy(update=decided))
        return cls(model, scene, motors, added_servos, *_sensed_joints(model, scene, motors), substeps, fingerprint)

    @property
    def choices(self) -> Choices:
        return self.scene.choices

    @property
    def steps(self) -> int:
        """The steps of control in an episode."""
        return round(EPISODE_SECONDS * self.choices.control_hz)

    def input_labels(self) -> list[str]:
        """What each number of an observation is."""
        model, base = self.model, self.choices.base
        labels = [
            f"{joint_name(model, joint)}: {'angle in rad' if is_hinge(model, joint) else 'position in m'}"
            for joint in self.angle_joints
        ]
        labels += [
            f"{joint_name(model, joint)}: speed in {'rad/s' if is_hinge(model, joint) else 'm/s'}"
            for joint in self.speed_joints
        ]
        labels += [f"{base}: the upward unit vector along its {axis} axis" for axis in _AXES]
        labels += [f"{base}: turning about its {axis} axis in rad/s" for axis in _AXES]
        labels += [f"{base}: sine of its heading to the left of the way to go"]
        waves = ("sin", "cos") if self.choices.rhythm_hz else ()
        return labels + [
            f"rhythm: {wave} of 2 pi x {self.choices.rhythm_hz:g} x seconds since the start" for wave in waves
        ]


def _sensed_joints(model: Any, scene: Scene, motors: list[Motor]) -> tuple[list[int], list[int]]:
    """The joints that motors drive, since those have sensors on a real robot. A wheel's angle is left out."""
    driven = [joint_of(model, index) for index in range(model.nu)]
    joints = list(dict.fromkeys(joint for joint in driven if joint is not None))
    if None in driven:  # Tendons and the like may move any joint.
        bodies = {joint: model.jnt_bodyid[joint] for joint in scalar_joints(model)}
        joints = [joint for joint, body in bodies.items() if model.body_rootid[body] == scene.base != body]
    servoed = {joint for joint, motor in zip(driven, motors, strict=True) if motor.is_servo}
    return [joint for joint in joints if model.jnt_limited[joint] or joint in servoed], joints
