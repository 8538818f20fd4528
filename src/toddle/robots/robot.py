"""A robot's file with every choice made: the model to simulate, and what its inputs and outputs mean."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from toddle.robots import KEY
from toddle.robots.camera import add_scenery
from toddle.robots.contacts import are_slow, own_pairs, with_capsules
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
from toddle.robots.scene import RobotChoices, Scene, build_scene, scalar_joints
from toddle.robots.walking import RobotDetails

EPISODE_SECONDS = 10.0
_FROUDE_SPEED, _FROUDE_RHYTHM = 0.5, 0.35
"""The top speed over sqrt(g h), and the rhythm over sqrt(g / h): animals of every size walk at about these."""
_SIMPLE_CONTACTS = "Contacts between its own parts: capsules in compiled searches, and the file's own in scores"
_AXES = ("forward", "left", "up")


@dataclass(frozen=True)
class LoadedRobot:
    """A robot's file with every choice made. It holds all that was read, so that workers need none of the files."""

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
    repairs: list[str]
    """A sentence for each way in which the file was mended as it was read."""
    simpler_model: Any
    """The model of compiled searches, or None if that is `model`."""

    @classmethod
    def load(cls, path: Path, asked: RobotChoices) -> LoadedRobot:
        file = RobotFile(path, asked.xacro_args)
        fingerprint, scene = file.fingerprint(), build_scene(file, asked)
        if file.is_urdf:
            add_urdf_motors(file, scene)
        added_servos = make_servos(file, scene) if asked.servos else 0
        add_scenery(file.spec, scene)
        model = file.compile()
        motors = describe_motors(file, model, scene)
        substeps = max(1, round(1 / asked.control_hz / model.opt.timestep))
        rhythm = round(_FROUDE_RHYTHM * math.sqrt(GRAVITY / scene.height), 1)
        own = own_pairs(model, scene.base)
        is_simple = bool(own) and (are_slow(own) if asked.simple_contacts is None else asked.simple_contacts)
        reach = math.radians(asked.reach_degrees)
        simpler = with_capsules(file.spec, model, scene.base, scene.qpos, reach) if is_simple else None
        decided = {
            "simple_contacts": is_simple,
            "control_hz": 1 / (substeps * model.opt.timestep),
            "rhythm_hz": rhythm if asked.rhythm_hz is None else asked.rhythm_hz,
            "top_speed": asked.top_speed or round(_FROUDE_SPEED * math.sqrt(GRAVITY * scene.height), 2),
        }
        # These follow from the robot, and need not be within the limits of what a user may ask for.
        scene = replace(scene, choices=scene.choices.model_copy(update=decided))
        joints = _sensed_joints(model, scene, motors)
        return cls(model, scene, motors, added_servos, *joints, substeps, fingerprint, file.repairs, simpler)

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


def details(robot: LoadedRobot) -> dict[str, Any]:
    """Return the task's stored details. No path is among them, so that the robot's folder may move."""
    stored = RobotDetails(
        height_m=float(f"{robot.scene.height:.4g}"),
        control_hz=round(robot.choices.control_hz, 4),
        inputs=robot.input_labels(),
        outputs=[motor.label for motor in robot.motors],
    )
    return {"description": "\n".join(_lines(robot)), KEY: stored.model_dump()}


def _lines(robot: LoadedRobot) -> list[str]:
    choices, scene = robot.choices, robot.scene

    def said(text: str, *names: str) -> str:
        return f"  {text} ({', '.join(f'{name}={_written(getattr(choices, name))}' for name in names)})"

    mass, pose = (
        robot.model.body_subtreemass[scene.base],
        f'the keyframe "{choices.pose}"' if choices.pose else "its own pose",
    )
    pay = "distance along x, up to a speed in m/s" if choices.goal == "walk" else "staying where it is"
    servos = sum(motor.is_servo for motor in robot.motors)
    added = f", {robot.added_servos} of them made by toddle" if robot.added_servos else ""
    return [
        f"A robot of {mass:.3g} kg and {scene.height:.3g} m. Change any of these choices with --env-arg:",
        said("Base: set free" if choices.free_base else "Base: as in the file", "base", "free_base"),
        said(f"Floor: {'added' if choices.floor else 'as in the file'}", "floor", "self_collisions"),
        *[said(_SIMPLE_CONTACTS, "simple_contacts")] * bool(choices.simple_contacts),
        said(f"Initial state: {pose}, with random speeds", *["pose"] * bool(choices.pose), "angles", "push"),
        said(f"Actions: {len(robot.motors)}, for {servos} position servos{added}", "servos", "reach_degrees"),
        said(f"Observations: {len(robot.input_labels())}, of joints, tilt, turning, heading and rhythm", "rhythm_hz"),
        said(f"Control: {robot.steps} steps of {robot.substeps} in physics", "control_hz", "timestep", "exact_solver"),
        said(f"Pay: {pay}", "goal", *["top_speed"] * (choices.goal == "walk"), "smoothness", "posture"),
        said("A fall: tilting, or sinking to a share of its height", "fall_degrees", "fall_height"),
        said("Varied by episode, up or down", "vary_friction", "vary_masses", "vary_motors"),
        *["In reading the file, toddle did this:"] * bool(robot.repairs),
        *[f"  {repair}" for repair in robot.repairs],
    ]


def _written(value: Any) -> str:
    """Return the value as `--env-arg` takes it."""
    return f"{value:.4g}" if isinstance(value, float) else value if isinstance(value, str) else json.dumps(value)
