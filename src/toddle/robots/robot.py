"""A robot's file with every choice made: the model to simulate, and what its inputs and outputs mean."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from toddle.core.errors import InputError
from toddle.robots.anatomy import is_hinge, joint_name, joint_of, scalar_joints
from toddle.robots.camera import add_scenery
from toddle.robots.choices import RobotChoices
from toddle.robots.contacts import are_slow, own_pairs, with_capsules
from toddle.robots.drives import add_urdf_motors, set_strengths
from toddle.robots.files import RobotFile
from toddle.robots.geometry import GRAVITY
from toddle.robots.motors import Motor, describe_motors, keep_position_inputs, make_servos
from toddle.robots.reading.repairs import Repairs
from toddle.robots.scene import Scene, build_scene, find_base
from toddle.robots.walking import Misreading

EPISODE_SECONDS = 10.0
_FROUDE_SPEED, _FROUDE_RHYTHM = 0.5, 0.35
"""The top speed over sqrt(g h), and the rhythm over sqrt(g / h): animals of every size walk at about these."""
_AXES = ("forward", "left", "up")


@dataclass(frozen=True)
class LoadedRobot:
    """A robot's file with every choice made. It holds all that was read, so that workers need none of the files."""

    model: Any
    scene: Scene
    motors: list[Motor]
    act: np.ndarray
    """The initial activations."""
    added_servos: int
    angle_joints: list[int]
    """The joints whose position is observed."""
    speed_joints: list[int]
    substeps: int
    """The steps of physics in one step of control."""
    fingerprint: str
    is_urdf: bool
    repairs: list[str]
    """A sentence for each way in which the file was mended or filled in as it was read."""
    simpler_model: Any
    """The model of compiled searches, or None if that is `model`."""
    remark: str = ""
    """A sentence on what it does with zero output."""
    misread: Misreading | None = None

    @classmethod
    def load(cls, path: Path, asked: RobotChoices) -> LoadedRobot:
        file = RobotFile(path, asked.xacro_args)
        fingerprint, base, notes = file.fingerprint(), find_base(file, asked.base), Repairs()
        if asked.passive and not file.is_urdf:
            raise InputError("passive is for a URDF. In MJCF, a joint without an <actuator> has no motor.")
        passive = add_urdf_motors(file, base, asked, notes) if file.is_urdf else []
        scene, anatomy = build_scene(file, base, asked, is_edited=file.is_urdf or keep_position_inputs(file))
        effort, velocity = set_strengths(file, scene, anatomy, notes)
        added_servos, decided = make_servos(file, scene, anatomy, may_shorten_step=asked.timestep is None)
        add_scenery(file.spec, scene)
        model = file.compile()
        motors, act = describe_motors(file, model, scene)
        substeps = max(1, round(1 / asked.control_hz / model.opt.timestep))
        rhythm = round(_FROUDE_RHYTHM * math.sqrt(GRAVITY / scene.height), 1)
        own = own_pairs(model, scene.base)
        is_simple = bool(own) and (are_slow(own) if asked.simple_contacts is None else asked.simple_contacts)
        reach = math.radians(asked.reach_degrees)
        simpler = with_capsules(file.spec, model, scene.base, own, scene.qpos, reach) if is_simple else None
        decided |= {
            "passive": passive,
            "effort": effort,
            "velocity": velocity,
            "simple_contacts": is_simple,
            "control_hz": 1 / (substeps * model.opt.timestep),
            "rhythm_hz": rhythm if asked.rhythm_hz is None else asked.rhythm_hz,
            "top_speed": asked.top_speed or round(_FROUDE_SPEED * math.sqrt(GRAVITY * scene.height), 2),
        }
        # These follow from the robot, and need not be within the limits of what a user may ask for.
        scene = replace(scene, choices=scene.choices.model_copy(update=decided))
        angles, speeds = _sensed_joints(model, scene, motors)
        repairs = file.repairs + notes.sentences()
        return cls(
            model,
            scene,
            motors,
            act,
            added_servos,
            angles,
            speeds,
            substeps,
            fingerprint,
            file.is_urdf,
            repairs,
            simpler,
        )

    @property
    def choices(self) -> RobotChoices:
        return self.scene.choices

    @property
    def steps(self) -> int:
        """The steps of control in an episode."""
        return round(EPISODE_SECONDS * self.choices.control_hz)

    def input_labels(self) -> list[str]:
        """Return what each number of an observation is."""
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
    """Return the joints that motors drive, since those have sensors on a real robot. A wheel's angle is left out."""
    driven = [joint_of(model, index) for index in range(model.nu)]
    joints = list(dict.fromkeys(joint for joint in driven if joint is not None))
    if None in driven:  # Tendons and the like may move any joint.
        bodies = {joint: model.jnt_bodyid[joint] for joint in scalar_joints(model)}
        joints = [joint for joint, body in bodies.items() if model.body_rootid[body] == scene.base != body]
    servoed = {joint for joint, motor in zip(driven, motors, strict=True) if motor.is_servo}
    return [joint for joint in joints if model.jnt_limited[joint] or joint in servoed], joints
