"""What the biped adds to an exported policy: code that drives its servos within their limits."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from toddle.biped import rules
from toddle.biped.robot import SERVOS, Robot
from toddle.biped.rules import body
from toddle.biped.stored import CHASING, WALKING, Origin, role_of, shared_reach
from toddle.core.arrays import Arrays
from toddle.core.console import say
from toddle.core.errors import InputError
from toddle.core.files import plain
from toddle.export.blueprint import Labels
from toddle.policy.policy import Policy

if TYPE_CHECKING:
    from toddle.export.onnx_model import OnnxGraph


def labels(policy: Policy) -> Labels | None:
    return Labels(1 / body.MOVE_SECONDS, role.inputs, role.outputs) if (role := role_of(policy)) else None


def own_driver(policy: Policy) -> ServoDriver | None:
    """Return the driver of the robot that the policy evolved on, if that robot's limits are known."""
    if not (origin := _moving_origin(policy)):
        return None
    # Only `calibrate` measures scales, so such a robot's limits are a real one's and not the defaults.
    if origin.robot.scales_measured:
        return ServoDriver(policy, origin.robot)
    say("This is the network alone. For code that drives a biped's servos, add --robot robot.toml.")
    return None


def driver_from_file(policy: Policy, file: Path) -> ServoDriver:
    """Return the driver of the robot that `--robot` names."""
    robot = Robot.load_for_driving(file)
    if not _moving_origin(policy):
        raise InputError(
            f"--robot is for a biped's policy that walks or chases, and this one is for {policy.task.label}. "
            "Leave it out."
        )
    return ServoDriver(policy, robot)


def _moving_origin(policy: Policy) -> Origin | None:
    """Return the policy's origin, or None if its actions do not move a biped's servos."""
    return Origin.of(policy.task) if role_of(policy) in (WALKING, CHASING) else None


@dataclass(frozen=True)
class ServoDriver:
    policy: Policy
    robot: Robot
    templates: ClassVar[Path] = Path(__file__).parent
    state: ClassVar[Sequence[str]] = ("angles",)

    @property
    def chases(self) -> bool:
        return role_of(self.policy) is CHASING

    @property
    def constants(self) -> dict[str, Any]:
        return {
            "servos": ", ".join(SERVOS),
            "channels": [servo.channel for servo in self.robot.joints],
            "move_seconds": body.MOVE_SECONDS,
            "move_degrees": rules.MOVE_DEGREES,
            "dead_zone": rules.DEAD_ZONE,
            "upright_cosine": np.cos(np.radians(body.FALLEN_DEGREES)),
            "shortest_pulse_us": float(self.robot.servos.shortest_pulse_us),
            "pulse_us_per_degree": self.robot.servos.us_per_degree,
        }

    def tables(self) -> Arrays:
        robot = self.robot
        (low, high), (order, signs) = shared_reach(robot, self.policy.task), body.chip_axes(robot.accelerometer)
        floats = {
            "joint_low": low,
            "joint_high": high,
            "servo_home": [servo.home for servo in robot.joints],
            "servo_direction": [servo.direction for servo in robot.joints],
            "servo_scale": robot.scales(),
            "chip_signs": signs,
            "chip_offset": body.calibrated(np.zeros(3), robot.accelerometer),
        }
        return {name: np.array(values, np.float32) for name, values in floats.items()} | {"chip_axes": np.array(order)}

    def extend_onnx(self, graph: OnnxGraph, observation: str, action: str) -> dict[str, str]:
        from toddle.export.onnx_model import FLOAT

        angles = graph.columns(observation, 0, 4)
        turned = graph("Add", angles, graph("Mul", graph("Sign", action), rules.MOVE_DEGREES))
        inside = graph("And", graph("GreaterOrEqual", turned, "joint_low"), graph("LessOrEqual", turned, "joint_high"))
        made = graph("And", inside, graph("Greater", graph("Abs", action), rules.DEAD_ZONE))
        # The caller holds the angles here, and may pass ones that no move led to.
        angles = graph("Min", graph("Max", graph("Where", made, turned, angles), "joint_low"), "joint_high")
        graph.output("next_angles", angles, FLOAT, 4)
        from_home = graph("Div", graph("Mul", angles, "servo_direction"), "servo_scale")
        graph.output("servo_degrees", graph("Add", from_home, "servo_home"), FLOAT, 4)
        return {"robot": json.dumps(plain(self.constants | self.tables()))}
