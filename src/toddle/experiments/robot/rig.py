"""Taking hold of the robot, real or rehearsed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from toddle.biped.pi.body import FloorBody
from toddle.biped.pi.hardware import pi_parts
from toddle.biped.pi.questions import Ask, ask_at_keyboard
from toddle.biped.pi.signals import stopping_on_signals
from toddle.biped.robot import Robot
from toddle.core.console import say
from toddle.core.errors import InputError
from toddle.core.randomness import draw_seed
from toddle.experiments.robot.options import RobotOptions

if TYPE_CHECKING:
    from toddle.biped.simulated import SimulatedBody

ROBOT_FILE = Path("robot.toml")


class Rig(NamedTuple):
    body: FloorBody
    ask: Ask
    simulation: "SimulatedBody | None" = None


def robot_file(options: RobotOptions, moves_far: bool) -> Path | None:
    """None stands for the default robot, whose limits could drive a real one's legs into its frame."""
    path = options.robot or (ROBOT_FILE if ROBOT_FILE.exists() else None)
    if path is None and moves_far and not options.rehearse:
        raise InputError(
            f"There is no {ROBOT_FILE} here, so the servos' limits are not known. Run toddle robot calibrate, "
            "or give --robot FILE. To try this without a robot, add --rehearse."
        )
    return path


@contextmanager
def rigged(robot: Robot, options: RobotOptions) -> Iterator[Rig]:
    with stopping_on_signals(), ExitStack() as devices:
        if options.rehearse:
            rig = _rehearsal(robot, draw_seed() if options.seed is None else options.seed)
        else:
            rig = Rig(FloorBody(robot, devices.enter_context(pi_parts(robot))), ask_at_keyboard)
        with rig.body.powered():
            yield rig


def _rehearsal(robot: Robot, seed: int) -> Rig:
    from toddle.biped.rehearsal import SimulatedParts
    from toddle.tasks.biped import BipedWalk

    say(f"This is a rehearsal, on simulated robot {seed}. It runs faster than a real one.")
    simulation = BipedWalk(robot=robot).body
    simulation.choose(np.array([seed], np.uint64))
    parts = SimulatedParts(simulation)
    return Rig(FloorBody(robot, parts), parts.answer, simulation)
