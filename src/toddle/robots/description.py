"""What is printed and stored about a robot's task."""

import json
import math
from typing import Any

from toddle.core.rounding import to_digits
from toddle.robots import KEY
from toddle.robots.robot import LoadedRobot
from toddle.robots.walking import RobotDetails

_SIMPLE_CONTACTS = "Contacts between its own parts: capsules in compiled searches, and the file's own in scores"


def details(robot: LoadedRobot) -> dict[str, Any]:
    """Return the task's stored details. No path is among them, so that the robot's folder may move."""
    stored = RobotDetails(
        height_m=to_digits(robot.scene.height, 4),
        control_hz=round(robot.choices.control_hz, 4),
        inputs=robot.input_labels(),
        outputs=[motor.label for motor in robot.motors],
        stops=[motor.stops for motor in robot.motors],
        choices=robot.choices.model_dump(mode="json"),
        misread=robot.misread,
    )
    return {"description": "\n".join(_lines(robot)), KEY: stored.model_dump(mode="json")}


def _lines(robot: LoadedRobot) -> list[str]:
    choices, scene = robot.choices, robot.scene

    def said(text: str, *names: str) -> str:
        """A name that ends in a question mark is left out if its value is empty."""
        values = {name.rstrip("?"): getattr(choices, name.rstrip("?")) for name in names}
        shown = [
            f"{name}={_written(value, is_cut=name != 'angles')}"
            for name, value in values.items()
            if value or name in names
        ]
        return f"  {text} ({', '.join(shown)})"

    mass = robot.model.body_subtreemass[scene.base]
    pose = f'the keyframe "{choices.pose}"' if choices.pose else "its own pose"
    pose = (
        f"{pose} with these angles" if choices.angles and choices.pose else "these angles" if choices.angles else pose
    )
    turn = ["turn_degrees"] * any(choices.turn_degrees or ())
    moved = abs(scene.rise) > scene.height / 100 and not choices.free_base
    placed = f", {'raised' if scene.rise > 0 else 'lowered'} {abs(scene.rise):.2g} m to the ground" * moved
    pay = "distance along x, up to a speed in m/s" if choices.goal == "walk" else "staying where it is"
    servos = sum(motor.is_servo for motor in robot.motors)
    added = f", {robot.added_servos} of them made by toddle" if robot.added_servos else ""
    sources = ("trust_limits", "rotor_ms") if robot.is_urdf else ()
    strengths = "as in the file, but for these" if choices.effort or choices.velocity else "as in the file"
    return [
        f"A robot of {mass:.3g} kg and {scene.height:.3g} m. Change any of these choices with --env-arg:",
        said("Base: set free" if choices.free_base else "Base: as in the file", "base", "free_base", *turn),
        said(f"Floor: {'added' if choices.floor else 'as in the file'}", "floor", "self_collisions"),
        *[said(_SIMPLE_CONTACTS, "simple_contacts")] * bool(choices.simple_contacts),
        said(f"Initial state: {pose}{placed}, with random speeds", "pose?", "angles", "on_ground", "push"),
        said(f"Motors: {strengths}", "passive?", "effort?", "velocity?", *sources, "joint_force_limits"),
        said(
            f"Actions: {len(robot.motors)}, for {servos} position servos{added}",
            *("servos", "direct?", "kp?", "kd?", "reach_degrees", "centred"),
        ),
        said(f"Observations: {len(robot.input_labels())}, of joints, tilt, turning, heading and rhythm", "rhythm_hz"),
        said(f"Control: {robot.steps} steps of {robot.substeps} in physics", "control_hz", "timestep", "exact_solver"),
        said(f"Pay: {pay}", "goal", *["top_speed"] * (choices.goal == "walk"), "smoothness", "posture"),
        said("A fall: tilting, or sinking to a share of its height", "fall_degrees", "fall_height", "height_above"),
        said("Varied by episode, up or down", "vary_friction", "vary_masses", "vary_motors"),
        *["In reading the file, toddle did this:"] * bool(robot.repairs),
        *[f"  {repair}" for repair in robot.repairs],
        robot.remark,
        *([robot.misread.sentence] if robot.misread else []),
    ]


def _written(value: Any, is_cut: bool) -> str:
    """Return the value as `--env-arg` takes it. A number for each of many joints `is_cut` down to their range."""
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, dict) and is_cut and len(value) > 3:
        low, high = min(value.values()), max(value.values())
        return f"{low:.3g}{'' if math.isclose(low, high, rel_tol=1e-3) else f' to {high:.3g}'} for {len(value)} joints"
    if isinstance(value, dict):
        value = {name: float(f"{number:.4g}") for name, number in value.items()}
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
