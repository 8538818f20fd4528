"""What a run prints and stores about a robot's task."""

import json
from typing import Any

from toddle.robots.details import KEY, RobotDetails
from toddle.robots.robot import Robot


def details(robot: Robot) -> dict[str, Any]:
    """The task's stored details. No path is among them, so that the robot's folder may move."""
    stored = RobotDetails(
        height_m=float(f"{robot.scene.height:.4g}"),
        control_hz=round(robot.choices.control_hz, 4),
        inputs=robot.input_labels(),
        outputs=[motor.label for motor in robot.motors],
    )
    return {"description": "\n".join(_lines(robot)), KEY: stored.model_dump()}


def _lines(robot: Robot) -> list[str]:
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
        said(f"Initial state: {pose}, with random speeds", *["pose"] * bool(choices.pose), "angles", "push"),
        said(f"Actions: {len(robot.motors)}, for {servos} position servos{added}", "servos", "reach_degrees"),
        said(f"Observations: {len(robot.input_labels())}, of joints, tilt, turning, heading and rhythm", "rhythm_hz"),
        said(f"Control: {robot.steps} steps of {robot.substeps} in physics", "control_hz", "timestep", "exact_solver"),
        said(f"Pay: {pay}", "goal", *["top_speed"] * (choices.goal == "walk"), "smoothness", "posture"),
        said("A fall: tilting, or sinking to a share of its height", "fall_degrees", "fall_height"),
        said("Varied by episode, up or down", "vary_friction", "vary_masses", "vary_motors"),
    ]


def _written(value: Any) -> str:
    """As `--env-arg` takes it."""
    return f"{value:.4g}" if isinstance(value, float) else value if isinstance(value, str) else json.dumps(value)
