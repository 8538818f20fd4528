"""Taking hold of the robot, real or rehearsed."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from toddle.biped.commands.options import RobotOptions
from toddle.biped.pi.body import FloorBody
from toddle.biped.pi.camera import pi_camera
from toddle.biped.pi.hardware import pi_parts
from toddle.biped.pi.questions import Ask, ask_at_keyboard
from toddle.biped.pi.signals import stopping_on_signals
from toddle.biped.pi.trials import Locate
from toddle.biped.real_parts import with_real_servos
from toddle.biped.robot import VERSION, Robot
from toddle.biped.scene import Stage
from toddle.biped.sight import Frame
from toddle.core.console import say
from toddle.core.errors import InputError
from toddle.core.randomness import draw_seed

ROBOT_FILE = Path("robot.toml")


class Rig(NamedTuple):
    body: FloorBody
    ask: Ask
    camera: Callable[[], AbstractContextManager[Callable[[], Frame]]]
    """Starts the camera for a block, and gives a function that takes its latest frame."""
    locate: Locate | None = None
    ball_mm: Callable[[], float] | None = None
    """Only a rehearsal knows where its robot truly is, and how far from the ball."""


def robot_file(options: RobotOptions) -> Path | None:
    return options.robot or (ROBOT_FILE if ROBOT_FILE.exists() else None)


def decided[Options: RobotOptions](options: Options) -> Options:
    """The options with the robot's file and the seed that a run will store."""
    seed = draw_seed() if options.seed is None else options.seed
    return options.model_copy(update={"robot": robot_file(options), "seed": seed})


def robot_to_walk(options: RobotOptions) -> Robot:
    """A real robot walks only within limits that its file states."""
    if options.rehearse:
        robot = Robot.load(path := robot_file(options))
    elif path := robot_file(options):
        robot = Robot.load_for_driving(path)
    else:
        raise InputError(
            f"There is no {ROBOT_FILE} here, so the servos' limits are not known. Run toddle robot calibrate, "
            "or give --robot FILE. To try this without a robot, add --rehearse."
        )
    if path and not robot.scales_measured:
        say(f"{path} lacks the servos' scales, so strides may be short. toddle robot calibrate measures them.")
    return robot


@contextmanager
def rigged(robot: Robot, options: RobotOptions, calibrated: bool = False, body_version: int = VERSION) -> Iterator[Rig]:
    """A `calibrated` rehearsal knows its servos' true scales, as if `calibrate` had been run."""
    with stopping_on_signals(), ExitStack() as devices:
        if options.rehearse:
            rig = _rehearsal(robot, draw_seed() if options.seed is None else options.seed, calibrated, body_version)
        else:
            body = FloorBody(robot, devices.enter_context(pi_parts(robot)))
            rig = Rig(body, ask_at_keyboard, partial(pi_camera, robot.camera))
        with rig.body.powered():
            yield rig


def _rehearsal(robot: Robot, seed: int, calibrated: bool, body_version: int) -> Rig:
    from toddle.biped.rehearsal import SimulatedParts
    from toddle.biped.simulated import SimulatedBody
    from toddle.biped.tasks.walk import TIMESTEP

    say(f"This is a rehearsal, on simulated robot {seed}. It runs faster than a real one.")
    actual = with_real_servos(robot, seed) if body_version > 1 else robot
    body = SimulatedBody(actual, TIMESTEP, varied=True, version=body_version, stage=Stage(has_ball=True))
    parts = SimulatedParts(body, seed)
    return Rig(
        FloorBody(actual if calibrated else robot, parts), parts.answer, parts.camera, parts.locate, parts.ball_mm
    )
